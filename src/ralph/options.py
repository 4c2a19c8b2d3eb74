"""What one run is asked to do. The command line's flags and the Python API both end up here."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from ralph.errors import Refusal
from ralph.events import Kind

Mode = Literal["fast", "research", "full"]
MOST_WORKERS = 128


class Options(Struct, frozen=True, kw_only=True, rename="camel"):
    """Each field is the flag of the same name. None leaves the choice to the config."""

    agent: str | None = None
    agent_cmd: str | None = None
    agent_acp: str | None = None
    model: str | None = None
    checks: Sequence[str] | None = None  # Empty means `--no-checks`.
    ratchet: bool = False
    review: bool | str = False  # True, or the name of the reviewing agent.
    max_rounds: int | None = None
    max_retries: int | None = None
    max_cost: float | None = None
    max_tokens: int | None = None
    max_time: float | None = None  # Seconds.
    commit: bool = False  # For an objective: a backlog always commits.
    mode: Mode | None = None
    approve: bool = False
    parallel: int = 1
    sandbox: bool = False
    temporal: str | None = None
    remote: str = "origin"
    pr: bool = False
    worktree: bool | None = None
    branch: str | None = None
    base: str | None = None
    prove: bool | None = None
    all: bool = False
    batch: bool = False
    only: Sequence[str] = ()
    tags: Sequence[str] = ()
    assignees: Sequence[str] = ()

    @property
    def task_filter_key(self) -> str:
        """Equal for two runs that are for the same tasks of a backlog."""
        return ascii([sorted(values) for values in (self.only, self.tags, self.assignees)])

    @property
    def is_parallel(self) -> bool:
        return self.parallel > 1 or self.temporal is not None

    @property
    def uses_worktrees(self) -> bool:
        return self.is_parallel or bool(self.worktree)


class Request(Struct, frozen=True, kw_only=True, rename="camel"):
    """All that is needed to start a run, or to start it again."""

    kind: Kind
    folder: str
    text: str = ""  # The objective, or the task of `ralph do`.
    tasks: str | None = None  # The backlog's path, as `--tasks` gives it.
    options: Options = Options()
    resuming: bool = False
    issue_task: str | None = None  # For a run of `ralph watch`: the key of its one task.
    given: tuple[str, ...] = ()  # The names of the options that were given, so that the config's defaults do not count.

    @property
    def project(self) -> Path:
        return Path(self.folder)

    @property
    def work_identity(self) -> tuple[Kind, str, str, str | None, str | None]:
        """Equal for two requests if they ask for the same work in the same place."""
        return self.kind, self.folder, self.text, self.tasks, self.options.branch if self.options.worktree else None

    @property
    def makes_commits(self) -> bool:
        return self.kind in ("run", "do", "redo") or (self.kind == "loop" and self.options.commit)

    def resumed(self, limits: dict[str, Any]) -> "Request":
        """The request that carries on from this one, with some of its limits replaced."""
        rounds = {"all": False, "max_rounds": None} if limits.keys() & {"all", "max_rounds"} else {}
        return structs.replace(self, options=structs.replace(self.options, **rounds | limits), resuming=True)

    @property
    def calls_agents_here(self) -> bool:
        return self.kind != "redo" and not self.options.temporal


def validate_options(options: Options, kind: Kind = "loop") -> None:
    """Refuses options that are wrong in any project. Python programs, unlike flags, can pass any type."""
    agents = {"--agent": options.agent, "--agent-cmd": options.agent_cmd, "--agent-acp": options.agent_acp}
    agent_flags = [flag for flag, given in (agents | {"--model": options.model}).items() if given is not None]
    texts = agents | {"--model": options.model, "--temporal": options.temporal, "--remote": options.remote}
    for flag, text in (texts | {"--branch": options.branch, "--base": options.base}).items():
        _require(text is None or isinstance(text, str), f"{flag} must be a string, not {text!r}.")
    limits = {"--max-rounds": options.max_rounds, "--max-cost": options.max_cost, "--max-time": options.max_time}
    for flag, limit in (limits | {"--max-tokens": options.max_tokens, "--parallel": options.parallel or 0}).items():
        _require(
            limit is None or (_is_count(limit) and limit > 0), f"{flag} must be a number above zero, not {limit!r}."
        )
    parallel, checks, modes = options.parallel, options.checks or [], get_args(Mode)
    _require(isinstance(parallel, int), f"--parallel must be a whole number, not {parallel!r}.")
    _require(parallel <= MOST_WORKERS, f"--parallel is {parallel}, over the limit of {MOST_WORKERS}.")
    _require(_is_count(options.max_retries or 0), f"--max-retries must be zero or more, not {options.max_retries!r}.")
    _require(not options.mode or options.mode in modes, f"The mode must be one of {modes}, not {options.mode!r}.")
    is_list = isinstance(checks, Collection) and not isinstance(options.checks, str)
    are_commands = is_list and all(isinstance(command, str) and command.strip() for command in checks)
    _require(are_commands, "Checks must be a list of commands, none of them empty.")
    _require(kind == "run" or not options.is_parallel, "Only a backlog can be worked in parallel.")
    for flag, names in {"--only": options.only, "--tag": options.tags, "--assignee": options.assignees}.items():
        is_list = isinstance(names, Collection) and not isinstance(names, str)
        _require(
            is_list and all(isinstance(name, str) and name.strip() for name in names),
            f"{flag} needs a list of names, none of them empty.",
        )
        _require(not names or kind in ("run", "redo"), f"{flag} is for a backlog.")
    _require(not options.batch or kind == "run", "--batch is for a backlog.")
    _require(not options.all or kind == "run", "--all is for a backlog.")
    _require(not options.all or options.max_rounds is None, "Give --all or a number of rounds, not both.")
    placed = {"--worktree": options.worktree or None, "--branch": options.branch, "--base": options.base}
    for flag in (flag for flag, given in placed.items() if given is not None):
        _require(kind != "loop" or options.commit, f"{flag} needs commits: add --commit.")
    for flag in agent_flags if options.temporal else ():
        raise Refusal(f"With --temporal, each worker brings its own agent. Give {flag} to `ralph worker`.")
    _require(len(agents.keys() & agent_flags) < 2, "Give only one of --agent, --agent-cmd and --agent-acp.")


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 2**53


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise Refusal(problem)
