"""Private files, and the keys in them, stay out of git and out of what Ralph stores, and are not lost."""

import base64
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.e2e.test_git import BOOKKEEPING
from tests.e2e.test_users_files import SECRET, in_git_or_history, needs_you, sh
from tests.support.combinations import each_value_once
from tests.support.kills import kill_everything
from tests.support.needs import need
from tests.support.project import story, wait_until

KEY = "made_up_9f8e7d6c5b4a"
LOCAL_KEY = "sk_live_madeup4f9a8b7c6d5e4f3a2b1c"


def mark_settings(project, mark, password=LOCAL_KEY):
    project.write("config/settings.ini", "password = changeme\n")
    project.prd(1, 2)
    project.git("update-index", f"--{mark}", "config/settings.ini")
    project.write("config/settings.ini", f"password = {password}\n")


@each_value_once(
    pytest.mark.parametrize("kind", ["untracked", "ignored", "hidden", "assume-unchanged", "skip-worktree"]),
    pytest.mark.parametrize("act", ["append", "discard"]),
)
def test_private_files_stay_out_of_git_and_an_edit_is_flagged(project, kind, act):
    name = ".env" if kind in ("untracked", "ignored") else "local/settings"
    project.configure(sandbox={"enabled": False, "hidden": ["local"] if kind == "hidden" else []})
    project.write(".gitignore", ".env\n" if kind == "ignored" else "")
    if "-" in kind:
        project.write(name, "PASSWORD=\n")
    project.prd(1)
    if "-" in kind:
        project.git("update-index", f"--{kind}", name)
    project.write(name, SECRET).chmod(0o600)
    project.write("notes", "mine")
    project.agent(f"sh('echo X=1 >> {name}' if {act == 'append'} else 'rm {name}'); work()")
    ran = project.ralph("run")
    assert (ran.code, project.committed() - BOOKKEEPING, in_git_or_history(project, "horse")) == (0, {"S1.txt"}, False)
    if act == "append":
        assert Path(needs_you(ran).partition("before it: ")[2].split()[0]).read_text() == SECRET
    else:
        assert (project.read(name), (project.path / name).stat().st_mode) == (SECRET, 0o100600)


def test_no_ref_holds_a_secret_that_an_agent_committed_or_made(project):
    project.prd(1)
    project.write(".env", SECRET)
    project.agent("""
        sh("cp .env backup"); write(".env.example"); write("tests/server.key", "PRIVATE KEY-----"); sh("git add -A; git commit -m wip"); work()
    """)
    ran = project.ralph("run")
    assert project.committed() - BOOKKEEPING == {".env.example", "tests/server.key", "S1.txt"}
    assert ("horse" in project.git("log", "--all", "-p"), "added backup" in needs_you(ran)) == (False, True)


@pytest.mark.parametrize(
    "command",
    [
        "ralph run 2> run.log",
        "ralph run 2>&1 | tee run.log",
        "timeout 600 ralph run 2>&1 | tee run.log",
        "mkdir ../shut; exec 3> ../shut/file; chmod 0 ../shut; "
        "bwrap --dev-bind / / --cap-drop ALL sh -c 'ralph run 2>&1 | tee run.log'; chmod 700 ../shut",
    ],
    ids=["redirected", "piped", "piped from another process group", "piped beside a file that cannot be looked at"],
)
def test_the_runs_own_log_stays_out(project, command):
    if "timeout" in command:
        (project.bin / "timeout").symlink_to(need(shutil.which("timeout"), "timeout"))
    need("bwrap" not in command or project.has("../bin/bwrap"), "bwrap")
    project.prd(1, 2)
    project.agent("blocked() if task == 'S1' else work()")
    sh(project, command)
    assert (project.committed() - BOOKKEEPING, "Round 1" in project.read("run.log")) == ({"S2.txt"}, True)
    assert "run.log" not in project.git("log", "--all", "--stat")


