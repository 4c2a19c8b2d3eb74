"""The live terminal view: finished steps scroll up, above a few lines that say what is happening now."""

import contextlib
import threading
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from ralph.events import Event
from ralph.log import Listener
from ralph.util.text import duration, printable
from ralph.views.lines import line_for
from ralph.views.progress import RunProgress


@contextlib.contextmanager
def live_view() -> Iterator[Listener]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    progress, lock, spinner = RunProgress(), threading.Lock(), Spinner("dots", style="cyan")

    def footer() -> RenderableType:
        with lock:
            return _footer(progress, spinner)

    def show(event: Event) -> None:
        with lock:
            progress.apply(event)
        if (line := line_for(event)) and line.persistent:
            with contextlib.suppress(OSError):
                console.print(Group(*(_keep_indent(row, line.style) for row in printable(line.text).split("\n"))))

    live = Live(console=console, get_renderable=footer, transient=True, redirect_stdout=False, redirect_stderr=False)
    live.start()
    try:
        yield show
    finally:
        with contextlib.suppress(OSError):  # After a hang-up there is no terminal to tidy.
            live.stop()
            console.print()


def _keep_indent(row: str, style: str) -> RenderableType:
    """Renders a row so that its wrapped lines keep its indentation."""
    text = row.lstrip(" ")
    return Padding(Text(text, style, overflow="fold"), (0, 0, 0, len(row) - len(text)), expand=False)


def _footer(progress: RunProgress, spinner: Spinner) -> RenderableType:
    if not progress.started:
        return Text()
    now = time.time()
    rows: list[RenderableType] = [Text()]
    for activity in progress.active.values():
        name = f"{activity.task}, " if activity.task else ""
        label = f"{name}attempt {activity.attempt}, " if activity.round else name
        rows.append(
            _row(spinner, Text(f"{label}{duration(int(now - activity.since))}", "cyan"), Text(activity.doing, "dim"))
        )
    if wait := progress.waiting:
        rows.append(Text(f"{wait.agent} is tried again in {_countdown(wait.until - now)}", "yellow"))
    figures = [
        f"round {progress.rounds}/{progress.max_rounds}",
        duration(int(now - progress.started)),
        str(progress.usage),
    ]
    summary = Text(
        " · ".join(filter(None, [*figures, "Ctrl-C stops" if progress.state == "running" else progress.state]))
    )
    if progress.tasks:
        bar = ProgressBar(progress.total, len(progress.done), width=16, complete_style="green")
        return Group(*rows, _row(bar, Text(f"{len(progress.done)}/{progress.total} done", "bold"), summary))
    return Group(*rows, summary)


def _row(icon: RenderableType, label: Text, detail: Text) -> Table:
    row = Table.grid(padding=(0, 1), expand=True)
    row.add_column(no_wrap=True)
    row.add_column(no_wrap=True)
    row.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    row.add_row(icon, label, detail)
    return row


def _countdown(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
