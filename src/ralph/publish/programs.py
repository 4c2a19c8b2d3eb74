"""Running the programs that reach a remote, git and `gh`, with a time limit and with nobody to ask."""

import os
import tempfile
from collections.abc import Callable, Mapping

from msgspec import Struct

from ralph.errors import Refusal
from ralph.process.commands import ProgramFailed, run_program
from ralph.process.runner import Command
from ralph.trackers.base import Connection
from ralph.util.masking import Secrets
from ralph.util.text import keep_end, printable
from ralph.workspace.git import QUIET_CONFIG, Git

_SECONDS = 600  # A push runs the repository's pre-push hook, which may be a test suite.
_TOKEN_VARIABLE = "RALPH_TRACKER_TOKEN"
_GIVES_THE_TOKEN = f'!f() {{ echo username=x-access-token; echo "password=${_TOKEN_VARIABLE}"; }}; f'
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "GH_PROMPT_DISABLED": "1"}


class Programs(Struct, frozen=True):
    git: Git
    stopped: Callable[[], bool]
    login: Connection | None = None  # With it, git uses the tracker's token for that site, and for no other.

    def run_git(self, *arguments: str, failure: str) -> str:
        """Stored logins are left out for the site, since git would also store the token with them."""
        helper = f"credential.{self.login.url}.helper" if self.login else ""
        options = ("-c", f"{helper}=", "-c", f"{helper}={_GIVES_THE_TOKEN}") if self.login else ()
        env = {_TOKEN_VARIABLE: self.login.token} if self.login else {}
        return self.run(self.git.program, *QUIET_CONFIG, *options, *arguments, failure=failure, env=env)

    def run(self, *argv: str, failure: str, stdin: str = "", env: Mapping[str, str | None] | None = None) -> str:
        """Gives all that the program printed, or refuses with `failure` and the program's reason.

        The output goes through a file, since `run_program` cuts and masks it, and a person's text must come back whole.
        """
        with tempfile.NamedTemporaryFile() as output:
            redirected = ("/bin/sh", "-c", 'exec "$@" > "$0"', output.name, *argv)
            command = Command(redirected, self.git.root, {**_UNATTENDED, **(env or {})}, stdin.encode())
            try:
                run_program(self.git.run_id, command, _SECONDS, self.stopped)
            except ProgramFailed as error:
                printed = keep_end(Secrets().mask(output.read().decode(errors="replace")), 1000)  # A hook's, perhaps.
                raise Refusal(f"{failure}: {error}\n{printable(printed)}".strip()) from error
            return os.fsdecode(output.read()).strip()