def test_a_linked_secret_comes_back_after_a_clean(project):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    (shared := project.outside / "shared").write_text(SECRET)
    (project.path / ".env").symlink_to(shared)
    project.agent("sh('git clean -fdx'); work()")
    assert (project.ralph("run").code, (project.path / ".env").readlink()) == (0, shared)


def test_a_secret_in_an_ignored_folder_is_put_back(project):
    project.write(".gitignore", "certs/\ndist/\n")
    project.prd(1)
    project.write("certs/server.pem", "mine")
    project.write("dist/copied.pem")
    project.agent("sh('git clean -fdx'); work()")
    assert project.ralph("run").code == 0
    assert (project.read("certs/server.pem"), project.has("dist")) == ("mine", False)


def test_a_secret_that_the_user_adds_during_the_checks_is_in_no_ref(project):
    project.prd(1, 2)
    project.write("notes")
    project.agent("write('notes', task); work()")
    assert project.ralph("run", "--check", "test -e .env || echo users-secret > .env").code == 0
    assert ("users-secret" in project.git("log", "--all", "-p"), project.has(".env")) == (False, True)


def test_a_secret_that_the_task_asks_for_is_committed_after_a_kill(project):
    project.prd(story(1, title="Add .env.test"))
    project.agent("(write('.env.test'), hang()) if call == 1 else complete()")
    process = project.start("run")
    project.wait_for_agent()
    kill_everything(project)
    process.wait()
    assert (project.ralph("run").code, project.committed() - BOOKKEEPING) == (0, {".env.test"})


def test_an_ignored_secret_that_the_user_adds_during_a_pause_is_put_back(project):
    project.write(".gitignore", ".env\n")
    project.prd(1, 2)
    project.agent("(signal_test(), wait_for_test()) if call == 1 else sh('git clean -fdx'); work()")
    process = project.start("run")
    project.wait_for_agent()
    project.ralph("pause")
    project.release_agent()
    wait_until(lambda: "paused." in project.ralph("status").out)
    project.write(".env", "mine")
    project.ralph("resume")
    assert (project.finish(process).code, project.read(".env")) == (0, "mine")


@pytest.mark.parametrize("target", ["local/settings", "../outside/settings", "through a checkout"])
def test_a_secret_that_is_overwritten_through_a_link_has_a_backup(project, target):
    project.write(".gitignore", ".env\nlocal/\n")
    project.prd(1)
    if target == "through a checkout":
        project.write(".env", "mine\n")
        project.configure(worktree=True, setup='ln -sf "$RALPH_WORK_TREE/.env" .env')
    else:
        project.write(target, "mine\n")
        (project.path / ".env").symlink_to(target)
    project.agent("write('.env', 'example'); work()")
    [flag] = project.ralph("run", "--check", "true", "--json").json["attention"]
    assert Path(flag["text"].rpartition(" ")[2]).read_text() == "mine\n"


def test_a_secret_and_the_link_to_it_are_both_put_back(project):
    project.write(".gitignore", ".env\nlocal/\n")
    project.prd(1)
    (project.path / ".env").symlink_to(project.write("local/settings", "mine\n"))
    project.agent("sh('git clean -fdx'); work()")
    assert (project.ralph("run").code, project.read(".env"), (project.path / ".env").is_symlink()) == (
        0,
        "mine\n",
        True,
    )


def test_a_link_that_is_named_like_a_secret_does_not_hide_a_tracked_file(project):
    project.write("settings", "old\n")
    project.prd(1)
    (project.path / ".env").symlink_to("settings")
    project.agent("write('settings', 'new'); work()")
    assert (project.ralph("run").code, project.git("show", "HEAD:settings")) == (0, "new")


def test_a_secret_that_the_last_run_of_the_checks_deletes_is_put_back(project):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.write(".env", "mine\n")
    project.agent("work()")
    assert (project.ralph("run", "--check", "rm -f .env").code, project.read(".env")) == (0, "mine\n")


