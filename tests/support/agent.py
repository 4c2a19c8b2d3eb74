"""What a scripted agent has at hand. A test gives the body, which runs as a real process.

The body sees `prompt`, `task`, `round`, `attempt`, `phase` and `call` (the number of this call, from 1).
It also sees `outside`, a folder that is not in the project. This file starts thousands of times, and `json`, `pathlib`
and `subprocess` would triple the time that takes, so they are imported only for a body that names them.
"""

import _json
import fcntl
import os
import sys
import time

with open(sys.argv[1]) as _file:
    _body = _file.read()
_outside = os.path.dirname(sys.argv[1])
if "json." in _body or "edit_prd" in _body:
    import json
if "subprocess" in _body:
    import subprocess  # noqa: F401
if "Path" in _body or "outside" in _body:
    from pathlib import Path

    outside = Path(_outside)

prompt = sys.stdin.buffer.read().decode()
task = os.environ.get("RALPH_TASK_ID")
round = int(os.environ.get("RALPH_ROUND", 0))
attempt = int(os.environ.get("RALPH_ATTEMPT", 0))
phase = os.environ.get("RALPH_PHASE")
_encode = _json.make_encoder(None, None, _json.encode_basestring_ascii, None, ": ", ", ", False, False, True)


def _dumps(value):
    return "".join(_encode(value, 0))


with open(f"{_outside}/calls.jsonl", "a") as _calls:
    fcntl.flock(_calls, fcntl.LOCK_EX)
    with open(f"{_outside}/call-count", "ab") as _count:
        _count.write(b".")
        call = _count.tell()
    _env = {name: value for name, value in os.environ.items() if name.startswith("RALPH_")}
    _facts = {"task": task, "round": round, "attempt": attempt, "phase": phase, "cwd": os.getcwd()}
    _calls.write(_dumps({"prompt": prompt, "env": _env, "argv": sys.argv[2:], **_facts}) + "\n")


def write(name, text="x\n"):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "w") as file:
        file.write(text)


def sh(command):
    silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    shell = os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ, file_actions=silent, setsigdef=[13])  # SIGPIPE
    if status := os.waitpid(shell, 0)[1]:
        raise RuntimeError(f"{command} ended with the status {status}")


def emit(value):
    print(_dumps(value), flush=True)


def report(status, **fields):
    value = {"status": status, "summary": f"{status} in call {call}"} | fields
    if "--output-format" in sys.argv:  # Started as Claude Code.
        tokens = {"inputTokens": 1000, "outputTokens": 100, "cacheCreationInputTokens": 0, "cacheReadInputTokens": 0}
        usage = {"modelUsage": {"model": tokens}, "total_cost_usd": float(os.environ.get("COST", 0.01))}
        emit({"type": "result", "subtype": "success", "is_error": False, "result": _dumps(value), **usage})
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
    with open(name) as file:
        prd = json.load(file)
    change(prd["userStories"])
    write(name, _dumps(prd))


def signal_test(name="reached"):
    write(f"{_outside}/{name}", "")


def wait_for_test(name="go"):
    while not os.path.exists(f"{_outside}/{name}"):
        time.sleep(0.01)


def hang():
    signal_test()
    time.sleep(600)


exec(compile(_body, "agent body", "exec"))
