"""The flags that a team can give defaults in its config. Each is declared here once, as a key and as a flag."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from ralph.events import Kind
from ralph.options import MOST_WORKERS, Mode, Options, Request

DURATION = r"^((\d+(\.\d+)?[smhd] ?)+|\d+(\.\d+)?)$"
_SECONDS = {"s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_ROUNDS_OF_A_LOOP = 256

Text = Annotated[str, Meta(pattern=r"\S")]
Positive = Annotated[int, Meta(gt=0, le=2**53)]
_Amount = Annotated[float, Meta(gt=0, le=2**53)]

_BACKLOGS: tuple[Kind, ...] = ("run",)
_TASKS: tuple[Kind, ...] = ("run", "do")
_LOOPS: tuple[Kind, ...] = ("run", "do", "loop")
_CALLS: tuple[Kind, ...] = ("run", "do", "loop", "prd", "review")


def _flag(kinds: tuple[Kind, ...], description: str, metavar: str | None = None) -> Meta:
    """`kinds` are the commands for which the key is a default."""
    return Meta(description=description, extra={"kinds": kinds, "metavar": metavar})


class RunDefaults(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Each field but `tasks` has the name of the `Options` field that it fills."""

    tasks: Annotated[Text | None, _flag((), "The backlog: a file, or a folder of tickets or with a plan.", "PATH")] = (
        None
    )
    tags: Annotated[list[Text], _flag(_BACKLOGS, "Only tasks with such a tag or label.", "TAG")] = []
    assignees: Annotated[
        list[Text], _flag(_BACKLOGS, "Only tasks with such an assignee; `none` is for nobody's.", "NAME")
    ] = []
    all: Annotated[bool, _flag(_BACKLOGS, "Work until the backlog is finished, for up to 10 rounds a task.")] = False
    batch: Annotated[bool, _flag(_BACKLOGS, "Give one agent all the open steps of a section or a parent.")] = False
    parallel: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_WORKERS)],
        _flag(_BACKLOGS, "Work on up to this many ready tasks at once.", "N"),
    ] = 1
    temporal: Annotated[
        Text | None, _flag(_BACKLOGS, "Have `ralph worker`s make the attempts, through this server.", "HOST:PORT")
    ] = None
    remote: Annotated[Text, _flag(_BACKLOGS, "The git remote that those workers share (origin).", "NAME")] = "origin"
    mode: Annotated[Mode | None, _flag(_TASKS, "`fast`, `research` or `full`, as the flags of those names.")] = None
    approve: Annotated[bool, _flag(_TASKS, "Stop once a plan is written, for you to read and edit.")] = False
    max_rounds: Annotated[Positive | None, _flag(_LOOPS, "The most rounds.", "N")] = None
    ratchet: Annotated[bool, _flag(_LOOPS, "Require a check that fails at the start only once it has passed.")] = False
    review: Annotated[bool | Text, _flag(_LOOPS, "Have a fresh agent judge each finished task.", "[AGENT]")] = False
    base: Annotated[Text | None, _flag(_LOOPS, "Where a new branch starts (your current commit).", "REF")] = None
    pr: Annotated[bool, _flag(_LOOPS, "At the end, push the branch, and open or update its pull request.")] = False
    max_cost: Annotated[_Amount | None, _flag(_CALLS, "Start no call once this many dollars are spent.", "USD")] = None
    max_tokens: Annotated[Positive | None, _flag(_CALLS, "Start no call once this many tokens are used.", "N")] = None
    max_time: Annotated[
        Annotated[str, Meta(pattern=DURATION)] | _Amount | None,
        _flag(_CALLS, "Stop after this long, such as 8h or 1h30m.", "DURATION"),
    ] = None


def declaration_of(name: str) -> Meta:
    meta: Meta = RunDefaults.__annotations__[name].__metadata__[-1]
    return meta


def seconds_in(duration: str) -> float:
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(r"([\d.]+)([smhd]?)", duration))


def with_defaults(request: Request, defaults: RunDefaults) -> Request:
    """Fills in each option that was not given, and that can work with those that were."""
    options, unset = request.options, Options()
    given = {
        *request.given,
        *(name for name in unset.__struct_fields__ if getattr(options, name) != getattr(unset, name)),
    }
    values: dict[str, Any] = {
        name: getattr(defaults, name)
        for name in RunDefaults.__struct_fields__
        if request.kind in (declaration_of(name).extra or {})["kinds"] and name not in given
        if getattr(defaults, name) not in (None, False, [])
    }
    values = {name: values[name] for name in values.keys() - _ruled_out(request, given, values)}
    if isinstance(values.get("max_time"), str):
        values["max_time"] = seconds_in(values["max_time"])
    if request.kind == "loop" and "max_rounds" in values:
        values["max_rounds"] = min(values["max_rounds"], _MOST_ROUNDS_OF_A_LOOP)
    given |= {"tasks"} if request.tasks is not None or defaults.tasks else set()
    return structs.replace(request, options=structs.replace(options, **values), given=tuple(sorted(given)))


def _ruled_out(request: Request, given: Collection[str], defaults: dict[str, Any]) -> set[str]:
    options = request.options
    reasons = {
        "all": "max_rounds" in given or "max_rounds" in defaults,
        "max_rounds": options.all,
        "approve": (options.mode or defaults.get("mode")) not in (None, "full"),
        "mode": options.approve,
        "tags": options.only,
        "assignees": options.only,
        "temporal": options.agent or options.agent_cmd or options.agent_acp or options.model,
        "base": not (options.worktree or options.branch),
        "pr": not request.makes_commits,
        "review": not request.makes_commits,
    }
    return {name for name, holds in reasons.items() if holds}