def test_a_secret_that_the_user_edits_during_the_checks_is_put_back_with_that_edit(project):
    project.write(".gitignore", ".env\n")
    project.prd(1, 2)
    project.write(".env", "old\n")
    project.agent("task == 'S2' and sh('git clean -fdx'); work()")
    assert project.ralph("run", "--check", "test -e S2.txt || test ! -e S1.txt || echo new >> .env").code == 0
    assert project.read(".env") == "old\nnew\n"


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)], ids=str)
def test_a_kill_during_the_call_does_not_keep_a_reset_or_a_new_secret(project, place):
    project.prd(1, story(2, dependsOn=["S1"]), branchName="ralph/a")
    project.agent("""
        if call == 2:
            sh("git reset -q --hard HEAD~"); write(".env", "agents" + "-secret"); hang()
        work()
    """)
    process = project.start("run", *place)
    project.wait_for_agent()
    kill_everything(project)
    process.wait()
    assert project.ralph("run", *place).code == 0
    assert (project.committed("ralph/a") - BOOKKEEPING, project.git("show", "ralph/a:S1.txt")) == ({"S2.txt"}, "S1")
    assert "agents-secret" not in project.git("log", "--all", "-p")


def test_an_agents_copy_of_a_secret_stays_out_of_git_in_later_runs(project):
    project.prd(1)
    project.write(".env", "KEY=a-secret-value")
    project.agent("call == 1 and sh('cp .env settings.txt'); blocked('Why?')")
    for _ in range(3):
        project.ralph("run")
        project.write(".env", project.read(".env") + "\nMORE=1")
    assert (len(project.calls()), "a-secret-value" in project.git("log", "--all", "--patch")) == (3, False)


def test_an_agents_backup_of_a_secret_that_it_then_edits_is_not_committed(project):
    project.prd(1)
    project.write(".env", "KEY=a-secret-value")
    project.agent("sh('cp .env env.backup; echo DEBUG=1 >> .env'); work()")
    assert (project.ralph("run").code, "a-secret-value" in project.git("log", "--all", "--patch")) == (0, False)


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", 2]], ids=str)
def test_no_copy_of_the_users_secret_is_committed_wherever_the_agent_works(project, flags):
    project.write(".gitignore", ".env\nid_rsa\n")
    project.write("ci.cfg", "MODE=ci\n")
    project.prd(story(1, description="Add .env.example"))
    project.write(".env", f"DEBUG=1\nexport API_KEY='{KEY}'\n")
    project.write("id_rsa", f"{KEY} of another kind")
    copies = f"""
        cp $RALPH_WORK_TREE/id_rsa deploy
        cp $RALPH_WORK_TREE/.env .env.example
        echo '  - KEY: {KEY}' >> ci.cfg
    """
    project.agent(f"sh({copies!r}) if call == 1 else write('.env.example', 'API_KEY='); complete()")
    result = project.ralph("run", "--json", *flags).json
    assert (result["status"], KEY in project.git("log", "--all", "--patch")) == ("complete", False)
    assert KEY not in project.ralph("log").out
    assert "ci.cfg was given the real value of API_KEY from a private file" in project.calls()[1]["prompt"]
    assert project.committed(result["branch"]) - BOOKKEEPING == {".env.example"}


