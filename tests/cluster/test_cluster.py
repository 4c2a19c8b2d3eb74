"""Attempts on other machines, through a real Temporal server."""

import base64
import json
import re
import shutil
import signal
import time

import pytest

from ralph.cluster.remote import remote_url
from ralph.workspace.git import Git
from tests.support.cluster import Cluster, Server, temporal_program
from tests.support.needs import need
from tests.support.project import story, wait_until
from tests.support.web_server import web_server

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture
def offline(project):
    """Its server has not been started yet."""
    need(temporal_program(), "the temporal program (conda-forge's temporalio-cli)")
    cluster = Cluster(project, Server(project.base))
    yield cluster
    cluster.stop()
    cluster.server.stop()


@pytest.fixture
def cluster(offline):
    offline.server.start()
    return offline


def test_thirty_stories_land_once_although_a_worker_and_then_the_coordinator_are_killed(cluster, project):
    project.prd(*range(1, 31))
    body = """
        if task == "S5" and not (outside / "victim").exists():
            (outside / "victim").write_text(os.environ["TEST_PROJECT"]); hang()
        if task == "S20":
            signal_test(); wait_for_test()
        work()
    """
    machines = [cluster.worker(body) for _ in range(3)]
    arguments = ("--parallel", "3", "--check", "test -d .git && echo checked", "--json")
    first = cluster.coordinator(*arguments)
    project.wait_for_agent()
    [victim] = [machine for machine in machines if str(machine.base) == (project.outside / "victim").read_text()]
    victim.process.kill()
    killed_at = time.time()
    victim.wait_until_nothing_runs(5)
    wait_until(lambda: project.passes()["S5"] and (project.outside / "reached").exists(), 120)
    moved_at = [event["at"] for event in project.events("call_started") if event["task"] == "S5"][-1]
    first.kill()
    first.communicate()
    second = cluster.coordinator(*arguments)
    project.release_agent()
    ran = project.finish(second)

    assert (ran.json["status"], ran.json["verified"], moved_at - killed_at < 30) == ("complete", True, True)
    assert sorted(project.subjects()) == sorted(f"feat: S{n} - Story {n}" for n in range(1, 31))
    assert sorted(call["task"] for call in project.calls()) == sorted(["S5", *(f"S{n}" for n in range(1, 31))])
    assert ("Picking up the attempt" in ran.err, "checked" in project.ralph("log").out) == (True, True)
    assert (cluster.refs(), project.dirty(), len(project.git("worktree", "list").splitlines())) == ("", set(), 1)


def test_a_late_result_from_a_worker_that_was_given_up_does_not_land(cluster, project):
    project.prd(1)
    slow = cluster.worker("signal_test(); wait_for_test(); write('late'); complete()")
    coordinator = cluster.coordinator()
    project.wait_for_agent()
    slow.process.send_signal(signal.SIGSTOP)
    project.release_agent()
    cluster.worker("signal_test(); wait_for_test('again'); work()")
    project.wait_for_agent()
    slow.process.send_signal(signal.SIGCONT)
    wait_until(lambda: re.search("Finished|Gave up", "".join(slow.process.printed())))
    project.release_agent("again")
    assert project.finish(coordinator).code == 0
    assert (project.subjects(), project.has("late"), cluster.refs()) == (["feat: S1 - Story 1"], False, "")


def test_both_sides_say_what_they_wait_for_and_keep_waiting(offline, project):
    project.prd(1)
    coordinator, early = offline.coordinator(), offline.worker("work()")
    assert early.process.wait_until_it_prints("Cannot reach the Temporal server")
    assert coordinator.wait_until_it_prints("Cannot reach the Temporal server")
    early.process.terminate()
    assert early.process.wait() == 0
    offline.server.start()
    assert coordinator.wait_until_it_prints("No worker")
    offline.worker("work()")
    assert (project.finish(coordinator).code, project.passes()) == (0, {"S1": True})


