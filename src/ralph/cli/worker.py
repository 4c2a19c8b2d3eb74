"""`ralph worker`."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path
from typing import Any

import click

from ralph.calls.client import sandbox_for
from ralph.calls.control import Control
from ralph.calls.selector import AgentSelector
from ralph.cli.common import say
from ralph.cli.flags import choice_flags
from ralph.cluster.remote import require_cluster
from ralph.config import load_settings
from ralph.options import Options
from ralph.process.awake import kept_awake
from ralph.process.signals import on_stop_signal
from ralph.store.database import Database
from ralph.util.text import clock


@click.command()
@click.option("--temporal", "address", required=True, metavar="HOST:PORT", help="The Temporal server.")
@click.option("--slots", type=click.IntRange(1, 128), default=1, metavar="N", help="Attempts at a time (1).")
@choice_flags
def worker(address: str, slots: int, **flags: Any) -> None:
    """Make attempts for `ralph run --temporal`, with this machine's own agent, credentials and sandbox."""
    require_cluster(address)
    from ralph.cluster.worker import serve

    settings = load_settings(Path.cwd(), Options(**flags))
    agent, rights = AgentSelector(settings).describe()
    confined = ", inside a sandbox" if sandbox_for(settings) else ""
    Database().close()
    _log(f"{agent} works unattended, with {rights}{confined}, for whoever can reach {address}.")
    logging.getLogger("temporalio").setLevel(logging.ERROR)  # Its warnings repeat ours, with tracebacks.
    control = Control()
    with kept_awake(), on_stop_signal(control.stop):
        asyncio.run(serve(address, slots, settings, lambda: control.stopped, _log))


def _log(message: str) -> None:
    with contextlib.suppress(OSError):
        say(f"{clock(time.time())} {message}", err=True)
