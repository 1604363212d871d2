"""An image as Hugging Face keeps it in a Parquet file, and so in a DataFrame that was read from one."""

import base64
from typing import Any


def image_cell(value: Any) -> dict[str, Any] | None:
    """The cell with its bytes as a `data:` URL, or None if it holds no image."""
    if isinstance(value, dict) and value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes):
        return value | {"bytes": f"data:;base64,{base64.b64encode(value['bytes']).decode()}"}
    return None
