"""What a run's page and the front page say of the project's present state, over plain HTTP."""

import re
import signal

import pytest

from ralph.web.activity import ROWS_A_PAGE
from tests.publish.test_pull_request import ADDRESS, github  # noqa: F401 (a fixture)
from tests.support.project import wait_until
from tests.web.conftest import Dashboard
from tests.web.test_activity import element, text_of
from tests.web.test_server import PLANNER


def needs_you_count(dashboard):
    return int(text_of(element(dashboard.get("/"), "<dt>Needs you</dt>", "</dd>")))


def test_parked_stories_and_a_waiting_plan_outlast_other_runs_and_a_page_of_jobs(project, dashboard):
    project.prd(1, 2, 3)
    project.agent("blocked()")
    parked = project.ralph("run", "--json").json["runId"]
    project.agent(PLANNER)
    planned = project.ralph("do", "Paint the shed", "--full", "--approve", "--json").json["runId"]
    project.ralph("loop", "Something else", "--check", "true")
    project.configure(maxJobs=ROWS_A_PAGE + 1)
    for _ in range(ROWS_A_PAGE + 1):
        project.ralph("job", "shell", "true")

    listed = element(dashboard.get("/"), 'id="needs-you"', "</section>")
    assert re.findall(r'id="row-(.*?)"', listed) == [planned, parked] and needs_you_count(dashboard) == 4
    assert "S3 is parked (blocked)" in listed and "Approve the plan" in dashboard.get(f"/runs/{planned}")
    assert len(project.ralph("status", "--json").json["attention"]) == 4


def test_a_concern_counts_but_a_stop_that_the_user_ordered_does_not(project, dashboard):
    project.prd(1, 2)
    project.agent("write(task); complete(concerns=['It may be slow']) if task == 'S1' else hang()")
    process = project.start("run", "--check", "true")
    project.wait_for_agent()
    assert needs_you_count(dashboard) == 1
    project.ralph("stop")
    project.finish(process)
    assert needs_you_count(dashboard) == 1


def test_a_plan_whose_ticket_is_closed_cannot_be_approved(project, dashboard):
    project.agent(PLANNER)
    run_id = project.ralph("do", "Paint the shed", "--full", "--approve", "--json").json["runId"]
    [ticket] = project.path.glob(".tickets/*.md")
    project.ralph("ticket", "close", ticket.stem)

    assert dashboard.post(f"/runs/{run_id}/approve") == (409, f"Run {run_id} has no plan that awaits approval.")
    assert dashboard.post(f"/runs/{run_id}/resume")[0] == 409
    assert "Approve the plan" not in dashboard.get(f"/runs/{run_id}") and needs_you_count(dashboard) == 0
    assert len(project.calls()) == 2 and list(project.path.glob(".tickets/*.md")) == [ticket]


def test_a_run_that_was_killed_in_a_check_shows_nothing_as_running(project, dashboard):
    project.prd(1)
    project.agent("work()")
    process = project.start("run", "--check", f"[ ! -e S1.txt ] || {{ touch {project.outside}/reached; sleep 600; }}")
    project.wait_for_agent()
    process.send_signal(signal.SIGKILL)
    project.finish(process)
    wait_until(lambda: len(project.processes()) == 1)  # The dashboard.

    run = f"/runs/{project.ralph('status', '--json').json['runId']}"
    for path in ("/", run, f"{run}/rounds/1"):
        assert not re.search(r'pill live|<h2 class="label">Running|tasks-running', dashboard.get(path)), path
    assert "interrupted" in text_of(element(dashboard.get(run), "<h1>", "</h1>"))


def test_a_diff_has_every_file_with_gits_counts_and_is_cut_visibly(project, dashboard):
    project.write("old name.txt", "kept\n" * 20)
    project.prd(1)
    project.agent("""
        write("a-big.txt", "".join(f"line {n} of a file that is long enough to be cut\\n" for n in range(5000)))
        write("plan b/notes.txt", "x\\n"), write('say "é".txt', "y\\n"), write("z.txt", "z\\n")
        os.rename("old name.txt", "new name.txt")
        complete()
    """)
    run = f"/runs/{project.ralph('run', '--json').json['runId']}"
    for path in (f"{run}/diff?task=S1", f"{run}/rounds/1"):
        heads = [text_of(head) for head in re.findall(r'class="diff">\s*<p>(.*?)</p>', dashboard.get(path), re.S)]
        assert [head.rsplit(" ", 1)[0] for head in heads] == [
            "a-big.txt +5000",
            "old name.txt → new name.txt +0",
            "plan b/notes.txt +1",
            'say "é".txt +1',
            "z.txt +1",
        ]
        assert "Cut here." in dashboard.get(path)


@pytest.mark.real
def test_the_pull_request_is_opened_from_the_page_which_then_links_to_it(project, github):  # noqa: F811
    project.prd(1, branchName="ralph/shop")
    run = f"/runs/{project.ralph('run', '--json').json['runId']}"
    dashboard = Dashboard(project, "--no-open")
    assert "Open the pull request" in dashboard.get(run)

    status, message = dashboard.post(f"{run}/pr")
    assert status == 200 and message.endswith(ADDRESS) and len(github.pulls) == 1
    assert f'href="{ADDRESS}"' in dashboard.get(run) and "Update the pull request" in dashboard.get(run)
    dashboard.close()