def test_a_stop_brings_the_work_so_far_home_and_a_retry_goes_on_from_it_elsewhere(cluster, project):
    project.write("tests/test_a.py", "assert True")
    project.prd(story(1), story(2, dependsOn=["S1"]))
    project.configure(setup="echo $RALPH_WORKER > prepared")
    project.env["DEPLOY_TOKEN"] = "coordinator-secret"
    project.ralph("memory", "add", "Story secrets: coordinator-secret")
    body = """
        assert Path("prepared").exists()
        print(os.environ["MODEL_KEY"], flush=True)
        if call == 1:
            write("half"); hang()
        if call == 2:
            os.remove("tests/test_a.py"); edit_prd(lambda stories: stories.append(dict(id="S3", title="New")))
        work()
    """
    machine = cluster.worker(body, "--slots", "2", env={"MODEL_KEY": "the-workers-secret"})
    coordinator = cluster.coordinator()
    project.wait_for_agent()
    coordinator.terminate()
    assert (project.finish(coordinator).code, cluster.refs()) == (130, "")
    wait_until(lambda: [process.pid for process in machine.processes()] == [machine.process.pid])
    assert project.finish(cluster.coordinator("--parallel", "2")).code == 0
    assert [event["failure"] for event in project.events("attempt_failed")] == ["tampered"]
    assert project.committed("HEAD^{/feat: S1}") == {"half", "S1.txt", "prd.json", "progress.txt"}
    assert project.passes() == {"S1": True, "S2": True, "S3": True}

    listed = json.loads(cluster.server.ask("workflow", "list", "--output", "json").stdout)
    histories = (
        cluster.server.ask("workflow", "show", "-o", "json", "-w", item["execution"]["workflowId"]) for item in listed
    )
    passed = b"".join(
        base64.b64decode(data) for shown in histories for data in re.findall(r'"data": "(.*?)"', shown.stdout)
    )
    assert (b"[secret:MODEL_KEY]" in passed, b"-secret" in passed) == (True, False)


def test_a_workers_costs_count_against_the_coordinators_budget(cluster, project):
    project.prd(1, 2, 3, 4)
    machine = cluster.worker("", env={"COST": "0.40"})
    ran = project.finish(cluster.coordinator("--max-cost", "1"))
    assert (ran.code, "reports no cost" in ran.out) == (4, True)
    machine.end_processes()
    machine.fake_claude("work()")
    machine.process = machine.start("worker", "--temporal", cluster.server.address)
    result = project.finish(cluster.coordinator("--max-cost", "1", "--json")).json
    assert (result["status"], result["usage"]["costUsd"], result["tasks"]["done"]) == ("limit", 1.2, 3)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--temporal", "nonsense"], "HOST:PORT"),
        (["--temporal", "127.0.0.1:1"], 'no git remote "origin"'),
        (["--temporal", "127.0.0.1:1", "--agent", "claude"], "ralph worker"),
    ],
)
def test_refusals(project, arguments, named):
    project.prd(1)
    ran = project.ralph("run", *arguments)
    assert (ran.code, named in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://me:token@example.com/a.git", "https://example.com/a.git"),
        ("https://token@example.com/a.git", "https://example.com/a.git"),
        ("ssh://git:pw@example.com/a.git", "ssh://git@example.com/a.git"),
        ("git@example.com:a.git", "git@example.com:a.git"),
    ],
)
def test_the_url_that_workers_get_has_no_credentials(project, url, sent):
    project.git("remote", "add", "origin", url)
    assert remote_url(Git(project.path), "origin") == sent


def test_with_a_checkout_of_its_own_the_coordinator_moves_only_its_branch(cluster, project):
    project.prd(1, 2, commit=False)
    cluster.worker("work()")
    assert project.finish(cluster.coordinator("--worktree", "--parallel", "2")).code == 0
    assert (project.subjects(), project.dirty(), cluster.refs()) == ([], {"?? prd.json"}, "")
    assert {"S1.txt", "S2.txt"} < set(project.git("ls-tree", "--name-only", "ralph/prd").split())


def test_a_host_that_a_workers_closed_network_refuses_is_listed_once(cluster, project):
    need(shutil.which("bwrap"), "bubblewrap")
    project.prd(1, 2)
    with web_server("127.0.0.2") as server:
        body = f"import contextlib, urllib.request as r\nwith contextlib.suppress(OSError): r.urlopen('http://{server.host}')\nwork()"
        sandbox = {"writable": [str(project.outside)], "network": []}
        cluster.worker(body, prepare=lambda machine: machine.configure(sandbox=sandbox))
        ran = project.finish(cluster.coordinator("--check", "true", "--json"))
    assert (ran.code, server.asked, [server.host in item["text"] for item in ran.json["attention"]]) == (0, [], [True])
