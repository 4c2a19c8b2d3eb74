"""`ralph analyze`."""

import click
import msgspec

from ralph.cli.common import current_tree, open_history, say, say_json
from ralph.util.text import count, duration
from ralph.views import analysis
from ralph.views.more_workers import RunTime
from ralph.views.time_spent import in_words


@click.group(invoke_without_command=True)
@click.pass_context
def analyze(context: click.Context) -> None:
    """Show what fails most in this project, what that cost, where the time went, and what would help."""
    if context.invoked_subcommand is None:
        with open_history() as database:
            _show(analysis.analyze(database, current_tree()))


@analyze.command()
def export() -> None:
    """Print the analysis as JSON."""
    with open_history() as database:
        say_json(msgspec.to_builtins(analysis.analyze(database, current_tree())))


@analyze.command()
def clear() -> None:
    """Start the failure history afresh. Runs, logs and memory stay."""
    with open_history() as database:
        analysis.clear_failures(database, current_tree())
    say("The failure history is cleared.")


def _show(found: analysis.Analysis) -> None:
    if found.total_failures:
        cost = ", ".join(filter(None, [duration(found.failure_seconds), str(found.failure_usage)]))
        say(f"{found.total_failures} of {count(found.total_attempts, 'attempt')} failed, which took {cost}.")
    else:
        say("No failures are recorded for this project.")
    sections = {
        "Failure types": [f"{number:>4}  {name}" for name, number in found.type_breakdown.items()],
        "Categories": [f"{number:>4}  {name}" for name, number in found.category_breakdown.items()],
        "Commonest messages": [f"{pattern.count:>4}  {pattern.message}" for pattern in found.top_patterns],
        "Tasks that fail most": [
            f"{task.failures:>4}  {task.id} - {task.title} ({task.failure_rate:.0%} of its attempts)"
            for task in found.task_failure_rates
        ],
        "Suggestions": [f"  - {advice}" for advice in found.recommendations],
        "Time": _about_time(found.last_run) if found.last_run else [],
    }
    for heading, lines in sections.items():
        if lines:
            say("\n".join(["", f"{heading}:", *lines]))


def _about_time(run: RunTime) -> list[str]:
    took = f"The last run, {run.run_id}, took {duration(sum(run.seconds.values()))} with {count(run.workers, 'worker')}"
    return [f"  {took}.", f"  That went to {in_words(run.seconds)}.", f"  {run.advice}"]
