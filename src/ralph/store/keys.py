"""Every value that Ralph keeps for a work tree from one run to the next, with its key and its type.

Releases have stored these, so keys and fields keep their stored names, and a new field needs a default.
"""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from ralph.changes import Changes, Entry
from ralph.report import ChangedTest, Report
from ralph.store.tree_store import Key
from ralph.store.watched import WatchedIssue
from ralph.usage import UsageTotal


class ReplacedBacklog(Struct, frozen=True):
    """The backlog's files that a move of the run's checkout has overwritten. They may hold agents' additions."""

    commit: str  # Where the checkout was.
    files: dict[str, bytes]
    users_copy: dict[str, bytes]  # What had been merged into them.


class Committing(Struct, frozen=True):
    """The task's commit is being made. After a crash, it is looked for by its subject."""

    subject: str
    hooked: bool  # Hooks may have rewritten it, so finding it does not prove that it was verified.
    uncommitted: Changes | None = None  # The tree as it was before any hook.
    began: float | None = None


class StoredCheckpoint(Struct, frozen=True):
    """The stored form of `workspace.checkpoint.TaskCheckpoint`, whose state is in the last four fields."""

    key: str
    label: str
    branch: str | None
    head: str
    user_changes: Changes = field(name="others")
    staged: Changes
    done_report: Report | None = field(default=None, name="completion")
    paused: Changes | None = field(default=None, name="left")
    read_only: Changes | None = field(default=None, name="frozen")
    committing: Committing | None = field(default=None, name="landing")
    checks_began: float | None = None


class SavedTask(Struct, frozen=True):
    """A task's work that was taken out of the work tree."""

    ref: str
    reapply: bool = field(name="comes_back")  # Interrupted work is put back. Failed work is only pointed to.
    done_report: Report | None = field(default=None, name="completion")


class Conflict(Struct, frozen=True):
    """What an agent must resolve in a task's work, now that other work has landed first."""

    marked: list[str]  # The files with conflict markers.
    lock_files: list[str]
    unmerged: list[str]  # The other files that are as they landed.
    others: list[str]  # What the other work was for.
    saved_as: str  # The ref of the task's work from before.
    report: Report | None  # On that work.


class ReviewApproval(NamedTuple):
    """A reviewer's approval of work that has not landed yet."""

    prompt_digest: str  # Of the prompt without its diff.
    remarks: tuple[str, ...]
    changes: Changes | None = None


class TaskProgress(Struct):
    """What is known of an unfinished task, from this run and earlier ones."""

    last_report: Report | None = field(default=None, name="handoff")  # For the next round's prompt.
    park_reason: str = field(default="", name="parked_for")
    splits: int = 0
    rounds: int = 0
    spent: UsageTotal = UsageTotal()
    # The keys of the tasks that its last round covered, if there were several.
    group: tuple[str, ...] = field(default=(), name="steps")
    batch_failed: bool = False
    digests: dict[str, str] = {}  # Of what each task of its last round asked for, by key.


class AboutTests(Struct, frozen=True):
    """What has been said about the tests that a task's unfinished work changes. A fresh agent does not know it."""

    reasons: tuple[ChangedTest, ...] = ()
    was_sent_back: bool = False  # For failing the originals.


class Baseline(Struct, frozen=True):
    """The project's checks, and those that have been failing since before any agent ran."""

    commands: tuple[str, ...]
    failing: tuple[str, ...] = field(name="red")
    optional: tuple[str, ...] = ()  # Those that are not among the commands failed at the start, and are left out.


class OriginalFile(NamedTuple):
    """A test, or a file that decides how checks run, as it was before a task changed it."""

    entry: Entry
    committed: Entry  # As Ralph last committed it.
    weakened: bool  # The checks are known to pass only because of that change.
    reason: str = ""  # What the last task to change it gave, if it gave one.


class WeakenedFile(NamedTuple):
    """A file that work has weakened, and the commit in which that landed."""

    path: str
    original: OriginalFile
    commit: str


class IgnoredFile(NamedTuple):
    """A file that an agent wrote where git does not look."""

    task_key: str
    is_new: bool


class SettingsBackup(NamedTuple):
    project: str
    files: dict[str, bytes]


class StashAndHooks(NamedTuple):
    stashes: list[str]  # The entries' commits.
    hooks: dict[str, str]  # A digest of each, by name.


class FileCopy(Struct, frozen=True, omit_defaults=True):
    """A file's permissions, and the name of a copy of its bytes that is kept outside git."""

    mode: int
    digest: str = ""  # Empty where git's version has the same bytes.
    filtered: bool = False  # A filter keeps part of its content out of git.
    link: str = ""  # Where it leads, if it is a symbolic link.


class FurtherPrivatePaths(NamedTuple):
    """What stays out of git besides the files that look like secrets, by paths from the top of the work tree."""

    hidden: list[str]  # By the sandbox.
    logs: list[str]  # The run's own output goes there.


class PendingAttempt(Struct, frozen=True):
    """A request to the cluster. It is stored before it is sent, so that the next run can pick it up."""

    name: str
    purpose: str  # The phase, or "checks".
    head: str
    base: str


class Advice(Struct, frozen=True):
    """Something that the user has said about one task."""

    kind: Literal["answer", "rejection", "note"]
    text: str
    about: str = ""  # The question or the failure that it answers, or the diff that it rejects.
    commits: tuple[str, ...] = ()  # Those of the rejected work.
    taken_out: bool = False  # The rejected work is no longer in the code.


