"""A small plan in each other tool's format, and a way to read and edit one without running Ralph."""

import json
from textwrap import dedent
from typing import NamedTuple

from ralph.backlog import ordering
from ralph.backlog.format import read_listing
from ralph.backlog.registry import open_format


class Sample(NamedTuple):
    path: str  # What `--tasks` would name.
    files: dict[str, str]

    def write(self, root):
        for name, text in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(text.encode())
        return Plan(root / self.path)


def one_file(path, text):
    return Sample(path, {path: dedent(text)})


class Plan:
    """A backlog's files in memory, with each task at hand by its id."""

    def __init__(self, path, tags=()):
        self.format = open_format(path).with_tags(tags)
        self.files = self.format.load()

    @property
    def listing(self):
        return read_listing(self.format, self.files)

    @property
    def text(self):
        return b"".join(content for _, content in sorted(self.files.items())).decode()

    def __getitem__(self, name):
        return next(task for task in self.listing.tasks if task.id == name)

    def marks(self):
        return {task.id: task.why_skipped or task.mark for task in self.listing.tasks}

    def mark(self, name, done=True):
        self.files = self.format.marked(self.files, self[name], done=done)

    def waves(self):
        """Finishes the plan, and gives the ids that were ready together at each turn. Parents close on the way."""
        waves = []
        while ready := ordering.ready(self.listing.tasks):
            parents = [task for task in ready if task.is_epic]
            waves += [] if parents else [" ".join(task.id for task in ready)]
            for task in parents or ready:
                self.mark(task.id)
        return waves


def task_master_task(number, title, status="pending", needs=(), **fields):
    texts = {"title": title, "description": f"About: {title}", "details": "", "testStrategy": ""}
    return {"id": number, **texts, "status": status, "dependencies": list(needs), "priority": "medium", **fields}


def task_master(current=None, **tags):
    lists = {tag: {"tasks": tasks, "metadata": {"created": "2026-03-04T09:00:00.000Z"}} for tag, tasks in tags.items()}
    state = {".taskmaster/state.json": json.dumps({"currentTag": current})} if current else {}
    path = ".taskmaster/tasks/tasks.json"
    return Sample(path, {path: json.dumps(lists, indent=2, ensure_ascii=False), **state})


def backlog_md_task(name, title, status="To Do", body="", **fields):
    values = {"id": name, "title": title, "status": status, "assignee": "[]", "created_date": "'2026-03-04'"}
    values |= {"labels": "[]", "dependencies": "[]", **fields}
    header = "".join(f"{key}: {value}\n" for key, value in values.items())
    return {f"backlog/tasks/{name.lower()} - {title.replace(' ', '-')}.md": f"---\n{header}---\n\n{dedent(body)}"}


def backlog_md(*tasks, statuses=("To Do", "In Progress", "Done")):
    config = f'project_name: "Library"\nstatuses: {json.dumps(statuses, ensure_ascii=False)}\n'
    files = {name: text for task in tasks for name, text in task.items()}
    return Sample("backlog/tasks", {"backlog/config.yml": config, **files})


