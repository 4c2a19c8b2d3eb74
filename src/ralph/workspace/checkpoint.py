"""The record of whose changes are whose, kept from a task's first attempt until it is closed."""

from msgspec import Struct

from ralph.changes import Changes
from ralph.report import Report


class Landing(Struct, frozen=True):
    """A commit that was about to be made."""

    subject: str
    hooked: bool  # Hooks may have rewritten it, so finding it does not prove that it was verified.


class TaskCheckpoint(Struct):
    key: str
    label: str
    branch: str | None
    head: str  # The commit that the work builds on; the empty tree before the first commit.
    others: Changes  # How the tree differed from it without the task: the user's files, mostly.
    staged: Changes  # What the user had staged.
    left: Changes | None = None  # The tree as Ralph left it. None while it is at work, and after a crash.
    completion: Report | None = None  # A claim to be done that only awaits verification.
    frozen: Changes | None = None  # The tree to go back to, while an agent should only look.
    landing: Landing | None = None
