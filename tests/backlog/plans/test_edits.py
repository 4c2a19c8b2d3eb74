"""What holds for the edits of every format, however its files were saved."""

import codecs
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph.backlog.base import NewTask
from ralph.backlog.format import read_listing
from ralph.backlog.registry import open_format
from ralph.errors import Refusal
from ralph.util.text import printable
from tests.support.plans import KIRO, OPENSPEC, SAMPLES, SPEC_KIT, Plan

each_format = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
SAVED_AS = {
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "bom": lambda content: codecs.BOM_UTF8 + content,
    "no-last-newline": lambda content: content.rstrip(b"\n"),
    "other-scripts": lambda content: content.replace(b" the ", " 図書 книга 📚 ".encode()),
}


@each_format
@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_saved_another_way_is_read_and_edited_alike(tmp_path, sample, saved):
    clean = sample.write(tmp_path)
    for path, content in clean.files.items():
        path.write_bytes(saved(content))
    other = Plan(tmp_path / sample.path)
    assert (type(other.format), other.marks()) == (type(clean.format), clean.marks())
    assert other.waves() == clean.waves()
    assert other.files == {path: saved(content) for path, content in clean.files.items()}


@each_format
def test_utf_16_is_named_as_the_cause(tmp_path, sample):
    for path, content in sample.write(tmp_path).files.items():
        path.write_bytes(content.decode().encode("utf-16"))
    try:
        problems = Plan(tmp_path / sample.path).listing.unreadable
    except Refusal as refusal:
        problems = [str(refusal)]
    assert "Save it as UTF-8" in problems[0]


def standing(backlog, files):
    return {task.key: (task.mark, task.criteria) for task in read_listing(backlog, files).tasks}


def open_steps(backlog, files):
    return [task for task in read_listing(backlog, files).tasks if task.mark == "open" and not task.is_epic]


FRAGMENTS = [
    "a",
    "図",
    " ",
    "\n",
    "\n\n",
    "- [ ] ",
    "- [x] 9.9 ",
    "T009 ",
    "## ",
    "### Task 7: ",
    "```",
    "---",
    '"',
    ": ",
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)


@each_format
def test_new_tasks_are_open_and_change_no_other_whatever_their_text(tmp_path, sample):
    plan = sample.write(tmp_path)
    backlog, old = plan.format, standing(plan.format, plan.files)

    @settings(max_examples=40)
    @given(texts, texts, st.sampled_from(open_steps(backlog, plan.files)))
    def holds(title, description, whole):
        title = " ".join(printable(f"New {title}").split())
        split = backlog.split(plan.files, whole, [(title, description)])
        for files in (split, backlog.appended(plan.files, NewTask(title, description, "true"))):
            new = standing(backlog, files)
            assert {key: new.pop(key) for key in old} == old
            assert [mark for mark, _ in new.values()] == ["open"]

    holds()


@each_format
def test_of_an_agents_edits_only_new_tasks_are_kept(tmp_path, sample):
    plan = sample.write(tmp_path)
    backlog, before = plan.format, plan.files
    plan.files = backlog.appended(before, NewTask("Found on the way", "", "true"))
    plan.waves()
    kept = backlog.with_additions(before, plan.files)
    new, old = standing(backlog, kept), standing(backlog, before)
    assert {key: new.pop(key) for key in old} == old
    assert [mark for mark, _ in new.values()] == ["open"]


LINES = [
    *("- [ ] T001 a", "- [ ] T002 [P] b (depends on T001)", "- [X] T003 c", "#### T004: d", "[ ] T005 Add a failing test"),
    *("- [ ] 1. e", "  - [ ] 1.1 f", "- [-] 1.2 g", "  - [ ]* 1.3 h", "- [x] 2. i", "    - [ ] 2.1 j", "  - _Depends: 2.1_"),
    *("- [ ] plain", "  - [ ] nested", "  prose", "", "## 1. Phase", "### Tests first", "```", "<!--", "-->", "---"),
]  # fmt: skip
documents = st.lists(st.sampled_from(LINES), min_size=1, max_size=10).map("\n".join)


@pytest.mark.parametrize("sample", [SPEC_KIT, KIRO, OPENSPEC], ids=["spec-kit", "kiro", "openspec"])
@settings(max_examples=150)
@given(documents)
def test_ticking_finishes_that_step_and_no_other(sample, text):
    backlog = open_format(Path("/project", sample.path))
    files, steps = {backlog.path: text.encode()}, []
    with suppress(Refusal):
        steps = open_steps(backlog, files)
    for step in steps:
        after = backlog.marked(files, step, done=True)
        assert standing(backlog, after)[step.key][0] == "done"
        assert {task.key for task in open_steps(backlog, after)} == {task.key for task in steps} - {step.key}
