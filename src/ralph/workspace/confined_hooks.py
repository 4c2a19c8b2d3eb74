"""Running a repository's hooks in the sandbox while git itself, which may need to sign, stays outside.

Hooks stage files, so they need a git folder that takes writes. They get a copy: the real one's
entries are mounted in it, and only the index and the commit message are copied back.
"""

import contextlib
import os
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ralph.log import Log
from ralph.process.sandbox import Sandbox, SandboxMounts, remove_links_leading_out
from ralph.workspace.git import Git
from ralph.workspace.hooks import commit_hooks

_COPIED = ("index", "COMMIT_EDITMSG")
_SHARED = ("objects", "refs", "logs")
_SCRIPT = """#!/bin/sh
for name in {copied}; do
    rm -rf {copy}/$name
    [ ! -f {real}/$name ] || cp -p {real}/$name {copy}/$name || exit
done
{confined} "$@"
status=$?
for name in {copied}; do
    [ -L {copy}/$name ] || [ ! -f {copy}/$name ] ||
        {{ cp -p {copy}/$name {real}/$name.ralph && mv {real}/$name.ralph {real}/$name; }} || exit
done
exit $status
"""


@contextlib.contextmanager
def confined_hooks(git: Git, sandbox: Sandbox, mounts: SandboxMounts, log: Log) -> Iterator[Path]:
    """A folder to use as `core.hooksPath`."""
    (git.common_directory / "packed-refs").touch()  # Or refs could be packed into the copy, and lost.
    with tempfile.TemporaryDirectory(prefix="ralph-hooks-") as scratch, sandbox.network(log) as network:
        wrappers, copy = Path(scratch, "hooks"), Path(scratch, "git")
        wrappers.mkdir()
        copy.mkdir()
        extra = ["--bind", str(copy), str(git.directory)]
        for entry in git.directory.iterdir():
            if entry.name not in _COPIED and entry.suffix != ".lock":
                extra += ["--ro-bind-try", str(entry), str(entry)]
        for name in _SHARED:
            extra += ["--bind-try", *[str(git.common_directory / name)] * 2]
        for hook in commit_hooks(git):
            confined = shlex.join([*sandbox.prefix(mounts, [str(hook)], network, extra), "/usr/bin/env", str(hook)])
            folders = {"copy": shlex.quote(str(copy)), "real": shlex.quote(str(git.directory))}
            script = _SCRIPT.format(copied=" ".join(_COPIED), confined=confined, **folders)
            (wrappers / hook.name).write_bytes(os.fsencode(script))
            (wrappers / hook.name).chmod(0o700)
        try:
            yield wrappers
        finally:
            remove_links_leading_out(mounts)
