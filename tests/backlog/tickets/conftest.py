from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The empty `.tickets/` of a project that is the working directory."""
    folder = tmp_path / "my-project" / ".tickets"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder.parent)
    monkeypatch.delenv("TICKETS_DIR", raising=False)
    return folder


@pytest.fixture
def write(folder: Path) -> Callable[..., Path]:
    """Writes a ticket as tk would."""

    def write(ticket_id: str, title: str = "", text: str = "", **fields: object) -> Path:
        fields = {"id": ticket_id, "status": "open", "deps": "[]", "links": "[]", "priority": 2} | fields
        header = "".join(f"{key}: {value}\n" for key, value in fields.items())
        path = folder / f"{ticket_id}.md"
        path.write_text(f"---\n{header}---\n# {title or f'Do {ticket_id}'}\n\n{text}")
        return path

    return write