class JobCall(Struct, frozen=True):
    """An agent call of a subagent job or a workflow, as it last reported."""

    at: float
    usage: UsageTotal
    process: str | None = None  # The caller, until the call has ended.


CHECKPOINT = Key("claim", StoredCheckpoint)
CHECKPOINT_BACKLOG = Key("list", str)  # The path of the backlog that the checkpoint's task is from.
CHECKPOINT_TASK_TEXT = Key("task-text", str)  # What that task asks for, which says what files it may touch.
SETTINGS_BACKUP = Key("seal", SettingsBackup)  # Only while an agent runs.
STASH_AND_HOOKS = Key("stash-and-hooks", StashAndHooks)  # The user's, as they were before the last call.
OTHER_BRANCHES = Key("other-branches", dict[str, str])  # Where the user's were, only while an agent runs.
UNTRACKED_CHECK_OUTPUT = Key("litter", set[str])
EDITED_BY_CHECKS = Key("edited-by-checks", Changes)  # Tracked files that were no task's work.
IGNORED_FILES = Key("ignored", set[str])  # Folders end in a slash.
WRITTEN_BY_AGENTS = Key("ignored-by-agents", dict[str, IgnoredFile])
IGNORED_CHECK_OUTPUT = Key("ignored-by-checks", set[str])
LAST_CHECKED = Key("last-checked", tuple[str, Changes])  # The commit and the work that checks last ran on.
REMOVED_NAMES = Key("removed-names", set[str])  # Of removed files, while ignored ones still have those names.
WEAKENED_FILE = Key("weakened-file", WeakenedFile)  # In the user's work tree, of the file's path and entry.
ORIGINAL_FILES = Key("original-files", dict[str, OriginalFile])
CONCERNS = Key("concerns", list[str])  # The newest few, for prompts.
FURTHER_PRIVATE_PATHS = Key("private-places", FurtherPrivatePaths)
WITHHELD_COPIES = Key("withheld-copies", set[str])  # The private files that are so only for what they hold.
INDEX_MARKS = Key("index-marks", dict[str, str])  # The tags that `git ls-files -v` gives the private files in git.
PRIVATE_FILES = Key("private-files", dict[str, FileCopy | None])
USERS_PRIVATE_FILES = Key("users-private-files", dict[str, FileCopy])  # While a run has checkouts.
EXACT_FILES = Key("exact-files", dict[str, dict[str, FileCopy]])  # By path, and then by git's entry.
USERS_BACKLOG = Key("users-backlog", dict[str, bytes])  # In a checkout: the user's copy as it was last merged in.
REPLACED_BACKLOG = Key("replaced-backlog", ReplacedBacklog)
MARKS_MERGED_AT = Key("marks-merged-at", str)  # In a checkout: the user's copy has what was done up to this commit.
PREPARED_PATHS = Key("prepared-paths", list[str])  # In a checkout: what the set-up has made there.
NEEDS_REPAIR = Key("needs-repair", bool)  # In a checkout: an agent may have damaged what the set-up made.
PREPARED_WITH = Key("prepared-with", str)  # In a checkout: a hash of the set-up and the lock files.
QUEUED_COPY = Key("queued-copy", SavedTask)  # In a checkout that holds other tasks' work too: its own, apart.
BASELINE = Key("baseline", Baseline)
LAST_BRANCH = Key("branch", str)
FAILURES_CLEARED_AT = Key("failures-cleared-at", float)
CLUSTER_REFS = Key("cluster-refs", str)  # This work tree's own folder of refs on the remote.
SET_UP_FOR_RUN = Key("prepared-for", str)  # In a cluster worker's clone.
KEPT_AGENT_COMMITS = Key("pushed", Changes)  # Those of agents that stay, until a task is verified with them.
PULLED_CHANGES = Key("pulled", Changes)  # Those of others that agents have pulled into their work.
AGENTS_REMOTE_CHANGES = Key("agents-remote-changes", Changes)  # Their own, which they may pull again after a push.
PARTS = Key("parts", dict[str, list[str]])  # What each unfinished task has been split into, all by key.

# Each of these holds one value for each task key, or for each PRD's path: see `Key.of`.
SAVED_TASK = Key("shelf", SavedTask)
PARKED_FILES = Key("parked-files", str)  # The folder with the ignored files that are to come back with that work.
CONFLICT = Key("conflict", Conflict)
ABOUT_TESTS = Key("about-tests", AboutTests)
TASK_PROGRESS = Key("dossier", TaskProgress)
COMMITTED_SO_FAR = Key("committed-so-far", Changes)  # An objective's commits of unfinished work, together.
PENDING_ATTEMPT = Key("flight", PendingAttempt)
ADVICE = Key("advice", list[Advice])  # In the user's work tree, wherever the task is worked on.
REVIEW_APPROVAL = Key("approval", ReviewApproval)  # Likewise.
NOTES = Key("notes", list[str])  # Likewise. There is one list for each backlog or objective.
LAST_PRD = Key("last-prd", bytes)

WATCHED_ISSUE = Key("watched-issue", WatchedIssue)  # One for each address, in the user's work tree.
JOB_CALL = Key("job-call", JobCall)  # One for each call, under Ralph's own folder: see `job_calls.py`.
