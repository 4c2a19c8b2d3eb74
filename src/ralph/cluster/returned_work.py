"""How an attempt's work gets from a worker back to the coordinator, even if the remote rejects it."""

import os
import socket
import tempfile

from msgspec import structs

from ralph.changes import new_entries
from ralph.cluster import lfs
from ralph.cluster.messages import MOST_BYTES, RemoteRequest, RemoteResult
from ralph.cluster.remote import Remote
from ralph.errors import GitError
from ralph.util.masking import Secrets
from ralph.workspace.git import Git
from ralph.workspace.task_tree import TaskTree

_MOST_BUNDLE_BYTES = MOST_BYTES // 2  # It shares a message with the outcome.
_MOST_DIFF_BYTES = 16 << 20


def push_commit(request: RemoteRequest, commit: str, remote: Remote) -> None:
    remote.push(f"{commit}:{_ref_for(request, commit)}")


def send_work(request: RemoteRequest, result: RemoteResult, tree: TaskTree, remote: Remote) -> RemoteResult:
    """Pushes the work, and names it in the result. If that fails, the result keeps the work and ends the run."""
    git, base, label = tree.git, request.code.base, request.task.label
    backlog = {path: change for path, change in tree.uncommitted.items() if tree.work_filter.is_backlog_file(path)}
    if not request.spec or (request.spec.assignment.read_only and not backlog):
        return result
    commit = tree.snapshots.commit(base, new_entries(tree.candidate.changes | backlog), f"Work on {label}")
    store = lfs.store_of(git) if request.code.lfs else git.directory / "lfs"  # The task may be the first to use LFS.
    unsent = lfs.new_files(git, base, commit) if lfs.holds_files(store) else []
    sent = structs.replace(
        result, ref=_ref_for(request, commit), done_report=tree.candidate.done_report, lfs=bool(unsent)
    )
    try:
        if unsent:
            remote.lfs("push", "--object-id", arguments=unsent)
            unsent = []
        push_commit(request, commit, remote)
    except GitError as error:
        host, saved = socket.gethostname(), git.save_ref(commit, label)
        failure = f"The worker on {host} cannot push the work on {label}: {error}"
        if not unsent and (bundle := _bundle(git, base, saved)):
            kept = "The work came back through Temporal. The next run, with or without --temporal, goes on from it."
            return structs.replace(sent, bundle=bundle, halt=("failed", f"{failure}\n{kept}"))
        remote.log.needs_user(f"The work on {label} is saved only on {host}, as {saved} in {git.root}.")
        return RemoteResult(halt=("failed", failure))
    return sent


def receive_work(result: RemoteResult, remote: Remote) -> str:
    """Gets the commit that holds the work into the coordinator's repository, and gives its id."""
    assert result.ref
    commit = result.ref.rpartition("out-")[2]
    if result.bundle:
        with tempfile.NamedTemporaryFile() as file:
            file.write(result.bundle)
            file.flush()
            remote.git("bundle", "unbundle", file.name)
    else:
        remote.fetch(result.ref)
    if result.lfs:
        remote.lfs("fetch", arguments=[commit])
    return commit


def _ref_for(request: RemoteRequest, commit: str) -> str:
    """Each commit has its own ref, so that a machine that was given up for lost overwrites nobody."""
    return f"{request.code.refs}/out-{commit}"


def _bundle(git: Git, base: str, ref: str) -> bytes | None:
    """The work as a git bundle. None if it is too large for Temporal, or holds a secret, which cannot be masked."""
    bundle = git.first_bytes(_MOST_BUNDLE_BYTES, "bundle", "create", "--quiet", "-", ref, f"^{base}")
    diff = git.first_bytes(_MOST_DIFF_BYTES, "diff-tree", "--patch", "--text", base, ref)
    fits, text = len(bundle) < _MOST_BUNDLE_BYTES and len(diff) < _MOST_DIFF_BYTES, os.fsdecode(diff)
    return bundle if fits and Secrets().mask(text) == text else None
