"""A workflow's own process. Narration leaves as JSON lines on what was stdout, and the ending in a file."""

import asyncio
import contextlib
import inspect
import os
import pickle
import sys
import traceback
from pathlib import Path
from types import ModuleType

from ralph.errors import Refusal
from ralph.jobs.supervisor import Ending
from ralph.process.runner import Runner
from ralph.workflow import steps
from ralph.workflow.pool import AgentPool
from ralph.workflow.script import NEEDS_MAIN, Script, as_json
from ralph.workspace.private_file_search import mask_users_keys


def _run(script: Script, pool: AgentPool) -> Ending:
    try:
        value = _call_main(script)
    except BaseException as error:  # Even `sys.exit` is the script's failure to return a value.
        pool.shut_down()
        return Ending("failed", _describe_error(error, script))
    summary = pool.shut_down()
    try:
        result = f"{as_json(value)}\n"
    except (TypeError, ValueError, RecursionError) as error:
        return Ending("failed", f"The workflow returned something that is not JSON: {error}.")
    if halt := pool.halt:
        cause = f"The workflow reached its {halt.reason}." if halt.status == "limit" else halt.reason
        return Ending("failed", cause, result)
    return Ending("completed", summary, result)


def _call_main(script: Script) -> object:
    module = sys.modules["__workflow__"] = ModuleType("__workflow__")
    module.__file__ = str(script.path)
    sys.path.insert(0, str(script.path.parent))
    sys.dont_write_bytecode = True  # Importing a module beside the script must leave no __pycache__ in the project.
    exec(script.compile(), vars(module))
    if not inspect.iscoroutinefunction(main := getattr(module, "main", None)):
        raise Refusal(f"The workflow {script.path.name} {NEEDS_MAIN}.")
    return asyncio.run(main(script.args))


def _describe_error(error: BaseException, script: Script) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(script.path)]
    place = f" ({script.path.name}, line {lines[-1]})" if lines else ""
    if isinstance(error, Refusal):
        return f"{error}{place}"
    return f"The workflow raised {type(error).__name__}{f': {error}' if str(error) else ''}{place}"


def _serve(script: Script, name: str, owner: str, logs: Path, ending_file: Path) -> None:
    narration = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the script prints is narration too, and cannot garble the rest.
    sys.stdout = sys.stderr
    mask_users_keys(script.folder)
    with contextlib.closing(Runner(f"{owner}/agents")) as runner:
        steps.pool = AgentPool(script, name, runner, logs, narration)
        ending_file.write_bytes(pickle.dumps(_run(script, steps.pool)))
    sys.stderr.flush()
    os._exit(0)  # A thread that the script left running must not hold the workflow open.


if __name__ == "__main__":
    _serve(*pickle.load(sys.stdin.buffer))
