"""`ralph report`."""

import click

from ralph.cli.common import current_tree, open_history, say
from ralph.publish.run_report import as_html, as_markdown
from ralph.store.runs import find_run


@click.command()
@click.argument("run", required=False)
@click.option("--html", is_flag=True, help="Print one self-contained HTML page, not Markdown.")
def report(run: str | None, html: bool) -> None:
    """Sum a run up: what needs you, what was done, and what it cost. RUN is an id or part of one (the latest)."""
    with open_history() as database:
        stored = find_run(database, current_tree(), run)
        say((as_html(stored) if html else as_markdown(stored)).rstrip())
