"""The loops that the `ralph` tool is running. Each has a thread, and ends with its call or the server."""

import asyncio

from ralph.calls.control import Control
from ralph.launch.run import launch
from ralph.log import Listener
from ralph.options import Request
from ralph.result import Result


class Loops:
    def __init__(self) -> None:
        self._live: dict[asyncio.Task[Result], Control] = {}

    def start(self, request: Request, control: Control, listener: Listener) -> asyncio.Task[Result]:
        ending = [task for task, earlier in self._live.items() if earlier.stopped]

        async def run() -> Result:
            await asyncio.gather(*ending, return_exceptions=True)  # A cancelled loop holds the folder a moment longer.
            return await asyncio.to_thread(launch, request, control, [listener])

        task = asyncio.create_task(run())
        self._live[task] = control
        task.add_done_callback(self._live.pop)
        return task

    async def end_all(self) -> None:
        for control in self._live.values():
            control.stop()
        await asyncio.gather(*self._live, return_exceptions=True)
