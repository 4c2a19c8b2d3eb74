from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph.backlog.checklist import Checklist
from ralph.backlog.format import Files
from ralph.errors import Refusal
from ralph.task import Task

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

PATH = Path("plan.md")
checklist = Checklist(PATH)

ITEMS = """\
# Plan

What it is for.

## Login

- [ ] Add the form
  Keep it small.
  - [x] It has a password field,
    masked
  - It posts
    - over TLS
- [x] Add the route
- [-] Add a captcha
- Not a task

```md
- [ ] In a fence
```

<!--
- [ ] In a comment
-->

> - [ ] In a quotation

## Acceptance criteria

### Speed

- [ ] It is fast

## Later

- A group
  - [ ] Add logout
"""
SECTIONS = """\
# Plan

- [ ] Outside any task

### Task 1: Set up

- [x] Install
- [-] Celebrate

### Task 2: Filter by criteria

Mind the cache.

- [X] Write it
- [ ] Test it
- [-] Tune it

#### Acceptance criteria

- [ ] It filters

### Task 3: Dropped

- [-] Rewrite

### Task 4

Only prose.

## Afterwards

- [ ] Outside again
"""


def files(text: str) -> Files:
    return {PATH: text.encode()}


def tasks(text: str) -> list[Task]:
    return checklist.parse(files(text)).tasks


def marks(text: str) -> list[tuple[str, str]]:
    return [(task.title, task.mark) for task in tasks(text)]


def marked(text: str, index: int, *, done: bool = True) -> str:
    return checklist.marked(files(text), tasks(text)[index], done=done)[PATH].decode()


def split(text: str, index: int, *parts: tuple[str, str]) -> str:
    return checklist.split(files(text), tasks(text)[index], parts)[PATH].decode()


def kept(before: str, after: str) -> str:
    return checklist.with_additions(files(before), files(after))[PATH].decode()


def test_outermost_boxes_are_tasks_and_what_they_hold_is_criteria():
    assert [(task.id, task.title, task.mark) for task in tasks(ITEMS)] == [
        ("1", "Add the form", "open"),
        ("2", "Add the route", "done"),
        ("3", "Add a captcha", "skipped"),
        ("4", "Add logout", "open"),
    ]
    assert tasks(ITEMS)[0].criteria == ("It has a password field, masked", "It posts", "over TLS")
    assert tasks(ITEMS)[0].description == "Keep it small.\n\nListed under: Login"
    assert checklist.parse(files(ITEMS)).description.startswith("# Plan\n\nWhat it is for.")


def test_task_sections_are_tasks_and_their_boxes_say_how_far_they_are():
    assert marks(SECTIONS) == [
        ("Set up", "done"),
        ("Filter by criteria", "open"),
        ("Dropped", "skipped"),
        ("Task 4", "open"),
    ]
    assert tasks(SECTIONS)[1].criteria == ("Write it", "Test it", "Tune it", "It filters")
    assert tasks(SECTIONS)[1].description.startswith("Mind the cache.")


def test_a_task_heading_that_only_groups_others_is_no_task():
    assert marks("## Task 1: All\n### **Task 1.1: Part**\n- [ ] a\n") == [("Part", "open")]


@pytest.mark.parametrize("bullet", ["- ", "* ", "+ ", "1. ", "1) ", "-\t", "  -   "])
@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_any_style_is_read_and_ticked_in_one_byte(bullet, bom, newline):
    text = f"{bom}{bullet}[ ] One\u2028[ ]{newline}{bullet}[X] Two{newline}{bullet}[ ] Three"
    assert marks(text) == [("One [ ]", "open"), ("Two", "done"), ("Three", "open")]
    assert marked(text, 0) == text.replace("[ ] One", "[x] One")
    assert marked(text, 2) == text.replace("[ ] Three", "[x] Three")
    assert marked(text, 1) == text
    assert marked(text, 1, done=False) == text.replace("[X]", "[ ]")


def test_boxes_as_people_type_them():
    text = "- [] a\n- [ x] b\n- [~] c\n- [ ]d\n- [\u00a0] e\n- [ ]\n- [1] cited\n- [x](link)\n"
    assert marks(text) == [("a", "open"), ("b", "done"), ("c", "open"), ("d", "open"), ("e", "open")]


@pytest.mark.parametrize("line", ["-\xa0[\xa0]\xa0Pasted", "\x1b[31m- [ ] Pasted\x1b[0m", "- [ ] Pasted\x00"])
def test_invisible_characters_hide_no_task_and_stay_in_the_file(line):
    assert marks(line) == [("Pasted", "open")]
    assert marked(line, 0) == line.replace("[ ]", "[x]").replace("[\xa0]", "[x]")


def test_ticking_an_item_leaves_its_criteria():
    assert marked("- [ ] a\n\t- [ ] b\n", 0) == "- [x] a\n\t- [ ] b\n"


def test_ticking_a_section_ticks_only_its_open_boxes():
    assert marked(SECTIONS, 1) == SECTIONS.replace("[ ] Test it", "[x] Test it").replace("[ ] It f", "[x] It f")
    assert tasks(marked(SECTIONS, 0, done=False))[0].mark == "open"


