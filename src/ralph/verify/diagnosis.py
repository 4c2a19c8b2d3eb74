"""What kind of failure this is, and what the next attempt should do about it."""

import re
from collections.abc import Sequence

from ralph.outcomes import Failed

# The first match wins, so causes come before the symptoms that they produce.
_SIGNS = {
    "timeout": r"ran past checkTimeoutMs",
    "dependency": r"ModuleNotFoundError|No module named|Cannot find (module|package)|command not found|: not found"
    r"|ERESOLVE|No matching distribution|unresolved import|no required module",
    "permission": r"Permission denied|EACCES|EPERM|Operation not permitted|Read-only file system",
    "network": r"ECONNREFUSED|ECONNRESET|ENOTFOUND|ETIMEDOUT|Connection (refused|reset)|Could not resolve host",
    "type": r"error TS\d+|\bmypy\b|\bpyright\b|\btsc\b|type-?check|mismatched types|Incompatible types",
    "lint": r"\b(ruff|eslint|flake8|pylint|clippy|prettier|biome|lint)\b",
    "build": r"SyntaxError|could not compile|compil\w+ (error|failed)|build failed|undefined reference"
    r"|check `[^`]*\bbuild\b",
    "test": r"test|assert|\bFAIL|\bspec\b|expect",
}
_ADVICE = {
    "test": "Run the check, read its first failure, and mend the code that it points to. Do not weaken the test.",
    "type": "Run the type checker and correct the types at their source, without casts or ignore comments.",
    "lint": "Run the linter and mend each finding, without turning its rules off.",
    "build": "Get the project to build first: start with the first error, as the rest may follow from it.",
    "dependency": "Something is not installed or not importable. Check its name, and declare it as the project does.",
    "network": "A connection failed. Do without that service, or report blocked if you cannot.",
    "permission": "Access was refused. Stay inside the project, or report blocked and say which right is needed.",
    "timeout": "Avoid long or endless commands, and take a smaller step: report continue once a part is done.",
    "stuck": "Something waited for ever. Do not run watchers, servers or interactive commands in the foreground.",
    "tampered": "Leave existing tests and protected files in place, and make the code satisfy them.",
    "tests": "Make the code satisfy the original tests, and put them back. If the task does require changing them, "
    "list each file in `testChanges` with the reason, and likewise a file of code that leaves fewer tests to run. "
    "If a test contradicts the task, report blocked.",
    "report": "See what is already done in the tree, and end your final message with the JSON report as specified.",
    "review": "Mend each finding of the reviewer, and check the other criteria again yourself.",
    "conflict": "Other work has landed first. Make the two fit, and keep what each of them does.",
    "other": "Reproduce the failure, find its cause, and go on from the files as they are now.",
}


def category_of(failure: Failed) -> str:
    if failure.type not in ("checks", "error"):
        return failure.type
    details = re.sub(r"check `[^`]*(&&|;)[^`]*`", "", failure.details)  # It is not known which of those failed.
    found = (name for name, sign in _SIGNS.items() if re.search(sign, details, re.I))
    return next(found, "other")


def suggestion_for(failure: Failed, earlier: Sequence[Failed]) -> str:
    category = category_of(failure)
    repeats = sum(category_of(other) == category for other in earlier)
    again = f" This kind of failure has now happened {repeats + 1} times: take a different approach."
    return _ADVICE[category] + (again if repeats else "")
