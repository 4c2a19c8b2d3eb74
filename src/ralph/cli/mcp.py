"""`ralph mcp`."""

import sys
from pathlib import Path

import click

from ralph.cli.common import say
from ralph.mcp.hosts import HOSTS, TIMEOUT_DAYS, register
from ralph.mcp.offer import RELENTLESS, loop_offer


@click.group(invoke_without_command=True)
@click.option("--preset", type=click.Choice([RELENTLESS]), help="Also offer the `ralph` tool, which runs a loop.")
@click.pass_context
def mcp(context: click.Context, preset: str | None) -> None:
    """Serve loops and background jobs to a chat agent, over MCP on stdin and stdout."""
    if context.invoked_subcommand is None:
        if sys.stdin.isatty():
            say("Waiting for an MCP host on stdin. To set one up, run `ralph mcp install HOST`.", err=True)
        from ralph.mcp.server import serve

        serve(Path.cwd(), preset)


@mcp.command()
@click.argument("host", type=click.Choice(list(HOSTS)))
def install(host: str) -> None:
    """Register the server in a host's user config, with the `ralph` tool on and a long tool timeout."""
    file = HOSTS[host].file()
    if register(HOSTS[host]):
        say(f"Registered Ralph in {file}, with a tool timeout of {TIMEOUT_DAYS} days. Restart {host} to load it.")
    else:
        say(f"Ralph is already registered in {file}.")
    if not (offer := loop_offer(Path.cwd(), RELENTLESS)).offered:
        say(f"The job tools will work, but here the `ralph` tool is not offered: {offer.why}")
