"""What the work on all of a watcher's issues shares, and setting that up."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from ralph.backlog.issue_file import FILE_NAME, FiledTask
from ralph.config import load_settings
from ralph.defaults import RunDefaults, with_defaults
from ralph.errors import Refusal
from ralph.launch.preview import preview
from ralph.options import Request
from ralph.process.lock import lock_work_tree
from ralph.publish.base_branch import given_base
from ralph.publish.programs import Programs
from ralph.publish.remote import Remote, remote_name
from ralph.store.database import Database
from ralph.store.projects import move_state_if_renamed
from ralph.store.tree_store import TreeStore
from ralph.store.watched import WATCHER
from ralph.trackers.base import Tracker
from ralph.trackers.registry import open_tracker
from ralph.trackers.settings import TrackerSettings
from ralph.trackers.tokens import withhold_tokens
from ralph.util.masking import withhold
from ralph.util.paths import issues_folder, work_tree_of
from ralph.watch.reader import Reader
from ralph.watch.request import WatchRequest
from ralph.watch.runs import Runs
from ralph.workspace.git import Git
from ralph.workspace.switching import require_repository

_UNSANDBOXED = (
    "Warning: agents and checks run without the sandbox, on text that other people wrote. They can reach the network, "
    'and every login that is stored here. Set "sandbox": {"network": []} in the config.'
)


class RemoteThisTick:
    """Lists the remote's branches at most once a tick, and only if they are needed."""

    def __init__(self, programs: Programs, name: str) -> None:
        self._programs, self._name = programs, name
        self._listed: Remote | None = None

    def __call__(self) -> Remote:
        self._listed = self._listed or Remote(self._programs, self._name)
        return self._listed

    def begin_tick(self) -> None:
        self._listed = None


class WatchContext(Struct, frozen=True):
    tracker: Tracker
    reader: Reader
    runs: Runs
    git: Git
    remote: RemoteThisTick
    base: str  # The remote's branch that new work starts from.
    store: TreeStore
    each_run: Request  # It lacks only an issue's branch, file and task.
    dry_run: bool
    say: Callable[[str], None]

    @property
    def repository(self) -> str:
        return f"{self.tracker.connection.url}/{self.tracker.connection.repo}"


@contextlib.contextmanager
def open_context(
    request: WatchRequest, stopped: Callable[[], bool], say: Callable[[str], None]
) -> Iterator[WatchContext]:
    """Refuses whatever would fail for every issue, before anything is written to the tracker."""
    project, root = Path(request.folder), work_tree_of(Path(request.folder))
    config = load_settings(project, request.options, "run").config
    asked = Request(kind="run", folder=request.folder, options=request.options, given=request.given)
    options = with_defaults(
        structs.replace(asked, options=structs.replace(asked.options, worktree=True)), config
    ).options
    settings = config.tracker or TrackerSettings()
    _require_git(Git(root))
    name = remote_name(Git(root))
    with contextlib.ExitStack() as stack:
        tracker = open_tracker(settings, Git(root)("remote", "get-url", "--push", "--", name))
        stack.callback(tracker.close)
        withhold_tokens(tracker.token_variables)
        withhold("TRACKER_TOKEN", tracker.connection.token)
        git = Git(root, WATCHER)  # Only now, since it copies the environment.
        reader = Reader(tracker, tracker.sign_in())
        tracker.require_label()
        remote = RemoteThisTick(Programs(git, stopped, tracker.connection), name)
        base = given_base(git, remote(), options.base).name if options.base else remote().default_branch
        if not base or base not in remote().branches:
            raise Refusal(f"{name} has no default branch. Push one, or name a branch with --base.")
        each_run = _for_one_issue(structs.replace(asked, options=options))
        _require_that_runs_can_start(each_run)
        database = stack.enter_context(Database(create=not request.dry_run))
        move_state_if_renamed(database, root)
        if not request.dry_run:
            _lock(root, stack)
        if not (options.sandbox or (config.sandbox and getattr(config.sandbox, "enabled", True))):
            say(_UNSANDBOXED)
        runs = Runs(options.parallel, request.max_daily_cost or settings.max_daily_cost)
        stack.callback(runs.stop_all)
        store = TreeStore(database, root)
        yield WatchContext(tracker, reader, runs, git, remote, base, store, each_run, request.dry_run, say)


def _for_one_issue(request: Request) -> Request:
    """Leaves out the options that are about a whole backlog, and keeps the config from filling them in again."""
    unused = {"parallel": 1, "temporal": None, "base": None, "pr": False, "batch": False, "all": False}
    options = structs.replace(request.options, **unused, tags=(), assignees=())
    return structs.replace(request, options=options, given=RunDefaults.__struct_fields__)


def _require_git(git: Git) -> None:
    require_repository(git)
    if git("rev-parse", "--is-shallow-repository") == "true":
        raise Refusal("`ralph watch` needs the whole history, to find conflicts. Run `git fetch --unshallow` first.")
    if "--write-tree" not in "".join(map(str, git.run("merge-tree", "-h")[1:])):
        raise Refusal("`ralph watch` needs git 2.38 or later, to find conflicts without a work tree.")


def _require_that_runs_can_start(each_run: Request) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, FILE_NAME)
        file.write_bytes(msgspec.json.encode(FiledTask("#0", "trial", "A trial", "", "")))
        options = structs.replace(each_run.options, branch="ralph/issue-0")
        preview(structs.replace(each_run, tasks=str(file), options=options, issue_task="trial"))


def _lock(root: Path, stack: contextlib.ExitStack) -> None:
    try:
        stack.enter_context(lock_work_tree(issues_folder(root), WATCHER))
    except Refusal as refusal:
        raise Refusal(
            f"Another `ralph watch` is already at work in {root}. If it is a job, `ralph job list` has it."
        ) from refusal
