"""Changes, after the first answer, to the settings that move a score or its interval and belong to no view."""

from itertools import pairwise

import orjson

from ..ledger.books import Books
from ..ledger.queries.entry_search import first_answer_seq, plan_entries
from ..result_types import LateSetting


def late_settings(books: Books) -> list[LateSetting]:
    plans = [(entry["seq"], orjson.loads(books.blob(entry["plan_sha256"]))) for entry in plan_entries(books)]
    changes = [
        LateSetting(setting=setting, was=old[setting], now=new[setting], entry=seq)
        for (_, old), (seq, new) in pairwise(plans)
        for setting in ("on_failure", "cluster_by")
        if old[setting] != new[setting]
    ]
    first = first_answer_seq(books) if changes else None
    return [change for change in changes if first is not None and change["entry"] > first]
