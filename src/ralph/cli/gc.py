"""`ralph gc`."""

import time

import click

from ralph.cli.common import current_tree, open_history, say
from ralph.cli.flags import Duration
from ralph.jobs.registry import expired_jobs, remove_job
from ralph.launch.cleanup import began_unfinished_task, drop_saved_refs, remove_checkouts, runs_with_parked_work
from ralph.store.keys import WATCHED_ISSUE
from ralph.store.runs import recent_runs, remove_runs
from ralph.store.tree_store import values_everywhere
from ralph.util.paths import work_trees_of
from ralph.util.text import count


@click.command()
@click.option(
    "--older-than", type=Duration(), default="30d", show_default=True, help="Only runs that began this long ago."
)
@click.option(
    "--keep", type=click.IntRange(0), default=5, show_default=True, help="The newest runs to keep, per project."
)
@click.option("--all", "everywhere", is_flag=True, help="Every project's runs, not just this one's.")
@click.option("--refs", is_flag=True, help="Also their saved work under refs/ralph/, except that of open tasks.")
@click.option("--dry-run", is_flag=True, help="Only list them.")
def gc(older_than: float, keep: int, everywhere: bool, refs: bool, dry_run: bool) -> None:
    """Remove old runs and finished jobs, with their logs, and the checkouts that --worktree keeps between runs.

    Live runs, branches, memory and unfinished work are never touched.
    """
    with open_history() as database:
        newer: dict[str, int] = {}
        old, watched = [], values_everywhere(database, WATCHED_ISSUE)
        unpublished = {task.key for issue in watched if (task := issue.record.current) and not issue.is_retired}
        parked = runs_with_parked_work(database)
        for run in recent_runs(database, None if everywhere else work_trees_of(current_tree())):
            newer[run.tree] = newer.get(run.tree, 0) + 1
            is_unpublished = unpublished and run.request().issue_task in unpublished
            is_needed = run.status == "running" or run.id in parked or is_unpublished
            is_old = newer[run.tree] > keep and run.started < time.time() - older_than
            if is_old and not (is_needed or began_unfinished_task(run)):
                old.append(run)
                say(f"{run.id}  {run.status:<11} {run.tree}")
        jobs = expired_jobs(database, None if everywhere else current_tree(), before=time.time() - older_than)
        for line in remove_checkouts(database, None if everywhere else current_tree(), dry_run=dry_run):
            say(line)
        if not dry_run:
            for job in jobs:
                remove_job(database, job.id)
            for ref in drop_saved_refs(old) if refs else ():
                say(f"Removed {ref}")
            remove_runs(database, old)
    and_jobs = f" and {count(len(jobs), 'job')}" if jobs else ""
    say(f"{'Would remove' if dry_run else 'Removed'} {count(len(old), 'run')}{and_jobs}.")
