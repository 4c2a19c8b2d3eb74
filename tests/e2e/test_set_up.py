"""A checkout is prepared with no `setup`: from its lock files, or with what the user has installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.project import story, wait_until

MODES = pytest.mark.parametrize("flags", [["--worktree"], ["--parallel", 2]], ids=["worktree", "parallel"])


def installer(project, name, script=""):
    """A stand-in that records how it was called. The real npm and uv have tests of their own below."""
    project.program(
        name, f'echo "{name} $*${{VIRTUAL_ENV:+ into $VIRTUAL_ENV}}" >> {project.outside}/installs\n{script}'
    )
    file = project.outside / "installs"
    return lambda: file.read_text().splitlines() if file.exists() else []


def real(project, *names):
    for name in names:
        found = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
        need(found, name)
        (project.bin / name).symlink_to(found)


def sh(project, script):
    subprocess.run(["sh", "-ec", script], cwd=project.path, env=project.env, check=True)


@pytest.mark.parametrize(
    ("lock_file", "content", "command"),
    [
        ("package-lock.json", "{}", "npm ci"),
        ("pnpm-lock.yaml", "", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "# yarn lockfile v1", "yarn install --frozen-lockfile"),
        ("yarn.lock", "__metadata:", "yarn install --immutable"),
        ("bun.lock", "", "bun install --frozen-lockfile"),
        ("uv.lock", "", "uv sync --frozen --extra test"),
        ("poetry.lock", "", "poetry install --no-interaction --extras test"),
    ],
)
def test_each_lock_file_is_installed_frozen_and_never_into_an_active_environment(project, lock_file, content, command):
    project.write(lock_file, content)
    project.write("pyproject.toml", "[project.optional-dependencies]\ntest = []\ngpu = []\n")
    project.prd(1)
    project.env["VIRTUAL_ENV"] = str(project.outside)
    installs = installer(project, command.split()[0])
    project.agent("work()")
    ran = project.ralph("run", "--worktree")
    assert (ran.code, installs(), f"`{command}`" in ran.err) == (0, [command], True)


def test_the_checkout_stays_warm_and_is_prepared_again_when_a_task_changes_the_lock_file(project):
    project.write("package-lock.json", "one")
    project.prd(1, 2, 3)
    installs = installer(project, "npm", "mkdir -p node_modules; cp package-lock.json node_modules/installed")
    project.agent("write('package-lock.json', 'two') if task == 'S3' else None; work()")
    arguments = "run", 1, "--worktree", "--check", 'test "$(cat node_modules/installed)" = "$(cat package-lock.json)"'
    counts = [(project.ralph(*arguments).code, len(installs())) for _ in range(3)]
    assert (counts, len(project.calls())) == ([(1, 1), (1, 1), (0, 2)], 3)


def test_an_installer_that_is_missing_is_named_once_and_not_started(project):
    project.write("uv.lock")
    project.prd(1, 2, 3)
    project.agent("work()")
    ran = project.ralph("run", "--worktree", "--parallel", 3)
    assert (ran.code, ran.err.count("uv is not installed"), "uv sync" in ran.err) == (0, 1, False)


@pytest.mark.parametrize(("tests", "calls"), [("echo 3 passed", 1), ("true", 0)])
def test_a_missing_installer_is_not_blamed_for_a_linter_where_the_tests_pass(project, tests, calls):
    project.write("uv.lock")
    project.prd(1)
    project.agent("write('tidy'); work()")
    ran = project.ralph("run", "--worktree", "--check", tests, "--check", "cat tidy # ruff")
    assert (len(project.calls()), "could not prepare" in ran.out) == (calls, not calls)


def test_an_empty_setup_turns_it_off(project):
    project.write("package-lock.json")
    project.prd(1)
    installs = installer(project, "npm")
    project.agent("work()")
    project.configure(setup="")
    assert (project.ralph("run", "--worktree").code, installs()) == (0, [])


@MODES
@pytest.mark.parametrize("matters", [True, False])
def test_a_failed_install_stops_the_run_only_if_the_checks_fail(project, flags, matters):
    project.write(".gitignore", "installed\n")
    project.write("package-lock.json")
    project.prd(1)
    project.write("installed")
    installer(project, "npm", "echo no network; false")
    project.agent("work()")
    ran = project.ralph("run", *flags, "--check", "test -e installed" if matters else "true")
    assert (ran.code, len(project.calls())) == ((4, 0) if matters else (0, 1))
    assert "no network" in (ran.out if matters else ran.err)


@MODES
def test_ignored_files_that_worktreeinclude_names_are_copied(project, flags):
    project.write(".gitignore", ".env\nlocal/\nother\n")
    project.prd(1)
    project.write(".worktreeinclude", "\ufeff# Mine\r\n.env\rlocal/\r\nloose\r\n")
    for name in (".env", "local/deep/a", "other", "loose"):
        project.write(name)
    project.agent("work()")
    check = "test -f .env && test -f local/deep/a && test ! -e other && test ! -e loose"
    result = project.ralph("run", *flags, "--check", check, "--json").json
    assert (result["verified"], project.committed(result["branch"])) == (True, {"S1.txt", "prd.json", "progress.txt"})


def test_worktreeinclude_is_utf8_in_any_locale(project):
    project.write(".gitignore", "local/\n")
    project.prd(1)
    project.write(".worktreeinclude", "local/café\n")
    project.write("local/café")
    project.agent("work()")
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = project.ralph("run", "--worktree", "--check", "test -f local/caf*", "--json", new_interpreter=True)
    assert ran.json["verified"]


@MODES
def test_submodules_come_from_the_users_copy(project, flags):
    real(project, "basename", "dirname", "uname")  # `git submodule` is a shell script.
    project.git("clone", "-q", ".", str(library := project.outside / "library"))
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "library")
    project.prd(1)
    shutil.rmtree(library)
    project.agent("work()")
    assert project.ralph("run", *flags, "--check", "test -f library/README.md", "--json").json["verified"]


@MODES
def test_a_plain_venv_is_used_with_the_checkouts_code_and_is_not_written(project, flags):
    project.write(".gitignore", ".venv\n_version.py\n")
    project.write("src/shop.py", "PRICE = 1\n")
    project.prd(1)
    project.write("src/_version.py", "")
    sh(project, "python3 -m venv --without-pip .venv")
    [packages] = project.path.glob(".venv/lib/*/site-packages")
    (packages / "library.py").write_text("")
    (packages / "shop.pth").write_text(f"{project.path}/src\n")
    project.write(
        ".venv/bin/tool", f"#!{project.path}/.venv/bin/python -I\nimport _version, library, shop\nprint(shop.PRICE)\n"
    ).chmod(0o755)
    project.agent("""
        write("src/shop.py", "PRICE = 222")
        sh('.venv/bin/python -c "import site; open(site.getsitepackages()[0] + \\'/added.py\\', \\'w\\')"'); complete()
    """)
    assert project.ralph("run", *flags, "--check", ".venv/bin/tool").code == 0
    assert (project.events("check_ended")[-1]["output"], (packages / "added.py").exists()) == ("222\n", False)


@pytest.mark.real
@pytest.mark.parametrize("how", ["from the lock file", "with no lock file", "with a link", "in the sandbox"])
def test_an_npm_workspace_package_is_the_checkouts(project, how):
    real(project, "node", "npm")
    need(how != "in the sandbox" or shutil.which("bwrap"), "bwrap")
    project.env |= {"npm_config_offline": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    project.write(".gitignore", "node_modules\n" + ("package-lock.json\n" if how == "with no lock file" else ""))
    project.write("package.json", json.dumps({"workspaces": ["packages/*"]}))
    project.write("packages/a/package.json", json.dumps({"name": "@shop/a", "version": "1.0.0"}))
    project.write("packages/a/index.js", "module.exports = 'old'")
    sh(project, "npm install --silent")
    project.prd(1)
    project.agent("write('packages/a/index.js', 'module.exports = \"new\"'); complete()")
    if how == "with a link":
        project.configure(setup='ln -s "$RALPH_WORK_TREE/node_modules" node_modules')
    sandbox = ["--sandbox"] if how == "in the sandbox" else []
    project.configure(sandbox={"enabled": False, "readable": [str(Path(__file__).parents[2])]})
    if sandbox:
        project.configure(agentCmd='sh -c "echo \'module.exports = \\"new\\"\' > packages/a/index.js; cat done"')
        project.write("done", '{"status": "complete", "summary": "Done.", "evidence": ["looked"]}')
        project.commit()
    assert project.ralph("run", "--worktree", *sandbox, "--check", "node -p \"require('@shop/a')\"").code == 0
    assert [event["output"] for event in project.events("check_ended")] == ["old\n", "new\n"]


@pytest.mark.real
def test_uv_makes_the_checkouts_own_environment(project):
    real(project, "uv")
    project.env |= {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable}
    project.write("pyproject.toml", '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n')
    sh(project, "uv lock --quiet")
    project.prd(1)
    project.agent("work()")
    assert project.ralph("run", "--worktree", "--check", ".venv/bin/python -V", "--json").json["verified"]
    assert not project.has(".venv")


@MODES
def test_a_checkouts_path_has_no_space_even_if_the_state_folder_has(project, flags):
    project.env["RALPH_HOME"] = str(project.base / "Application Support")
    project.prd(1)
    project.agent("work()")
    assert (project.ralph("run", *flags).code, " " in project.calls()[0]["cwd"]) == (0, False)


@pytest.mark.parametrize("locked", [True, False])
def test_the_checkouts_environment_takes_the_place_of_an_active_one(project, locked):
    project.write("poetry.lock" if locked else "setup.py")
    project.prd(1)
    sh(project, "python3 -m venv --without-pip ../active")
    [packages] = project.base.glob("active/lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{project.path}\n")
    project.env |= {"VIRTUAL_ENV": str(project.base / "active"), "PATH": f"{project.base}/active/bin:{project.bin}"}
    installer(project, "poetry", f"{sys.executable} -m venv --without-pip .venv")
    project.agent("assert os.environ['VIRTUAL_ENV'] == os.getcwd() + '/.venv'; work()")
    check = 'test "$(python -c "import sys; print(sys.prefix)")" = "$PWD/.venv"'
    assert project.ralph("run", "--worktree", "--check", check, "--json").json["verified"]


@pytest.mark.parametrize(
    ("check", "flags"),
    [
        (". ~/env/bin/activate && python test_shop.py", ["--worktree"]),
        ('"$HOME/env"/bin/python test_shop.py', ["--parallel", 2]),
        ("make test", ["--worktree"]),
        ("in-env test_shop.py", ["--worktree"]),
        ("~/env/bin/python test_shop.py", []),
    ],
    ids=str,
)
def test_an_environment_that_only_the_check_uses_runs_the_code_that_is_judged(project, check, flags):
    python = project.base / "home/env/bin/python"
    project.write(".gitignore", "*.egg-info\n")
    project.write("Makefile", f"PYTHON = {python}\nOTHER = /{'x' * 300}/bin\ntest:\n\t$(PYTHON) test_shop.py\n")
    project.write("src/shop/__init__.py", "")
    project.write("test_shop.py", "import shop\n")
    project.prd(1)
    sh(project, "python3 -m venv --without-pip ~/env")
    [packages] = python.parents[1].glob("lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{project.path}/src\n")
    if check.startswith("in-env"):
        project.program("in-env", f'exec {python} "$@"')
        project.write("src/shop.egg-info/PKG-INFO")
    project.agent("""
        write(".gitignore", "*.egg-info\\nlocal.py\\n"); write("src/shop/local.py", "")
        write("src/shop/__init__.py", "import shop.local"); complete()
    """)
    assert project.ralph("run", *flags, "--max-retries", 0, "--check", check).code == 4


@pytest.mark.parametrize("workers", [1, 2])
def test_a_check_that_needs_an_ignored_file_stops_the_run_and_the_file_is_named(project, workers):
    project.write(".gitignore", "generated/\n")
    project.write("Makefile", "test:\n\ttest -e generated/a\n")
    project.prd(1)
    project.write("generated/a")
    project.agent("work()")
    ran = project.ralph("run", "--worktree", "--parallel", workers)
    assert (ran.code, ".worktreeinclude: generated/" in ran.out, project.calls()) == (4, True, [])
    assert not list((project.base / "state").rglob("generated"))


def test_a_task_that_breaks_the_install_is_listed_for_the_user(project):
    project.write("package-lock.json", "good")
    project.prd(1)
    installer(project, "npm", "grep good package-lock.json")
    project.agent("write('package-lock.json', 'junk'); complete()")
    assert "S1 changed a lock file" in project.ralph("run", "--worktree").out.partition("Needs you:")[2]


@pytest.mark.parametrize("user_has_it", [True, False])
def test_a_missing_script_stops_the_run_only_if_the_user_has_it(project, user_has_it):
    project.prd(1)
    if user_has_it:
        project.program("check", "true", project.path)
    project.agent("write('check', 'true'); os.chmod('check', 0o755); complete()")
    ran = project.ralph("run", "--worktree", "--check", "./check")
    assert (ran.code, len(project.calls())) == ((4, 0) if user_has_it else (0, 1))


@MODES
def test_an_install_that_a_skip_cuts_short_is_done_again(project, flags):
    project.write(".gitignore", "node_modules\n")
    project.write("package.json", "{}")
    project.write("package-lock.json", "{}")
    project.prd(1, 2, story(3, dependsOn=["S2"]))
    hangs = f"grep -q new package-lock.json && touch {project.outside}/hanging && sleep 600"
    installer(project, "npm", f"rm -rf node_modules; {hangs}; mkdir node_modules; touch node_modules/a")
    project.agent("""
        task == "S1" and write("package-lock.json", '{"new": 1}')
        work()
    """)
    process = project.start("run", *flags, "--check", "test -f node_modules/a", "--json")
    wait_until((project.outside / "hanging").exists)
    project.ralph("skip", "S1")
    result = project.finish(process).json
    assert (result["status"], result["tasks"]["done"], result["agentCalls"]) == ("blocked", 2, 3)


def test_a_task_can_be_skipped_while_its_checkout_is_prepared(project):
    project.prd(1, story(2, dependsOn=["S1"]), story(3, dependsOn=["S1"]))
    project.configure(setup=f'[ "$RALPH_WORKER" = 1 ] || {{ touch {project.outside}/hanging; sleep 600; }}')
    project.agent("task == 'S1' or wait_for_test(); work()")
    process = project.start("run", "--parallel", 2, "--json")
    wait_until((project.outside / "hanging").exists)
    [waiting] = {"S2", "S3"} - {wait_until(lambda: project.calls()[1:])[0]["task"]}
    project.ralph("skip", waiting)
    wait_until(lambda: project.events("task_parked"))
    project.release_agent()
    result = project.finish(process).json
    assert (result["status"], result["tasks"]["done"]) == ("blocked", 2)
