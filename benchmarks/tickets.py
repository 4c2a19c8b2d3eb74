"""Times `ralph ticket ready` over 5,000 tickets, as a whole process. Exits 1 if it takes a second or more.

There are 5 samples.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TICKETS = 5_000
RUNS = 5
TARGET_SECONDS = 1.0

TICKET = """\
---
id: bench-{number:04}
status: {status}
deps: [{deps}]
links: []
created: 2026-01-01T{number_as_time}Z
type: task
priority: {priority}
assignee: Sam Doe
tags: [api, backend]
---
# Ticket {number}: handle one more case

{description}

## Acceptance Criteria

- The case is handled
- A test covers it
"""


def write_tickets(folder: Path) -> int:
    """Returns how many of them are ready."""
    dice = random.Random(0)
    closed, ready = set(), 0
    for number in range(TICKETS):
        status = dice.choice(["open", "open", "in_progress", "closed"])
        deps = dice.sample(range(number), min(number, dice.randrange(4)))
        if status == "closed":
            closed.add(number)
        elif closed.issuperset(deps):
            ready += 1
        text = TICKET.format(
            number=number,
            status=status,
            deps=", ".join(f"bench-{dep:04}" for dep in deps),
            number_as_time=time.strftime("%H:%M:%S", time.gmtime(number)),
            priority=dice.randrange(5),
            description="A sentence about what is wanted. " * 12,
        )
        (folder / f"bench-{number:04}.md").write_text(text)
    return ready


def time_ready(folder: Path, expected: int) -> float:
    command = [sys.executable, "-m", "ralph", "ticket", "ready"]
    start = time.perf_counter()
    result = subprocess.run(command, env=os.environ | {"TICKETS_DIR": str(folder)}, capture_output=True, check=True)
    seconds = time.perf_counter() - start
    if (listed := len(result.stdout.splitlines())) != expected:
        sys.exit(f"{listed} tickets were listed, but {expected} are ready")
    return seconds


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        expected = write_tickets(Path(folder))
        median = statistics.median(time_ready(Path(folder), expected) for _ in range(RUNS))
    print(f"ticket ready, {TICKETS:,} tickets: {median:.2f} s (median of {RUNS}; target {TARGET_SECONDS:g} s)")
    return int(median >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
