"""What a coordinator and its workers share: a server's address and a git remote."""

import re

from ralph.errors import Refusal, require_extra
from ralph.log import Log
from ralph.process.runner import Command
from ralph.util.text import one_line
from ralph.verify.checks import Shell
from ralph.workspace.git import NO_HOOKS, QUIET_CONFIG, Git, GitError


def require_cluster(address: str) -> None:
    require_extra("cluster", "temporalio", "--temporal")
    if not (port := re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)) or int(port[1]) > 65535:
        raise Refusal(f'--temporal takes HOST:PORT, such as localhost:7233, not "{address}".')


def remote_url(git: Git, remote: str) -> str:
    """As workers are told it: without credentials, since each has its own."""
    try:
        url = git("remote", "get-url", "--push", "--", remote)
    except GitError as error:
        advice = "Add one that workers can reach, or name another with --remote"
        raise Refusal(f'There is no git remote "{remote}" to share code through. {advice}.') from error
    if ":" not in url:
        return str((git.root / url).resolve())
    return re.sub(r"^(https?://)[^/]*@|^(\w+://[^/:@]*):[^/]*(?=@)", r"\1\2", url)


def transfer(git: Git, shell: Shell, log: Log, verb: str, *arguments: str) -> None:
    """A push or a fetch. It goes through the shell so that it has a time limit, and can be stopped."""
    own = {"push": ("--no-follow-tags", "--no-signed"), "fetch": ("--no-tags", "--no-write-fetch-head")}[verb]
    argv = [git.program, *QUIET_CONFIG, *NO_HOOKS, verb, "--quiet", "--no-recurse-submodules", *own, *arguments]
    exit_code, output = shell.run(Command(argv, git.root, {"GIT_TERMINAL_PROMPT": "0"}), log)
    if exit_code != 0:
        raise GitError(f"git {verb} failed: {one_line(output, 500) or 'it ran past checkTimeoutMs'}")
