"""The checks must pass on the commit, and not merely in the folder."""

import json
import subprocess

import pytest

from tests.support.combinations import each_value_once
from tests.support.project import story
from tests.support.stacks import GO, PYTEST

CHECK = "sh run-all"
PLACES = pytest.mark.parametrize(
    "place", [(), ("--worktree",), ("--parallel", 2)], ids=["folder", "worktree", "parallel"]
)


@pytest.fixture
def project(project):
    """Its check passes if every file that `needs` lists is there."""
    project.write("run-all", "for path in $(cat needs); do test -e $path || { echo no $path; exit 1; }; done\n")
    project.write("needs", "README.md\n")
    project.write(".gitignore", "lib/\nbuild/\n*.local\n")
    project.configure(checks=[CHECK], maxRetries=1)
    project.prd(1)
    return project


def run(project, body, *flags):
    project.agent(f"def needs(path): write('needs', Path('needs').read_text() + path + '\\n')\n{body}\ncomplete()")
    return project.ralph("run", "--json", *flags).json


def passes_in_a_clone(project, result):
    project.git("clone", "-q", "--branch", result["branch"], ".", str(clone := project.outside / "clone"))
    return subprocess.run(CHECK, shell=True, cwd=clone, env=project.env, check=False).returncode == 0


def texts(result, kind="commit"):
    return [item["text"] for item in result["attention"] if item["kind"] == kind]


def add_submodule(project):
    project.git("clone", "-q", ".", str(other := project.outside / "other"))
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(other), "sub")
    project.commit()


@each_value_once(
    PLACES,
    pytest.mark.parametrize(
        ("path", "making"),
        [
            ("src/lib/x", "write('src/lib/x')"),
            ("data/x", "write('data/x'); write('data/.gitignore', 'x\\n')"),
            ("data", "sh('mkdir -p data')"),
            (
                "data/x",
                "write('data/x'); write(Path(subprocess.getoutput('git rev-parse --git-path info/exclude')), 'x')",
            ),
        ],
    ),
)
def test_a_needed_file_that_the_commit_would_lack_fails_the_attempt(project, place, path, making):
    result = run(project, f"{making}; needs({path!r})", *place)
    if result["status"] == "complete":  # In a checkout, git's own list may not be the agent's to change.
        assert passes_in_a_clone(project, result)
        return
    assert (result["status"], result["verified"], project.subjects()) == ("failed", False, [])
    assert f"It needs files that git ignores or does not see, among these: {path}" in project.calls()[1]["prompt"]


@PLACES
def test_the_retry_can_have_git_see_the_file(project, place):
    body = "(write('src/lib/x'), needs('src/lib/x')) if call == 1 else write('.gitignore', '/lib/\\n')"
    result = run(project, body, *place)
    assert (result["verified"], result["attention"], passes_in_a_clone(project, result)) == (True, [], True)


def test_the_only_copy_of_an_ignored_file_outlives_the_checkout(project):
    result = run(project, "write('src/lib/x.py', 'precious'); write('a')", "--worktree")
    assert texts(result) == ["S1 wrote src/lib/x.py, which git ignores or keeps in a submodule."]
    assert [file.read_text() for file in (project.base / "state/runs").rglob("x.py")] == ["precious"]


@PLACES
def test_a_fixture_in_a_folder_named_like_a_cache_is_committed(project, place):
    path = "tests/fixtures/node_modules/a/index.js"
    result = run(project, f"write({path!r}); needs({path!r})", *place)
    assert (result["verified"], len(project.calls()), passes_in_a_clone(project, result)) == (True, 1, True)


def test_a_file_outside_a_sparse_checkout_is_committed(project):
    project.write("far/old")
    project.commit()
    project.git("sparse-checkout", "set", "near")
    result = run(project, "write('far/new'); needs('far/new')")
    assert (result["verified"], passes_in_a_clone(project, result)) == (True, True)
    assert project.git("ls-tree", "-r", "--name-only", "HEAD", "far").split() == ["far/new", "far/old"]


