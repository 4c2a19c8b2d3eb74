"""What a release stored opens whole, and a run that it left unfinished carries on."""

import json
import sqlite3
import subprocess
from pathlib import Path

import msgspec
import pytest

from tests.release.snapshot import history_of, stamp_lease, tree_folder

RECORDINGS = sorted(Path(__file__).parent.glob("history-*.json"))


def moved(value, old, new):
    """The recording as if it had been made in another folder."""
    if isinstance(value, bytes):
        return value.replace(old.encode(), new.encode())
    if isinstance(value, dict):
        return {moved(key, old, new): moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def stored_value(value, old, new):
    if not isinstance(value, dict):
        return moved(value, old, new)
    content = value["latin-1"].encode("latin-1")
    return (
        msgspec.msgpack.encode(moved(msgspec.msgpack.decode(content), old, new)) if old.encode() in content else content
    )


@pytest.fixture(params=RECORDINGS, ids=lambda file: file.stem)
def restored(request, folder):
    recording = json.loads(request.param.read_text())
    folder.git("init", "-q", "-b", "trunk")
    subprocess.run(
        ["git", "fast-import", "--quiet"],
        input=f"{recording['commits']}\n\n",
        text=True,
        cwd=folder.path,
        env=folder.env,
        check=True,
    )
    folder.git("reset", "-q")
    for name, text in recording["files"].items():
        folder.write(name, text)
    tree_folder(folder).mkdir(parents=True)
    history = sqlite3.connect(folder.base / "state/history.db", isolation_level=None)
    history.executescript(";".join([*recording["schema"], f"PRAGMA user_version = {recording['version']}"]))
    for table, rows in recording["rows"].items():
        for row in rows:
            values = [stored_value(value, recording["place"], str(folder.base)) for value in row]
            history.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", values)
    history.close()
    (tree_folder(folder) / "held").write_bytes(stored_value(recording["held"], recording["place"], str(folder.base)))
    stamp_lease(folder)
    return folder


def test_the_current_format_has_a_recording(folder):
    folder.ralph("memory", "add", "A note")
    with history_of(folder) as history:
        [(version,)] = history.execute("PRAGMA user_version")
    assert f"history-{version}.json" in [file.name for file in RECORDINGS]


def test_everything_in_it_can_be_read(restored):
    assert restored.ralph("status", "--json").json["status"] == "interrupted"
    first = restored.ralph("status").out.split("Earlier runs:")[1].split()[0]
    assert all(part in restored.ralph("log", first).out for part in ("criterion 1", "+++ b/S1.txt", "a password"))
    assert "a password" in restored.ralph("report", first).out
    assert restored.ralph("analyze", "export").json["totalFailures"] == 1
    assert all(part in restored.ralph("memory").out for part in ("A note of mine", "Bad files fail the check"))
    assert "from a job" in restored.ralph("job", "output", "shell-1").out


def test_its_unfinished_work_carries_on(restored):
    restored.agent("work()")
    assert restored.ralph("resume").code == 0
    assert {"half.txt", "S3.txt"} < restored.committed("HEAD^{/feat: S3}")
    assert {"parked.txt", "S2.txt"} < restored.committed("HEAD^{/feat: S2}")
    assert (len(restored.subjects()), restored.dirty()) == (3, {"?? mine.txt"})


def test_a_history_from_a_newer_release_is_refused_and_left_alone(restored):
    with sqlite3.connect(restored.base / "state/history.db") as history:
        history.execute("PRAGMA user_version = 999")
    ran = restored.ralph("status")
    assert (ran.code, "newer Ralph" in ran.err) == (2, True)
