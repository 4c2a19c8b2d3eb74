"""A run's progress on stderr: live in a terminal, and plain lines anywhere else."""

import contextlib
import os
import sys
from collections.abc import Iterator

from ralph.cli.common import even_if_unread, say
from ralph.events import Event
from ralph.log import Listener
from ralph.views.lines import line_for


@contextlib.contextmanager
def progress_view() -> Iterator[Listener]:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from ralph.cli.live import live_view  # Only a terminal pays for importing rich.

        with live_view() as show:
            yield show
    else:
        yield print_line


def print_line(event: Event) -> None:
    if line := line_for(event):
        with even_if_unread(sys.stderr):
            say(line.text, err=True)
