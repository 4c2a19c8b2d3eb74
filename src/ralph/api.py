"""The Python API: start a run, iterate over its events, and read its result."""

import os
import queue
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from ralph.calls.control import Control
from ralph.events import Event
from ralph.launch.run import launch
from ralph.options import Options, Request
from ralph.result import Result

StrPath = str | os.PathLike[str]


class Run:
    """A run that starts when it is first iterated, or asked for its result. Either may raise `Refusal`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._control = Control()
        self._outcome: Future[Result] | None = None

    def __iter__(self) -> Iterator[Event]:
        """Yields the events as they happen. Leaving the loop early cancels the run and waits for its end."""
        if self._outcome:
            raise RuntimeError("A run can be iterated only once.")
        events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        with ThreadPoolExecutor(1, "ralph-run") as thread:
            self._outcome = thread.submit(launch, self._request, self._control, [events.put])
            self._outcome.add_done_callback(lambda _: events.put(None))
            try:
                yield from iter(events.get, None)
            finally:
                self.cancel()
        self._outcome.result()

    @property
    def result(self) -> Result:
        """Waits for the run to end."""
        if not self._outcome:
            for _ in self:
                pass
        assert self._outcome
        return self._outcome.result()

    def cancel(self) -> None:
        """Ends the agent and the run, keeping unfinished work. Any thread may call it."""
        self._control.stop()


def run_objective(objective: str, *, folder: StrPath = ".", options: Options = Options()) -> Run:
    """Works toward an objective in fresh rounds, as `ralph loop` does."""
    return Run(Request(kind="loop", folder=str(Path(folder).resolve()), text=objective, options=options))


def run_backlog(tasks: StrPath | None = None, *, folder: StrPath = ".", options: Options = Options()) -> Run:
    """Works through a backlog, as `ralph run` does. `tasks` is relative to `folder`, and is looked for if omitted."""
    path = None if tasks is None else os.fspath(tasks)
    return Run(Request(kind="run", folder=str(Path(folder).resolve()), tasks=path, options=options))