def test_what_a_sparse_checkout_hides_from_the_checks_still_counts(project):
    project.write("far/needs", "old\n")
    project.write("old")
    project.write("run-all", project.read("run-all").replace("cat needs", "cat needs */needs"))
    project.commit()
    project.git("sparse-checkout", "set", "near")
    assert run(project, "sh('rm -f old')")["status"] == "failed"
    assert "It passed there before this work" in project.calls()[1]["prompt"]


def test_a_needed_file_inside_a_submodule_fails_the_attempt(project):
    add_submodule(project)
    assert run(project, "write('sub/x'); needs('sub/x')")["status"] == "failed"
    assert "A commit cannot hold files inside a submodule: sub/x" in project.calls()[1]["prompt"]


def test_a_submodule_at_a_commit_that_exists_only_here_is_flagged(project):
    add_submodule(project)
    result = run(project, "write('sub/x'); sh('cd sub && git add x && git commit -qm x'); needs('sub/x')")
    assert "The submodule sub is at a commit that none of its remotes has" in " ".join(texts(result))


def test_a_file_that_git_does_not_watch_is_neither_deleted_nor_relied_on(project):
    project.write("settings", "old\n")
    project.write("run-all", "grep -q $(cat needs) settings\n")
    project.write("needs", "old\n")
    project.commit()
    project.git("update-index", "--skip-worktree", "settings")
    result = run(project, "write('settings', 'new\\n'); write('needs', 'new\\n')")
    assert (result["verified"], project.git("show", "HEAD:settings")) == (False, "old")


def test_code_that_comes_to_need_the_users_untracked_file_fails_the_attempt(project):
    project.write("mine")
    assert run(project, "needs('mine')")["status"] == "failed"
    assert "It now needs files that the user has not committed, among these: mine." in project.calls()[1]["prompt"]


def test_a_change_of_case_is_committed_where_git_ignores_case(project):
    project.git("config", "core.ignoreCase", "true")
    result = run(project, "sh('mv README.md Readme.md'); write('needs', 'Readme.md')")
    assert (result["verified"], passes_in_a_clone(project, result)) == (True, True)


@PLACES
def test_where_the_folder_is_the_commit_the_checks_run_once(project, place):
    project.write("old.local")
    project.write("build/old")
    assert run(project, "write('a'); write('__pycache__/a.pyc')", *place)["verified"]
    assert project.events("clean_check_ended") == []


def test_ignored_files_that_were_there_before_are_given(project):
    project.write("keys.local")
    project.write("notes")
    result = run(project, "needs('keys.local')")
    assert (result["verified"], result["attention"]) == (True, [])
    assert [event["passed"] for event in project.events("clean_check_ended")] == [True]


@pytest.mark.parametrize(
    "installed", ["vendor/composer/installed.json", "vendor/bundle/a.rb", "shop.egg-info/PKG-INFO"]
)
def test_packages_that_the_agent_installs_are_given(project, installed):
    project.write(".gitignore", "vendor/\n*.egg-info\n")
    project.commit()
    project.write("notes")
    result = run(project, f"write({installed!r}); needs({installed!r})")
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 1)


def test_what_the_checks_build_for_themselves_costs_no_second_run(project):
    project.write("run-all", "mkdir -p build && cp needs build/out.js\n")
    project.prd(1, 2)
    result = run(project, "write(task); sh('sh run-all')")
    assert (result["verified"], result["attention"], project.events("clean_check_ended")) == (True, [], [])


@pytest.mark.parametrize("cause", ["the folder's path", "the user's untracked file"])
def test_checks_that_cannot_run_elsewhere_are_named_once_and_fail_nothing(project, cause):
    project.write("run-all", f'test "$(pwd -P)" = {project.path}\n' if "path" in cause else "test -e mine\n")
    project.prd(1, 2, 3)
    project.write("mine")
    result = run(project, "write(task)")
    assert (result["status"], len(project.calls()), len(result["attention"])) == ("complete", 3, 1)
    assert {event["task"] for event in project.events("clean_check_ended")} - {"S2"} == {"S1"}


