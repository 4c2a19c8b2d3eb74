"""Choosing the remote's branch that a pull request goes into."""

from collections.abc import Sequence
from typing import NamedTuple

from ralph.errors import Refusal
from ralph.events import RunStarted
from ralph.publish.branch_history import branch_history
from ralph.publish.remote import Remote
from ralph.store.stored_run import StoredRun
from ralph.workspace.git import Git, short_name

_MOST_COMPARED = 50


class Base(NamedTuple):
    name: str
    remark: str = ""  # A sentence, if the pull request carries commits that were there before the branch.


def given_base(git: Git, remote: Remote, name: str) -> Base:
    if not (found := _name_on_remote(git, remote, name)):
        raise Refusal(f'--base "{name}" is not a branch of {remote.name}. Push it first, or name one that is there.')
    return Base(found)


def find_base(git: Git, remote: Remote, branch: str, runs: Sequence[StoredRun]) -> Base:
    """What the branch was started from, if the remote has that as a branch, or else the nearest one that it has.

    `runs` are the branch's, newest first. `gh-merge-base` is the setting with which a user tells `gh` the same.
    """
    if branch == remote.default_branch:
        return Base(branch)
    start = git("config", f"branch.{branch}.gh-merge-base", ok=(0, 1)) or _started_from(runs)
    found = _name_on_remote(git, remote, start) if start else None
    name = found if found and found != branch else _nearest(git, remote, branch, runs)
    shared = git.merge_base(f"refs/heads/{start}", f"refs/heads/{branch}") if start else None
    if shared and not git.is_ancestor(shared, remote.fetch(name)):
        return Base(name, f"It includes commits of {start} that {name} on {remote.name} lacks.")
    return Base(name)


def _started_from(runs: Sequence[StoredRun]) -> str | None:
    """The name that a run recorded. Runs of the first release recorded none, but may have been given `--base`."""
    recorded = (started.base for run in runs if (started := run.last(RunStarted)))
    given = (run.request().options.base for run in reversed(runs))
    return next(filter(None, recorded), None) or next(filter(None, given), None)


def _name_on_remote(git: Git, remote: Remote, name: str) -> str | None:
    """The remote's name for a local or remote-tracking branch. None for a tag, a commit or an unpushed branch."""
    name = short_name(name)
    tracking = name.removeprefix("refs/").removeprefix("remotes/")
    names = [name, *(tracking.removeprefix(f"{other}/") for other in git("remote").splitlines())]
    if git.resolve(f"refs/heads/{name}"):
        names.append(short_name(git("config", f"branch.{name}.merge", ok=(0, 1))))
    return next((name for name in names if name in remote.branches), None)


def _nearest(git: Git, remote: Remote, branch: str, runs: Sequence[StoredRun]) -> str:
    """The remote's branch that shares most history with this one, and its default branch if that shares as much.

    A branch that has the runs' commits is a copy of this one or grew from it, so it does not count.
    """
    default, tip, prefix = remote.default_branch, f"refs/heads/{branch}", f"refs/remotes/{remote.name}/"
    if default is None or default not in remote.branches:
        raise Refusal(f"{remote.name} has no default branch. Push one, or name a branch: `ralph pr --base BRANCH`.")
    history = branch_history(git, tip, [remote.fetch(default)], runs)
    by_runs = set(history.made.values())
    first = next((commit.id for commit in history.commits if commit in by_runs), tip)
    if not history.commits or (oldest := history.commits[0].id) == first:
        return default
    refs = git("for-each-ref", "--format=%(refname)", f"--contains={oldest}", f"--no-contains={first}", prefix)
    names = [name for ref in refs.splitlines() if (name := ref.removeprefix(prefix)) in remote.branches]

    def distance(name: str) -> list[int]:
        """How many commits only this branch has, and then how many only the other has."""
        return list(map(int, git("rev-list", "--left-right", "--count", f"{tip}...{prefix}{name}", "--").split()))

    return min([name for name in names if name != branch][:_MOST_COMPARED], key=distance, default=default)
