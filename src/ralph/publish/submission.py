"""Pushing a run's branch, and then opening its pull request or bringing the open one up to date."""

from collections.abc import Sequence
from pathlib import Path

from ralph.errors import Refusal
from ralph.publish.base_branch import Base, find_base, given_base
from ralph.publish.branch_history import branch_history
from ralph.publish.branch_work import BranchWork
from ralph.publish.github import GhPullRequests
from ralph.publish.marked_section import Description, marked
from ralph.publish.programs import Programs
from ralph.publish.pull_request_text import Text, describe
from ralph.publish.remote import Remote
from ralph.store.runs import project_runs
from ralph.store.stored_run import StoredRun
from ralph.trackers.base import PullRequest, PullRequests

_MOST_BODY_CHARS = 65_536  # GitHub's limit.
_COMMENT_MARK = "<!-- ralph:description -->"  # So that `ralph watch` does not take the comment for a person's.


class Submission:
    def __init__(
        self, programs: Programs, remote: str, run: StoredRun, branch: str, pulls: PullRequests | None
    ) -> None:
        """`run` takes the place of its stored self, since with `--pr` its result is not stored yet.

        `pulls` are the tracker's. Without them, `gh` is used.
        """
        self._git, self._run, self._branch = programs.git, run, branch
        stored = sorted(project_runs(run.database, Path(run.tree), -1), key=lambda other: -other.started)
        self._all_runs = [run if other.id == run.id else other for other in stored if other.branch]
        self._runs = [other for other in self._all_runs if other.branch == branch]  # Newest first.
        if live := next((other for other in self._runs if other.status == "running"), None):
            raise Refusal(f"Run {live.id} is still working on {branch}. Wait for it to end, or use `ralph stop`.")
        if not (tip := self._git.resolve(f"refs/heads/{branch}")):
            raise Refusal(f"The branch {branch} no longer exists, or has no commit.")
        self._tip = tip
        self._remote = Remote(programs, remote)
        self._pulls = pulls or GhPullRequests(programs, self._remote)

    def submit(self, given: str | None, *, draft: bool) -> tuple[str, str]:
        """Gives what was done, in sentences, and the address. Nothing is pushed until all else is known to be sound."""
        git, remote, head = self._git, self._remote, self._head()
        pulls = self._pulls.from_branch(head)
        opened = _among(pulls, "open")
        if given is not None:
            base = given_base(git, remote, given)
            opened.sort(key=lambda pull: pull.base != base.name)
        elif opened:
            base = given_base(git, remote, opened[0].base)
        else:
            base = find_base(git, remote, self._branch, self._runs)
        if base.name == head:
            raise Refusal(f"{head} cannot go into itself. Name another branch with --base.")
        base_commit, pushed = remote.fetch(base.name), remote.fetch(head) if head in remote.branches else None
        tip = pushed if pushed and git.is_ancestor(self._tip, pushed) else self._tip
        merged = self._merged_commits(pulls, base)
        history = branch_history(git, tip, [base_commit, *merged], self._all_runs)
        if not history.commits:
            raise Refusal(f"{self._branch} has no commits that {base.name} on {remote.name} lacks.")
        if not git.merge_base(tip, base_commit):
            raise Refusal(f"{self._branch} and {base.name} have no commit in common. Name a branch with --base.")
        if pushed and not git.is_ancestor(pushed, tip):
            raise Refusal(
                f"{head} on {remote.name} has commits that your {self._branch} lacks, and Ralph never forces a push. "
                "Bring them in, or push the branch yourself, and then run `ralph pr`."
            )
        text = describe(git.root, BranchWork(history, self._runs))
        if tip != pushed:
            remote.push(self._branch, head)
        if opened:
            return self._update(opened[0], base, text, draft=draft, has_new_commits=tip != pushed), opened[0].url
        return self._create(head, base, text, pulls, draft=draft)

    def _head(self) -> str:
        """The branch's name on the remote. The default branch is never pushed to: its commits go to a new branch.

        That is named after the first run with a commit that the remote lacks, so later runs find the same one.
        """
        remote = self._remote
        if self._branch != remote.default_branch or self._branch not in remote.branches:
            return self._branch
        history = branch_history(self._git, self._tip, [remote.fetch(self._branch)], self._runs)
        commits = {commit.id for commit in history.commits}
        earlier = [name for run in self._runs if remote.branches.get(name := f"ralph/{run.id}") in commits]
        names = [f"ralph/{run.id}" for run in history.runs or [self._run]]
        return next((name for name in (*earlier, *names) if name in remote.branches), names[0])

    def _merged_commits(self, pulls: Sequence[PullRequest], base: Base) -> list[str]:
        """The last commits of merged pull requests, which the base lacks after a squash. Refuses if none is newer."""
        commits = []
        for pull in _among(pulls, "merged"):
            if pull.base == base.name and self._git.resolve(f"{pull.head_commit}^{{commit}}"):
                if self._git.is_ancestor(self._tip, pull.head_commit):
                    raise Refusal(f"All of {self._branch} is already merged: {pull.url}")
                commits.append(pull.head_commit)
        return commits

    def _create(
        self, head: str, base: Base, text: Text, earlier: Sequence[PullRequest], *, draft: bool
    ) -> tuple[str, str]:
        body = marked(text.title, text.body, draft_until_finished=not (draft or text.is_finished))
        url = self._pulls.create(head, base.name, text.title, body, draft=draft or not text.is_finished)
        said = [
            f"Opened a {'draft ' * (draft or not text.is_finished)}pull request from {head} into {base.name}.",
            "" if draft or text.is_finished else "It is a draft because the work is unfinished.",
            base.remark,
            f"The one before it was {earlier[0].state}: {earlier[0].url}" if earlier else "",
        ]
        return " ".join(filter(None, said)), url

    def _update(self, pull: PullRequest, base: Base, text: Text, *, draft: bool, has_new_commits: bool) -> str:
        """Changes only what is still as Ralph wrote it, and what the user has asked for."""
        now, said = Description(pull.title, pull.body), []
        until_finished = pull.is_draft and now.is_draft_until_finished and not draft
        body = now.with_section(
            marked(text.title, text.body, draft_until_finished=until_finished and not text.is_finished)
        )
        if is_kept := now.section_was_edited or len(body) > _MOST_BODY_CHARS:
            body = pull.body if until_finished and not text.is_finished else now.with_draft_kept()
            why = "someone has edited Ralph's part of it" if now.section_was_edited else "it would be too long"
            said.append(f"Its description is left as it is, since {why}.")
        if is_kept and has_new_commits:
            self._pulls.comment(pull, f"{_COMMENT_MARK}\n\n{text.body}")
            said.append("The new one is a comment.")
        if draft and not pull.is_draft:
            self._pulls.set_draft(pull, draft=True)
            said.append("It is now a draft.")
        elif until_finished and text.is_finished:
            self._pulls.set_draft(pull, draft=False)
            said.append("The work is finished, so it is now ready for review.")
        title = text.title if now.title_is_ralphs and not is_kept else pull.title
        fields = {"title": (pull.title, title), "body": (pull.body, body), "base": (pull.base, base.name)}
        if changes := {field: new for field, (old, new) in fields.items() if new.split() != old.split()}:
            self._pulls.edit(pull, changes)
        if changes or has_new_commits or (draft and not pull.is_draft):
            return " ".join([f"Updated the pull request into {base.name}.", *said])
        return " ".join([f"The pull request into {base.name} already has every commit.", *said])


def _among(pulls: Sequence[PullRequest], state: str) -> list[PullRequest]:
    return [pull for pull in pulls if pull.state == state]
