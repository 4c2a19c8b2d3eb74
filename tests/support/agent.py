"""What a scripted agent has at hand. A test gives the body, which runs as a real process.

The body sees `prompt`, `task`, `round`, `attempt`, `phase` and `call` (the number of this call, from 1).
"""

import fcntl
import json
import os
import subprocess
import sys
import time
from pathlib import Path

prompt = sys.stdin.buffer.read().decode()
task = os.environ.get("RALPH_TASK_ID")
round = int(os.environ.get("RALPH_ROUND", 0))
attempt = int(os.environ.get("RALPH_ATTEMPT", 0))
phase = os.environ.get("RALPH_PHASE")
outside = Path(sys.argv[1]).parent  # A folder that is not in the project.

with (outside / "calls.jsonl").open("a+") as _calls:
    fcntl.flock(_calls, fcntl.LOCK_EX)
    with (outside / "call-count").open("ab") as _count:
        _count.write(b".")
        call = _count.tell()
    _env = {name: value for name, value in os.environ.items() if name.startswith("RALPH_")}
    _facts = {"task": task, "round": round, "attempt": attempt, "phase": phase, "cwd": str(Path.cwd())}
    _calls.write(json.dumps({"prompt": prompt, "env": _env, "argv": sys.argv[2:], **_facts}) + "\n")


def write(name, text="x\n"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def sh(command):
    subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL)


def emit(value):
    print(json.dumps(value), flush=True)


def report(status, **fields):
    value = {"status": status, "summary": f"{status} in call {call}"} | fields
    if "--output-format" in sys.argv:  # Started as Claude Code.
        tokens = {"inputTokens": 1000, "outputTokens": 100, "cacheCreationInputTokens": 0, "cacheReadInputTokens": 0}
        usage = {"modelUsage": {"model": tokens}, "total_cost_usd": float(os.environ.get("COST", 0.01))}
        emit({"type": "result", "subtype": "success", "is_error": False, "result": json.dumps(value), **usage})
    else:
        emit(value)


def complete(**fields):
    report("complete", **{"evidence": ["looked"]} | fields)


def carry_on(**fields):
    report("continue", **{"nextSteps": ["more"]} | fields)


def blocked(blocker="a password"):
    report("blocked", blocker=blocker)


def work():
    write(f"{task}.txt", f"{task}\n")
    complete()


def provider_fails(status, error, text, resets_in=None):
    """As Claude Code reports it."""
    if resets_in is not None:
        emit(
            {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": time.time() + resets_in}}
        )
    emit({"type": "assistant", "error": error, "message": {"content": [{"type": "text", "text": text}]}})
    emit({"type": "result", "subtype": "success", "is_error": True, "api_error_status": status, "result": text})
    sys.exit(1)


def edit_prd(change, name="prd.json"):
    prd = json.loads(Path(name).read_text())
    change(prd["userStories"])
    Path(name).write_text(json.dumps(prd))


def signal_test(name="reached"):
    (outside / name).touch()


def wait_for_test(name="go"):
    while not (outside / name).exists():
        time.sleep(0.01)


def hang():
    signal_test()
    time.sleep(600)


exec(compile(Path(sys.argv[1]).read_text(), "agent body", "exec"))
