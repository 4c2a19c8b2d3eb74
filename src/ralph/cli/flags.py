"""The flags that the loop commands share. Each one sets the `Options` field of its name."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ralph.errors import Refusal
from ralph.options import Options
from ralph.util.files import MAX_FILE_BYTES, prose, read_limited

_F = TypeVar("_F", bound=Callable[..., Any])
_SECONDS = {"s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}


class Duration(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # Older clicks take no type argument.
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).lower().replace(" ", "")
        if not re.fullmatch(r"(\d+(\.\d+)?[smhd])+|\d+(\.\d+)?", text):
            self.fail(f"{value!r} is not a duration such as 90s, 45m, 8h or 1h30m.", param, ctx)
        return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(r"([\d.]+)([smhd]?)", text))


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
    click.option("--max-cost", type=float, metavar="USD", help="Start no call once this much is spent."),
    click.option("--max-tokens", type=int, metavar="N", help="Start no call once this many tokens are used."),
    click.option("--max-time", type=Duration(), help="Stop after this long, such as 8h or 1h30m."),
)
rounds_flag = click.option(
    "--max-rounds", "--max-iterations", "max_rounds", type=int, metavar="N", help="The most rounds."
)
agent_flags = _all(
    choice_flags,
    click.option("--max-retries", type=int, metavar="N", help="Retries of a failed attempt, per task."),
    budget_flags,
)
loop_flags = _all(
    agent_flags,
    rounds_flag,
    click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass. Repeatable."),
    click.option("--no-checks", is_flag=True, help="Run no checks: the result is unverified."),
    click.option("--ratchet", is_flag=True, help="A check that starts red gates work only once it has been green."),
    click.option(
        "--review", is_flag=False, flag_value="", metavar="[AGENT]", help="Have a fresh agent judge each finished task."
    ),
    click.option(
        "--prove/--no-prove", default=None, help="See whether a task's new tests fail without its other changes."
    ),
    click.option(
        "--worktree/--no-worktree", default=None, help="Work in a checkout of Ralph's own, and leave your folder alone."
    ),
    click.option("--branch", metavar="NAME", help="The branch to work on. One that exists is continued."),
    click.option("--base", metavar="REF", help="Where a new branch starts (your current commit)."),
    click.option("--background", is_flag=True, help="Run as a job that outlives this terminal."),
    click.option("--pr", is_flag=True, help="At the end, push the branch, and open or update its pull request."),
    click.option("--dry-run", is_flag=True, help="Show the agent's command, the checks and the first prompt."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
)
phase_flags = _all(
    click.option("--fast", is_flag=True, help="Implement at once."),
    click.option("--research", is_flag=True, help="Research, then implement."),
    click.option("--full", is_flag=True, help="Research, plan, then implement."),
    click.option("--approve", is_flag=True, help="Stop once a plan is written, for you to read and edit."),
)
parallel_flags = _all(
    click.option("--parallel", type=int, default=1, metavar="N", help="Work on up to N ready tasks at once."),
    click.option(
        "--temporal", metavar="HOST:PORT", help="Have `ralph worker`s make the attempts, through this server."
    ),
    click.option(
        "--remote", default="origin", metavar="NAME", help="The git remote that those workers share (origin)."
    ),
)
file_flag = click.option("-f", "--file", metavar="FILE", help="Read the text from a file; - is stdin.")
tasks_flag = click.option("--tasks", metavar="PATH", help="The backlog, if it is not in one of the usual places.")


def options_from(flags: dict[str, Any]) -> Options:
    modes = [mode for mode in ("fast", "research", "full") if flags.pop(mode, False)]
    if len(modes) > 1:
        raise click.UsageError(f"Give --{modes[0]} or --{modes[1]}, not both.")
    if flags.get("approve") and modes not in ([], ["full"]):
        raise click.UsageError(f"--approve needs a plan, and --{modes[0]} makes none.")
    no_checks, checks, review = (flags.pop("no_checks", False), flags.pop("checks", ()), flags.pop("review", None))
    if no_checks and checks:
        raise click.UsageError("Give --check or --no-checks, not both.")
    flags |= {"mode": modes[0]} if modes else {}
    return Options(**flags, checks=() if no_checks else checks or None, review=review or review == "")


def text_from(argument: str | None, file: str | None) -> str:
    if file is None:
        return argument or ""
    if argument is not None:
        raise click.UsageError("Give the text or -f FILE, not both.")
    content = sys.stdin.buffer.read(MAX_FILE_BYTES) if file == "-" else read_limited(Path(file))
    if b"\0" in content:
        raise Refusal(f"{file} is not UTF-8 text. Save it as UTF-8.")
    return prose(content, file)