@pytest.mark.parametrize("flags", [["--worktree"], ["--parallel", 2]], ids=str)
def test_every_kind_of_private_file_in_the_users_folder_is_known_in_a_checkout(project, flags):
    names = ["skipped.yml", "assumed.yml", "hidden.ini", "deploy"]
    for name in names[:2]:
        project.write(name, "password: changeme")
    project.prd(1)
    project.configure(sandbox={"enabled": False, "hidden": ["hidden.ini"]})
    project.git("update-index", "--skip-worktree", "skipped.yml")
    project.git("update-index", "--assume-unchanged", "assumed.yml")
    for number, name in enumerate(names[:3]):
        project.write(name, f"password: {KEY}{number}")
    project.write("deploy", f"-----BEGIN PRIVATE KEY-----\n{'a1B2' * 12}\n-----END PRIVATE KEY-----\n")
    steps = [f"(echo; cat $RALPH_WORK_TREE/{name}) | tee {name}.txt; : > $RALPH_WORK_TREE/{name}" for name in names]
    project.agent(f"sh({'; '.join(steps)!r}) if call == 1 else None; work()")
    ran = project.ralph("run", *flags)
    shown = project.git("log", "--all", "--patch") + project.ralph("log").out
    assert (ran.code, KEY in shown, "a1B2a1B2" in shown) == (0, False, False)
    assert all(f"{name} in your folder has been changed" in needs_you(ran) for name in names)


def test_in_a_checkout_a_marked_file_that_is_as_committed_can_be_copied(project):
    project.write("settings.yml", "colour: blue and green")
    project.prd(1)
    project.git("update-index", "--skip-worktree", "settings.yml")
    project.agent("sh('cp settings.yml other.yml'); complete()")
    project.ralph("run", "--worktree")
    assert "other.yml" in project.committed("ralph/prd")


def test_settings_placeholders_and_keys_that_the_repository_has_already_are_no_secrets(project):
    project.write(".env.example", f"SECRET_KEY={KEY}\n")
    project.prd(1)
    harmless = [
        f"SECRET_KEY={KEY}",
        "TOKEN_EXPIRY_SECONDS=86400000",
        "OAUTH_TOKEN_URL=https://a1b2c3.example.com/oauth2/token",
        "TOKENIZER_MODEL=Qwen/Qwen2.5-7B-Instruct",
        "API_KEY=your-api-key-here",
        "DB_PASSWORD=dev-password-12345",
        "STRIPE_PUBLISHABLE_KEY=pk_test_1a2b3c4d5e6f",
        "DATABASE_URL=postgres://postgres:postgres@localhost:5432/app",
    ]
    project.write(".env", "\n".join([*harmless, f"OTHER_KEY={KEY[::-1]}"]))
    project.agent("sh('grep -v OTHER .env | tee compose.cfg > .env.example'); complete()")
    assert (project.ralph("run").code, project.committed() - BOOKKEEPING) == (0, {"compose.cfg", ".env.example"})


@pytest.mark.parametrize("flags", [[], ["--worktree"]], ids=str)
@pytest.mark.parametrize("rounds", [[2], [1, 1]], ids=["one run", "two runs"])
def test_a_withheld_copy_lands_once_the_agent_has_written_it_anew(project, flags, rounds):
    project.prd(1)
    project.write(".env", SECRET)
    first = "sh('cp $RALPH_WORK_TREE/.env settings.txt'), carry_on()"
    project.agent(f"({first}) if call == 1 else (write('settings.txt', 'PASSWORD='), complete())")
    *_, result = (project.ralph("run", number, "--json", *flags).json for number in rounds)
    assert project.git("show", f"{result['branch']}:settings.txt") == "PASSWORD="
    assert "correct-horse" not in project.git("log", "--all", "--patch")


@pytest.mark.parametrize(("text", "lands"), [("PORT=3000\nLOG_LEVEL=info\n", True), (SECRET, False)])
def test_an_example_may_equal_the_env_file_if_nothing_in_it_looks_secret(project, text, lands):
    project.prd(1)
    project.write(".env", text)
    project.agent("sh('cp .env .env.example'); work()")
    assert (project.ralph("run").code, ".env.example" in project.committed()) == (0, lands)


def test_an_agent_whose_checks_need_its_new_env_file_is_told_why_no_commit_has_it(project):
    project.prd(1)
    project.agent("write('.env.test' if call == 1 else 'test.cfg'); write('code'); complete()")
    assert project.ralph("run", "--check", "test ! -e code -o -e .env.test -o -e test.cfg").code == 0
    assert "No commit holds .env.test, since Ralph takes such files for secrets." in project.calls()[1]["prompt"]


