"""Following the user's copy of a backlog during a `--worktree` run, while they stash, switch and rebase."""

import contextlib
from pathlib import Path

from ralph.backlog.format import BacklogFormat, Files, read_listing
from ralph.backlog.on_branch import files_at
from ralph.errors import Refusal
from ralph.workspace.branch import Branch
from ralph.workspace.git import Git


class UsersCopy:
    def __init__(self, backlog: BacklogFormat, git: Git, branch: Branch, start_from: Files) -> None:
        self._backlog = backlog
        self._git = git
        self._branch = branch
        self._seen, self._taken = backlog.load(), start_from
        self._tips_at_start = git("rev-parse", "--branches", "--tags", "--remotes").split()
        self.notices: list[str] = []
        self.problem = ""  # Why their copy cannot be read, as it is now.

    def read(self) -> Files:
        """The last good copy, with whatever the user has edited since."""
        with contextlib.suppress(Refusal):
            if (found := self._backlog.load()) != self._seen:
                self.problem = ""
                self._seen, self._taken = found, self._with_edits(found)
        return self._taken

    def _with_edits(self, found: Files) -> Files:
        """A file that is gone, or is an older commit's, has been stashed or switched away from. That is no edit."""
        backlog, taken = self._backlog, self._taken
        committed = files_at(self._git, self._git.resolve("HEAD"), backlog)
        changed = {path: content for path, content in found.items() if taken.get(path) != content}
        edits = {path: new for path, new in changed.items() if committed.get(path) != new or self._is_new_commit(path)}
        if not edits:
            return taken
        try:
            branch = read_listing(backlog, taken | edits).branch
        except Refusal as refusal:
            self.problem = str(refusal)
            self.notices.append(f"Ralph goes on with the backlog as it last read it. {refusal}")
            return taken
        return taken | edits if not taken or branch == backlog.parse(taken).branch else taken

    def _is_new_commit(self, path: Path) -> bool:
        """Whether the user has committed this file since the run began."""
        older = "".join(f"^{tip}\n" for tip in (*self._tips_at_start, self._branch.commit))
        newer = ("rev-list", "--ignore-missing", "-1", "HEAD", "--stdin", "--", f":(literal){path}")
        return bool(self._git(*newer, stdin=older))
