"""Whatever an agent writes in a finding, adding it gives one more open task and leaves the rest alone."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.backlog.base import NewTask
from ralph.backlog.format import read_listing
from ralph.backlog.registry import open_format
from ralph.util.text import one_line, printable

BACKLOGS = [
    ("prd.json", '{\n  "userStories": [\n    {\n      "id": "A",\n      "title": "One",\n      "passes": true\n    }\n  ]\n}\n'),
    ("prd.json", '\ufeff[\r\n\t{"name": "One \\u00e9", "status": "cancelled"}]'),
    ("prd.json", '{"phases": [{"tasks": [{"id": 1, "title": "One", "status": "done"}]}, {"tasks": []}]}'),
    ("plan.md", "# Plan\n\n1. [ ] One\n   - [ ] a criterion\n2. [x] Two"),
    ("plan.md", "\ufeff- [ ] One\r\n\r\n## Completed\r\n- [x] Two\r\n\r\n## Acceptance criteria\r\n- [ ] Fast\r\n"),
    ("plan.md", "## Tasks\n### Task 1: One\n- [x] a\n### Task 2.1: Two\nProse.\n## Notes\nMore.\n"),
    (".tickets/a-1.md", "---\nid: a-1\nstatus: closed\n---\n# One\n"),
]  # fmt: skip
MARKUP = [
    *("\n", "\r", "\n\n", " ", "    ", "\t", "\xa0", "\u2028", "\0", "\ud800", "\x1b[2J", "é", "word", "null", "~"),
    *("```", "````", "~~~", "# ", "## Notes", "## Acceptance Criteria", "### Task 9: x", "---", "===", "<!--", "<pre>"),
    *("- [ ] ", "- [x] ", "-[x] ", "[x]", "1. ", "> ", "status: closed", " #", ": ", ",", "[", "]", "{", '"', "'", "\\"),
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(MARKUP), max_size=10).map("".join).map(printable).map(str.strip)
NEW_TASKS = st.builds(NewTask, TEXTS.map(one_line).filter(bool), TEXTS, TEXTS.filter(bool))


def is_an_insertion(old, new):
    kept = next((n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), len(old))
    return new.endswith(old[kept:]) and len(new) >= len(old)


@pytest.mark.parametrize(("name", "text"), BACKLOGS)
@given(st.lists(NEW_TASKS, min_size=1, max_size=3))
def test_each_addition_is_one_open_task_and_changes_no_other_byte(name, text, additions):
    path = Path("/nowhere", name)
    backlog, files = open_format(path.parent if ".tickets" in name else path), {path: text.encode()}
    for new in additions:
        earlier, grown = read_listing(backlog, files).tasks, backlog.appended(files, new)
        listing = read_listing(open_format(backlog.path), grown)
        [task] = [task for task in listing.tasks if task not in earlier]
        assert (len(listing.tasks), listing.unreadable) == (len(earlier) + 1, [])
        assert (task.mark, task.depends_on, task.notes) == ("open", (), "")
        assert task.checks == (() if name == "plan.md" else (new.check,))
        assert new._replace(title="Worded in another way").repeats(task)
        assert all(is_an_insertion(files[file], grown[file]) for file in files)
        files = grown
