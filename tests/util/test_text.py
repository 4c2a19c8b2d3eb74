"""Reports, output, and other text that must be found, bounded or masked."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.backlog import progress_log
from ralph.process.output import KEPT_LOG_CHARS, CappedLog, Lines, Tail
from ralph.report import InvalidReport, Report, last_json_object, validate_report
from ralph.task import Task
from ralph.util.masking import Secrets
from ralph.util.text import keep_start, last_error_line, printable

DONE = {"status": "complete", "summary": "s", "evidence": ["e"]}


@given(
    st.text(alphabet="ab {}[]:,`\n'"), st.text(), st.sampled_from(["{}", "```json\n{}\n```", "{} Bye."]), st.booleans()
)
def test_the_last_object_is_found_after_any_prose(prose, summary, frame, indented):
    report = DONE | {"summary": summary, "nested": {"status": "blocked"}}
    message = f'{{"status": "continue"}} {prose}\n' + frame.replace("{}", json.dumps(report, indent=indented or None))
    assert last_json_object(message) == report


@pytest.mark.parametrize("message", ["", "{}", '{"a": ' * 100_000, '{"outer": ' + json.dumps(DONE)])
def test_a_broken_object_is_none_and_its_insides_do_not_count(message):
    assert last_json_object(message) is None


@pytest.mark.parametrize(
    "change",
    [
        {"summary": " "},
        {"evidence": "e"},
        {"nextSteps": ["n"]},
        {"blocker": "b"},
        {"subtasks": [{"title": "t"}]},
        {"status": "continue"},
        {"status": "blocked"},
    ],
)
def test_a_report_must_fit_its_state(change):
    with pytest.raises(InvalidReport):
        validate_report(DONE | change, max_chars=1000, backlog=True)


@pytest.mark.parametrize("status", ["done", None, ["complete"]])
def test_an_unknown_status_is_answered_with_those_that_exist(status):
    with pytest.raises(InvalidReport, match="one of continue, complete, blocked"):
        validate_report(DONE | {"status": status}, max_chars=1000, backlog=True)


def test_the_cap_counts_the_characters_of_the_trimmed_compact_json():
    compact = '{"status":"complete","summary":"é","evidence":["e"],"nextSteps":[],"blocker":""}'
    given_report = DONE | {"summary": " é\n", "blocker": None, "learnings": ["only for backlogs"]}
    assert validate_report(given_report, max_chars=len(compact), backlog=False).compact() == compact
    with pytest.raises(InvalidReport):
        validate_report(given_report, max_chars=len(compact) - 1, backlog=False)


@given(st.text(), st.integers(1, 9), st.integers(1, 30))
def test_chunks_become_the_same_text_wherever_they_are_cut(text, size, limit):
    blocks, tail = [], Tail(limit)
    lines, data = Lines(lambda block: (blocks.append(block), tail.add(block))), text.encode()
    for start in range(0, len(data), size):
        lines.feed(data[start : start + size])
    lines.flush()
    assert ("".join(blocks), str(tail)) == (text, text[-limit:])


def test_a_capped_log_keeps_the_start_and_the_end(tmp_path):
    log = CappedLog(tmp_path / "log")
    for text in ("start", "x" * KEPT_LOG_CHARS * 3, "end"):
        log.add(text)
    log.close()
    kept = (tmp_path / "log").read_text()
    assert (kept[:5], kept[-3:], "dropped" in kept, len(kept) < KEPT_LOG_CHARS * 2 + 99) == ("start", "end", True, True)


@given(st.text(), st.integers(1, 40))
def test_cleaned_text_is_bounded_and_holds_nothing_that_a_terminal_obeys(text, limit):
    cleaned = keep_start(printable(f"\x1b[2J{text}\x9b\r"), limit)
    assert len(cleaned) <= limit
    assert not set(cleaned) & set("\x1b\x9b\r\x07\x08")


def test_only_secret_looking_values_are_masked_and_can_be_given_back():
    secrets = Secrets(
        {
            "GH_TOKEN": 'abc"defghi',
            "DB": "pg://u:pw@host",
            "KEYBOARD": "dvorak-uk",
            "A_KEY": "1",
            "PWD": "/home/somebody",
        }
    )
    text = 'abc"defghi pg://u:pw@host dvorak-uk 1 /home/somebody'
    assert secrets.mask(text) == "[secret:GH_TOKEN] [secret:DB] dvorak-uk 1 /home/somebody"
    assert (secrets.unmask(secrets.mask(text)), "defghi" in secrets.mask(json.dumps(text))) == (text, False)


@pytest.mark.parametrize(
    "value",
    [
        "jdbc:postgresql://h/db?user=a&password=s3cret-pw&ssl=1",
        "Server=x;Password=s3cret-pw;",
        "AccountName=x;AccountKey=s3cret-pw",
        "jdbc:oracle:thin:scott/s3cret-pw@h:1521/d",
        "u:s3cret-pw@tcp(h:3306)/d",
    ],
)
def test_a_connection_string_with_a_password_is_masked(value):
    assert Secrets({"DB": value}).mask(f"{value} s3cret-pw") == "[secret:DB] [secret:DB:password]"


@pytest.mark.parametrize("password", ["s3cret-pw", "s3cret@pw", "s3cret/pw+=", "s3cret?pw", "s3cret:pw"])
def test_a_urls_password_is_found_although_it_or_the_user_is_not_escaped(password):
    for user in ("", "me", "me@example.com"):
        for rest in ("host", "host:587/a@b", "host?from=a@b", "one,redis://:other@two"):
            assert Secrets({"URL": f"smtp://{user}:{password}@{rest}"}).mask(password) == "[secret:URL:password]"


@pytest.mark.parametrize("url", ["https://host:8080/@scope/a", "http://me@host:80?to=a@b", "ssh://git@host:22/a.git"])
def test_a_port_is_no_password(url):
    assert Secrets({"URL": url}).mask(url) == url


def test_a_token_in_the_place_of_a_urls_user_is_masked():
    token = "made.up-9f8e7d6c"
    assert Secrets({"URL": f"https://{token}@host/a.git"}).mask(token) == "[secret:URL:password]"


def test_a_urls_password_is_masked_alone_too_unless_it_is_a_plain_word():
    secrets = Secrets({"DB": "pg://u:s3cret-pw@host", "CI_DB": "pg://u:postgres@host", "MYSQL_PWD": "an0ther-pw"})
    text = "s3cret-pw postgres an0ther-pw"
    assert secrets.mask(text) == "[secret:DB:password] postgres [secret:MYSQL_PWD]"
    assert secrets.unmask(secrets.mask(text)) == text


@given(st.binary(), st.text(min_size=1))
def test_the_progress_log_is_only_appended_to_and_an_entry_cannot_forge_another(log, summary):
    entry = progress_log.with_entry(log, Task("S1", "k", "t"), Report("complete", f"{summary}\n## forged"), [])
    assert (entry.startswith(log), progress_log.only_gained(log, entry), b"\n## forged" in entry) == (True, True, False)


def test_the_progress_excerpt_has_the_patterns_and_the_latest_entries_within_its_cap():
    entries = "".join(f"## day - S{number}\r\n{'word ' * 400}\r\n---\r\n" for number in range(300))
    excerpt = progress_log.excerpt(f"\ufeff## Codebase Patterns\r\n- Use tabs\r\n\r\n{entries}".encode())
    assert ("Use tabs" in excerpt, "S299" in excerpt, len(excerpt) <= 6000) == (True, True, True)


@pytest.mark.parametrize(
    ("cause", "after"),
    [
        ("not ok 156 bare", "ok 157 group\nnpm error Lifecycle script `test` failed with error:\nnpm error code 1"),
        ("FAILED test_a.py::test_add - assert 1 == 2", "1 failed in 0.01s\nmake: *** [Makefile:2: test] Error 1"),
        ("error[E0425]: cannot find value `x`", "  |\nerror: could not compile `shop` (lib) due to 1 previous error"),
        ("error: 'trim is not a function'", "  code: 'ERR_TEST_FAILURE'\n  name: 'TypeError'\n# fail 1"),
        ("not ok 1 - adds", "  error: |-\n    Expected values to be equal:\n  name: 'AssertionError'\n# fail 1"),
        ("FAIL\t./... [setup failed]", "FAIL"),
        ('a.py:1: error: Name "x" is not defined', "Found 1 error in 1 file (checked 3 source files)"),
        ('npm error Missing script: "test"', "npm error\nnpm error A complete log of this run can be found in: x.log"),
    ],
)
def test_the_line_that_is_quoted_from_a_failure_is_the_cause_and_not_the_tools_closing_line(cause, after):
    assert last_error_line(f"starting\n{cause}\n{after}\n") == cause
