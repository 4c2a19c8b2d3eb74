"""Shell scripts that fail as each agent's program does. `tests/real` confirms these shapes with the real ones."""

import json
import shlex
from dataclasses import dataclass

from tests.agents import test_claude, test_codex, test_gemini, test_opencode


@dataclass(frozen=True)
class Failure:
    message: str
    status: int | None = 400  # None if the program dies with no word in its stream.
    after_work: bool = False


def script(agent: str, failure: Failure) -> str:
    """Notes each call in the file `$CALLS`."""
    work, error = _streams(agent, failure.message, failure.status)
    records = [*(work if failure.after_work else []), *(error if failure.status else [])]
    lines = [f"printf '%s\\n' {shlex.quote(json.dumps(record))}" for record in records]
    said = [] if error and failure.status else [f"echo {shlex.quote(failure.message)} >&2"]
    exit_code = failure.status % 256 if agent == "gemini" and failure.status else 1
    return "\n".join(['test "$1" = --version && exit', 'printf . >> "$CALLS"', *lines, *said, f"exit {exit_code}"])


def _streams(agent, message, status):
    """The records of some work, and those of the error."""
    match agent:
        case "claude":
            label = {401: "authentication_failed", 429: "rate_limit", 500: "server_error"}.get(status, "unknown")
            error = {"type": "result", "subtype": "success", "is_error": True, "api_error_status": status}
            return [test_claude.TOOL_USE], [
                test_claude.api_error(label, message, status)[0],
                error | {"result": message},
            ]
        case "codex":
            error = {"message": f"unexpected status {status}: {message}"}
            return [test_codex.COMMAND], [{"type": "turn.failed", "error": error}]
        case "opencode":
            return [test_opencode.bash()], [test_opencode.error("APIError", message=message, statusCode=status)]
        case "gemini":
            error = {"type": "result", "status": "error", "error": {"message": f"[API Error: {message}]"}}
            return test_gemini.shell(), [error]
        case "amp":
            return [test_claude.TOOL_USE], [{"type": "result", "is_error": True, "error": message}]
    return [], []
