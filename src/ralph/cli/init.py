"""`ralph init`."""

import json
from pathlib import Path

import click

from ralph.agents.registry import AgentRegistry
from ralph.backlog.find import find_backlog, find_ralph_sh_prompts, project_of
from ralph.cli.common import say, say_json
from ralph.config import PROJECT_CONFIG, config_schema, load_config
from ralph.errors import Refusal
from ralph.util.files import write_atomically
from ralph.util.text import listed
from ralph.verify.detect import detect_checks

_SCHEMA_FILE = "config.schema.json"


@click.command()
@click.option("--agent", "--tool", "agent", metavar="NAME", help="The agent, in place of the one that Ralph finds.")
@click.option("--agent-cmd", metavar="CMD", help="Any program as the agent.")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="A check, in place of those that Ralph finds.")
@click.option("--schema", is_flag=True, help="Only print the config's JSON Schema.")
def init(agent: str | None, agent_cmd: str | None, checks: tuple[str, ...], schema: bool) -> None:
    """Write .ralph/config.json with the agent and the checks that Ralph finds. An existing one is kept."""
    if schema:
        say_json(config_schema())
        return
    project = project_of(Path.cwd())
    config = load_config(project)
    if (file := project / PROJECT_CONFIG).exists():
        say(f"{PROJECT_CONFIG} exists already, and is left as it is. `ralph doctor` checks it.")
        return
    try:
        backlog = find_backlog(project)
    except Refusal:
        backlog = None
    registry = AgentRegistry(config.agents, project)
    if agent and agent_cmd:
        raise click.UsageError("Give --agent or --agent-cmd, not both.")
    if agent_cmd:
        registry.for_command(agent_cmd)
    elif agent:
        registry.named(agent)
    elif not (config.agent or config.agent_cmd):
        agent = registry.detect(find_ralph_sh_prompts(backlog) if backlog else ())
    commands = list(checks) or detect_checks(project)
    settings = {"$schema": _SCHEMA_FILE, "agent": agent, "agentCmd": agent_cmd, "checks": commands}
    for path, content in ((file.with_name(_SCHEMA_FILE), config_schema()), (file, settings)):
        text = json.dumps({key: value for key, value in content.items() if value}, indent=2, ensure_ascii=False)
        write_atomically(path, f"{text}\n".encode())
    say(f"Wrote {PROJECT_CONFIG}, and beside it a schema for your editor. Commit both.")
    say(f"  Agent:  {agent or agent_cmd or config.agent or config.agent_cmd or 'none found; see `ralph doctor`'}")
    say(f"  Checks: {listed(commands) or 'none found; list your test command under the key checks'}")
    say(
        "Next: `ralph run`."
        if backlog
        else 'Next: `ralph prd "IDEA"` writes a backlog, and `ralph run` works through it.'
    )
