"""Reviewing a branch as a source of work: one task, whose answer becomes new tasks in the backlog."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ralph.backlog.base import Backlog, NewTask
from ralph.backlog.format import task_key
from ralph.errors import Refusal
from ralph.log import Log
from ralph.task import Task
from ralph.util.text import count, one_line, single_spaced
from ralph.verify.review_diff import review_diff
from ralph.work.findings import FINDINGS_SCHEMA, MAX_COMMAND_CHARS, MAX_FINDINGS, decode_findings
from ralph.work.read_only_source import ReadOnlySource, flag_and_list, task_lines
from ralph.work.source import Assignment, Conclusion, Prompt
from ralph.workspace.git import Git

_MOST_IN_THE_PROMPT = 200  # Of commits, and of known tasks.


class ReviewTarget(NamedTuple):
    """What is reviewed, and what its findings go to."""

    branch: str
    base: str  # The commit at which the branch began, or the empty tree.
    tip: str
    backlog: Backlog
    backlog_name: str
    known: Callable[[], list[Task]]  # The tasks that the branch has not done.
    next_command: str  # It works the new tasks on the branch.


class BranchReview(ReadOnlySource):
    without_answer = "The review was not finished, and added no task."

    def __init__(self, git: Git, subject: ReviewTarget, project_checks: Sequence[str]) -> None:
        title = f"{subject.branch} since {subject.base[:7]}"
        super().__init__(Task("", task_key("review", subject.tip), title), "review", FINDINGS_SCHEMA)
        self.subject = subject
        self._git = git
        self._project_checks = project_checks

    def prompt(self, assignment: Assignment) -> Prompt:
        git, base, tip = self._git, self.subject.base, self.subject.tip
        options = ("--no-show-signature", "--no-color", "--format=- %h %<(200,trunc)%s", f"-{_MOST_IN_THE_PROMPT}")
        commits = git("log", *options, *git.commits_since(base, tip), "--")
        values: dict[str, object] = {
            "base": base[:12],
            "commits": "\n".join(map(single_spaced, commits.splitlines())),
            "diff": review_diff(git, base, tip),
            "known": self.subject.known()[-_MOST_IN_THE_PROMPT:],
            "project_checks": self._project_checks,
            "max_findings": MAX_FINDINGS,
            "max_command_chars": MAX_COMMAND_CHARS,
        }
        return Prompt("review_branch", values)

    def act_on(self, answer: str, log: Log) -> Conclusion:
        """Adds a task for each finding that is in no doubt, and that the backlog does not have."""
        findings, subject = decode_findings(answer), self.subject
        added: list[tuple[Task, NewTask]] = []
        known, others = [], []
        for finding in findings[:MAX_FINDINGS]:
            new = NewTask(finding.title, finding.description, finding.command or "")
            try:
                if task := next(filter(new.repeats, subject.known()), None):
                    known.append(f"  {task.id}  {task.title}")
                elif finding.why_unconfirmed:
                    others.append(_not_added(new, finding.why_unconfirmed))
                else:
                    added.append((subject.backlog.add(new), new))
            except (Refusal, OSError) as error:
                others.append(
                    _not_added(new, finding.why_unconfirmed or f"`{one_line(new.check)}` shows it, but: {error}")
                )
        if untried := len(findings[MAX_FINDINGS:]):
            others.append(f"Ralph did not try the last {count(untried, 'finding')}. `ralph log` has the whole answer.")
        if added:
            titles = "; ".join(task.title for task, _ in added)
            log.needs_user(
                f"The review added {count(len(added), 'task')} to {subject.backlog_name}: {titles}", "review"
            )
        lines = [
            f"Reviewed {self.label}: {count(len(findings), 'finding')}.",
            *(["", f"Added to {subject.backlog_name}, since Ralph saw each command fail:"] if added else []),
            *(line for task, new in added for line in task_lines(task.id, task.title, [new.check])),
            *(["", "Already in the backlog:", *dict.fromkeys(known)] if known else []),
            *flag_and_list(others, "review", log),
            *(["", f"Next: read the new tasks, then `{subject.next_command}` works them."] if added else []),
        ]
        return Conclusion("complete", "\n".join(lines), None)


def _not_added(new: NewTask, why: str) -> str:
    said = ": ".join(filter(None, [new.title, one_line(new.description, 500)]))
    return f"{said} (Not added. {one_line(why, 500)})"
