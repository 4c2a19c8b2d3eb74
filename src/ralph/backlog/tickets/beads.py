"""Turning a Beads `issues.jsonl` into tickets.

Issues keep their ids. Templates and types that are not work are left out, so a ticket that depends on an open gate
waits until the user removes that dependency.
"""

from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec import Struct

from ralph.backlog.tickets import body
from ralph.backlog.tickets.draft import Draft
from ralph.backlog.tickets.store import TicketFolder
from ralph.backlog.tickets.ticket import is_safe_id, priority_of
from ralph.errors import Refusal
from ralph.util.files import decode, read_limited

_NOT_WORK = ("agent", "convoy", "event", "gate", "merge-request", "message", "molecule", "rig", "role", "slot")
_RELATED = ("related", "relates-to")


class Dependency(msgspec.Struct):
    depends_on_id: str
    type: str = "blocks"

    def __post_init__(self) -> None:
        self.type = _keyword(self.type)


class Comment(msgspec.Struct):
    text: str = ""
    created_at: str = ""


class Record(msgspec.Struct):
    """The type of one line of the file. Newer exports hold other things besides issues."""

    kind: str = msgspec.field(name="_type", default="issue")


class Issue(msgspec.Struct):
    id: str
    title: str | None = None
    description: str | None = None
    design: str | None = None
    acceptance_criteria: str | None = None
    notes: str | None = None
    status: str | None = None
    priority: int | float | str | None = None
    issue_type: str | None = None
    assignee: str | None = None
    external_ref: str | None = None
    created_at: str | None = None
    labels: list[str] | None = None
    dependencies: list[Dependency] | None = None
    comments: list[Comment] | None = None
    ephemeral: bool | None = None
    is_template: bool | None = None

    def __post_init__(self) -> None:
        self.status, self.issue_type = _keyword(self.status), _keyword(self.issue_type)
        if not is_safe_id(self.id):
            raise ValueError(f"the id '{self.id}' cannot be a file name")
        if priority_of(self.priority_text) is None:
            raise ValueError(f"the priority '{self.priority}' is not a number from 0 to 4")

    @property
    def is_work(self) -> bool:
        return not (self.status == "tombstone" or self.issue_type in _NOT_WORK or self.ephemeral or self.is_template)

    @property
    def priority_text(self) -> str:
        return "" if self.priority is None else str(self.priority).strip()

    def targets(self, *types: str) -> list[str]:
        return [edge.depends_on_id for edge in self.dependencies or [] if edge.type in types]


class Imported(Struct, frozen=True):
    added: list[str]
    already_there: int
    left_out: int
    dropped_relations: list[str]  # The kinds of dependency that a ticket has no field for.


def import_issues(store: TicketFolder, source: Path) -> Imported:
    """Adds every issue that is not a ticket yet or, if a line is faulty, none."""
    issues = _read_issues(source)
    work = {issue.id: issue for issue in issues.values() if issue.is_work}
    links = defaultdict(list)
    for issue in work.values():
        for other in issue.targets(*_RELATED):
            if other in work or other not in issues:
                links[issue.id].append(other)
                links[other].append(issue.id)
    store.folder.mkdir(parents=True, exist_ok=True)
    with store.locked():
        present = store.names() | set(store.read_all()[0])
        new = [issue for issue in work.values() if issue.id not in present]
        tickets = [_draft(issue, issues, links[issue.id]).to_ticket(store.folder, issue.id) for issue in new]
        for ticket in tickets:
            store.save(ticket)
    kinds = {edge.type for issue in new for edge in issue.dependencies or []}
    dropped = sorted(kinds - {"blocks", "parent-child", *_RELATED})
    return Imported([issue.id for issue in new], len(work) - len(new), len(issues) - len(work), dropped)


def _read_issues(source: Path) -> dict[str, Issue]:
    """Reads the issues, by id. Where an id recurs, the later line is the newer state."""
    issues = {}
    lines = decode(read_limited(source), source).split("\n")
    for number, line in enumerate(lines, 1):
        try:
            if line.strip() and msgspec.json.decode(line, type=Record).kind == "issue":
                issue = msgspec.json.decode(line, type=Issue)
                issues[issue.id] = issue
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise Refusal(
                f"{source}, line {number}: {error}. Each line must be one Beads issue; nothing was imported."
            ) from error
    if not issues:
        raise Refusal(f"{source} holds no issues.")
    return issues


def _keyword(spelling: str | None) -> str:
    return (spelling or "").strip().lower()


def _draft(issue: Issue, issues: dict[str, Issue], links: list[str]) -> Draft:
    deps = [dep for dep in dict.fromkeys(issue.targets("blocks")) if _still_matters(issues.get(dep))]
    parents = [parent for parent in issue.targets("parent-child") if _still_matters(issues.get(parent))]
    comments = [body.timestamped(comment.text, comment.created_at) for comment in issue.comments or []]
    return Draft(
        title=issue.title or "",
        description=issue.description or "",
        design=issue.design or "",
        acceptance=issue.acceptance_criteria or "",
        notes="\n\n".join(note for note in [issue.notes, *comments] if note),
        fields={
            "status": _status(issue, deps),
            "deps": deps,
            "links": list(dict.fromkeys(links)),
            "created": issue.created_at or "",
            "type": issue.issue_type or "",
            "priority": str(priority_of(issue.priority_text)),
            "assignee": issue.assignee or "",
            "external-ref": issue.external_ref or "",
            "parent": parents[0] if parents else "",
            "tags": issue.labels or [],
        },
    )


def _still_matters(target: Issue | None) -> bool:
    """Whether to keep a reference to `target`. An open Beads gate is not imported, but must still block."""
    return target is None or target.is_work or target.status not in ("closed", "tombstone")


def _status(issue: Issue, deps: list[str]) -> str:
    if issue.status == "blocked" and deps:
        return "open"  # Its dependencies block it already, and unblock it when they close.
    return "in_progress" if issue.status == "hooked" else issue.status or "open"
