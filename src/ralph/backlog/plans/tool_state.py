"""Reading the small files in which other tools keep their settings."""

from pathlib import Path
from typing import Any

from ralph.util.files import decode, read_limited
from ralph.util.json_text import parse_json


def read_json_object(path: Path) -> dict[str, Any]:
    """It is empty if there is no such file."""
    data = parse_json(decode(read_limited(path), path), path) if path.is_file() else {}
    return data if isinstance(data, dict) else {}
