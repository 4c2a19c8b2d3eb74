from ralph.util.diff import parse_diff
from ralph.verify.tamper_guard import newly_skipped


def test_a_diff_is_read_by_its_structure_not_by_how_lines_begin():
    header = "diff --git a/a b.sql b/a b.sql\nindex 1..2\n--- a/a b.sql\n+++ b/a b.sql\n"
    [file] = parse_diff(f"{header}@@ -7,2 +9,2 @@\n--- x\n+++ y\n z\n")
    assert file.name == "a b.sql"
    assert file.lines[1:] == [("removed", "--- x", 7), ("added", "+++ y", 9), ("same", " z", 10)]


def test_a_skip_is_found_in_a_path_that_makes_the_first_header_ambiguous():
    path = "tests/a b/cases.py"
    patch = f"diff --git a/{path} b/{path}\n--- a/{path}\t\n+++ b/{path}\t\n@@ -1 +1,2 @@\n+@unittest.skip\n x\n"
    assert newly_skipped(patch) == [path]
