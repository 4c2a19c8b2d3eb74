"""Steering a parallel run, and deciding on its result, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.project import wait_until
from tests.web.test_browser import button

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_parallel_run_is_paused_only_once_every_worker_has_finished(project, page):
    project.prd(1, 2, 3, 4, 5)
    project.agent("wait_for_test(task); work()")
    process = project.start("run", "--parallel", "3", "--check", "true")
    page.get_by_role("link", name="ralph Story 1").click()
    expect(page.locator("#now .now")).to_have_count(3)
    state = page.locator("h1 .pill")

    button(page, "Skip S4").click()
    button(page, "Undo the skip of S4").click()
    button(page, "Skip S5").click()
    button(page, "Pause").click()
    expect(page.get_by_text("Pausing after the 3 open rounds")).to_be_visible()
    project.release_agent("S1")
    expect(page.get_by_text("Pausing after the 2 open rounds")).to_be_visible()
    expect(state).to_have_text("pausing")
    project.release_agent("S2"), project.release_agent("S3")
    expect(state).to_have_text("paused")

    sound = project.read("prd.json")
    project.write("prd.json", sound + ",")
    button(page, "Resume").click()
    expect(page.get_by_text("Still paused: the task list cannot be read")).to_be_visible()
    project.write("prd.json", sound)
    project.release_agent("S4")
    button(page, "Resume").click()

    expect(page.locator("#needs-you")).to_contain_text("S5 is parked (skipped)")
    project.finish(process)
    assert sorted(call["task"] for call in project.calls()) == ["S1", "S2", "S3", "S4"]
    assert project.passes() == {"S1": True, "S2": True, "S3": True, "S4": True, "S5": False}


def test_a_question_is_answered_and_finished_work_is_redone_from_the_page(project, page):
    project.prd(1, 2)
    project.agent("""
        write(f"{task}.txt", "loud\\n" if "Too quiet" in prompt else "quiet\\n")
        blocked("Which currency?") if task == "S2" and "Euros" not in prompt else complete()
    """)
    project.ralph("run", "--check", "true")
    page.locator("#needs-you").get_by_role("link", name="ralph Story 1").click()
    needs_you = page.locator("#needs-you")

    expect(needs_you).to_contain_text("Which currency?")
    needs_you.get_by_text("Its work").click()
    expect(needs_you.locator(".diff .added")).to_have_text("+quiet")
    page.get_by_label("Your answer for S2").fill("x" * 300)
    assert needs_you.evaluate("card => card.scrollWidth <= card.clientWidth")
    page.get_by_label("Your answer for S2").fill("Euros,\nalways")
    button(needs_you, "Answer").click()
    expect(needs_you).to_contain_text("S2 is answered")

    story = page.locator("#work details", has_text="Story 1")
    story.locator("summary").click()
    expect(story.locator(".diff")).to_contain_text("S1.txt")
    story.get_by_label("What is wrong with S1").fill("Too quiet")
    button(story, "Redo").click()
    expect(needs_you).to_contain_text("S1 is open again")
    assert not (project.path / "S1.txt").exists()

    run_page = page.url
    button(page, "Resume").click()
    expect(page.locator("h1 .pill")).to_have_text("completed")
    assert project.read("S1.txt") == "loud\n" and project.passes() == {"S1": True, "S2": True}
    assert "Euros,\nalways" in project.calls()[-1]["prompt"]

    page.goto(run_page)
    expect(page.locator("#aftermath")).to_contain_text("has finished this work")
    expect(page.locator("#needs-you").or_(button(page, "Resume"))).to_have_count(0)
    page.get_by_role("link", name="Open that run").click()
    wait_until(lambda: page.url != run_page)
    expect(page.locator("h1 .pill")).to_have_text("complete")
