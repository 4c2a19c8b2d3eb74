"""`ralph workflow`."""

import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from ralph.calls.control import Control
from ralph.cli.common import say
from ralph.cli.flags import agent_flags
from ralph.cli.job import start
from ralph.jobs.supervisor import require_no_round
from ralph.options import Options
from ralph.process.signals import on_stop_signal
from ralph.util.files import without_bom
from ralph.util.json_text import parse_json
from ralph.util.masking import Secrets
from ralph.workflow.host import ProgressPrinter, WorkflowWork, run_workflow
from ralph.workflow.script import DEFAULT_CONCURRENCY, Script, read_script
from ralph.workspace.private_file_search import mask_users_keys


@click.command()
@click.argument("file")
@click.option("--args", "arguments", default="{}", metavar="JSON", help="The value that `main` gets.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 64),
    default=DEFAULT_CONCURRENCY,
    show_default=True,
    metavar="N",
    help="The most agents at a time.",
)
@agent_flags
@click.option("--background", is_flag=True, help="Run as a job that outlives this terminal.")
def workflow(file: str, arguments: str, concurrency: int, background: bool, **flags: Any) -> None:
    """Run the `async def main(args)` of the Python script FILE, and print what it returns as JSON.

    Its agents may edit files and run commands.
    """
    require_no_round()
    script = read_script(file, parse_json(without_bom(arguments), "--args"), Path.cwd(), Options(**flags), concurrency)
    if background:
        start(WorkflowWork(script), script.folder, as_json=False)
    else:
        sys.exit(_run_in_foreground(script))


def _run_in_foreground(script: Script) -> int:
    mask_users_keys(script.folder)
    control, mask = Control(), Secrets().mask

    def narrate(text: str) -> None:
        with contextlib.suppress(OSError):  # A closed pipe must not stop the workflow.
            say(mask(text), err=True)

    with on_stop_signal(control.stop), tempfile.TemporaryDirectory(prefix="ralph-workflow-") as logs:
        ending = run_workflow(script, f"workflow {script.name}", Path(logs), control, ProgressPrinter(narrate))
    if ending.status == "killed":
        narrate(f'workflow "{script.name}" was cancelled')
        return 130
    narrate(f'workflow "{script.name}" {ending.status}: {ending.detail}')
    if ending.result:
        say(mask(ending.result).rstrip())
    return 0 if ending.status == "completed" else 4
