"""progress.txt: a log that Ralph only appends to, and the part of it that prompts carry."""

import re
from collections.abc import Sequence
from datetime import datetime

from ralph.report import Report
from ralph.task import Task
from ralph.util.files import without_bom
from ralph.util.text import keep_end, keep_start, listed, one_line

NAME = "progress.txt"
MAX_PROMPT_CHARS = 6000
FRESH = b"# Ralph Progress Log\n\n## Codebase Patterns\n\n---\n"
_LATEST_ENTRIES = 5
_PATTERNS = re.compile(r"^## Codebase Patterns[ \t]*\n(.*?)(?=^## |^---|\Z)", re.M | re.S)


def with_entry(log: bytes, task: Task, report: Report, files: Sequence[str]) -> bytes:
    lines = [
        f"- {task.title}: {one_line(report.summary, 2000)}",
        f"- Files changed: {one_line(listed(list(files), 30), 2000) or 'none'}",
        *(["- Learnings:"] if report.learnings else []),
        *(f"  - {one_line(learning, 1000)}" for learning in report.learnings),
    ]
    return _appended(log, one_line(task.id), lines)


def with_rejection(log: bytes, task: Task, why: str, *, taken_out: bool) -> bytes:
    """Tells later agents that an earlier entry no longer holds."""
    fate = "its code is taken out" if taken_out else "its code stays for now"
    lines = [f"- {task.title}: the user rejected this work, and {fate}. {one_line(why, 2000)}".rstrip()]
    return _appended(log, f"{one_line(task.id)} is open again", lines)


def _appended(log: bytes, heading: str, entry: list[str]) -> bytes:
    lines = [f"## {datetime.now():%Y-%m-%d %H:%M} - {heading}", *entry, "---", ""]
    log = log or FRESH
    line_end = "\r\n" if b"\r\n" in log[:4096] else "\n"
    gap = line_end if log.endswith(b"\n") else line_end * 2
    return log + (gap + line_end.join(lines)).encode()


def excerpt(log: bytes) -> str:
    """The patterns from the top, and the latest entries, within the cap."""
    top, end = _text(log[:50_000]), _text(log[-50_000:])
    found = _PATTERNS.search(top)
    patterns = f"### Codebase Patterns\n{found[1].strip()}" if found and found[1].strip() else ""
    patterns = keep_start(patterns, MAX_PROMPT_CHARS * 2 // 3)
    entries = re.split(r"^(?=## )", _PATTERNS.sub("", end), flags=re.M)
    latest = [entry for entry in entries[-_LATEST_ENTRIES:] if not entry.startswith("# Ralph Progress Log")]
    recent = re.sub(r"^## ", "### ", "".join(latest), flags=re.M).strip()
    return f"{patterns}\n\n{keep_end(recent, MAX_PROMPT_CHARS - len(patterns) - 2)}".strip()


def only_gained(before: bytes, after: bytes) -> bool:
    """Whether every line is still there, in order. The patterns at the top may be rewritten."""
    if after.startswith(before):
        return True
    old, new = (_PATTERNS.sub("", _text(log)) for log in (before, after))
    remaining = iter(new.splitlines())
    return bool(after) and all(line in remaining for line in old.splitlines() if line.strip())


def merged(log: bytes, other: bytes) -> bytes:
    """The log, followed by whatever only the other one has: whole entries, and single lines elsewhere."""
    if other.startswith(log):
        return other
    known = {line.strip() for line in (*log.splitlines(), *FRESH.splitlines())}
    added: list[bytes] = []
    for entry in re.split(rb"^(?=## )", other, flags=re.M):
        lines = entry.splitlines(keepends=True)
        is_new = entry.startswith(b"## ") and lines[0].strip() not in known
        added += lines if is_new else [line for line in lines if line.strip() not in known]
    return log + (b"\n" if added and not log.endswith(b"\n") else b"") + b"".join(added)


def _text(log: bytes) -> str:
    return without_bom(log.decode(errors="replace")).replace("\r\n", "\n")
