"""The stream of server-sent events that tells a page when to fetch itself again."""

import asyncio
import time
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import StreamingResponse

from ralph.views.overview import revision

_POLL_SECONDS = 0.2
_TICK_SECONDS = 2  # Clocks move on, and processes die, without anything being written.


async def changes(request: Request) -> StreamingResponse:
    state = request.app.state

    async def stream() -> AsyncIterator[str]:
        seen = None
        yield "retry: 1000\n\n"
        while not state.server.should_exit:  # The server waits for open streams before it ends.
            now = await asyncio.to_thread(revision, state.database), time.time() // _TICK_SECONDS
            if now != seen:
                seen = now
                yield "data: changed\n\n"
            await asyncio.sleep(_POLL_SECONDS)

    return StreamingResponse(stream(), media_type="text/event-stream")
