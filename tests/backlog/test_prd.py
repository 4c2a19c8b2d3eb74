"""Reading prd.json in its many spellings, and editing it byte for byte."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.backlog import ordering
from ralph.backlog.prd import Prd
from ralph.errors import Refusal
from ralph.util.files import without_bom
from ralph.util.json_text import with_items, with_value

PATH = Path("prd.json")


def files(data):
    return {PATH: (data if isinstance(data, str) else json.dumps(data)).encode()}


def tasks(data):
    return Prd(PATH).parse(files(data)).tasks


@pytest.mark.parametrize(
    "wrap",
    [
        *(
            lambda items, key=key: {"notes": [{"a": 1}], key: items}
            for key in ("userStories", "stories", "tasks", "features")
        ),
        lambda items: items,
        lambda items: {"phases": [{"tasks": items[:1]}, {"name": "empty"}, {"tasks": items[1:]}]},
        lambda items: {"tags": ["a"], "plan": {"work": items}},
    ],
)
def test_the_list_is_found_and_its_last_task_marked(wrap):
    data, prd = wrap([{"name": "One"}, {"description": "Two\nmore", "steps": ["a"]}]), Prd(PATH)
    found = tasks(data)
    assert [(task.id, task.title, task.criteria) for task in found] == [("1", "One", ()), ("2", "Two", ("a",))]
    assert [task.mark for task in Prd(PATH).parse(prd.marked(files(data), found[1], done=True)).tasks] == [
        "open",
        "done",
    ]


@pytest.mark.parametrize(
    ("fields", "mark"),
    [
        ({}, "open"),
        ({"passed": True}, "done"),
        ({"passes": False, "status": "done"}, "open"),
        ({"passes": False, "done": True}, "open"),
        ({"passes": "true"}, "done"),
        ({"passes": "false"}, "open"),
        ({"status": "Completed "}, "done"),
        ({"status": "in_progress", "completed": "2026-01-02"}, "open"),
        ({"status": "cancelled", "passes": False}, "skipped"),
        ({"passes": "cancelled"}, "skipped"),
        ({"priority": "done"}, "open"),
    ],
)
def test_done_and_skipped(fields, mark):
    assert tasks([{"title": "t"} | fields])[0].mark == mark


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('[{"name":"a","done":false}]', '[{"name":"a","done":true}]'),
        ('[{"name": "a", "status": "todo"}, {"name": "b", "status": "Closed"}]', None),
        (
            '[{"name": "a"}, {"name": "b", "passed": true}]',
            '[{"name": "a", "passed": true}, {"name": "b", "passed": true}]',
        ),
        (
            '\ufeff[\r\n\t{\r\n\t\t"name" : "\\u00e9"\r\n\t}\r\n]',
            '\ufeff[\r\n\t{\r\n\t\t"name" : "\\u00e9",\r\n\t\t"passes" : true\r\n\t}\r\n]',
        ),
        (
            '[{"name":"a","passes":false,"passes":false,"n":1.50}]',
            '[{"name":"a","passes":false,"passes":true,"n":1.50}]',
        ),
    ],
)
def test_marking_uses_the_files_own_spelling(before, after):
    marked = Prd(PATH).marked(files(before), tasks(before)[0], done=True)
    assert marked == files(after or before.replace("todo", "Closed"))


def test_order_by_priority_in_any_spelling_then_by_position():
    priorities = [None, "low", "P1-High", 1.5, "Critical", "2", "high"]
    found = tasks([{"title": "t", "priority": priority} for priority in priorities])
    assert [task.id for task in ordering.ready(found)] == ["5", "3", "7", "4", "6", "2", "1"]


@pytest.mark.parametrize("key", ["dependsOn", "depends_on", "dependencies", "blockedBy"])
@pytest.mark.parametrize("value", [[1, "2"], "1, 2"])
def test_dependencies(key, value):
    rows = ordering.rows(tasks([{"id": 1, "title": "a"}, {"id": 2, "title": "b"}, {"id": 3, "title": "c", key: value}]))
    assert (rows[2].state, rows[2].depends_on) == ("waiting", ("1", "2"))


def test_a_reused_id_is_another_task_and_unknown_fields_reach_the_agent():
    [old], [new] = tasks([{"id": "1", "title": "Old"}]), tasks([{"id": "1", "title": "New", "hint": "use the cache"}])
    assert (old.key != new.key, "use the cache" in new.description) == (True, True)


scalars = (
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.sampled_from(['"passes": false', "]}", "\\"])
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)
stories = st.lists(
    st.fixed_dictionaries({"extra": values, "title": st.just("t"), "passes": st.just(False)}), min_size=1, max_size=4
)


@st.composite
def layouts(draw):
    options = {
        "indent": draw(st.sampled_from([None, 0, 2, "\t"])),
        "separators": draw(st.sampled_from([(",", ":"), (", ", ": "), (" ,", " : ")])),
        "ensure_ascii": draw(st.booleans()),
    }
    line_end, start = draw(st.sampled_from(["\n", "\r\n"])), draw(st.sampled_from(["", "\ufeff", " \n"]))
    return lambda data: start + json.dumps(data, **options).replace("\n", line_end)


@given(stories, values, layouts(), st.data())
def test_marking_changes_only_that_value(items, extra, dump, data):
    document = {"before": extra, "userStories": items}
    text, index = dump(document), data.draw(st.integers(0, len(items) - 1))
    marked = Prd(PATH).marked(files(text), tasks(text)[index], done=True)
    items[index]["passes"] = True
    assert marked == files(dump(document))


@given(stories, stories, values, layouts(), st.data())
def test_insertions_keep_every_byte_that_was_there(items, new, value, dump, data):
    text, index = without_bom(dump({"tasks": items})), data.draw(st.integers(0, len(items)))
    edited = with_value(with_items(text, ["tasks"], index, new), ["tasks", 0], "new", value)
    expected = [*items[:index], *new, *items[index:]]
    assert json.loads(edited) == {"tasks": [expected[0] | {"new": value}, *expected[1:]]}
    remaining = iter(edited)
    assert all(character in remaining for character in text)


keys = st.sampled_from(
    ["id", "title", "passes", "status", "priority", "dependsOn", "steps", "notes", "checks", "tasks", "phases"]
)


@given(st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=20))
def test_any_json_is_read_or_refused(data):
    try:
        found = tasks(json.dumps(data))
    except Refusal as refusal:
        assert "prd.json" in str(refusal)
    else:
        assert all(task.id and task.title for task in found)


@pytest.mark.parametrize("with_ids", [True, False])
def test_parts_are_worked_in_order_before_the_whole(with_ids):
    data = [{"title": title, "status": "open"} | ({"id": title} if with_ids else {}) for title in "ab"]
    prd, current = Prd(PATH), files(data)
    current, worked = prd.split(current, tasks(data)[0], [("x", ""), ("y", "")]), []
    while ready := ordering.ready(prd.parse(current).tasks):
        worked.append(ready[0].title)
        current = prd.marked(current, ready[0], done=True)
    assert worked == ["x", "y", "a", "b"]
