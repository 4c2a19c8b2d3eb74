"""Make one change in many files, a fresh agent for each, and check each file as soon as it is done.

    ralph workflow examples/migrate_files.py --args '{
      "files": "tests/*.py", "change": "Replace unittest with pytest.", "check": "pytest -q \\"$1\\""}'

`files` is a git pathspec. `check` is a shell command that gets the file as $1. A file that fails it
gets one more agent, which is told what failed.
"""

import asyncio
import json
import os
import subprocess

from ralph.workflow import agent, log, phase, pipeline


async def main(args):
    if missing := [key for key in ("files", "change", "check") if key not in args]:
        raise ValueError(f"--args needs {', '.join(missing)}")
    listing = os.fsdecode(subprocess.check_output(["git", "ls-files", "-z", "--", args["files"]]))
    files = listing.split("\0")[:-1]
    change, check = args["change"], args["check"]
    checking = asyncio.Semaphore(os.cpu_count() or 1)

    async def edit(file, setback=""):
        prompt = f"Make this change in the file {json.dumps(file)}, and edit no other.\n\n{change}{setback}"
        return None if await agent(prompt, label=file) is None else file

    async def complaint_about(file):
        async with checking:
            command = ["sh", "-c", check, "sh", file]
            done = await asyncio.to_thread(subprocess.run, command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return (
            done.returncode
            and f"It exited with code {done.returncode}:\n{done.stdout.decode(errors='replace')[-4000:]}"
        )

    async def verify(file):
        if complaint := await complaint_about(file):
            log(f"{file} fails the check")
            setback = f"\n\nAn earlier attempt fails the check `{check}`. {complaint}"
            if not await edit(file, setback) or await complaint_about(file):
                return None
        return file

    phase(f"Migrate {len(files)} files")
    migrated = await pipeline(files, edit, verify)
    return {
        "migrated": [file for file in migrated if file],
        "failed": [file for file, done in zip(files, migrated, strict=True) if not done],
    }
