"""Where a browser keeps the token, and that no other local server gets it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.web.conftest import Dashboard

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture
def other_server():
    """Another server on loopback, which records the headers that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.received.append(dict(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Another server</h1>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_another_local_server_learns_nothing_that_reads_or_steers(folder, dashboard, page, other_server):
    folder.agent("complete()")
    run = f"/runs/{folder.ralph('loop', 'Paint the shed', '--json').json['runId']}"
    folder.ralph("job", "shell", "echo Paint the shed")
    tab = page.context.new_page()
    tab.goto(f"{run}?token={dashboard.token}")
    tab.evaluate("address => location.assign(address)", other_server.url)
    expect(tab.locator("h1")).to_have_text("Another server")

    seen = tab.evaluate("JSON.stringify([document.cookie, document.referrer, localStorage, sessionStorage, name])")
    headers = other_server.received[0]
    assert dashboard.token not in f"{seen} {other_server.received}" and "Referer" not in headers
    secret = headers["Cookie"].partition("=")[2]
    reads = ["/", run, f"{run}/report", "/changes", "/jobs/shell-1", "/static/none", f"/static/..{run}"]
    steers = [f"{run}/orders", "/jobs/shell-1/stop", "/static/main.js"]
    for method, path in [*(("GET", path) for path in reads), *(("POST", path) for path in steers)]:
        for query in ("", f"?token={secret}"):
            with dashboard.open(method, path + query, headers | {"Host": f"127.0.0.1:{dashboard.port}"}) as response:
                assert (response.status, b"shed" in response.read()) == (401, False), path

    tab.go_back()
    expect(tab.locator("h1")).to_contain_text("Paint the shed")


def test_links_reloads_new_tabs_and_downloads_work_without_the_token_in_the_address(folder, dashboard, page):
    folder.agent("complete()")
    run_id = folder.ralph("loop", "Paint the shed", "--json").json["runId"]
    page.set_viewport_size({"width": 390, "height": 300})
    page.get_by_role("link", name="Paint the shed").click()
    expect(page).to_have_title("Paint the shed · project · Ralph")
    page.evaluate("scrollTo(0, 200)")
    page.reload()
    page.wait_for_function("() => scrollY === 200")

    with page.expect_download() as clicked:
        page.get_by_role("link", name="Download the report").click()
    assert clicked.value.suggested_filename == f"ralph-{run_id}.html" and dashboard.token not in clicked.value.url
    assert clicked.value.path().read_text() == dashboard.get(f"/runs/{run_id}/report")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Activity")

    tab = page.context.new_page()
    tab.goto("/memory?token=wrong")
    expect(tab.locator("h1")).to_have_text("Memory")
    assert "token" not in tab.url
    with tab.expect_download():
        tab.goto(f"/runs/{run_id}/report")


def test_a_tab_from_before_a_restart_says_so_until_the_new_address_is_opened(folder, dashboard, page):
    folder.ralph("job", "shell", "sleep 600")
    page.goto("/jobs/shell-1")
    dashboard.close()
    expect(page.locator("#offline")).to_contain_text("The dashboard has stopped")
    restarted = Dashboard(folder, "--no-open", "--port", dashboard.port)
    expect(page.locator("#offline")).to_contain_text("has been restarted")
    page.locator("main").get_by_role("button", name="Stop").click()
    expect(page.locator("#toast")).to_contain_text("has been restarted")

    page.context.new_page().goto(restarted.address)
    expect(page.locator("#offline")).to_be_hidden()
    restarted.close()