def test_the_log_of_a_program_that_runs_ralph_through_others_stays_out(project):
    project.prd(1)
    project.agent("signal_test(); wait_for_test(); work()")
    with (project.path / "run.log").open("w", buffering=1) as log:  # This process is the run's grandparent.
        process = subprocess.Popen(
            ["sh", "-c", "ralph run; exit $?"], cwd=project.path, env=project.env, start_new_session=True
        )
        project.wait_for_agent()
        log.write("A line that the run has printed.\n")
        project.release_agent()
        assert (process.wait(90), project.committed() - BOOKKEEPING) == (0, {"S1.txt"})


def test_a_secret_that_a_parked_task_has_moved_behind_a_link_is_put_back(project):
    project.write("sub/code")
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.write("sub/.env", "KEY=mine")
    project.agent("sh('mv sub pkg; ln -s pkg sub'); blocked('Why?')")
    project.ralph("run")
    assert ((project.path / "sub").is_symlink(), project.read("sub/.env")) == (False, "KEY=mine")


@pytest.mark.parametrize("command", ["cp config/settings.ini test.ini", "git mv --sparse config conf"])
@pytest.mark.parametrize("mark", ["assume-unchanged", "skip-worktree"])
def test_a_copy_of_a_marked_file_is_not_committed(project, mark, command):
    mark_settings(project, mark)
    project.agent(f"call == 1 and sh({command!r}); work()")
    result = project.ralph("run", "--json").json
    assert (result["status"], "looks like a secret" in result["message"]) == ("complete", True)
    assert LOCAL_KEY not in project.git("log", "--all", "-p") and LOCAL_KEY in project.read("config/settings.ini")


def test_a_copy_of_a_marked_file_that_is_as_committed_is_no_secret(project):
    mark_settings(project, "skip-worktree", "changeme")
    project.agent("sh(f'cp config/settings.ini {task}.ini'); complete()")
    assert (project.ralph("run").code, "S2.ini" in project.committed()) == (0, True)


@each_value_once(
    pytest.mark.parametrize("killed", [False, True]),
    pytest.mark.parametrize(("mark", "tag"), [("assume-unchanged", "h"), ("skip-worktree", "S")]),
)
def test_a_mark_outlasts_an_agent_that_empties_the_index(project, mark, tag, killed):
    mark_settings(project, mark)
    project.agent(f"call == 1 and (sh('git rm -rq --cached --sparse .; git add .'), {killed} and hang()); work()")
    if killed:
        project.kill_during_a_call("run")
    assert [project.ralph("run", 1).code, project.ralph("run").code] == [1, 0]
    assert project.git("ls-files", "-v", "config") == f"{tag} config/settings.ini"
    assert LOCAL_KEY not in project.git("log", "--all", "-p")


def test_a_copy_of_what_a_linked_secret_leads_to_is_not_committed(project):
    project.prd(1)
    project.write("local.conf", f"API_KEY={LOCAL_KEY}\n")
    (project.path / ".env").symlink_to("local.conf")
    project.agent("sh('cp .env env.bak'); work()")
    assert (project.ralph("run").code, LOCAL_KEY in project.git("log", "--all", "-p")) == (0, False)


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", 2]], ids=str)
def test_a_key_from_a_private_file_is_masked_whoever_quotes_it(project, flags):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.write(".env", f"API_KEY={KEY}\n")
    project.agent(f"""
        call == 1 and sys.exit('Refused: {KEY}')
        if phase == "review":
            emit({{"criteria": [{{"number": 1, "met": True, "finding": "Seen."}}], "remarks": ["{KEY} is live."]}})
        else:
            write('a'); complete(summary='Tried it with {KEY}.', learnings=['Use {KEY}'])
    """)
    ran = project.ralph("run", "--review", "--check", "cat $RALPH_WORK_TREE/.env", *flags)
    commits, stored = project.git("log", "--all", "--patch"), project.ralph("log", "--json").out
    assert "Tried it with [secret:API_KEY]." in commits and "[secret:API_KEY] is live." in ran.out
    assert KEY not in commits + stored + ran.out + ran.err + project.ralph("memory", "export").out


