from ..graders.number import _notation

notation_of = _notation
