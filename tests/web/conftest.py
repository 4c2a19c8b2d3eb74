import http.client
import json
import os
import shutil
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

_BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser")  # The first is the quickest.
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


class Dashboard:
    """A real `ralph ui`."""

    def __init__(self, project, *arguments):
        self._project = project
        self.process = project.start("ui", *arguments)
        assert self.process.wait_until_it_prints("token="), self.process.printed()
        self.address = self.process.printed()[0].strip()
        parts = urlsplit(self.address)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")
        self.origin, self.cookie = f"http://{parts.netloc}", {"Cookie": f"ralph-{self.port}={self.token}"}

    def open(self, method, path, headers, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, headers | {"Connection": "close"})
        return connection.getresponse()

    def get(self, path, status=200):
        with self.open("GET", path, self.cookie) as response:
            assert response.status == status, path
            return response.read().decode()

    def post(self, path, **fields):
        with self.open("POST", path, self.cookie, json.dumps(fields)) as response:
            return response.status, json.load(response)["message"]

    def close(self):
        self.process.send_signal(signal.SIGINT)
        return self._project.finish(self.process)


@pytest.fixture
def dashboard(folder):
    started = Dashboard(folder, "--no-open")
    yield started
    if started.process.returncode is None:
        started.close()


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The browser tests need `chromium` on PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser, dashboard):
    """The front page. Any script error, breach of the content policy or outside request fails the test."""
    problems = []
    with browser.new_context(base_url=dashboard.origin) as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        opened.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        opened.on("request", lambda sent: sent.url.startswith((dashboard.origin, "file:")) or problems.append(sent.url))
        opened.goto(dashboard.address)
        yield opened
    assert not problems