def test_a_key_in_the_users_uncommitted_edit_is_not_committed_with_the_agents_edit(project):
    project.write("settings", "debug\n")
    project.prd(1)
    project.write(".env", f"API_KEY={KEY}\n")
    project.write("settings", f"debug\n{KEY}\n")
    project.agent("sh('echo new >> settings') if call == 1 else write('settings', 'debug\\nnew\\n'); complete()")
    assert "Your version: git show" in needs_you(project.ralph("run"))
    assert "Take that out of settings" in project.calls()[1]["prompt"]
    assert project.git("show", "HEAD:settings") == "debug\nnew"


def test_a_key_is_masked_outside_a_run_too(project):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.agent(f"write('settings', 'Use {KEY}\\n'); complete()")
    project.ralph("run", "--branch", "night")
    project.write(".env", f"API_KEY={KEY}\n")
    project.configure(checks=["cat .env; false"])
    project.ralph("job", "shell", "cat .env")
    for command in (["diff"], ["diff", "S1"], ["doctor", "--run"], ["job", "output", "shell-1", "--wait"]):
        ran = project.ralph(*command)
        assert "[secret:API_KEY]" in ran.out + ran.err and KEY not in ran.out + ran.err, command


def test_a_key_that_a_failing_setup_prints_is_masked(project):
    project.prd(1)
    project.write(".env", f"API_KEY={KEY}\n")
    project.agent("work()")
    project.configure(setup="cat $RALPH_WORK_TREE/.env; false")
    assert "API_KEY=[secret:API_KEY]" in project.ralph("run", "--worktree").out


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", 2]], ids=str)
@pytest.mark.parametrize("file", ["$RALPH_WORK_TREE/.env", "service/.env"], ids=["the user's", "a new one"])
def test_a_key_that_appears_in_mid_run_is_in_no_commit(project, flags, file):
    project.write(".gitignore", ".env\n")
    project.write("service/code")
    project.prd(1, story(2, dependsOn=["S1"]))
    project.write(".env", "DEBUG=1\n")
    project.agent(
        f"call == 2 and sh('echo API_KEY={KEY} >> {file}'); write(task); complete(summary='{KEY}' * (call - 1) + '.')"
    )
    assert project.ralph("run", *flags).code == 0
    commits = project.git("log", "--all", "--patch")
    assert KEY not in commits and "[secret:API_KEY]" in commits


def test_a_key_from_a_private_file_stays_in_the_users_own_check_for_a_resumed_run(project):
    project.prd(1, 2)
    project.write(".env", f"API_KEY={KEY}\n")
    project.agent("work()")
    assert project.ralph("run", 1, "--check", f"grep -qF {KEY} .env").code == 1
    assert project.ralph("resume").code == 0


def test_a_key_that_a_hook_writes_into_the_work_is_not_committed(project):
    project.prd(1)
    project.write(".env", f"API_KEY={KEY}\n")
    project.hook("pre-commit", "cat .env > settings.txt; git add settings.txt")
    project.agent("work()")
    ran = project.ralph("run", "--max-retries", 0)
    assert "The commit would hold the real value of API_KEY" in ran.err
    assert project.git("log", "--branches", "-S", KEY) == ""


def test_a_password_that_a_person_has_chosen_is_masked(project):
    project.prd(1)
    project.write(".env", "DB_PASSWORD='Blu33#TeaPot99'\n")
    project.agent("write('a'); report('complete', summary='I used Blu33#TeaPot99.', evidence=['e'])")
    project.ralph("run")
    assert project.git("log", "-1", "--format=%b") == "I used [secret:DB_PASSWORD]."


