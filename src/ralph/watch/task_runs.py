"""Bringing the runs of an issue's current task into its record: their cost, and how the last one ended."""

from msgspec import structs

from ralph.events import CallStarted, TaskAnswered
from ralph.process.identity import identify
from ralph.store.runs import runs_on_own_branch
from ralph.store.stored_run import StoredRun
from ralph.util.text import keep_start
from ralph.watch import run_endings
from ralph.watch.dispatch import last_report, spent_budget
from ralph.watch.feedback import conflict_among
from ralph.watch.issue_context import IssueContext
from ralph.watch.next_task import Situation

_MOST_CONCERNS = 5
_PLAN_CHARS, _REPLY_CHARS = 20_000, 6000


class TaskRuns:
    """One look at the history, while the watcher has no run going for the issue."""

    def __init__(self, context: IssueContext) -> None:
        self._context, task, watch = context, context.record.current, context.watch
        runs = runs_on_own_branch(watch.store.database, watch.git.root, context.watched.branch) if task else []
        self._runs = [run for run in runs if task and run.request().issue_task == task.key]
        # A dry run may find another process's run.
        self.is_live = any(run.status == "running" and run.process != identify() for run in self._runs)

    @property
    def answers(self) -> list[str]:
        """Those that were given on this machine, with `ralph answer` or in the dashboard."""
        return [answer.text for run in self._runs[-1:] for answer in run.events(TaskAnswered)]

    def count_cost(self) -> None:
        record = self._context.record
        spending = {run.id: run_endings.spent_by(run) for run in self._runs if run.id not in record.spent}
        record.spent |= {name: spent for name, spent in spending.items() if str(spent.usage)}
        self._context.watch.runs.count_spending(record)

    def apply_ending(self, situation: Situation) -> str:
        """Does so once for each run. If that could not work, it gives the reason."""
        context, record = self._context, self._context.record
        run: StoredRun | None = next(reversed(self._runs), None)
        if not run or run.id == context.watched.last_run:
            return ""
        if any(call.phase == "implement" for call in run.events(CallStarted)):
            record.tasks[-1].unread = []
        match ending := run_endings.ending_of(run):
            case run_endings.Committed() as committed:
                self._record_commit(committed, situation)
            case run_endings.NeedsReply(text, plan, by_an_agent):
                shown = keep_start(context.public_text.words(plan), _PLAN_CHARS)
                question = situation.question(context.public_line(text), shown, by_an_agent=by_an_agent)
                as_written = context.public_text.words(text) if text.startswith(run_endings.ASKS) else ""
                record.question = structs.replace(question, as_written=as_written if "\n" in as_written else "")
            case run_endings.ReachedLimit(why) if not spent_budget(context):
                record.question = situation.question(context.public_line(why))
        context.watched.last_run = run.id
        return ending.why if isinstance(ending, run_endings.CouldNotWork) else ""

    def _record_commit(self, committed: run_endings.Committed, situation: Situation) -> None:
        context, record, branch = self._context, self._context.record, situation.branch
        task = record.tasks[-1]
        if not (commit := branch.local_commit_of(task.key)):
            record.question = situation.question(f"Its run completed, but {branch.name} lacks the commit.")
            return
        report = last_report(context)
        concerns = filter(None, (context.public_line(text, 300) for text in committed.concerns))
        task.summary = context.public_line(report.summary if report else "", 600)
        task.concerns = list(concerns)[:_MOST_CONCERNS]
        task.verified, record.question = committed.verified and branch.is_at(commit), None
        task.is_empty = branch.is_empty(commit) and not conflict_among(task.about, "")
        task.state, task.approved_plan = "committed", ""
        task.about, task.unread = [name for name in task.about if name not in task.unread], []  # They come back.
        if task.is_empty and record.has_pushed and report:
            task.summary = keep_start(context.public_text.words(report.summary), _REPLY_CHARS)
        if task.is_empty and not record.has_pushed:
            task.state = "unchanged"
            record.question = situation.question(f"The agent found nothing to change. {task.summary}")
