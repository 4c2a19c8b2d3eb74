"""The commits that a branch adds to its base, and the runs that made them.

A run's commits are known again after a rebase or a squash, but not after both.
"""

from collections.abc import Sequence

from msgspec import Struct

from ralph.events import RoundEnded, TaskDone, TaskRejected
from ralph.store.stored_run import StoredRun
from ralph.workspace.git import Git, nul_split


class Commit(Struct, frozen=True):
    id: str
    tree: str
    authored: str  # In seconds since the epoch.
    author: str
    subject: str


class BranchHistory(Struct, frozen=True):
    commits: list[Commit]  # Oldest first.
    made: dict[str, Commit]  # Those that runs made, by the id that the run recorded. A rebase gives them new ones.
    runs: list[StoredRun]  # The runs that made them, oldest first.

    @property
    def other_commits(self) -> list[Commit]:
        by_runs = set(self.made.values())
        return [commit for commit in self.commits if commit not in by_runs]


def branch_history(git: Git, tip: str, bases: Sequence[str], runs: Sequence[StoredRun]) -> BranchHistory:
    """What `tip` has that none of `bases` has."""
    without_bases = [f"^{base}" for base in bases]
    commits = _log(git, [tip, *without_bases], "--reverse", "--topo-order")
    recorded = {commit: run for run in runs for commit in (*commits_of(run).values(), *_reopenings(run))}
    made = {commit.id: commit for commit in commits if commit.id in recorded}
    others = [commit for commit in commits if commit.id not in made]
    if others and (elsewhere := [commit for commit in recorded if commit not in made]):
        made = _rewritten(git, elsewhere, others, without_bases) | made
    made = {original: commit for original, commit in made.items() if original in recorded}
    makers = {recorded[commit].id: recorded[commit] for commit in made}
    return BranchHistory(commits, made, sorted(makers.values(), key=lambda run: run.started))


def _rewritten(git: Git, ids: Sequence[str], commits: Sequence[Commit], without: Sequence[str]) -> dict[str, Commit]:
    """The one of `commits` that took the place of each id, if any did.

    A rebase keeps a commit's time and subject. A squash or a rewording keeps the files of the last commit in it.
    """
    originals = _log(git, ids, "--no-walk", "--ignore-missing")
    by_subject = {(original.authored, original.subject): original.id for original in originals}
    by_tree = {original.tree: original.id for original in originals}
    found: dict[str, Commit] = {}
    for commit in commits:
        if last := by_tree.get(commit.tree):
            found = dict.fromkeys(git("rev-list", last, *without, "--").split(), commit) | found
        if original := by_subject.get((commit.authored, commit.subject)):
            found[original] = commit
    return found


def commits_of(run: StoredRun) -> dict[int | None, str]:
    """The commit of each round that made one."""
    ended: list[RoundEnded | TaskDone] = [*run.events(RoundEnded), *run.events(TaskDone)]
    return {event.round: event.commit for event in ended if event.commit}


def _reopenings(run: StoredRun) -> list[str]:
    return [rejected.commit for rejected in run.events(TaskRejected)]


def _log(git: Git, revisions: Sequence[str], *options: str) -> list[Commit]:
    form = ("-z", "--no-show-signature", "--format=%H%n%T%n%at%n%aN%n%s")
    listing = git("log", *form, *options, "--stdin", "--", stdin="".join(f"{name}\n" for name in revisions))
    return [Commit(*entry.split("\n", 4)) for entry in nul_split(listing)]