@pytest.mark.parametrize("file", ["server.key", "credentials.json", ".env"])
def test_a_private_key_is_masked_and_kept_out_of_the_code(project, file):
    lines = base64.encodebytes(random.Random(1).randbytes(600)).decode().split()
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"])
    project.prd(1)
    project.write(file, {"server.key": key, ".env": f'JWT="{key}"'}.get(file, json.dumps({"private_key": key})))
    pastes = f"print(open('{file}').read()); write('conf.py', 'KEY = ' + repr(open('{file}').read()))"
    another_key = f"write('fixture', {lines[0]!r})"  # Keys of one kind can begin alike.
    project.agent(f"exec({pastes!r} if call == 1 else {another_key!r}); complete()")
    assert (project.ralph("run").code, project.committed() - BOOKKEEPING) == (0, {"fixture"})
    assert not any(line in project.ralph("log", "--json").out for line in lines[:-1:3])


def test_a_new_private_key_is_not_committed_whatever_its_name(project):
    body = base64.encodebytes(random.Random(1).randbytes(300)).decode()
    key = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{body}-----END OPENSSH PRIVATE KEY-----\n"
    public = key.replace("OPENSSH PRIVATE", "PUBLIC").swapcase().replace("begin public key", "BEGIN PUBLIC KEY")
    project.prd(1)
    project.agent(f"write('ci/actions', {key!r}); write('ci/actions.pub', {public!r}); complete()")
    assert "added ci/actions, which looks like a secret" in needs_you(project.ralph("run"))
    assert project.committed() - BOOKKEEPING == {"ci/actions.pub"}


def test_nor_is_a_key_in_a_binary_format(project):
    project.prd(1)
    starts = {
        "dev.p12": "30820a3f0201033082",
        "ed.key": "302e0201003005",
        "a.jks": "feedfeed",
        "cert.der": "308203093082",
    }
    project.agent(f"[open(name, 'wb').write(bytes.fromhex(start)) for name, start in {starts}.items()]; complete()")
    assert (project.ralph("run").code, project.committed() - BOOKKEEPING) == (0, {"cert.der"})


def test_the_users_key_files_are_in_no_saved_ref(project):
    project.prd(1)
    for name in ("AuthKey_A1.p8", "id_ed25519_work", "deploy_key", "ssh_host_rsa_key", "kubeconfig", "db_password.txt"):
        project.write(name, SECRET)
    project.write("deploy_key.pub")
    in_json = f"-----BEGIN PRIVATE KEY-----\\n{'horse' * 12}\\n-----END PRIVATE KEY-----"
    project.write("shop-4f3a.json", f'{{"type": "service_account", "private_key": "{in_json}"}}')
    project.write("servers/web", f"-----BEGIN PRIVATE KEY-----\n{'horse' * 12}\n-----END PRIVATE KEY-----\n")
    project.agent("work()")
    project.ralph("run")
    saved = project.git("log", "--all", "-p")
    assert ("horse" in saved, "deploy_key.pub" in saved) == (False, True)


def test_a_key_is_seen_in_a_long_file_too(project):
    project.prd(1)
    project.write(".env", f"API_KEY={KEY}\n")
    project.agent(f"write('bundle.js', '// Code.\\n' * 20_000 + '{KEY}') if call == 1 else write('S1.txt'); complete()")
    assert (project.ralph("run").code, project.committed() - BOOKKEEPING) == (0, {"S1.txt"})


def test_an_env_file_that_is_alone_in_a_folder_of_tests_is_put_back(project):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.write("tests/.env", SECRET)
    project.agent("sh('git clean -fdx'); work()")
    assert (project.ralph("run").code, project.read("tests/.env")) == (0, SECRET)


def test_a_state_folder_inside_the_project_is_warned_of(project):
    project.write(".gitignore", "/state\n")
    project.prd(1)
    project.env["RALPH_HOME"] = str(project.path / "state")
    project.agent("work()")
    assert "RALPH_HOME is inside the project" in project.ralph("run").err


