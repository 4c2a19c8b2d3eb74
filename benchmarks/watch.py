"""What an idle `ralph watch` uses, of GitHub's quota and of memory, against the tests' stand-in for GitHub.

The stand-in takes no quota for a reply that has not changed. Ticks have no wait between them, and count after the first
30. The quota is counted over 120, at the default of one a minute. It takes about 15 minutes.
"""

import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import NamedTuple

import psutil

from benchmarks.figures import Figure, NotMeasured
from benchmarks.suite import Suite
from ralph.watch.request import DEFAULT_INTERVAL
from tests.support.forges.github import GitHubRepository
from tests.support.project import Project
from tests.support.watched import Shop

MOST_AN_HOUR = 5000 // 5
MOST_GROWTH_MB = 5  # Python's own table of names takes 2 MB more at some point, and stays so.
_FIRST_TICKS, _PARTS = 30, 5


class Idle(NamedTuple):
    quota_at_first: int
    quota: int  # Of the later ticks, like all below.
    requests: int
    memory: list[int]  # At first, and after each fifth of the ticks.


def measure(_: Suite) -> Iterator[Figure]:
    yield from _quota()
    yield from _memory()


def _quota() -> Iterator[Figure]:
    issues, pull_requests, ticks = 200, 20, 120
    idle = _idle(issues, pull_requests, ticks)
    an_hour = idle.quota / ticks * 3600 / DEFAULT_INTERVAL
    sizes = f"{issues} issues and {pull_requests} pull requests"
    yield Figure(f"Quota that a watcher's start uses, {sizes}", f"{idle.quota_at_first:,}")
    yield Figure("Requests of an idle tick, with those that are free", f"{idle.requests / ticks:.0f}")
    yield Figure("Quota that an idle hour uses", f"{an_hour:.0f}", f"at most {MOST_AN_HOUR:,}", an_hour <= MOST_AN_HOUR)


def _memory() -> Iterator[Figure]:
    issues, pull_requests, ticks = 20, 2, 5000
    memory = _idle(issues, pull_requests, ticks).memory
    yield Figure(
        f"Memory over {ticks:,} idle ticks, {issues} issues and {pull_requests} pull requests",
        ", ".join(f"{size / 1e6:.1f}" for size in memory) + " MB",
        f"grows under {MOST_GROWTH_MB} MB",
        memory[-1] - memory[0] < MOST_GROWTH_MB * 1e6,
    )


def _idle(issues: int, pull_requests: int, ticks: int) -> Idle:
    with tempfile.TemporaryDirectory() as folder, GitHubRepository(Path(folder)).running() as forge:
        shop = Shop(Project(Path(folder).resolve()), forge)
        try:
            _open(shop, issues, pull_requests)
            return _watch(shop, ticks)
        finally:
            shop.project.end_processes()


def _open(shop: Shop, issues: int, pull_requests: int) -> None:
    """The issues without a pull request are blocked, which is the dearest way to be idle."""
    forge = shop.forge
    shop.project.agent("work()")
    for number in range(pull_requests):
        forge.open_issue(f"Done {number}")
    for number in range(issues - pull_requests):
        forge.block(forge.open_issue(f"Blocked {number}"), 1)
    with shop.project.start("watch", "--once", "--parallel", "2", stdout=DEVNULL, stderr=DEVNULL):
        pass
    if len(forge.pulls()) != pull_requests:
        raise NotMeasured("the pull requests were not opened")


def _watch(shop: Shop, ticks: int) -> Idle:
    forge = shop.forge
    forge.quota_used = 0
    forge.requests.clear()
    with shop.project.start("watch", "--interval", "0.001", stdout=DEVNULL, stderr=DEVNULL) as process:
        try:
            _wait_for_ticks(shop, process, _FIRST_TICKS)
            at_first, forge.quota_used, requests = forge.quota_used, 0, 0
            memory = [(watcher := psutil.Process(process.pid)).memory_info().rss]
            for _ in range(_PARTS):
                requests += _wait_for_ticks(shop, process, ticks // _PARTS)
                memory.append(watcher.memory_info().rss)
        finally:
            process.send_signal(signal.SIGTERM)
    return Idle(at_first, forge.quota_used, requests, memory)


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