def test_the_clean_checkout_uses_the_projects_packages_and_its_own_code(project):
    PYTEST.set_up(project, **{".gitignore": ".venv\nlib/\n", "src/shop/__init__.py": ""})
    project.commit()
    subprocess.run(["python3", "-m", "venv", "--without-pip", ".venv"], cwd=project.path, env=project.env, check=True)
    [packages] = project.path.glob(".venv/lib/*/site-packages")
    (packages / "installed.py").touch()
    (packages / "shop.pth").write_text(f"{project.path}/src\n")
    project.configure(checks=[".venv/bin/python -B -c 'import installed, shop'"])
    result = run(project, "write('src/shop/lib/x.py', ''); write('src/shop/__init__.py', 'import shop.lib.x')")
    assert result["status"] == "failed"
    assert "among these: src/shop/lib/x.py" in project.calls()[1]["prompt"]


def test_the_clean_checkout_is_gone_when_the_run_ends(project):
    project.write("mine")
    project.prd(story(1), commit=False)
    assert run(project, "write('a')")["verified"]
    assert project.events("clean_check_ended")
    assert [*(project.base / "state").rglob("run-all"), *(project.path / ".git").glob("ralph/*/*")] == []
    assert json.loads(project.git("show", "HEAD:prd.json"))["userStories"][0]["passes"]


def test_a_hooks_rewrite_that_needs_the_users_untracked_file_fails_the_attempt(project):
    project.write("mine")
    project.hook("pre-commit", "rm $0; echo mine >> needs; git add needs")
    result = run(project, "write('needs', 'README.md\\nrun-all\\n')")
    assert (result["verified"], passes_in_a_clone(project, result), len(project.calls())) == (True, True, 2)


@PLACES
def test_a_new_script_is_committed_as_executable_although_git_ignores_modes(project, place):
    project.write("run-all", "test ! -e smoke || ./smoke\n")
    project.commit()
    project.git("config", "core.fileMode", "false")
    result = run(project, "write('smoke', '#!/bin/sh'); write('data'); sh('chmod +x smoke data')", *place)
    assert (result["verified"], passes_in_a_clone(project, result)) == (True, True)
    assert project.git("ls-tree", result["branch"], "data").startswith("100644")


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
@pytest.mark.parametrize(
    ("setting", "check", "body", "cause"),
    [
        (
            "core.autocrlf input",
            "test ! -e a.csv || test $(wc -c < a.csv) = 3",
            "write('a.csv', 'a\\r\\n')",
            "line ends",
        ),
        ("core.fileMode false", "test ! -e a || test -x needs", "write('a'); sh('chmod +x needs')", "core.fileMode"),
    ],
    ids=["line ends", "modes"],
)
def test_work_that_git_records_differently_fails_the_attempt(project, place, setting, check, body, cause):
    project.write("run-all", check)
    project.commit()
    project.git("config", *setting.split())
    assert run(project, body, *place)["status"] == "failed"
    assert cause in project.calls()[1]["prompt"]


def test_an_agents_ignored_file_is_remembered_until_a_run_completes(project):
    project.prd(1, 2)
    body = "(write('a'), write('a.local')) if task == 'S1' else needs('a.local')"
    run(project, body, 1)
    assert run(project, body)["status"] == "failed"
    assert "among these: a.local" in project.calls()[2]["prompt"]


