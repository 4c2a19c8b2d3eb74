"""The server as a real process, through the SDK's client."""

import asyncio
import functools
import json
import os
import signal
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.jobs.support import Jobs
from tests.support.project import wait_until

pytestmark = pytest.mark.slow

JOB_TOOLS = {"job_list", "job_output", "job_kill"}
STARTERS = {"shell", "terminal_send", "subagent", "workflow"}
RELENTLESS = ("--preset", "relentless")


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def connect(project, *flags, **options):
    arguments = ["-m", "ralph", "mcp", *flags]
    return Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=project.env, cwd=project.path), **options
    )


async def texts(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result
    return [block.text for block in result.content]


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


def agents_alive(project):
    return [process for process in project.processes() if "-IS" in (process.info["cmdline"] or ())]


@in_a_loop
async def test_the_loop_gives_one_closing_result_and_progress_without_reports(folder):
    folder.agent("print('noise'); carry_on(summary='inner') if round < 3 else complete(summary='closing')")
    progress = []

    async def hear(done, total, message):
        progress.append((done, message))

    async with connect(folder, *RELENTLESS) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        result = await client.call_tool("ralph", {"objective": "Work", "maxRounds": 5}, progress_callback=hear)
        assert await texts(client, "job_list") == ["(no background jobs)"]
        assert await texts(client, "ralph", fails=True, objective=" ") == ["Ralph objective must be a non-empty string"]
        assert "256" in (await texts(client, "ralph", fails=True, objective="Work", maxRounds=257))[0]
        folder.agent("pass")
        assert (await texts(client, "ralph", fails=True, objective="Work"))[0].startswith("Ralph round 1 child failed")

    assert set(tools) == {"ralph", *JOB_TOOLS, *STARTERS}
    assert "only when the user explicitly asks" in tools["ralph"].description
    assert {name for name, tool in tools.items() if not tool.annotations.destructive_hint} == {"job_list", "job_output"}
    [block] = result.content
    assert block.text.startswith("Ralph worker reported completion after 3 rounds.\nFinal report:\n")
    assert ("closing" in block.text, "inner" in block.text) == (True, False)
    assert progress == [(number, f"Round {number} of at most 5") for number in (1, 2, 3)]


@in_a_loop
async def test_cancelling_ends_the_loop_while_a_job_survives_that_and_the_server(folder):
    folder.agent("subprocess.Popen(['sleep', '601'], start_new_session=True); hang()")
    jobs = Jobs(folder)

    async with connect(folder, *RELENTLESS) as client:
        assert await texts(client, "shell", command="cat; echo alive; sleep 600") == [
            "started in the background as job shell-1."
        ]
        calls = [
            asyncio.create_task(client.call_tool("ralph", {"objective": "Work"})),
            asyncio.create_task(client.call_tool("job_output", {"job_id": "shell-1", "wait": True})),
        ]
        await asyncio.to_thread(folder.wait_for_agent)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        folder.agent("complete()")
        assert "completion" in (await texts(client, "ralph", objective="Other work"))[0]
        assert not agents_alive(folder)
        assert ["sleep", "601"] not in [process.info["cmdline"] for process in folder.processes()]

    assert [json.loads(result)["status"] for (result,) in jobs.query("SELECT result FROM runs ORDER BY started")] == [
        "cancelled",
        "complete",
    ]
    assert jobs("output", "shell-1") == "alive\n[status: running]\n"
    assert jobs("kill", "shell-1") == "stopped job shell-1 [status: killed, cancelled by the user]\n"
    jobs.wait_for_quiet()


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM, signal.SIGKILL])
def test_the_servers_end_ends_its_loop_but_no_job_and_stdout_is_all_protocol(folder, ending):
    folder.agent("print('noise'); hang()")
    jobs = Jobs(folder)
    server = folder.start("mcp", *RELENTLESS, stdin=subprocess.PIPE, start_new_session=True)

    def send(method, **message):
        print(json.dumps({"jsonrpc": "2.0", "method": method, **message}), file=server.stdin, flush=True)

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    send("initialize", id=1, params=hello)
    assert "logging" in json.loads(server.stdout.readline())["result"]["capabilities"]
    send("notifications/initialized")
    send("tools/call", id=2, params={"name": "shell", "arguments": {"command": "echo noise; sleep 600"}})
    assert json.loads(server.stdout.readline())["id"] == 2
    send("tools/call", id=3, params={"name": "ralph", "arguments": {"objective": "Work"}})
    folder.wait_for_agent()
    if ending != "end of input":
        os.killpg(server.pid, ending)
        server.wait()

    ran = folder.finish(server)

    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in ran.out.splitlines())
    assert ran.err == ""
    wait_until(lambda: not agents_alive(folder), 5)
    assert len(folder.events("run_ended")) == (ending != signal.SIGKILL)
    assert jobs.listed()["shell-1"]["status"] == "running"


