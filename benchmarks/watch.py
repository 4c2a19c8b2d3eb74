"""What an idle `ralph watch` uses, of GitHub's quota and of memory, against the tests' stand-in for GitHub."""

import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL, Popen

import psutil

from benchmarks.figures import Figure, NotMeasured
from benchmarks.suite import Suite
from ralph.watch.request import DEFAULT_INTERVAL
from tests.support.forges.github import GitHubRepository
from tests.support.project import Project
from tests.support.watched import Shop

ISSUES, PULL_REQUESTS, TICKS, FIRST_TICKS = 200, 20, 5000, 200
MOST_AN_HOUR = 5000 // 5
MOST_GROWTH = 0.05


def measure(_: Suite) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, GitHubRepository(Path(folder)).running() as forge:
        project = Project(Path(folder).resolve())
        try:
            yield from _measure(Shop(project, forge))
        finally:
            project.end_processes()


def _measure(shop: Shop) -> Iterator[Figure]:
    """The issues without a pull request are blocked, which is the dearest way to be idle."""
    forge = shop.forge
    shop.project.agent("work()")
    for number in range(PULL_REQUESTS):
        forge.open_issue(f"Done {number}")
    for number in range(ISSUES - PULL_REQUESTS):
        forge.block(forge.open_issue(f"Blocked {number}"), 1)
    with shop.project.start("watch", "--once", "--parallel", "2", stdout=DEVNULL, stderr=DEVNULL):
        pass
    if len(forge.pulls()) != PULL_REQUESTS:
        raise NotMeasured("the pull requests were not opened")
    forge.quota_used = 0
    forge.requests.clear()
    with shop.project.start("watch", "--interval", "0.001", stdout=DEVNULL, stderr=DEVNULL) as process:
        try:
            _wait_for_ticks(shop, process, FIRST_TICKS)
            at_first, memory, forge.quota_used = forge.quota_used, psutil.Process(process.pid).memory_info().rss, 0
            requests = _wait_for_ticks(shop, process, TICKS)
            growth = psutil.Process(process.pid).memory_info().rss / memory - 1
        finally:
            process.send_signal(signal.SIGTERM)
    an_hour = forge.quota_used / TICKS * 3600 / DEFAULT_INTERVAL
    sizes = f"{ISSUES} issues and {PULL_REQUESTS} pull requests"
    yield Figure(f"Quota that a watcher's start uses, {sizes}", f"{at_first:,}")
    yield Figure("Requests of an idle tick, with those that are free", f"{requests / TICKS:.0f}")
    yield Figure("Quota that an idle hour uses", f"{an_hour:.0f}", f"at most {MOST_AN_HOUR:,}", an_hour <= MOST_AN_HOUR)
    change = f"{memory / 1e6:.0f} MB, {growth:+.1%}"
    yield Figure(f"Memory over {TICKS:,} idle ticks", change, f"grows at most {MOST_GROWTH:.0%}", growth <= MOST_GROWTH)


def _wait_for_ticks(shop: Shop, process: Popen[str], ticks: int) -> int:
    """Gives the number of requests. A tick is known by its one request for the open pull requests."""
    requests = 0
    while ticks > 0:
        if process.poll() is not None:
            raise NotMeasured(f"the watcher exited with {process.returncode}")
        time.sleep(0.05)
        with shop.forge.server.lock:
            made, shop.forge.requests[:] = list(shop.forge.requests), []
        requests += len(made)
        ticks -= sum(path.partition("?")[0].endswith("/pulls") for _, path, _ in made)
    return requests