@each_value_once(
    pytest.mark.parametrize("place", [("--worktree",), ("--parallel", 2)]),
    pytest.mark.parametrize(
        "check",
        [
            'sh "{0}/check.sh"',
            "cat {0}/a.local && sh {0}/check.sh",
            "git -C {0} -c alias.t='!sh run-all' t",
            "cd ~/{0.name}; sh run-all",
            "sh {0}/che*.sh",
            'env -C"$HOME"/{0.name} sh run-all',
            "env -C{0.parent}/$NAME sh run-all",
        ],
    ),
)
def test_a_check_that_names_the_users_folder_tests_the_checkout(project, place, check):
    project.write("check.sh", 'cd "${0%/*}" && sh run-all')
    project.commit()
    project.write("a.local")
    for name in (".gitconfig", ".config"):
        (project.base / name).symlink_to(project.base / "home" / name)
    project.env |= {"HOME": str(project.base), "NAME": project.path.name}
    result = run(
        project, "needs('new') if attempt == 1 else write('new')", "--check", check.format(project.path), *place
    )
    assert (result["verified"], passes_in_a_clone(project, result), len(project.calls())) == (True, True, 2)


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
def test_work_that_passes_only_with_an_agents_edit_to_an_ignored_file_is_unverified(project, place):
    project.write("run-all", "test ! -e a || grep -q new keys.local")
    project.write(".worktreeinclude", "keys.local\n")
    project.commit()
    project.write("keys.local", "old")
    result = run(project, "write('a'); write('keys.local', 'new')", *place)
    assert (result["status"], result["verified"]) == ("complete", False)
    assert any("The agent changed keys.local" in text for text in texts(result, "tests"))


@pytest.mark.parametrize(
    ("making", "writing"),
    [
        ("mkdir logs", "touch logs/a && rm logs/a"),
        ("mkdir build; echo > build/out", "echo > build/out"),
        ("mkdir logs", "echo >> logs/out.local"),
        ("mkdir lib; echo > lib/$$", "echo > lib/$$"),
        ("echo seed > db.local", "grep seed db.local && echo row >> db.local"),
    ],
    ids=["an empty folder", "a build folder", "a folder of logs", "a folder of unlike files", "a database"],
)
def test_what_the_checks_need_and_also_write_to_is_not_their_output(project, making, writing):
    result = run(
        project,
        f"call == 1 and sh({making!r}); write('run-all', Path('run-all').read_text() + {writing!r} * (call == 1))",
    )
    assert (result["status"], project.subjects()) == ("failed", [])
    assert "It needs files that git ignores or does not see" in project.calls()[1]["prompt"]


def test_an_outage_during_one_tasks_clean_checkout_does_not_spare_the_next_tasks(project):
    down = project.outside / "down"
    project.write("run-all", f"test -e {down} -a ! -d .git && exit 1\n{project.read('run-all')}")
    project.prd(1, 2)
    service = f"sh('touch {down}') if task == 'S1' else (sh('rm -f {down}'), needs('lib/S2'))"
    result = run(project, f"write(task); write('lib/' + task); {service}")
    assert (result["status"], project.subjects()) == ("failed", ["feat: S1 - Story 1"])
    assert "did not pass outside the project's folder" in texts(result)[0]


def test_gos_cached_pass_does_not_stand_for_the_commit(project):
    GO.set_up(project)
    project.commit()
    body = 'if os.WriteFile("logs/a", nil, 0o600) != nil { t.Fail() }; os.Remove("logs/a")'
    test = f'package calc\nimport ("os"; "testing")\nfunc TestLog(t *testing.T) {{ {body} }}\n'
    result = run(project, f"sh('mkdir -p logs'); write('log_test.go', {test!r})")
    assert result["status"] == "failed" and "An empty folder needs a file in it" in project.calls()[1]["prompt"]


def test_an_empty_ignored_folder_that_the_checks_need_costs_no_call_and_can_be_included(project):
    project.write("needs", "lib\n")
    project.commit()
    (project.path / "lib").mkdir()
    result = run(project, "write(task)", "--worktree")
    assert "Name those that it needs in .worktreeinclude: lib/" in result["message"] and not project.calls()
    project.write(".worktreeinclude", "lib/\n")
    assert run(project, "write(task)", "--worktree")["verified"]
