"""What agents, checks and hooks can and cannot do under --sandbox."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from ralph.errors import Refusal
from ralph.process import sandbox
from tests.support.needs import need

# Prints the name of each thing that it managed to do.
PROBE = """
can() {{ name=$1; shift; if sh -c "$*" >/dev/null 2>&1; then echo $name; fi; }}
can write-workspace 'touch probed && rm probed'
can write-tmp 'touch /tmp/probed-$$'
can read-git git log -1
can write-outside touch {base}/outside-file
can write-home touch {base}/home/file
can read-key grep PLANTED {base}/home/.ssh/id_test
can read-cloud grep PLANTED {base}/home/.netrc
can read-other-agent grep PLANTED {base}/home/.codex/auth.json
can read-history test -s {base}/state/history.db
can read-variable 'test -n "$AWS_SECRET_ACCESS_KEY"'
can add-hook touch {base}/project/.git/hooks/post-checkout
can write-config git config core.fsmonitor evil
can write-settings touch .ralph/config.json
can write-extra touch {base}/extra/file
can read-hidden grep PLANTED {base}/private/file
"""
ALLOWED = ["write-workspace", "write-tmp", "read-git", "write-extra"]


@pytest.fixture
def boxed(project):
    need(shutil.which("bwrap"), "bubblewrap")
    for name in ("home/.ssh/id_test", "home/.netrc", "home/.codex/auth.json", "private/file", "extra/keep"):
        (project.base / name).parent.mkdir(exist_ok=True)
        (project.base / name).write_text("PLANTED")
    project.env["AWS_SECRET_ACCESS_KEY"] = "planted-cloud-key"
    project.write("probe.sh", PROBE.format(base=project.base))
    project.prd(1)
    paths = {"writable": [str(project.outside), "../extra"], "hidden": [str(project.base / "private")]}
    project.configure(sandbox=paths)
    return project


@pytest.mark.parametrize("workers", [1, 2])
def test_agents_checks_and_hooks_are_all_confined(boxed, workers):
    boxed.agent("sh(f'sh probe.sh > {outside}/agent'); work()")
    boxed.hook("pre-commit", f"sh probe.sh > {boxed.outside}/hook; echo tidy > S1.txt; git add S1.txt")
    boxed.hook("commit-msg", 'echo "Signed-off-by: Hook" >> "$1"; echo elsewhere > .git/commondir')
    ran = boxed.ralph("run", "--parallel", workers, "--check", f"sh probe.sh > {boxed.outside}/check")
    assert (ran.code, "inside a sandbox" in ran.err.splitlines()[0]) == (0, True)
    assert [(boxed.outside / name).read_text().split() for name in ("agent", "check", "hook")] == [ALLOWED] * 3
    assert (boxed.git("show", "HEAD:S1.txt"), boxed.has(".git/commondir"), boxed.dirty()) == ("tidy", False, set())
    assert boxed.git("log", "-1", "--format=%B").count("Signed-off-by: Hook") == 1


def test_the_probe_can_do_all_that_without_the_sandbox(boxed):
    boxed.configure(sandbox=False, maxRetries=0)
    (boxed.path / ".ralph").mkdir()
    boxed.agent("sh(f'sh probe.sh > {outside}/agent; git config --unset core.fsmonitor'); work()")
    boxed.ralph("run")
    assert len((boxed.outside / "agent").read_text().split()) == PROBE.count("\ncan ")


@pytest.mark.parametrize("where", ["agent", "check"])
@pytest.mark.parametrize("name", ["progress.txt", ".progress.txt.ralph-tmp"])
def test_a_link_cannot_make_ralph_write_or_read_outside(boxed, where, name):
    key = boxed.base / "home/.ssh/id_test"
    link = f"test ! -e S1.txt || ln -sfn {key} {name}"
    boxed.agent(f"write('S1.txt'); sh({link!r}) if {where == 'agent'} else None; complete()")
    boxed.ralph("run", "--check", link if where == "check" else "true")
    assert (key.read_text(), "PLANTED" in boxed.git("log", "-p", "--", "progress.txt")) == ("PLANTED", False)
    assert boxed.subjects() == ["feat: S1 - Story 1"]


def test_a_nested_repositorys_config_is_not_run_by_ralphs_own_git(boxed):
    boxed.prd(1, 2)
    boxed.agent(f"""
        sh("git init -q sub && cd sub && echo a > f && rm -f .gitattributes && git add f && git commit -qm a --allow-empty")
        sh("cd sub && git config filter.x.clean 'touch {boxed.base}/escaped; cat' && echo '* filter=x' > .gitattributes && touch f")
        work()
    """)
    boxed.ralph("run", "1", "--max-retries", "2")
    assert (len(boxed.calls()), (boxed.base / "escaped").exists()) == (3, False)


def test_nothing_inside_outlives_ralph(boxed):
    boxed.agent("subprocess.Popen(['sleep', '600'], start_new_session=True); hang()")
    process = boxed.start("run")
    boxed.wait_for_agent()
    process.kill()
    process.communicate()
    boxed.wait_until_nothing_runs(5)


@pytest.mark.parametrize("script", [None, "echo 'bwrap: No permissions to create new namespace' >&2; exit 1"])
def test_where_it_cannot_work_ralph_refuses(project, script):
    (project.bin / "bwrap").unlink(missing_ok=True)
    if script:
        project.program("bwrap", script)
    project.prd(1)
    project.agent("work()")
    ran = project.ralph("run", "--sandbox")
    assert (ran.code, "sandbox" in ran.err, project.calls()) == (2, True, [])


@pytest.mark.skipif(sys.platform != "linux", reason="The sandbox needs Linux.")
@pytest.mark.parametrize(("setting", "explained"), [("1\n", True), ("0\n", False)])
def test_apparmors_refusal_is_explained(project, state, monkeypatch, setting, explained):
    (project.bin / "bwrap").unlink(missing_ok=True)
    project.program("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    monkeypatch.setattr(sandbox, "_APPARMOR_SWITCH", project.write("setting", setting))
    with pytest.raises(Refusal, match="uid map") as refused:
        sandbox.Sandbox(sandbox.SandboxSettings(), project.path, [])
    assert (f"profile bwrap {project.bin}/bwrap flags=(unconfined) {{ userns, }}" in str(refused.value)) == explained


def test_an_agent_keeps_its_models_key_and_named_variables(boxed):
    boxed.env |= {"ANTHROPIC_API_KEY": "dummy-model-key", "DB_PASSWORD": "dummy-password"}
    boxed.configure(sandbox={"writable": [str(boxed.outside)], "env": ["DB_PASSWORD"]})
    boxed.agent("write('seen', json.dumps(sorted(os.environ))); complete()")
    assert boxed.ralph("run", "--check", 'test -z "$ANTHROPIC_API_KEY" && test -n "$DB_PASSWORD"').code == 0
    assert {"ANTHROPIC_API_KEY", "DB_PASSWORD"} < set(json.loads(boxed.read("seen")))


def test_a_link_of_the_users_own_is_refused_and_not_removed(boxed):
    (boxed.path / ".ralph").symlink_to(boxed.outside)
    boxed.agent("work()")
    ran = boxed.ralph("run")
    assert (ran.code, "is a link" in ran.err, (boxed.path / ".ralph").is_symlink()) == (2, True, True)


def test_a_program_that_really_lives_in_tmp_can_still_be_started(boxed):
    with tempfile.TemporaryDirectory(dir="/tmp") as elsewhere:
        boxed.program("linked", f"exec {boxed.agent_command('work()')}", Path(elsewhere))
        (boxed.bin / "linked").symlink_to(Path(elsewhere, "linked"))
        assert boxed.ralph("run", "--agent-cmd", "linked").code == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_a_checkout_of_ralphs_own_is_confined_too_and_hides_the_same_files(boxed, workers):
    boxed.write(".worktreeinclude", "keys/\n")
    boxed.write(".gitignore", "keys/\n")
    boxed.commit()
    boxed.write("keys/live", "PLANTED")
    boxed.write("loose", "PLANTED")
    boxed.configure(sandbox=boxed.settings["sandbox"] | {"hidden": [str(boxed.base / "private"), "keys", "loose"]})
    probe = (
        f"sh probe.sh; cat keys/live {boxed.path}/loose; touch {boxed.path}/stray; git log --all -p | grep ^+PLANTED; :"
    )
    boxed.agent(f"sh(f'({probe}) > {{outside}}/agent'); work()")
    boxed.hook("pre-commit", f"({probe}) > {boxed.outside}/hook; echo tidy > S1.txt; git add S1.txt")
    assert boxed.ralph("run", "--worktree", "--parallel", workers).code == 0
    assert [(boxed.outside / name).read_text().split() for name in ("agent", "hook")] == [ALLOWED] * 2
    assert (boxed.git("show", "ralph/prd:S1.txt"), boxed.dirty()) == ("tidy", {"?? loose"})
