import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from ralph.backlog.tickets import body
from ralph.backlog.tickets.draft import Draft
from ralph.backlog.tickets.queue import as_task
from ralph.backlog.tickets.ticket import Ticket
from ralph.errors import Refusal

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

BODY = """\
# Fix: the "login" page — 登录 'سلام'

Above the rule.

---
status: not a field
+++

```sh
# no title
## Notes
```
"""
YAML_TICKET = f"""\
---
# Filed from a meeting.
id: ab-1.2
status:   needs_review   # for now
deps: [ab-1,ab-2]
custom:
  nested: {{a: 1}}
  status: deep
assignee: @kim: ops
external-ref: #12
---
{BODY}"""
TOML_TICKET = f"""\
+++
# Filed from a meeting.
id = "ab-1.2"
status =   "needs_review"   # for now
deps = ["ab-1", "ab-2"]
created = 2026-01-02T03:04:05Z
priority = 1

[custom]
status = "deep"
+++
{BODY}"""
SAVED = [
    pytest.param(bom + text.replace("\n", newline), id=f"{text[0]}{newline!r}{len(bom)}")
    for text in (YAML_TICKET, TOML_TICKET)
    for bom, newline in [("", "\n"), ("\ufeff", "\r\n")]
]


def parse(text: str) -> Ticket:
    return Ticket.parse(Path("t.md"), text.encode())


def with_header(header: str) -> Ticket:
    return parse(f"---\n{header}---\n# Title\n")


@pytest.mark.parametrize("text", SAVED)
def test_a_new_status_changes_only_that_word(text):
    ticket = parse(text)
    assert (ticket.id, ticket.status, ticket.deps) == ("ab-1.2", "needs_review", ["ab-1", "ab-2"])
    assert ticket.title == "Fix: the \"login\" page — 登录 'سلام'"
    assert ticket.with_field("status", "closed").content.decode() == text.replace("needs_review", "closed")


@pytest.mark.parametrize("text", SAVED)
def test_a_dependency_comes_and_goes_without_a_trace(text):
    added = parse(text).with_dep("ab-3")
    assert added.deps == ["ab-1", "ab-2", "ab-3"]
    assert added.without_dep("ab-3").content.decode() == text


@pytest.mark.parametrize("text", SAVED)
def test_a_new_field_is_one_line_with_the_same_line_end(text):
    edited = parse(text).with_field("complexity", "simple")
    lines = edited.content.decode().splitlines(keepends=True)
    (added,) = (line for line in lines if "complexity" in line)
    assert edited.text("complexity") == "simple"
    assert added.endswith("\r\n") == ("\r\n" in text)
    assert "".join(line for line in lines if line != added) == text


@pytest.mark.parametrize("text", SAVED)
def test_a_note_is_appended_with_the_same_line_ends(text):
    noted = parse(text).with_notes("one\ntwo")
    assert noted.content.decode() == text + "\n## Notes\n\none\ntwo\n".replace("\n", noted.newline)
    assert as_task(noted).notes == "one\ntwo"


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ("@kim: ops", "@kim: ops"),
        ("#12", "#12"),
        ("[JIRA] 12", "[JIRA] 12"),
        ("0123", "0123"),
        ("no", "no"),
        ("'it''s'", "it's"),
        ('"a # b"', "a # b"),
        ("kim  # on leave", "kim"),
        (">-\n  two\n  lines", "two lines"),
        ("null", ""),
    ],
)
def test_values_mean_what_their_writer_meant(spelling, value):
    assert with_header(f"external-ref: {spelling}\n").text("external-ref") == value


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("deps: [a, b]\n", "deps: [b, c]\n"),
        ('deps: [ "a", "b" ]  # why\n', 'deps: [ "b", "c" ]  # why\n'),
        ("deps:\n  - a\n  # why\n  - b\nx: y\n", "deps:\n  # why\n  - b\n  - c\nx: y\n"),
        ("deps:\n- a\n- b\n\n# other\n", "deps:\n- b\n- c\n\n# other\n"),
        ("deps:\n  - a  # why\n", "deps: [c]\n# why\n"),
        ("deps: [\n  a,\n  b\n]\n", "deps: [b, c]\n"),
        ("deps: a, b\n", "deps: [b, c]\n"),
        ("deps:\n", "deps: [c]\n"),
        ("blocked-by: [a]\n", "blocked-by: [c]\n"),
        ("id: t\n", "id: t\ndeps: [c]\n"),
    ],
)
def test_lists_are_edited_in_their_own_style(before, after):
    assert with_header(before).without_dep("a").with_dep("c").header == after