def test_a_key_is_masked_outside_git_too(folder):
    folder.write(".env", f"API_KEY={KEY}\n")
    folder.agent("complete(summary=open('.env').read().strip())")
    assert "API_KEY=[secret:API_KEY]" in folder.ralph("loop", "Audit").out


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", 2]], ids=str)
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_key_that_an_agent_notes_in_the_backlog_is_masked_there(project, flags, is_killed):
    project.prd(1)
    project.write(".env", f"API_KEY={KEY}\n")
    project.agent(f"""
        if call == 1:
            edit_prd(lambda stories: stories[0].update(notes='Use {KEY}')); sh('echo {KEY} >> progress.txt')
            (signal_test(), wait_for_test()) if {is_killed} else None
        work()
    """)
    if is_killed:
        project.kill_during_a_call("run", *flags)
    branch = project.ralph("run", "--json", *flags).json["branch"]
    assert KEY not in project.git("log", "--all", "--patch")
    assert is_killed or "Use [secret:API_KEY]" in project.git("show", f"{branch}:prd.json")


def test_a_key_that_the_user_has_put_in_the_backlog_stays_and_is_flagged(project):
    project.prd(story(1, description=f"Use {KEY}"), commit=False)
    project.write(".env", f"API_KEY={KEY}\n")
    project.agent("edit_prd(lambda stories: stories[0].update(notes='Seen')); work()")
    assert "prd.json holds the real value of API_KEY" in needs_you(project.ralph("run"))
    assert KEY in project.read("prd.json")


def test_a_key_that_is_all_of_its_file_is_masked(project):
    project.prd(1)
    project.write("config/master.key", f"{KEY}\n")
    project.agent("write('a'); complete(summary=open('config/master.key').read().strip())")
    assert KEY not in project.ralph("run").err + project.git("log")


def test_a_file_in_an_ignored_folder_of_secrets_is_put_back(project):
    project.write(".gitignore", ".secrets\n")
    project.prd(1)
    project.write(".secrets/token", KEY)
    project.agent("sh('git clean -fdxq'); work()")
    assert (project.ralph("run").code, project.read(".secrets/token")) == (0, KEY)


def test_a_password_that_is_a_word_of_the_task_does_not_garble_its_commit(project):
    project.env |= {"POSTGRES_PASSWORD": "postgres", "OTHER_PASSWORD": "swordfish"}
    project.prd(story(1, title="Add postgres"))
    project.agent("write('a'); complete(summary='Used swordfish.')")
    project.ralph("run")
    assert project.git("log", "-1", "--format=%B") == "feat: S1 - Add postgres\n\nUsed [secret:OTHER_PASSWORD]."


def test_a_quoted_value_with_spaces_is_masked_whole(project):
    project.prd(1)
    settings = ["DB_PASSWORD='Sesame4u please'", 'SMTP_PASSWORD="qwzx plmk vbnh trds"', f'AUTH="Bearer {KEY}"']
    settings += [f"github: {{token: '{LOCAL_KEY}'}}"]
    project.write(".env", "\n".join(settings))
    project.agent(f"write('a'); complete(summary=open('.env').read() + ' {KEY}')")
    project.ralph("run")
    assert not re.search(f"please|plmk|{KEY}|{LOCAL_KEY}", project.git("log", "-1", "--format=%B"))


def test_an_agent_that_stops_git_from_ignoring_a_private_file_is_flagged(project):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.write(".env", "MODE=mine\n")
    project.agent("write('.gitignore', 'dist/'); work()")
    assert "no longer cover .env" in needs_you(project.ralph("run"))


def test_a_chosen_password_in_a_url_is_masked(project):
    project.prd(1)
    project.write(".env", "DB_URL=postgres://shop:Hunter2hunter@db/shop\n")
    project.agent("write(task); complete(summary=open('.env').read())")
    ran = project.ralph("run")
    assert ("Hunter2hunter" in ran.err, "[secret:DB_URL]" in ran.err) == (False, True)
