"""`--pr`: pushing the run's branch, and opening a pull request with the report through `gh`."""

import re
import shutil
from collections.abc import Callable

import msgspec

from ralph import events
from ralph.errors import GitError, Refusal
from ralph.events import Result
from ralph.process.commands import ProgramFailed, run_program
from ralph.process.runner import Command
from ralph.store.runs import StoredRun
from ralph.util.masking import Secrets, map_strings
from ralph.util.text import count, keep_start, one_line
from ralph.workspace.git import QUIET_CONFIG, Git

_STEP_SECONDS = 600  # A push runs the repository's pre-push hook, which may be a test suite.
_BODY_CHARS = 60_000  # GitHub takes 65,536.
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1"}
_MENTION_OR_ISSUE = re.compile(r"((?<!\w)@(?=\w)|#(?=\d))")


def require_pull_request(git: Git, *, commits: bool) -> None:
    if not commits:
        raise Refusal("--pr needs commits to push: add --commit.")
    if not shutil.which("gh"):
        raise Refusal("--pr needs `gh`, GitHub's command line. Install it, and run `gh auth login`.")
    _remote(git)


def open_pull_request(git: Git, run: StoredRun, result: Result, stopped: Callable[[], bool]) -> Result:
    """Pushes and opens a pull request, if there is work for one. Returns the result with how that went added."""
    if result.status == "cancelled":
        outcome = "Nothing was pushed, since the run was stopped."
    elif result.status != "complete" and not any(ended.commit for ended in run.events(events.RoundEnded)):
        outcome = "Nothing was pushed, since the run made no commit."
    else:
        try:
            outcome = f"Pull request: {_PullRequest(git, run, result, stopped).open()}"
        except (ProgramFailed, GitError, Refusal) as failure:
            outcome = f"No pull request was opened: {failure}\nThe commits are safe, and `ralph report` gives its text."
    lines = [one_line(line, 600) for line in Secrets().mask(outcome).splitlines() if line.strip()]
    return msgspec.structs.replace(result, message="\n".join([result.message, "", *lines]))


def _remote(git: Git) -> str:
    remotes = git("remote").splitlines()
    if "origin" not in remotes and len(remotes) != 1:
        raise Refusal("--pr needs a remote to push to: `git remote add origin URL`.")
    return "origin" if "origin" in remotes else remotes[0]


class _PullRequest:
    def __init__(self, git: Git, run: StoredRun, result: Result, stopped: Callable[[], bool]) -> None:
        self._git = git
        self._run = run
        self._result = msgspec.convert(map_strings(Secrets().mask, msgspec.to_builtins(result)), Result)
        self._stopped = stopped

    def open(self) -> str:
        """Pushes, then opens the pull request or comments on an existing one. Returns its address."""
        head, body = self._push(), self._body()
        draft = [] if self._result.status == "complete" else ["--draft"]
        create = ["gh", "pr", "create", f"--head={head}", f"--title={self._title()}", "--body-file=-", *draft]
        try:
            return self._step(*create, stdin=body).rpartition("\n")[2]
        except ProgramFailed as failure:
            if not (existing := re.search(r"already exists:\s*(\S+)", str(failure))):
                raise ProgramFailed(f"{head} is pushed, but `gh` failed: {failure}") from failure
        self._step("gh", "pr", "comment", existing[1], "--body-file=-", stdin=body)
        return f"{existing[1]} (it was open already, so the report is a comment)"

    def _push(self) -> str:
        """Pushes the branch, and returns its name on the remote. The default branch is never pushed to."""
        remote, branch = _remote(self._git), f"refs/heads/{self._result.branch}"
        git = (self._git.program, *QUIET_CONFIG)
        try:
            is_default = f"ref: {branch}\tHEAD" in self._step(*git, "ls-remote", "--symref", "--", remote, "HEAD")
            target = f"refs/heads/ralph/{self._run.id}" if is_default else branch
            self._step(*git, "push", "--no-follow-tags", "--recurse-submodules=no", "--", remote, f"{branch}:{target}")
        except ProgramFailed as failure:
            raise ProgramFailed(f"the push to {remote} failed: {failure}") from failure
        return target.removeprefix("refs/heads/")

    def _title(self) -> str:
        titles = [task.title for task in self._run.events(events.TaskDone)] or [self._run.label]
        return one_line(titles[0], 100) + (f", and {count(len(titles) - 1, 'more task')}" if titles[1:] else "")

    def _body(self) -> str:
        from ralph.publish.run_report import as_markdown  # Only a run with --pr pays for importing the parser.

        # A word joiner keeps an agent's words from notifying people or closing issues.
        return keep_start(_MENTION_OR_ISSUE.sub("\\1\u2060", as_markdown(self._run)), _BODY_CHARS)

    def _step(self, *argv: str, stdin: str = "") -> str:
        command = Command(argv, self._git.root, _NO_PROMPTS, stdin.encode())
        return run_program(self._run.id, command, _STEP_SECONDS, self._stopped)
