"""What a coordinator and its workers share: a server's address and a git remote."""

import re
import time
from collections.abc import Sequence

from msgspec import Struct

from ralph.errors import GitError, Refusal, require_extra
from ralph.log import Log
from ralph.process.commands import CommandRunner
from ralph.process.runner import Command
from ralph.util.text import one_line
from ralph.workspace.git import NO_HOOKS, QUIET_CONFIG, Git

_RETRY_PAUSES = (0.5, 2.0)
_NO_SUCH_REF = 2


def require_cluster(address: str) -> None:
    require_extra("cluster", "temporalio", "--temporal")
    if not (port := re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)) or int(port[1]) > 65535:
        raise Refusal(f'--temporal takes HOST:PORT, such as localhost:7233, not "{address}".')


def remote_url(git: Git, remote: str) -> str:
    """The remote's address for workers. It has no credentials, since each worker has its own."""
    try:
        url = git("remote", "get-url", "--push", "--", remote)
    except GitError as error:
        advice = "Add one that workers can reach, or name another with --remote"
        raise Refusal(f'There is no git remote "{remote}" to share code through. {advice}.') from error
    if ":" not in url:
        return str((git.root / url).resolve())
    return re.sub(r"^(https?://)[^/]*@|^(\w+://[^/:@]*):[^/]*(?=@)", r"\1\2", url)


class Remote(Struct, frozen=True):
    """Pushes and fetches, with a time limit and in a way that can be stopped. A failure is tried again briefly."""

    git: Git
    name: str
    commands: CommandRunner
    log: Log
    pauses: Sequence[float] = _RETRY_PAUSES  # The seconds before each further try.

    def push(self, refspec: str, *options: str) -> None:
        own = ("--quiet", "--no-recurse-submodules", "--no-follow-tags", "--no-signed")
        self._run("push", *own, *options, "--", self.name, refspec)

    def fetch(self, refspec: str) -> None:
        own = ("--quiet", "--no-recurse-submodules", "--no-tags", "--no-write-fetch-head", "--refmap=")
        self._run("fetch", *own, "--", self.name, refspec)

    def lfs(self, verb: str, *options: str, arguments: Sequence[str] = ()) -> None:
        self._run(f"lfs {verb}", *options, "--", self.name, *arguments)

    def lacks(self, ref: str) -> bool:
        """Whether the remote answers, and has no such ref."""
        asking = self._command("ls-remote", "--exit-code", "--", self.name, ref)
        return self.commands.run(asking, self.log).exit_code == _NO_SUCH_REF

    def _command(self, *arguments: str) -> Command:
        argv = [self.git.program, *QUIET_CONFIG, *NO_HOOKS, *arguments]
        return Command(argv, self.git.root, {"GIT_TERMINAL_PROMPT": "0"})

    def _run(self, verb: str, *arguments: str) -> None:
        command, pauses = self._command(*verb.split(), *arguments), list(self.pauses)
        while (ran := self.commands.run(command, self.log)).exit_code != 0:
            if ran.exit_code is None:
                raise GitError(f"git {verb} failed: it ran past checkTimeoutMs.")
            if not pauses:
                raise GitError(f"git {verb} failed: {one_line(ran.output, 1000)}")
            time.sleep(pauses.pop(0))
