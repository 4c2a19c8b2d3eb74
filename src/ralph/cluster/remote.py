"""What a coordinator and its workers share: a server's address and a git remote."""

import re

from ralph.errors import GitError, Refusal, require_extra
from ralph.log import Log
from ralph.process.commands import CommandRunner
from ralph.process.runner import Command
from ralph.util.text import one_line
from ralph.workspace.git import NO_HOOKS, QUIET_CONFIG, Git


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


def transfer(git: Git, commands: CommandRunner, log: Log, verb: str, *arguments: str) -> None:
    """Pushes or fetches, with a time limit and in a way that can be stopped."""
    own = {"push": ("--no-follow-tags", "--no-signed"), "fetch": ("--no-tags", "--no-write-fetch-head")}[verb]
    argv = [git.program, *QUIET_CONFIG, *NO_HOOKS, verb, "--quiet", "--no-recurse-submodules", *own, *arguments]
    exit_code, output, _ = commands.run(Command(argv, git.root, {"GIT_TERMINAL_PROMPT": "0"}), log)
    if exit_code != 0:
        raise GitError(f"git {verb} failed: {one_line(output, 500) or 'it ran past checkTimeoutMs'}")