SPEC_KIT = Sample(
    "specs/001-loans/tasks.md",
    {
        "specs/001-loans/spec.md": "A member can borrow up to five books.\n",
        "specs/001-loans/plan.md": "Dates are whole days.\n",
        "specs/001-loans/checklists/quality.md": "- [ ] The spec is clear\n",
        "specs/001-loans/tasks.md": dedent("""\
            # Tasks: Loans

            ## Phase 1: Setup

            - [X] T001 Create the package

            ## Phase 2: Foundational

            **Purpose**: What every story needs.

            - [ ] T002 [P] Add Book in loans/book.py
            - [ ] T003 [P] Add Member in loans/member.py
            - [ ] T004 Add Loan in loans/loan.py (depends on T002, T003)

            ## Phase 3: User Story 1 - Renew (Priority: P1)

            ### Tests for User Story 1

            - [ ] T046 [P] [US1] Test renewals in tests/test_renew.py

            ### Implementation for User Story 1

            - [ ] T047 [US1] Add Loan.renew in loans/loan.py

            ## Sign-off

            - [ ] The librarian has tried it
            """),
    },
)
KIRO = Sample(
    ".kiro/specs/loans/tasks.md",
    {
        ".kiro/specs/loans/requirements.md": "1. WHEN a book is late THEN a fine SHALL accrue\n",
        ".kiro/specs/loans/design.md": "Fines are whole cents.\n",
        ".kiro/specs/loans/tasks.md": dedent("""\
            # Implementation Plan

            - [x] 1. Create the package

            - [-] 2. Lend books
              - Never lend a reference copy
              - [x] 2.1 Add Loan
              - [-] 2.2 Add due dates
                - Skip holidays
                - _Requirements: 1.1_
              - [ ]* 2.3 Add property tests

            - [ ] 3. Charge fines
            - [~] 3.1 Count late days
            - [ ] 3.2 Cap the fine
            """),
    },
)
OPENSPEC = Sample(
    "openspec/changes/add-holds/tasks.md",
    {
        "openspec/changes/add-holds/proposal.md": "## Why\n\nMembers queue at the desk.\n",
        "openspec/changes/add-holds/specs/holds/spec.md": "The system SHALL keep holds in order.\n",
        "openspec/changes/archive/2026-01-02-old/tasks.md": "- [ ] 1.1 Never done\n",
        "openspec/changes/add-holds/tasks.md": dedent("""\
            ## 1. Holds

            - [x] 1.1 Add the table
            - [ ] 1.2 Add the queue
              - [ ] Oldest first

            ## 2. Page

            - [ ] 2.1 Add the button
            """),
    },
)
TASK_MASTER = task_master(
    current="holds",
    master=[task_master_task(1, "An old task")],
    holds=[
        task_master_task(1, "Add the table", "done"),
        task_master_task(
            2,
            "Add the queue",
            needs=[1],
            subtasks=[task_master_task(1, "Join it", "done"), task_master_task(2, "Leave it", needs=[1])],
        ),
        task_master_task(3, "Send letters", "deferred"),
        task_master_task(4, "Add the button", "review"),
        task_master_task(5, "Add the page", needs=[2]),
    ],
)
_CRITERIA = "## Description\n\nKeep holds in order.\n\n## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 Oldest first\n<!-- AC:END -->\n"
BACKLOG_MD = backlog_md(
    backlog_md_task("TASK-1", "Add the table", "Shipped"),
    backlog_md_task("TASK-2", "Add the queue", body=_CRITERIA, dependencies="[task-1]"),
    backlog_md_task("TASK-3", "Add the page", dependencies="\n  - TASK-2"),
    statuses=("To Do", "In Progress", "Shipped"),
)
RALPHEX = one_file(
    "docs/plans/holds.md",
    """\
    # Holds

    ## Validation Commands

    - `test -f README.md`

    ### Task 1: Add the table

    - [ ] Create it

    ### Iteration 2: Add the queue

    - [ ] Keep it in order

    ## Technical Details

    Times are in UTC.
    """,
)
FIX_PLAN = Sample(
    ".ralph/fix_plan.md",
    {
        ".ralph/specs/holds.md": "Holds last a week.\n",
        ".ralph/fix_plan.md": "# Plan\n\n## High Priority\n- [ ] Add the queue\n\n## Optional\n- [ ] Add a theme\n",
    },
)
FEATURE_LIST = Sample(
    "feature_list.json",
    {
        "app_spec.txt": "A lending library.\n",
        "feature_list.json": json.dumps(
            [{"category": "functional", "description": "A member can log in", "steps": ["Open /"], "passes": False}],
            indent=2,
        ),
    },
)
SAMPLES = {
    "spec-kit": SPEC_KIT,
    "kiro": KIRO,
    "openspec": OPENSPEC,
    "task-master": TASK_MASTER,
    "backlog-md": BACKLOG_MD,
    "ralphex": RALPHEX,
    "fix-plan": FIX_PLAN,
    "feature-list": FEATURE_LIST,
}