def test_a_section_without_a_box_gets_one():
    assert marked(SECTIONS, 3) == SECTIONS.replace("Only prose.\n", "Only prose.\n\n- [x] Done\n")
    assert marked("## Task 1", 0) == "## Task 1\n\n- [x] Done\n"
    assert marked("## Task 1\n```", 0) == "## Task 1\n\n- [x] Done\n```"


def test_a_key_follows_its_task_and_tells_twins_apart():
    first, second = tasks("- [ ] Same\n- [ ] Same\n")
    moved = "- [ ] New\n- [ ] Same\n- [ ] Same\n"
    assert first.key != second.key
    assert checklist.marked(files(moved), second, done=True) == files("- [ ] New\n- [ ] Same\n- [x] Same\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no tasks"),
        (b"# Plan\n\n```\n- [ ] a\n```\n", "holds no tasks"),
        (b"- [ ] a\n-[ ] b\n", "line 2: a box needs a space before it"),
        (b"- [ ] a\n- [ ] caf\xe9\n", "line 2: this is not UTF-8"),
        (b"- [x] a\n" + b"- " * 200 + b"deep\n- [ ] b\n", "line 2: lists are nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused(content, message):
    with pytest.raises(Refusal, match=message):
        checklist.parse({PATH: content})


def test_a_missing_file_is_refused():
    with pytest.raises(Refusal, match="does not exist"):
        checklist.parse({})


def test_parts_go_before_the_task_in_its_style():
    assert split("* [x] a\r\n* [ ] b\r\n", 1, ("One", "Why.\nHow."), ("b", "")) == (
        "* [x] a\r\n* [ ] One\r\n  Why.\r\n  How.\r\n* [ ] b (part 2)\r\n* [ ] b\r\n"
    )
    assert split("## Task 7: Big\n- [ ] a\n", 0, ("One", "Why.")) == (
        "## Task 7.1: One\n\n- [ ] One\n  Why.\n\n## Task 7: Big\n- [ ] a\n"
    )


@pytest.mark.parametrize(
    "after",
    [
        "- [ ] New\n  - Fast\n" + ITEMS,
        ITEMS + "\n## Learnings\n\nThe cache is cold.\n\n- [ ] New\n",
        ITEMS.replace("- [-]", "  Done in the router.\n- [ ] New\n- [-]"),
    ],
    ids=["first", "last", "between"],
)
def test_new_tasks_and_prose_are_kept_exactly(after):
    assert kept(ITEMS, after) == after


@pytest.mark.parametrize(
    "after",
    [
        "- [x] First thing\n  - Hard\n- [-] Second\n",
        "- [ ] Second\n",
        "- [ ] Second\n- [ ] First thing\n  - Hard\n",
        "- [ ] First thing\n  - Easy\n  - More\n- [ ] Second\n",
        "- [x] ~~First thing~~ (done, see the log)\n  - Hard\n- [ ] Second\n",
        "- [ ] First thing\n  - Hard\n## Criteria\n- [ ] Second\n",
    ],
)
def test_every_other_change_is_put_back(after):
    before = "- [ ] First thing\n  - Hard\n- [ ] Second\n"
    assert kept(before, after) == before
    assert kept(before, "- [x] Extra\n" + after).replace("- [ ] Extra\n", "<new>").count("<new>") == 1


def test_a_new_section_is_kept_open():
    after = marked(SECTIONS, 1).replace("## After", "### Task 5: New\n\n- [x] Step\n\n## After")
    assert kept(SECTIONS, after) == SECTIONS.replace("## After", "### Task 5: New\n\n- [ ] Step\n\n## After")


def test_a_task_added_after_an_unended_line_gets_its_own():
    assert kept("- [ ] a", "- [x] a\n- [ ] b") == "- [ ] a\n- [ ] b"


LINES = ["- [ ] a", "- [x] b", "* [-] c", "1. [ ] d", "  - [ ] e", "\t- f", "", "prose", "  more", "```", "---"]
documents = st.lists(st.sampled_from([*LINES, "## Task 1: t", "### Task 2", "# Criteria"]), max_size=10).map(
    lambda lines: "\n".join(["- [ ] start", *lines])
)


def standing(text: str) -> dict[str, tuple]:
    with suppress(Refusal):
        return {task.key: (task.mark, task.criteria) for task in tasks(text)}
    return {}


@seeded
@given(documents)
def test_ticking_changes_that_task_and_no_other(text):
    for index, key in enumerate(standing(text)):
        after = standing(marked(text, index))
        assert after[key][0] == "done"
        assert after == standing(text) | {key: after[key]}


@seeded
@given(documents, documents)
def test_splitting_adds_one_open_task_whatever_its_description(text, description):
    for index in range(len(standing(text))):
        after = split(text, index, ("Part", description))
        assert marks(after) == [*marks(text)[:index], ("Part", "open"), *marks(text)[index:]]


@seeded
@given(documents, documents)
def test_additions_never_alter_a_task_or_bring_a_finished_one(before, after):
    old, result = standing(before), standing(kept(before, after))
    assert {key: result[key] for key in old} == old
    assert all(mark == "open" for key, (mark, _) in result.items() if key not in old)
