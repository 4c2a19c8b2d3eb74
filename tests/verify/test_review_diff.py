"""The reviewer's diff names every file, and nothing that an agent writes can crowd out or hide its source."""

import tracemalloc

import pytest

from ralph.verify.review_diff import MAX_PATCH_BYTES, review_diff
from ralph.workspace.git import Git


@pytest.fixture
def diff(project, state):
    def of_a_new_commit():
        project.commit()
        return review_diff(Git(project.path), project.git("rev-parse", "HEAD~"), project.git("rev-parse", "HEAD"))

    return of_a_new_commit


def test_lock_minified_binary_and_generated_files_are_only_named(project, diff):
    project.write(".gitattributes", "api/** linguist-generated\napi/own.py -linguist-generated\n*.svg -diff\n")
    project.commit()
    for name in ("web/package-lock.json", "uv.lock", "app.min.js", "api/client.py", "x.svg"):
        project.write(name, "NOISE\n")
    project.write("logo.png", b"\0NOISE")
    project.write("api/own.py", "source\n")
    text = diff()
    assert text.splitlines()[1:8] == [
        "- api/client.py (+1 -0, not shown: generated)",
        "- api/own.py (+1 -0)",
        "- app.min.js (+1 -0, not shown: minified)",
        "- logo.png (0 to 6 bytes, not shown: binary)",
        "- uv.lock (+1 -0, not shown: a lock file)",
        "- web/package-lock.json (+1 -0, not shown: a lock file)",
        "- x.svg (0 to 6 bytes, not shown: binary)",
    ]
    assert ("+source" in text, "NOISE" in text) == (True, False)


@pytest.mark.parametrize("file", [".gitattributes", ".git/info/attributes", ".git/global-attributes"])
@pytest.mark.parametrize("attribute", ["linguist-generated", "-diff", "binary"])
def test_new_attributes_hide_nothing(project, diff, file, attribute, monkeypatch):
    config = project.write(".git/global-config", f"[core]\nattributesFile = {project.path}/.git/global-attributes\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    project.write(file, f"*.py {attribute}\n")
    project.write("app.py", "source\n")
    text = diff()
    assert ("- app.py (+1 -0)" in text, "+source" in text) == (True, True)


def test_neither_a_huge_file_nor_a_huge_folder_hides_the_source(project, diff):
    project.write("a.csv", "row\n" * 200_000)
    for number in range(700):
        project.write(f"fixtures/{number}.txt", f"{number}\n" * 100)
    project.write("src/app.py", "source\n" * 3000 + "the last line\n")
    text = diff()
    listing, _, patch = text.partition("diff --git")
    assert (listing.count("\n- "), "+the last line" in patch, len(patch) < MAX_PATCH_BYTES + 1000) == (702, True, True)
    assert ("- a.csv (+200000 -0, cut)" in listing, "more bytes are not shown" in patch) == (True, True)
    hidden = next(line.split()[1] for line in listing.splitlines() if "not shown: no room" in line)
    how = listing.partition("run: git ")[2].replace("FILE", hidden).split()
    assert f"+++ b/{hidden}" in project.git(*how)


def test_renames_links_modes_and_odd_names_keep_their_own_changes(project, diff):
    for name in ("old.py", "link", "tool", "gone", "was-a-file"):
        project.write(name, f"{name}\n" * 20)
    project.commit()
    project.git("mv", "old.py", "new.py")
    project.git("rm", "-q", "link", "gone", "was-a-file")
    (project.path / "link").symlink_to("new.py")
    (project.path / "tool").chmod(0o755)
    project.write("was-a-file/inner", "diff --git a/x b/x\n")
    project.write("two\nlines\t\udcff.lock", "NOISE\n")
    project.write("z é.py", b"caf\xe9\n")
    text = diff()
    rows = ["- old.py => new.py (+0 -0)", "- gone (+0 -20)", "- 'two\\nlines\\t\\udcff.lock' (", "- z é.py (+1 -0)"]
    assert [part for part in [*rows, "new mode 100755", "+new.py", "+caf\ufffd"] if part not in text] == []
    assert "NOISE" not in text


def test_a_vast_file_is_named_and_never_loaded(project, diff):
    project.git("config", "core.compression", "1")
    with (project.path / "dump.sql").open("w") as file:
        file.writelines("x" * 1_000_000 for _ in range(100))
    project.write("app.py", "source\n")
    tracemalloc.start()
    text = diff()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "- dump.sql (0 to 100,000,000 bytes, not shown: too big)" in text
    assert ("+source" in text, peak < 2_000_000) == (True, True)
