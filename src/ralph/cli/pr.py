"""`ralph pr`."""

import click

from ralph.cli.common import current_tree, open_history, run_flag, say
from ralph.publish.pull_request import submit_pull_request
from ralph.store.runs import find_run, project_runs


@click.command()
@click.option("--base", metavar="BRANCH", help="The branch to merge into (the one that the work started from).")
@click.option("--draft", is_flag=True, help="Make it a draft, even if the work is finished.")
@run_flag
def pr(base: str | None, draft: bool, wanted: str | None) -> None:
    """Push the latest run's branch, and open or update a pull request that describes all of it."""
    with open_history() as database:
        tree = current_tree()
        on_branches = (run for run in project_runs(database, tree) if wanted is None and run.branch)
        run = next(on_branches, None) or find_run(database, tree, wanted)
        say(submit_pull_request(run, base=base, draft=draft))
