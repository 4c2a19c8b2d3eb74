from ralph.events import Changed
from ralph.views.diff import files_of


def test_a_diff_is_read_by_its_structure_not_by_how_lines_begin():
    header = "diff --git a/a b.sql b/a b.sql\nindex 1..2\n--- a/a b.sql\n+++ b/a b.sql\n"
    [file] = files_of(Changed((), f"{header}@@ -7,2 +9,2 @@\n--- x\n+++ y\n z\n"))
    assert file.name == "a b.sql"
    assert file.lines[1:] == [("removed", "--- x", 7), ("added", "+++ y", 9), ("same", " z", 10)]
