"""The flags that the loop commands share. Each one sets the `Options` field of its name."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from ralph.defaults import DURATION, RunDefaults, declaration_of, seconds_in
from ralph.errors import Refusal
from ralph.options import Options
from ralph.util.files import MAX_FILE_BYTES, prose, read_limited

_F = TypeVar("_F", bound=Callable[..., Any])


class Duration(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # Older clicks take no type argument.
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).lower().replace(" ", "")
        if not re.fullmatch(DURATION, text):
            self.fail(f"{value!r} is not a duration such as 90s, 45m, 8h or 1h30m.", param, ctx)
        return seconds_in(text)


def _configurable(name: str, *aliases: str, **settings: Any) -> Callable[[_F], _F]:
    """The flag for a field of `RunDefaults`. One that is on or off can be given either way, to overrule the config."""
    declaration, default, flag = declaration_of(name), getattr(RunDefaults(), name), name.replace("_", "-")
    settings |= {"help": declaration.description, "metavar": (declaration.extra or {})["metavar"]}
    if isinstance(default, list):
        settings["help"] += " Repeatable."
        return click.option(f"--{flag.removesuffix('s')}", name, multiple=True, **settings)
    if default is False and "flag_value" not in settings:
        return click.option(f"--{flag}/--no-{flag}", name, default=False, **settings)
    return click.option(f"--{flag}", *aliases, name, **settings | ({"default": default} if default else {}))


def _all(*decorators: Callable[[Any], Any]) -> Callable[[_F], _F]:
    def decorate(function: _F) -> _F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


choice_flags = _all(
    click.option(
        "--agent", "--tool", "agent", metavar="NAME", help="claude, codex, opencode, gemini, amp, or a plugin."
    ),
    click.option("--agent-cmd", metavar="CMD", help="Any program: the prompt on stdin, its final message on stdout."),
    click.option("--agent-acp", metavar="CMD", help="Any program that speaks the Agent Client Protocol."),
    click.option("--model", metavar="NAME", help="The agent's model."),
    click.option("--sandbox", is_flag=True, help="Confine agents, checks and hooks with bubblewrap."),
)
budget_flags = _all(
    _configurable("max_cost", type=float),
    _configurable("max_tokens", type=int),
    _configurable("max_time", type=Duration()),
)
rounds_flag = _configurable("max_rounds", "--max-iterations", type=int)
all_flag = _configurable("all")
agent_flags = _all(
    choice_flags,
    click.option("--max-retries", type=int, metavar="N", help="Retries of a failed attempt, per task."),
    budget_flags,
)
check_flags = _all(
    click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass. Repeatable."),
    click.option("--no-checks", is_flag=True, help="Run no checks: the result is unverified."),
    _configurable("ratchet"),
    _configurable("review", is_flag=False, flag_value=""),
    click.option("--no-review", is_flag=True, help="Have no review, whatever the config says."),
    click.option(
        "--prove/--no-prove", default=None, help="See whether a task's new tests fail without its other changes."
    ),
)
loop_flags = _all(
    agent_flags,
    rounds_flag,
    check_flags,
    click.option(
        "--worktree/--no-worktree", default=None, help="Work in a checkout of Ralph's own, and leave your folder alone."
    ),
    click.option("--branch", metavar="NAME", help="The branch to work on. One that exists is continued."),
    _configurable("base"),
    click.option("--background", is_flag=True, help="Run as a job that outlives this terminal."),
    _configurable("pr"),
    click.option("--dry-run", is_flag=True, help="Show the agent's command, the checks and the first prompt."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
)
phase_flags = _all(
    click.option("--fast", is_flag=True, help="Implement at once."),
    click.option("--research", is_flag=True, help="Research, then implement."),
    click.option("--full", is_flag=True, help="Research, plan, then implement."),
    _configurable("approve"),
)
parallel_flags = _all(_configurable("parallel", type=int), _configurable("temporal"), _configurable("remote"))
batch_flag = _configurable("batch")
task_filter_flags = _all(
    click.option("--only", multiple=True, metavar="ID", help="Only this task, with its subtasks. Repeatable."),
    _configurable("tags"),
    _configurable("assignees"),
)
file_flag = click.option("-f", "--file", metavar="FILE", help="Read the text from a file; - is stdin.")
tasks_flag = _configurable("tasks")


def options_from(flags: dict[str, Any]) -> Options:
    modes = [mode for mode in ("fast", "research", "full") if flags.pop(mode, False)]
    if len(modes) > 1:
        raise click.UsageError(f"Give --{modes[0]} or --{modes[1]}, not both.")
    if flags.get("approve") and modes not in ([], ["full"]):
        raise click.UsageError(f"--approve needs a plan, and --{modes[0]} makes none.")
    no_checks, checks, review = (flags.pop("no_checks", False), flags.pop("checks", ()), flags.pop("review", None))
    if flags.pop("no_review", False) and review is not None:
        raise click.UsageError("Give --review or --no-review, not both.")
    if no_checks and checks:
        raise click.UsageError("Give --check or --no-checks, not both.")
    flags |= {"mode": modes[0]} if modes else {}
    return Options(**flags, checks=() if no_checks else checks or None, review=review or review == "")


def flags_given() -> tuple[str, ...]:
    """The names of the flags on this command line for which the config could have a default."""
    context = click.get_current_context()
    given = (name for name in context.params if context.get_parameter_source(name) is ParameterSource.COMMANDLINE)
    return tuple(name for name in (name.removeprefix("no_") for name in given) if name in RunDefaults.__struct_fields__)


def text_from(argument: str | None, file: str | None) -> str:
    if file is None:
        return argument or ""
    if argument is not None:
        raise click.UsageError("Give the text or -f FILE, not both.")
    content = sys.stdin.buffer.read(MAX_FILE_BYTES) if file == "-" else read_limited(Path(file))
    if b"\0" in content:
        raise Refusal(f"{file} is not UTF-8 text. Save it as UTF-8.")
    return prose(content, file)
