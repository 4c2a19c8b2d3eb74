"""What the pages say of projects, jobs and cost."""

import html
import re
import time
from urllib.parse import quote_plus

import msgspec
import pytest

from ralph import events
from ralph.options import Request
from ralph.result import Result
from ralph.store.job_calls import CallRecorder, job_calls_since, remove_old_job_calls
from ralph.store.journal import Journal
from ralph.usage import UsageTotal
from ralph.views.spending import totals_since
from tests.calls.test_usage import STREAMS_THEN_HANGS
from tests.jobs.support import Jobs
from tests.support.project import wait_until

TWO_AGENTS = """
from ralph.workflow import agent, parallel

async def main(args):
    await parallel([agent("One"), agent("Two")])
"""


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def element(page, start, end):
    return page.partition(start)[2].partition(end)[0]


def cost(dashboard):
    return text_of(element(dashboard.get("/"), "<dt>Cost</dt>", "<small>"))


def test_projects_with_one_folder_name_are_told_apart_and_kept_in_the_links(folder, dashboard):
    flags = "--agent-cmd", folder.agent_command("complete()"), "--json"
    runs = {}
    for name in ("acme/shop", "globex/shop", "acme/blog"):
        folder.write(f"{name}/.ralph/config.json", f'{{"notify": {{"command": "cat >> {folder.outside}/notices"}}}}')
        runs[name] = folder.ralph("loop", "Paint", *flags, cwd=folder.path / name).json["runId"]
    folder.ralph("job", "shell", "true", cwd=folder.path / "acme/shop")

    assert set(re.findall(r'<span title="[^"]*">(.*?)<', dashboard.get("/"))) == {"acme/shop", "globex/shop", "blog"}
    assert "Ralph is done in globex/shop" in (folder.outside / "notices").read_text()
    run, query = f"/runs/{runs['acme/shop']}", f"?project={quote_plus(str(folder.path / 'acme/shop'))}"
    for path in (run, f"{run}/rounds/1", "/jobs/shell-1", f"/analysis{query}", f"/memory{query}"):
        page = dashboard.get(path)
        assert "· acme/shop · Ralph</title>" in page and ">acme/shop<" in element(page, "<main", "</main>")
        assert f'href="/analysis{query}"' in page and f'href="/memory{query}"' in page


def test_a_job_that_ends_badly_is_shown_as_trouble_although_its_status_is_completed(project, dashboard):
    jobs = Jobs(project)
    project.agent("blocked('a password')")
    project.write("docs/page.md")
    project.ralph("job", "shell", "seq 3; echo No $((6 * 7)); echo; exit 1", cwd=project.path / "docs")
    jobs.result("shell", "true")
    project.ralph("loop", "Paint", "--background")
    wait_until(lambda: {job["status"] for job in jobs.listed().values()} == {"completed"})

    front, run_id = dashboard.get("/"), jobs.listed()["loop-1"]["runId"]
    ending = jobs("output", "loop-1").partition("\n")[0]
    for job, row, pill, line in (
        ("shell-1", "shell-1", 'bad">failed', "No 42"),
        ("loop-1", run_id, 'warn">blocked', ending),
        ("shell-2", "shell-2", 'good">completed', "exit code: 0"),
    ):
        own = element(dashboard.get(f"/jobs/{job}"), 'class="crumbs"', 'class="actions"')
        in_menu, in_list = element(front, f'id="menu-{job}"', "</li>"), element(front, f'id="row-{row}"', "</li>")
        for place, said in ((in_menu, line), (own, line), (in_list, line if row == job else "Blocked: a password")):
            assert pill in place and ">project<" in place and said in text_of(place), place


def test_the_cost_has_runs_subagents_and_workflows(folder, dashboard):
    folder.fake_claude("complete()")
    folder.env["COST"] = "1.5"
    folder.ralph("loop", "Paint")
    Jobs(folder).result("agent", "Paint")
    folder.ralph("workflow", folder.write("two.py", TWO_AGENTS))
    assert cost(dashboard) == "$6.00"


@pytest.mark.slow
@pytest.mark.parametrize("as_job", [False, True])
def test_a_call_counts_while_it_runs_and_as_a_lower_bound_once_its_caller_is_killed(folder, dashboard, as_job):
    folder.fake_claude(STREAMS_THEN_HANGS)
    jobs = Jobs(folder)
    caller = jobs.supervisor(jobs.start("agent", "Paint")) if as_job else folder.start("loop", "Paint")
    wait_until(lambda: cost(dashboard) == "≈$0.04")
    caller.kill()
    if not as_job:
        folder.finish(caller)
    wait_until(lambda: cost(dashboard) == "≥ ≈$0.04")


def test_calls_count_by_when_they_were_made(state):
    now, day = time.time(), 86400
    journal, recorder = (
        Journal(state.database, "long", state.root, Request(kind="loop", folder="/"), []),
        CallRecorder(),
    )
    journal.record(events.RunStarted("long", "loop", "Paint", "claude", 9, "", at=now - 2 * day))
    for number, (at, dollars) in enumerate([(now - 2 * day, 100), (now - 60, 1)], 1):
        journal.record(events.RoundStarted("Paint", "key", "implement", at=at, round=number))
        for event in (
            events.CallStarted("claude", None, "implement", "Paint", "call.log"),
            events.UsedSoFar(UsageTotal(cost_usd=0.5)),
            events.CallEnded("answered", "", UsageTotal(cost_usd=dollars), 1),
        ):
            journal.record(timed := msgspec.structs.replace(event, at=at, round=number))
            recorder.record(timed)
    result = Result("long", "complete", "Done.", 2, 2, True, None, UsageTotal(cost_usd=101))
    journal.record(events.RunEnded(result, at=now))

    assert totals_since(state.database, now - day) == (1, UsageTotal(cost_usd=2))
    remove_old_job_calls()
    assert [call.usage.cost_usd for call in job_calls_since(state.database, 0)] == [1]
