"""`ralph ui`."""

import threading
import webbrowser

import click

from ralph.cli.common import say
from ralph.web.server import serve


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The port (a free one).")
@click.option("--no-open", is_flag=True, help="Only print the address.")
def ui(port: int, no_open: bool) -> None:
    """Open a dashboard of all projects' runs and jobs. Only this machine can reach it, and only with its token."""

    def announce(address: str) -> None:
        say(address)
        say("The dashboard is at that address. Ctrl-C ends it; runs and jobs go on.", err=True)
        if not no_open:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(port, announce)