@pytest.mark.filterwarnings("ignore:.*logging.*")
@pytest.mark.parametrize("mode", ["legacy", "auto"])
@in_a_loop
async def test_a_notice_is_sent_and_added_to_the_next_result_and_narration_never_is(folder, mode):
    folder.write(
        "flow.py",
        "import asyncio, os\nfrom ralph.workflow import log, phase\n"
        "async def main(args):\n    phase('Narrated'); log('narrated')\n"
        "    while not os.path.exists(args['until']): await asyncio.sleep(0.02)\n    return 42\n",
    )
    jobs, heard = Jobs(folder), []

    async def hear(message):
        heard.append(message.data)

    async with connect(folder, mode=mode, logging_callback=hear, log_level="info") as client:
        assert await texts(client, "workflow", file="flow.py", args={"until": "go"}) == [
            'workflow "flow" started in the background as job workflow-1.'
        ]
        await asyncio.to_thread(jobs.wait_for_text, "narrated")
        assert await texts(client, "job_output", job_id="workflow-1", wait=True, timeout_ms=50) == [
            "(no new output)\n[status: running]"
        ]
        assert await texts(client, "job_list") == ["workflow-1 [workflow] running — flow"]
        folder.write("go")
        await until(lambda: heard if mode == "legacy" else jobs.query("SELECT 1 FROM jobs WHERE ended"))
        assert folder.ralph("job", "list").err == ""

        notice = "background job workflow-1 (workflow: flow) finished [status: completed, 0 agents].\n42"
        assert await texts(client, "job_list") == ["workflow-1 [workflow] completed — flow", notice]
        assert await texts(client, "job_output", job_id="workflow-1") == ["42\n[status: completed, 0 agents]"]
        await until(lambda: heard)
        assert heard == [notice]

        await texts(client, "workflow", file="flow.py", args={"until": "never"})
        killed = await texts(client, "job_kill", job_id="workflow-2")
        assert killed[0] == "stopped job workflow-2 [status: killed, background workflow job killed]"


@in_a_loop
async def test_the_other_starters_and_bad_input(folder):
    folder.agent("print('the answer')")
    folder.write("broken.py", "def (")
    folder.env["RALPH_SESSION"] = "theirs"
    Jobs(folder).start("shell", "true")
    folder.env["RALPH_SESSION"] = "mine"
    refusals = [
        ("job_output", {"job_id": "shell-1"}, "another session"),
        ("job_kill", {"job_id": "shell-9"}, 'no job "shell-9"'),
        ("job_output", {}, "missing required field `job_id`"),
        ("shell", {"command": "a\0b"}, "NUL"),
        ("workflow", {"file": "broken.py"}, "does not parse"),
        ("workflow", {"file": "a\0b"}, "NUL"),
        ("ralph", {"objective": "Work"}, "--preset relentless"),
        ("nothing", {}, "not offered"),
    ]

    async with connect(folder) as client:
        for tool, arguments, message in refusals:
            assert message in (await texts(client, tool, fails=True, **arguments))[0]
        await texts(client, "subagent", prompt="Work")
        assert (await texts(client, "job_output", job_id="subagent-1", wait=True))[0].startswith("the answer\n")
        await texts(client, "terminal_send", name="dev", text="echo typed; exit")
        assert (await texts(client, "job_output", job_id="terminal-1", wait=True))[0].startswith("typed\n")


@in_a_loop
async def test_a_round_is_offered_nothing_that_starts_anything(folder):
    folder.agent("complete()")
    folder.env["RALPH_RUN_ID"] = "20260101-000000-abcd"

    async with connect(folder, *RELENTLESS) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == JOB_TOOLS
        await texts(client, "shell", fails=True, command="true")


@in_a_loop
async def test_the_switch_the_agent_and_the_policy_decide_and_doctor_says_which(folder):
    folder.env["XDG_CONFIG_DIRS"] = str(folder.outside)
    policy = folder.outside / "ralph/policy.json"
    policy.parent.mkdir()

    async with connect(folder, mode="legacy") as client:

        async def offered():
            [finding] = [each for each in folder.ralph("doctor", "--json").json["findings"] if each["name"] == "mcp"]
            return "ralph" in [tool.name for tool in (await client.list_tools()).tools], finding

        async def expect(made, why, status="ok"):
            listed, finding = await offered()
            message = finding["message"]
            assert finding["status"] == status
            assert (listed, "not offered" not in message, why in message) == (made, made, True), message

        await expect(False, "no usable agent", "warning")
        folder.agent("complete()")
        await expect(False, "ralph mcp install")
        folder.configure(features={"ralphLoop": True})
        await expect(True, "features.ralphLoop is true")
        if sys.platform == "linux":
            for content, why in (('{"features": {"ralphLoop": false}}', "to false"), ("{", "not valid JSON")):
                policy.write_text(content)
                await expect(False, why, "warning")
