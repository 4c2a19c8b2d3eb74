"""Reading back what Ralph recorded of a benchmark's run."""

import json
import subprocess
from typing import Any

from benchmarks.scratch import RALPH, Scratch


def events(scratch: Scratch, *flags: str) -> list[dict[str, Any]]:
    output = subprocess.check_output([*RALPH, "log", "--json", *flags], cwd=scratch.path, env=scratch.env)
    return json.loads(output)["events"]
