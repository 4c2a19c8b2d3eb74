import pytest
from playwright.sync_api import expect

from tests.support.forges.fixtures import github  # noqa: F401
from tests.support.watched import Shop

pytestmark = pytest.mark.real

HOSTILE = "<img src=x onerror=alert(1)> Paint it"


@pytest.fixture
def shop(folder, github):  # noqa: F811
    return Shop(folder, github)


def test_it_shows_each_issue_with_its_pull_request_and_follows_the_watcher(shop, page):
    expect(page.get_by_role("link", name="Issues")).to_have_count(0)
    shop.opened("blocked('Which colour?') if task == '#3' else work()")
    page.get_by_role("link", name="Issues").click()
    expect(page.locator("h2.label")).to_contain_text("no watcher is running")
    with shop.watching():
        shop.forge.open_issue(HOSTILE)
        first, second = page.locator(".issues > li").nth(0), page.locator(".issues > li").nth(1)
        expect(first).to_contain_text("Which colour?")
        expect(first).to_contain_text(f"#3 {HOSTILE}")
        expect(page.locator("h2.label")).not_to_contain_text("no watcher")
    expect(second.locator(".pill")).to_have_text("in review")
    assert second.get_by_role("link", name="Pull request").get_attribute("href").endswith("/pull/2")
    second.get_by_role("link", name="Latest run").click()
    expect(page.locator("h1")).to_contain_text("#1 Add a file")
