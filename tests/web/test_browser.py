"""The dashboard in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.project import story, wait_until
from tests.web.test_server import PLANNER

pytestmark = [pytest.mark.real, pytest.mark.slow]

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
ONE_AT_A_TIME = """
    wait_for_test(task)
    work()
"""
CUT_TEXTS = """[...document.querySelectorAll("main *")]
    .filter((part) => getComputedStyle(part).overflowX === "hidden" && part.scrollWidth > part.clientWidth + 1)
    .map((part) => part.textContent)"""
WORKFLOW = """
from ralph.workflow import agent, phase

async def main(args):
    phase("Scan")
    await agent("Go", label="scout")
"""


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def watch_a_job_about_to_overflow(folder, page):
    """Gives the view of its output. Once the file "go" exists, the job prints more than is kept."""
    folder.configure(jobTailBytes=4096)
    folder.ralph("job", "shell", "seq 300; until [ -e go ]; do sleep 0.1; done; seq 5000; echo the end")
    page.goto("/jobs/shell-1")
    output = page.locator("#output pre")
    expect(output).to_contain_text("300")
    return output


def test_a_live_run_is_one_row_that_unfolds_by_keyboard_and_advances(project, page):
    expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    assert "token" not in page.url
    project.prd(1, 2)
    project.agent(ONE_AT_A_TIME)
    project.ralph("run", "--background")

    row = page.locator(".rows > li")
    # The job has a row until it is linked to its run. A list waits for one row, where a string would fail at once.
    expect(row.locator(".name")).to_have_text(["ralph Story 1, and 1 more task"])
    row.locator("summary").press("Enter")
    rounds = row.locator(".unfolded li")
    expect(rounds).to_contain_text(["Story 1"])
    project.release_agent("S1")
    expect(rounds.locator(".pill")).to_have_text(["done", "running"])
    expect(row.locator("summary")).to_be_focused()
    project.release_agent("S2")
    expect(row.locator("summary .pill")).to_have_text("complete")
    expect(rounds.locator(".pill")).to_have_text(["done", "done"])

    rounds.last.click()
    expect(page.locator(".diff .added")).to_have_text("+S2")


def test_a_run_is_steered_from_its_page(project, page):
    project.prd(1, 2, 3)
    project.fake_claude("""
        wait_for_test(task)
        if call == 2:
            provider_fails(429, "rate_limit", "Limit reached", resets_in=3600)
        work() if call == 1 else hang()
    """)
    process = project.start("run")
    page.get_by_role("link", name="ralph Story 1").click()

    note = page.get_by_label("A note for the next round")
    note.fill("Mind the gap")
    button(page, "Skip S2").click()
    button(page, "Pause").click()
    expect(page.get_by_text("Pausing after this round")).to_be_visible()
    project.release_agent("S1")
    expect(page.locator("h1 .pill")).to_have_text("paused")
    note.press("Control+Enter")  # What was typed has outlived those updates.
    expect(page.locator("#timeline")).to_contain_text("Mind the gap")
    project.release_agent("S3")
    button(page, "Resume").click()
    button(page, "Retry now").click()
    project.wait_for_agent()
    button(page, "Stop now").click()

    expect(page.locator("h1 .pill")).to_have_text("cancelled")
    expect(page.locator("#tasks-parked")).to_contain_text("Story 2")
    assert project.finish(process).code == 130
    assert [(call["task"], "Mind the gap" in call["prompt"]) for call in project.calls()[:2]] == [
        ("S1", False),
        ("S3", True),
    ]


def test_a_job_narrates_in_the_header_and_is_stopped_there(folder, page):
    folder.agent("hang()")
    folder.ralph("workflow", folder.write("audit.py", WORKFLOW), "--background")
    folder.wait_for_agent()

    page.locator("#jobs > summary").click()
    row = page.locator("#jobs li")
    expect(row.locator(".meta")).to_contain_text("Scan")
    expect(row.locator("pre")).to_contain_text("agent #1 scout started")
    button(row, "Stop workflow-1").click()
    expect(row).to_contain_text("cancelled by the user")

    [job] = folder.ralph("job", "list", "--json").json
    assert (job["status"], job["detail"]) == ("killed", "cancelled by the user")
    page.keyboard.press("Escape")
    expect(row).to_be_hidden()


def test_the_output_view_follows_the_tail_and_marks_a_gap(folder, page):
    output = watch_a_job_about_to_overflow(folder, page)
    expect(page.locator(".gap")).to_have_count(0)

    folder.write("go")
    expect(output).to_contain_text("the end")
    expect(page.locator(".gap")).to_have_text("… earlier output dropped …")
    assert output.evaluate("view => view.scrollTop > 0 && view.scrollHeight - view.scrollTop - view.clientHeight < 2")
    assert "the end" in folder.ralph("job", "output", "shell-1").out  # Watching has not used it up.


def test_a_plan_is_approved_and_carried_out_as_the_person_left_it(project, dashboard, page):
    project.agent(PLANNER)
    run_id = project.ralph("do", "Paint the shed", "--full", "--approve", "--json").json["runId"]
    [plan] = project.path.glob(".tickets/artifacts/*/plan.md")
    plan.write_text("Prime it first.\n")

    page.locator("#needs-you").get_by_role("link", name="Paint the shed").click()
    expect(page.locator("#approval").get_by_role("heading", name="The plan")).to_be_visible()
    button(page, "Approve the plan").click()
    expect(page.locator("h1 .pill")).to_have_text("completed")

    assert [call["phase"] for call in project.calls()] == ["research", "plan", "implement"]
    assert "Prime it first." in project.calls()[-1]["prompt"] and len(project.subjects()) == 1
    assert dashboard.post(f"/runs/{run_id}/approve")[0] == 409
    page.get_by_role("link", name="Open its run").click()
    page.locator("#artifacts summary").click()
    expect(page.locator("#artifacts").get_by_role("heading", name="Files changed")).to_be_visible()


def test_hostile_markup_shows_as_text_everywhere_and_fits_a_phone(project, dashboard, page):
    project.prd(story(1, title=HOSTILE, id='S"><b>1'), 2)
    project.agent(f"""
        hostile = {HOSTILE!r}
        if phase != "implement":
            print(hostile, "[a](javascript:alert(3)) [b](/runs/x) ![c](http://127.0.0.1:1/c)\\n\\n|a|\\n|-:|\\n")
            print("READY_FOR_NEXT_TASK")
        else:
            write("page.html", hostile * 9)
            blocked(hostile) if task == "S2" else complete(summary=hostile, learnings=[hostile])
    """)
    check = f"echo '{HOSTILE}'; ! test -e page.html || ! mkdir ../once"  # The first attempt fails.
    run = f"/runs/{project.ralph('run', '--research', '--check', check, '--json').json['runId']}"
    project.ralph("job", "shell", f"echo '{HOSTILE}'")
    wait_until(lambda: project.ralph("job", "list", "--json").json[0]["status"] == "completed")
    report = project.outside / "report.html"
    report.write_text(dashboard.get(f"{run}/report"))

    page.set_viewport_size({"width": 360, "height": 740})
    paths = ["/", run, f"{run}/rounds/0", f"{run}/rounds/1", f"{run}/rounds/2", "/analysis", "/memory", "/jobs/shell-1"]
    for address in [*paths, report.as_uri()]:
        page.goto(address)
        page.evaluate("document.querySelectorAll('main details').forEach(details => details.open = true)")
        expect(page.locator("main" if address in paths else "body")).to_contain_text(HOSTILE)
        expect(
            page.locator("body script, img:not([src^='/static/']), .prose a[href]:not([href^='http:'])")
        ).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
        assert address not in paths or not page.evaluate(CUT_TEXTS), address


def test_the_page_says_when_the_dashboard_has_stopped(dashboard, page):
    expect(page.locator("#offline")).to_be_hidden()
    dashboard.close()
    expect(page.locator("#offline")).to_be_visible()
