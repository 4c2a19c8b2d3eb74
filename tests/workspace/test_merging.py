"""Merging two versions of a file, with real git."""

import random

import pytest

from ralph.changes import ABSENT, object_id
from ralph.process.runner import Runner
from ralph.workspace.git import Git
from ralph.workspace.line_merge import has_markers, keep_both, keep_both_by_heading, take_out
from ralph.workspace.merging import merge_file


@pytest.fixture
def merged(project):
    runner = Runner("run")
    git = Git(project.path, "run", runner)

    def merge(base, ours, theirs, settle=keep_both):
        entries = (ABSENT if text is None else f"100644 {git.store_blob(text)}" for text in (base, ours, theirs))
        entry, how = merge_file(git, *entries, settle)
        text = git.run("cat-file", "blob", object_id(entry))[1]
        assert has_markers(text) == (how == "marked")
        return text.decode(), how

    yield merge
    runner.close()


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "result"),
    [
        ("a\n", "a\nours\n", "a\ntheirs\n", "a\ntheirs\nours\n"),
        ("a", "a\nours", "a\ntheirs", "a\ntheirs\nours"),
        ("a", "a\nours\n", "a\ntheirs", "a\ntheirs\nours\n"),
        ("a\r\nb", "a\r\nb\r\nours", "a\r\nb\r\ntheirs", "a\r\nb\r\ntheirs\r\nours"),
        ("", "ours\n", "theirs\n", "theirs\nours\n"),
        ("a\n", "a\nf {\n  x\n}\n", "a\ng {\n  x\n}\n", "a\ng {\n  x\n}\nf {\n  x\n}\n"),
        ("T\n=======\n", "T\n=======\nours\n", "T\n=======\ntheirs\n", "T\n=======\ntheirs\nours\n"),
    ],
)
def test_lines_that_both_have_added_are_kept_whole(merged, base, ours, theirs, result):
    assert merged(base, ours, theirs) == (result, "settled")


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ("a\n", "ours\n", "theirs\n"),
        ("a\n", "a\nours\n", "theirs\n"),
        ("=======\n", "ours\n", "theirs\n"),
        ("a\r\n", "ours\r\n", "theirs\r\n"),
        (None, "ours\n", "theirs\n"),
    ],
)
def test_anything_else_is_marked_with_both_sides(merged, base, ours, theirs):
    text, how = merged(base, ours, theirs)
    assert (how, "ours" in text, "theirs" in text) == ("marked", True, True)


@pytest.mark.parametrize("seed", range(20))
def test_random_additions_lose_no_line_and_keep_each_sides_order(merged, seed):
    chance = random.Random(seed)
    base, newline = [f"line {n}" for n in range(chance.randint(1, 6))], chance.choice(["\n", "\r\n"])
    sides = [base, list(base), list(base)]
    for name, side in zip(("ours", "theirs"), sides[1:], strict=True):
        for number in range(chance.randint(1, 4)):
            side.insert(chance.randint(0, len(side)), f"{name} {number}")
    end = chance.choice([newline, ""])
    text, how = merged(*(newline.join(side) + end for side in sides))
    lines = text.removesuffix(end).split(newline)
    assert how in ("merged", "settled")
    assert [[line for line in lines if not line.startswith(other)] for other in ("theirs", "ours")] == sides[1:]


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [
        ("### Added\n\n- b\n\n", "### Added\n\n- a\n\n", "### Added\n\n- a\n- b\n\n"),
        ("2.0\n---\n- b\n", "2.0\n---\n- a\n", "2.0\n---\n- a\n- b\n"),
        ("### Fixed\n\n- b\n\n", "### Added\n\n- a\n\n", "### Added\n\n- a\n\n### Fixed\n\n- b\n\n"),
        (
            "### Added\n\n- c\n\n",
            "### Added\n\n- a\n\n### Fixed\n\n- b\n\n",
            "### Added\n\n- a\n- c\n\n### Fixed\n\n- b\n\n",
        ),
        ("- c\n", "- a\n\n### Fixed\n- b\n", "- a\n- c\n\n### Fixed\n- b\n"),
        ("## 2\n### Added\n- b\n", "## 2\n### Added\n- a\n", "## 2\n### Added\n- a\n- b\n"),
        ("## 3\n### Added\n- b\n", "## 2\n### Added\n- a\n", "## 2\n### Added\n- a\n## 3\n### Added\n- b\n"),
        ("```\nb\n```\n", "```\na\n```\n", "```\na\n```\n```\nb\n```\n"),
    ],
)
def test_in_prose_each_added_line_stays_under_its_heading(merged, ours, theirs, result):
    texts = (f"top\n{middle}end\n" for middle in ("", ours, theirs))
    assert merged(*texts, keep_both_by_heading) == (f"top\n{result}end\n", "settled")


@pytest.mark.parametrize(("now", "result"), [("a\nmine\nb\n", "a\nb\n"), ("mine too\n", None)])
def test_lines_can_be_taken_out_from_between_later_ones(merged, now, result):
    text, how = merged("mine\n", "", now, take_out)
    assert (None if how == "marked" else text) == result
