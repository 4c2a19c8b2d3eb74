"""`ralph init`."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import click

from ralph.agents.registry import AgentRegistry
from ralph.backlog.find import find_backlog, find_ralph_sh_prompts, other_open_plans, plans_checks, project_of
from ralph.backlog.find_plans import SeveralPlans
from ralph.backlog.format import BacklogFormat
from ralph.cli.common import say, say_json
from ralph.config import PROJECT_CONFIG, config_schema, load_config
from ralph.errors import Refusal
from ralph.util.files import write_atomically
from ralph.util.json_text import new_document
from ralph.util.paths import work_tree_of
from ralph.util.text import listed, single_spaced
from ralph.verify.check_set import CheckSet
from ralph.verify.ci.offers import Offer, read_ci
from ralph.verify.detect import detect_checks
from ralph.verify.detect_optional import detect_optional_checks

_SCHEMA_FILE = "config.schema.json"


@click.command()
@click.option("--agent", "--tool", "agent", metavar="NAME", help="The agent, in place of the one that Ralph finds.")
@click.option("--agent-cmd", metavar="CMD", help="Any program as the agent.")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="A check, in place of those that Ralph finds.")
@click.option("--schema", is_flag=True, help="Only print the config's JSON Schema.")
def init(agent: str | None, agent_cmd: str | None, checks: tuple[str, ...], schema: bool) -> None:
    """Write .ralph/config.json with the agent and the checks that Ralph finds. An existing one is kept.

    It also offers the checks that the project's CI runs beyond those. It runs none of them.
    """
    if schema:
        say_json(config_schema())
        return
    project = project_of(Path.cwd())
    config = load_config(project)
    if (file := project / PROJECT_CONFIG).exists():
        say(f"{PROJECT_CONFIG} exists already, and is left as it is. `ralph doctor` checks it.")
        known = CheckSet(project, config.checks, None, optional=config.optional_checks)
        _offer_ci_checks(project, known.commands, ask=False)
        _offer_plans([] if config.tasks else _backlogs(project)[1], ask=False)
        return
    backlog, plans = _backlogs(project)
    registry = AgentRegistry(config.agents, project)
    if agent and agent_cmd:
        raise click.UsageError("Give --agent or --agent-cmd, not both.")
    if agent_cmd:
        registry.for_command(agent_cmd)
    elif agent:
        registry.named(agent)
    elif not (config.agent or config.agent_cmd or config.agent_acp):
        agent = registry.detect(find_ralph_sh_prompts(backlog) if backlog else ())
    commands = list(checks) or list(dict.fromkeys([*detect_checks(project), *plans_checks(project)]))
    optional = [] if checks else detect_optional_checks(project)
    say(f"Agent:  {agent or agent_cmd or config.agent or config.agent_cmd or 'none found; see `ralph doctor`'}")
    none_found = (
        "only optional ones, since Ralph cannot tell whether they run here"
        if optional
        else "none found; list your test command under the key checks"
    )
    say(f"Checks: {listed(commands) or none_found}")
    if optional:
        say(f"Optional checks, which a run leaves out if they fail at its start: {listed(optional)}")
    optional += _offer_ci_checks(project, [*commands, *optional], ask=_has_terminal())
    settings: dict[str, object] = {"$schema": _SCHEMA_FILE, "agent": agent, "agentCmd": agent_cmd}
    settings["tasks"] = _offer_plans(plans, ask=_has_terminal())
    _write(file, settings | {"checks": commands, "optionalChecks": optional, "prove": True})
    say(f"Wrote {PROJECT_CONFIG}, and beside it a schema for your editor. Commit both.")
    start = (
        "`ralph run` starts"
        if backlog or plans
        else '`ralph prd "IDEA"` writes a backlog, and `ralph run` works through it'
    )
    say(f"Next: `ralph doctor --run` tries the checks. Then {start}.")


def _backlogs(project: Path) -> tuple[BacklogFormat | None, list[str]]:
    """The backlog that a run would take, and then the paths of all that have open tasks."""
    try:
        backlog = find_backlog(project)
    except SeveralPlans as several:
        return None, [os.path.relpath(path, project) for path in several.paths]
    except Refusal:
        return None, []
    return backlog, [os.path.relpath(backlog.path, project), *other_open_plans(project, backlog)]


def _offer_plans(plans: Sequence[str], *, ask: bool) -> str | None:
    """Shows the backlogs if there are several, and gives the one that the user wants recorded."""
    if len(plans) < 2:
        return None
    say("\nThis project has several backlogs:")
    for number, plan in enumerate(plans, 1):
        say(f"  {number}. {single_spaced(plan)}")
    if not ask:
        say(f'To record your choice, set "tasks" in {PROJECT_CONFIG} to one of those paths.\n')
        return None
    try:
        number = click.prompt("Which should Ralph work on? 0 records none", 0, type=click.IntRange(0, len(plans)))
    except click.Abort:
        raise KeyboardInterrupt from None
    return plans[number - 1] if number else None


def _offer_ci_checks(project: Path, checks: Sequence[str], *, ask: bool) -> list[str]:
    """Shows what CI runs beyond the checks, and gives the commands that the user accepts."""
    offers, incomplete, unreadable, unknown = read_ci(project, checks)
    for sentence in unreadable:
        say(single_spaced(sentence), err=True)
    if incomplete:
        _show(
            "These commands of your CI need a value or a folder that only it has, so they are not offered:", incomplete
        )
    if not offers and not unknown:
        if incomplete:
            say("")
        return []
    if offers:
        _show("Your CI also runs these. Ralph runs none unless you accept it, so see first what it does:", offers)
    if unknown:
        _show("Ralph does not know these, but your CI runs them among its checks:", unknown)
    if not ask:
        say(f'\nTo accept any of these, add it to a list "optionalChecks" in {PROJECT_CONFIG}.\n')
        return []
    try:
        return [
            command for command, _ in [*offers, *unknown] if click.confirm(f"Add `{command}` as an optional check?")
        ]
    except click.Abort:
        raise KeyboardInterrupt from None


def _show(heading: str, offers: Sequence[Offer]) -> None:
    say(f"\n{heading}")
    for source, from_there in itertools.groupby(offers, lambda offer: offer.source):
        say(f"  In {single_spaced(source)}:")
        for offer in from_there:
            say(f"    {offer.command}")


def _has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def _write(file: Path, settings: dict[str, object]) -> None:
    for path, content in ((file.with_name(_SCHEMA_FILE), config_schema()), (file, settings)):
        given = {key: value for key, value in content.items() if value}
        write_atomically(path, new_document(given, work_tree_of(file.parent)))
