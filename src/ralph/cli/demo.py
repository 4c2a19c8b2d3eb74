"""`ralph demo`."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import click
import msgspec

from ralph.cli.common import json_flag, say
from ralph.cli.flags import agent_flags, options_from
from ralph.cli.running import finish, run_in_foreground
from ralph.defaults import RunDefaults
from ralph.demo.project import create_project
from ralph.errors import GitError, Refusal
from ralph.options import Request

_SCRIPTED = (
    "The agent is a bundled script, not a model: it needs no account.\n"
    "The loop, the tests and the commits are real. On the second story the\n"
    "agent claims success with a failing test, and on the third it weakens\n"
    "a test to hide a bug. Watch Ralph catch both."
)


@click.command()
@agent_flags
@json_flag
def demo(as_json: bool, **flags: Any) -> None:
    """Run the real loop on a sample project in a scratch folder: with a scripted agent, or with --agent."""
    options = options_from(flags)
    is_scripted = (options.agent, options.agent_cmd, options.agent_acp) == (None, None, None)
    folder = Path(tempfile.mkdtemp(prefix="ralph-demo-")).resolve()
    try:
        create_project(folder, scripted_agent=is_scripted)
        say(f"A sample project with three stories is in {folder}.", err=True)
        say(f"{_SCRIPTED}\n" if is_scripted else "A real agent works on it, on your account.\n", err=True)
        own = RunDefaults.__struct_fields__  # The user's config is meant for their own projects.
        request = Request(kind="run", folder=str(folder), tasks="prd.json", options=options, given=own)
        result = run_in_foreground(request)
    except (Refusal, GitError) as error:
        shutil.rmtree(folder)
        raise Refusal(str(error)) from error
    hint = f"The project is in {folder}."
    hint += "\nFor the same job with a real agent: `ralph demo --agent claude`." if is_scripted else ""
    finish(msgspec.structs.replace(result, message=f"{result.message}\n{hint}"), as_json=as_json)
