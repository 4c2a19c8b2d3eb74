"""Failures of a cluster that are not a task's: each costs few calls or none, and has an end."""

import asyncio
import re
import shutil

import pytest
from temporalio.client import WorkflowHistoryEventAsyncIterator

import ralph
from ralph.cluster import link
from ralph.cluster.messages import RemoteResult, pack_result, unpack
from ralph.errors import Halt
from ralph.log import NO_LOG
from ralph.outcomes import Drafted
from tests.support.cluster import Cluster, Server, free_port, temporal_program
from tests.support.needs import need
from tests.support.project import story
from tests.support.refusing_server import refusing_server

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    need(temporal_program(), "the temporal program (conda-forge's temporalio-cli)")
    server = Server(tmp_path_factory.mktemp("temporal"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def cluster(project, server):
    cluster = Cluster(project, server)
    yield cluster
    cluster.stop()


def run(cluster, *arguments):
    return cluster.project.ralph("run", 100, "--temporal", cluster.server.address, "--json", *arguments).json


def reject_pushes_after_a_call(cluster):
    calls = cluster.project.outside / "calls.jsonl"
    cluster.reject_pushes(f'[ -e {calls} ] && [ "${{ref%/in}}" = "$ref" ]')


def test_a_worker_that_may_not_push_makes_no_call(cluster, project):
    project.prd(1)
    cluster.reject_pushes('[ -n "$READ_ONLY" ]')
    cluster.worker("work()", env={"READ_ONLY": "1"})
    result = run(cluster)
    assert (result["status"], project.calls(), cluster.refs()) == ("failed", [], "")
    assert "Policy 7 forbids this." in result["message"]


def test_work_that_the_remote_rejects_ends_the_run_and_lands_later_with_no_second_call(cluster, project):
    project.prd(1)
    reject_pushes_after_a_call(cluster)
    cluster.worker("work()")
    result = run(cluster)
    assert (result["status"], "Policy 7 forbids this." in result["message"]) == ("failed", True)

    once = project.outside / "rejected"
    cluster.reject_pushes(f"[ ! -e {once} ] && touch {once}")
    assert (run(cluster)["status"], once.exists()) == ("complete", True)
    assert (len(project.calls()), project.read("S1.txt"), cluster.refs()) == (1, "S1\n", "")


def test_rejected_work_with_a_secret_stays_on_its_worker(cluster, project):
    project.prd(1)
    reject_pushes_after_a_call(cluster)
    cluster.worker("write('code.py', os.environ['MODEL_KEY']); complete()", env={"MODEL_KEY": "the-workers-secret"})
    result = run(cluster)
    [(ref, clone)] = re.findall(r"as (refs/\S+) in (\S+?)\.'", str(result["attention"]))
    assert (result["status"], len(project.calls())) == ("failed", 1)
    assert project.git("-C", clone, "show", f"{ref}:code.py") == "the-workers-secret"


@pytest.mark.parametrize(("deleted", "calls"), [(False, 1), (True, 2)])
def test_work_that_the_coordinator_cannot_fetch_is_picked_up_if_it_is_still_there(cluster, project, deleted, calls):
    project.prd(1)
    project.git("config", "remote.origin.uploadpack", "echo No reading today. >&2; false")
    cluster.worker("work()")
    result = run(cluster)
    assert (result["status"], "No reading today." in result["message"]) == ("failed", True)
    project.git("config", "--unset", "remote.origin.uploadpack")
    if deleted:
        shutil.rmtree(cluster.remote / "refs/ralph")
    assert (run(cluster)["status"], len(project.calls()), cluster.refs()) == ("complete", calls, "")


def test_a_worker_that_cannot_fetch_is_tried_ten_times(cluster, project):
    project.prd(1)
    cluster.worker("work()", prepare=lambda machine: machine.git("config", "--global", "protocol.file.allow", "never"))
    result = run(cluster)
    assert (result["status"], project.calls(), project.events("attempt_failed")) == ("failed", [], [])
    assert re.search("in 10 tries.* transport 'file' not allowed", result["message"])


def test_an_attempt_that_takes_down_each_worker_costs_three_calls(cluster, project):
    project.prd(1)
    body = "os.kill(int(Path(os.environ['TEST_PROJECT'], 'pid').read_text()), 15); hang()"
    for machine in [cluster.worker(body) for _ in range(3)]:
        (machine.base / "pid").write_text(str(machine.process.pid))
    result = run(cluster)
    assert (result["status"], len(project.calls()), project.events("attempt_failed")) == ("failed", 3, [])
    assert "No worker finished S1 in 3 tries" in result["message"]


def test_a_task_that_is_too_large_for_temporal_is_parked_and_the_next_is_done(cluster, project):
    project.prd(story(1, description="word " * 270_000), 2)
    cluster.worker("work()")
    result = run(cluster)
    assert (project.passes(), [call["task"] for call in project.calls()]) == ({"S1": False, "S2": True}, ["S2"])
    assert re.search(r"S1, with its prompt, is \d\.\d MB, and Temporal takes 2 MB", result["message"])


def test_a_result_that_is_too_large_for_temporal_ends_the_run_and_still_names_the_work():
    packed = pack_result(RemoteResult(Drafted("long " * 500_000, finished=True), ref="the work"))
    problem = "A worker's result is 2.5 MB, and Temporal takes 2 MB. Run the task without --temporal."
    assert unpack(packed, RemoteResult) == RemoteResult(halt=("failed", problem), ref="the work")


def install_lfs(machine):
    (machine.bin / "git-lfs").symlink_to(need(shutil.which("git-lfs"), "git-lfs"))


def test_git_lfs_content_goes_to_the_workers_and_comes_back(cluster, project):
    install_lfs(project)
    project.git("lfs", "install")
    project.git("lfs", "track", "*.bin")
    project.write("old.bin", "old content")
    project.prd(1, story(2, dependsOn=["S1"]))
    body = "write(f'{task}.bin', Path('old.bin').read_text() + task); complete()"

    without_lfs = cluster.worker(body)
    assert ("git-lfs is not installed" in run(cluster)["message"], project.calls()) == (True, [])
    without_lfs.end_processes()
    cluster.worker(body, prepare=install_lfs)
    assert run(cluster, "--check", "grep -q 'old content' old.bin")["verified"]
    assert (project.read("S1.bin"), project.read("S2.bin"), project.dirty()) == (
        "old contentS1",
        "old contentS2",
        set(),
    )
    assert project.git("show", "HEAD:S2.bin").startswith("version https://git-lfs")


def both_sides(project, address):
    """The exit codes of a coordinator and of a worker, and what each printed."""
    project.prd(1)
    ran = [project.ralph(*command, "--temporal", address) for command in (["run"], ["worker", "--agent-cmd", "true"])]
    return [one.code for one in ran], [one.out + one.err for one in ran]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"TEMPORAL_NAMESPACE": "nope"}, "Namespace nope is not found"),
        ({"TEMPORAL_TLS": "true"}, "TLS failed with InvalidMessage(InvalidContentType)"),
    ],
)
def test_wrong_settings_end_both_sides_at_once(cluster, project, variables, cause):
    project.env |= variables
    codes, printed = both_sides(project, cluster.server.address)
    assert (codes, cluster.refs()) == ([4, 2], "")
    assert all(f"({cause})" in text and "Cannot reach" not in text for text in printed)


