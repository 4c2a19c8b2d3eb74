"""What a live update must leave as it was: clicks, focus, scrolling, typed text and the chosen project."""

import pytest
from playwright.sync_api import expect

from tests.support.project import wait_until
from tests.web.test_browser import button, watch_a_job_about_to_overflow

pytestmark = [pytest.mark.real, pytest.mark.slow]

FORM = """
<form id="answer" method="post" action="/answer">
  <textarea name="text" aria-label="Answer"></textarea><button class="button">Send</button>
</form>
"""


def test_a_double_click_on_resume_leaves_the_run_going_and_focus_is_kept(project, page):
    project.prd(1, 2, 3)
    project.agent("wait_for_test(task); work()")
    project.ralph("run", "--background")
    page.get_by_role("link", name="ralph Story 1").click()
    button(page, "Skip S3").press("Enter")
    expect(button(page, "Skip S3")).to_have_count(0)
    expect(page.locator("#tasks :focus")).to_have_count(1)
    button(page, "Pause").press("Enter")
    expect(button(page, "Resume")).to_be_visible()
    page.keyboard.press("Tab")
    expect(button(page, "Resume")).to_be_focused()

    box = button(page, "Resume").bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.clock.install()  # However slow the machine is, the page sees 300 ms between the clicks.
    page.mouse.click(*place)
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 0.3"))
    wait_until(lambda: button(page, "Stop after this round").count() or page.clock.run_for(50))
    page.clock.run_for(250)
    page.mouse.click(*place)
    assert not page.locator("[aria-busy]").count()
    page.clock.resume()

    expect(button(page, "Stop after this round")).to_be_enabled()
    project.release_agent("S1")
    expect(page.locator("#round-2 .pill")).to_have_text("running")
    assert [order["verb"] for order in project.events("steered")] == ["skip", "pause", "resume"]


def test_lines_stay_while_scrolled_back_although_the_job_drops_them(folder, page):
    output = watch_a_job_about_to_overflow(folder, page)
    output.evaluate("view => view.scrollTop = 500")
    shown = "view => [view.textContent, view.scrollTop, view.getBoundingClientRect().top - view.parentNode.offsetTop]"
    before = output.evaluate(shown)

    folder.write("go")
    expect(page.locator("h1 .pill")).to_have_text("completed")
    assert output.evaluate(shown) == before
    output.evaluate("view => view.scrollTop = view.scrollHeight")
    expect(output).to_contain_text("the end")


def test_analysis_and_memory_stay_on_their_project(folder, page):
    folder.agent("complete()")
    folder.ralph("memory", "add", "Sheds are green")
    page.goto("/analysis")
    folder.ralph("loop", "Paint", "--agent-cmd", folder.agent_command("complete()"), cwd=folder.outside)
    expect(page.locator("#projects li")).to_have_count(2)
    expect(page.locator("#projects > summary")).to_have_text("project")
    page.get_by_role("link", name="Memory").click()
    expect(page.locator("main")).to_contain_text("Sheds are green")


def test_text_in_a_lazily_loaded_form_outlives_updates_and_a_refusal(folder, page):
    folder.agent("complete()")
    folder.ralph("loop", "Paint")
    part, posts = [FORM], []
    page.route("**/rounds?*", lambda route: route.fulfill(body=part[0], content_type="text/html"))
    page.route("**/answer?*", lambda route: posts.append(route))
    page.locator(".rows summary").press("Enter")
    answer = page.get_by_label("Answer")
    answer.fill("One\n\ntwo")
    for part[0] in (f"<p>Above</p>\n{FORM}", f"<p>Moved</p><div>{FORM}</div>"):
        expect(page.locator(".unfolded p")).to_have_text(part[0][3:8])
        expect(answer).to_be_focused()
    for part[0] in ("<p>Gone</p>", f"<p>Back</p>{FORM}"):
        expect(page.locator(".unfolded p")).to_have_text(part[0][3:7])

    for status, left in ((409, "One\n\ntwo"), (200, "")):
        answer.press("Control+Enter")
        expect(page.locator("#answer")).to_have_attribute("aria-busy", "true")
        wait_until(lambda: page.title() and posts)  # Playwright handles routes only during a call.
        assert posts[0].request.post_data_json == {"text": "One\n\ntwo"}
        posts.pop().fulfill(status=status, json={"message": f"Answered {status}."})
        expect(page.locator("#toast")).to_have_text(f"Answered {status}.")
        expect(answer).to_have_value(left)
