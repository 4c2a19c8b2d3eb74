"""The way from a job's bytes to a reader's text, however they are cut up."""

import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ralph.jobs import GAP, read_tail
from ralph.jobs.recorder import Decoder, Recorder
from ralph.jobs.registry import NewJob, add_job
from ralph.store.database import Database
from ralph.util.masking import Secrets

SECRET = "sé-cret-sé-value"


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("RALPH_HOME", str(tmp_path))
    with Database() as opened:
        yield opened


def decoded(content, cuts):
    pieces = []
    decoder = Decoder(pieces.append, Secrets({"MY_TOKEN": SECRET}))
    for start, end in itertools.pairwise([0, *sorted(cuts), None]):
        decoder.feed(content[start:end])
    decoder.flush()
    return "".join(pieces)


@given(
    st.lists(st.binary(max_size=4) | st.sampled_from([SECRET, SECRET[:9], "€", "😀", "\r\n", "\r"]).map(str.encode)),
    st.lists(st.integers(0, 80), max_size=30),
)
def test_where_reads_are_cut_changes_nothing(parts, cuts):
    content = b"".join(parts)

    whole = content.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    assert decoded(content, cuts) == whole.replace(SECRET, "[secret:MY_TOKEN]")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(4, 40), st.lists(st.text("aé€😀\n", max_size=20) | st.sampled_from(["save", "read"])))
def test_a_reader_gets_the_newest_whole_characters_and_hears_of_every_gap(database, tmp_path, limit, steps):
    database.query("DELETE FROM jobs")
    job = add_job(database, NewJob("shell", "label", tmp_path, None, limit, False))
    recorder = Recorder(database, job.id, "output", limit)
    unread, position = "", 0
    for step in [*steps, "read"]:
        if step not in ("save", "read"):
            recorder.add(step)
            unread += step
            continue
        recorder.save()
        assert database.query("SELECT total(length(piece)) FROM job_text")[0][0] <= 2 * limit
        if step == "read":
            text, position = read_tail(database, job.id, "output", position)
            fitting = next(unread[cut:] for cut in itertools.count() if len(unread[cut:].encode()) <= limit)
            assert text == (unread if fitting == unread else f"{GAP}\n{fitting}")
            unread = ""
