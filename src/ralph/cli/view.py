"""A run's progress on stderr: live in a terminal, and plain lines anywhere else."""

import contextlib
import os
import sys

from ralph.cli.common import ignore_write_errors, say
from ralph.events import Event
from ralph.log import Listener
from ralph.views.lines import line_for


def progress_view() -> contextlib.AbstractContextManager[Listener]:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from ralph.cli.live import live_view  # Only a terminal pays for importing rich.

        return live_view()
    return contextlib.nullcontext(print_line)


def print_line(event: Event) -> None:
    if line := line_for(event):
        with ignore_write_errors(sys.stderr):
            say(line.text, err=True)
