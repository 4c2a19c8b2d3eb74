"""One piece of work, whatever list it came from. An objective is a task without an id."""

import re
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

Mark = Literal["open", "done", "skipped"]
Complexity = Literal["simple", "medium", "complex"]


class Task(Struct, frozen=True):
    id: str
    key: str  # Its identity in history: people reuse ids, and positions shift.
    title: str
    mark: Mark = "open"
    description: str = ""
    criteria: tuple[str, ...] = ()
    notes: str = ""
    priority: float = float("inf")
    depends_on: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    epic_checks: tuple[str, ...] = ()  # Those of the epics that close with it.
    agent: str | None = None
    model: str | None = None
    complexity: Complexity | None = None
    is_epic: bool = False  # It depends on its children and closes with them; nobody works on it.
    parent: str | None = None  # The id of the task that it is a part of.
    section: str = ""  # The heading that it is listed under.
    context: str = ""  # What its author wrote around it, and what else its agent should read.
    tags: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    follows: tuple[str, ...] = ()  # Those of `depends_on` that only come before it in the plan's order.
    why_skipped: str = ""  # Such as "optional" or "deferred".
    is_on_hold: bool = False  # It is skipped for now and not for good, so what depends on it waits.
    failing_test_fixed_by: tuple[str, ...] = ()  # It ends with a failing test, and these tasks make that pass.
    is_from_a_tracker: bool = False  # So its commit goes where a `#7` or an `@name` has effects.
    resolves_a_merge: bool = False  # The commit that it starts from is half of a merge, and may fail any check.
    group: tuple["Task", ...] = ()  # The tasks that share its round and its commit. The first has its id and key.

    @property
    def tasks_in_round(self) -> tuple["Task", ...]:
        """The backlog's tasks that are done once this is."""
        return self.group or (self,)

    @property
    def label(self) -> str:
        return self.id or "objective"

    @property
    def text(self) -> str:
        """What it asks for. Notes are left out, since an agent may write them."""
        return "\n".join((self.title, self.description, *self.criteria))

    def names(self, path: str) -> bool:
        """Whether it mentions this file, by its path or by a name with an extension."""
        return names_file(self.text, path)


def names_file(text: str, path: str) -> bool:
    name = PurePosixPath(path).name
    names = "|".join(re.escape(form) for form in (path, name) if "." in form or "/" in form)
    return bool(names and name in text and re.search(rf"(?<![\w.-])({names})(?![\w-]|\.\w)", text))