def test_a_bad_key_ends_both_sides_at_once(project):
    project.git("remote", "add", "origin", ".")
    project.env |= {"TEMPORAL_API_KEY": "a-revoked-key", "TEMPORAL_TLS": "false"}
    with refusing_server("Request unauthorized.") as address:
        codes, printed = both_sides(project, address)
    assert (codes, ["(Request unauthorized)" in text for text in printed]) == ([4, 2], [True, True])


@pytest.mark.parametrize(("reachable", "problem"), [(False, "could not be reached"), (True, "had no free worker")])
def test_the_wait_for_a_server_or_a_worker_has_an_end(server, state, monkeypatch, reachable, problem):
    monkeypatch.setattr(link, "_MOST_IDLE_SECONDS", 0.3)
    with link.TemporalClient(server.address if reachable else f"127.0.0.1:{free_port()}", NO_LOG) as client:
        with pytest.raises(Halt, match=problem):
            client.run("waiting", b"a request", print, lambda: False, NO_LOG)
        assert client.abandon("waiting") == reachable


def test_a_result_arrives_although_a_long_poll_for_it_never_answers(project, cluster, state, monkeypatch):
    fetch, stalled = WorkflowHistoryEventAsyncIterator.fetch_next_page, {}

    async def fetch_or_stall(events, **options):
        if events.current_page and stalled.setdefault(events._input.id, events) is events:
            await asyncio.Event().wait()
        await fetch(events, **options)

    monkeypatch.setattr(WorkflowHistoryEventAsyncIterator, "fetch_next_page", fetch_or_stall)
    monkeypatch.setattr(link, "_WORKER_CHECK_SECONDS", 0.3)
    project.prd(1)
    cluster.worker("work()")
    run = ralph.run_backlog(folder=project.path, options=ralph.Options(temporal=cluster.server.address))
    types = [event.type for event in run]
    assert (run.result.status, types.count("call_ended"), len(project.calls()), len(stalled)) == ("complete", 1, 1, 1)
