import sqlite3

import pytest

from ralph.errors import Refusal
from ralph.store import database


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [(sqlite3, "sqlite_version_info", (3, 34, 1)), (database, "_NEEDED_PARTS", "SELECT left_out_of_this_build(0)")],
)
def test_a_sqlite_that_would_fail_later_is_refused_before_anything_is_written(
    tmp_path, monkeypatch, module, name, value
):
    monkeypatch.setenv("RALPH_HOME", str(tmp_path))
    monkeypatch.setattr(module, name, value)
    with pytest.raises(Refusal, match=r"needs SQLite 3\.35 or later"):
        database.Database()
    assert list(tmp_path.iterdir()) == []
