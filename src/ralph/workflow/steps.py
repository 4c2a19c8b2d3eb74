"""The five functions that a workflow is written with."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from ralph.workflow.pool import AgentPool

_T = TypeVar("_T")

pool: "AgentPool | None" = None  # Set in a workflow's own process, before the script is loaded.


async def agent(
    prompt: str,
    *,
    label: str | None = None,
    schema: dict[str, Any] | None = None,
    agent: str | None = None,
    model: str | None = None,
) -> Any:
    """A fresh agent's final message; with a JSON Schema, the validated value; None if that agent failed."""
    return await _pool().ask(prompt, label=label, schema=schema, agent=agent, model=model)


async def parallel(steps: Iterable[Awaitable[_T]]) -> list[_T]:
    """The results, in the order of the steps."""
    return await asyncio.gather(*steps)


async def pipeline(items: Iterable[Any], *stages: Callable[[Any], Any]) -> list[Any]:
    """Moves each item through the stages at its own pace. The results are in the order of the items.

    A stage may be async. It gets what the one before gave; if that is None, the item goes no further.
    """

    async def run_stages(value: Any) -> Any:
        for stage in stages:
            value = stage(value)
            if inspect.isawaitable(value):
                value = await value
            if value is None:
                break
        return value

    return await parallel(map(run_stages, items))


def phase(title: str) -> None:
    """Tells the people watching that a new part begins. It is also the job's progress line."""
    _pool().send(phase=str(title))


def log(message: object) -> None:
    """A line for the people watching."""
    _pool().send(line=str(message))


def _pool() -> "AgentPool":
    if not pool:
        raise RuntimeError("This works only in a script that is run by `ralph workflow FILE.py`.")
    return pool
