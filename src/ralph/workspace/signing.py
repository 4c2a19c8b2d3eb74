"""Trying the user's commit signing before a run, so that no work waits for it."""

from ralph.errors import Refusal
from ralph.process.commands import ProgramFailed, run_program
from ralph.process.runner import Command
from ralph.workspace.git import Git

_MOST_SECONDS = 30


def require_signing(git: Git) -> None:
    """If git signs commits here, signs one that is on no branch."""
    if not git.is_set("commit.gpgsign"):
        return
    command = Command([git.program, "commit-tree", "-S", "-m", "A trial of signing", git.empty_tree], git.root)
    try:
        run_program(git.run_id, command, min(git.time_limit.seconds, _MOST_SECONDS), git.time_limit.stopped)
    except ProgramFailed as failure:
        raise Refusal(
            f"Git signs commits here, and a trial of that failed: {failure}\n"
            "Nobody can type a passphrase during a run. Unlock the key for long enough, with gpg-agent or ssh-add, "
            "or run `git config commit.gpgsign false`."
        ) from failure
