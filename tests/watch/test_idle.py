"""What a tick costs when nothing has changed. The benchmark `watch` has the full size."""

import itertools

import pytest

from tests.support.project import wait_until


@pytest.mark.parametrize("shop", ["github"], indirect=True)
def test_an_idle_tick_uses_no_quota_and_asks_nothing_about_any_one_issue(shop):
    forge = shop.forge
    shop.opened()
    forge.open_issue("Not by a writer", labelled_by="outsider")

    def ticks():
        """The requests of each tick so far, but for the last, which may be under way."""
        requests = list(forge.requests)
        starts = [place for place, request in enumerate(requests) if request[1].partition("?")[0].endswith("/issues")]
        return [requests[start:end] for start, end in itertools.pairwise(starts)]

    forge.requests.clear()
    with shop.watching():
        wait_until(lambda: ticks() and len(ticks()[-1]) == 4)  # The issues, the pull requests, statuses and check runs.
    assert {status for _, _, status in ticks()[-1]} == {304}