def test_blocked_by_adds_to_deps():
    assert with_header("deps: [a]\nblocked-by: [b, a]\n").deps == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1: a ticket starts with front matter"),
        (b"---\rid: a\r---\r", "line 1: its lines end in a bare CR"),
        (b"# Just a title\n", "line 1: a ticket starts with front matter"),
        (b"\n---\nid: a\n# Title\n", "line 2: the front matter has no closing '---'"),
        (b"---\nid: a\ndeps: [a, b\nx: y\n---\n", "line 3: invalid YAML"),
        (b"---\nid: a\n<<<<<<< HEAD\n---\n", "line 3: expected 'key: value'"),
        (b"---\nstatus: open\nstatus: closed\n---\n", "line 3: 'status' is given twice"),
        (b"---\nid: a\nstatus: [open]\n---\n", "line 3: 'status' must be a single value"),
        (b"---\ndeps: {a: b}\n---\n", "line 2: 'deps' must be a list"),
        (b"---\nid: a\npriority: soon\n---\n", "line 3: 'priority' must be a number"),
        (b"---\nid: ../../outside\n---\n", "line 2: 'id' must be usable as a file name"),
        (b"---\nid: ..\n---\n", "line 2: 'id' must be usable as a file name"),
        (b"---\nx: " + b"[" * 700 + b"\n---\n", "line 2: invalid YAML"),
        (b'+++\nid = "a"\nstatus = open\n+++\n', "line 3: invalid TOML"),
        (b"---\nid: a\n---\n# Caf\xe9\n", "line 4: this is not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_ticket_is_named_with_its_line(content, message):
    with pytest.raises(Refusal) as refusal:
        Ticket.parse(Path("t.md"), content)
    assert str(refusal.value).startswith(f"t.md, {message}")


def test_sections_go_to_the_description_the_criteria_and_the_notes():
    task = as_task(
        parse(
            "---\n---\n# Title\n\nWhy.\n\n## Notes\n\nOld.\n\n## Design\n\nHow.\n\n## Risks\n\nFew.\n\n"
            "## Acceptance criteria\n\n- [ ] One\n  wrapped\n2. Two\n\n"
            "**2026-01-02T03:04:05Z**\n\nNew.\n\n## Findings\n\nNone.\n"
        )
    )
    assert task.description == "Why.\n\n## Design\n\nHow.\n\n## Risks\n\nFew."
    assert task.criteria == ("One\n  wrapped", "Two")
    assert task.notes == "Old.\n\n**2026-01-02T03:04:05Z**\n\nNew.\n\n## Findings\n\nNone."


def test_pasted_headings_and_lists_may_have_no_break_spaces():
    task = as_task(parse("---\n---\n# A b\n## Acceptance Criteria\n- c\n".replace(" ", "\xa0")))
    assert (task.title, task.criteria) == ("A b", ("c",))


def test_a_note_joins_notes_that_are_not_the_last_section():
    task = as_task(parse("---\n---\n# T\n## Notes\nOld.\n## Design\nHow.").with_notes("New."))
    assert (task.notes, task.description) == ("Old.\n\nNew.", "## Design\nHow.")


def soup(*pieces: str) -> st.SearchStrategy[str]:
    return st.lists(st.sampled_from(pieces), max_size=16).map("".join)


awkward = st.text("aé登😀\x00\x1b\x85\xa0\u2028\U000e0001") | soup(*"\"'[]{},:#-|>&!*\\ \n", "a", "null", "\n---\n")


@seeded
@given(value=awkward, tags=st.lists(awkward.filter(bool), max_size=3))
def test_any_value_reads_back_as_it_was_written(value, tags):
    ticket = Draft("Title", fields={"assignee": value, "tags": tags}).to_ticket(Path(), "a")
    assert (ticket.fields.get("assignee", ""), ticket.items("tags")) == (value, tags)


words = st.text("abc019-._", min_size=1, max_size=6).map(lambda word: f"t{word}")


@seeded
@given(st.dictionaries(st.sampled_from(["a", "b-c"]), awkward | st.lists(awkward) | st.integers(0, 11)))
def test_flat_toml_reads_as_it_does_through_the_library(fields):
    header = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items())
    assert parse(f"+++\n{header}+++\n").fields == parse(f"+++\n# Not flat.\n{header}+++\n").fields


@seeded
@given(st.dictionaries(words, words | st.lists(words), min_size=1), st.booleans())
def test_the_reader_agrees_with_the_yaml_library(tmp_path_factory, fields, inline_lists):
    path = tmp_path_factory.getbasetemp() / "fields.yaml"
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = None if inline_lists else False
    yaml.dump(fields | {"links": []}, path)
    assert with_header(path.read_text()).fields == fields | {"links": []}


@seeded
@given(soup("deps", "status", ": ", "\r\n", "\n  ", "- ", *"a:,[]{}\"'#|&* \n", "\ndeps: "))
def test_any_front_matter_is_refused_or_can_be_edited(header):
    ticket = None
    with suppress(Refusal):
        ticket = with_header(f"status: {header}\n")
    if ticket:
        edited = ticket.with_field("status", "closed").with_dep("new")
        assert (edited.status, edited.deps, edited.body) == ("closed", [*ticket.deps, "new"], ticket.body)


@seeded
@given(soup("# T\n", "## Notes\n", "## Design\r\n", "## Other", "```\n", "**2026-01-02T03:04:05Z**\n", "x", "\n"))
def test_sections_lose_nothing(text):
    assert "".join(section.heading + section.text for section in body.sections(text)) == text
