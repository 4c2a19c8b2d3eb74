"""What the measures share: a network with only loopback, scratch repositories, and one long history."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import agent, history
from benchmarks.scratch import Scratch, stories
from tests.real.network import loopback_only

_PLAIN_AGENT = agent.script()


class Suite(contextlib.ExitStack):
    def __init__(self, *, with_peers: bool) -> None:
        super().__init__()
        self.with_peers = with_peers
        self._network = self.enter_context(loopback_only())

    @contextlib.contextmanager
    def scratch(self, agent_script: str = _PLAIN_AGENT) -> Iterator[Scratch]:
        with tempfile.TemporaryDirectory(prefix="ralph-bench-") as folder:
            scratch = Scratch(Path(folder).resolve(), agent_script, self._network.enter)
            try:
                yield scratch
            finally:
                scratch.end_processes()

    @functools.cached_property
    def veteran(self) -> Scratch:
        """A project with 100 open stories and a long history, which takes too long to write twice."""
        scratch = self.enter_context(self.scratch())
        scratch.prd(*stories(100))
        history.write(scratch)
        return scratch
