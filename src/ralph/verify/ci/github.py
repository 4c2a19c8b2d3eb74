"""The steps of a GitHub Actions workflow that judge a change, as shell scripts."""

import itertools
import re
import shlex
from collections.abc import Iterator

from ralph.errors import Refusal
from ralph.verify.ci.shell import with_variables
from ralph.verify.ci.steps import Step, at, items, mapping, text, texts

# What each action runs. `{name|default}` is one of its inputs.
_ACTIONS = {
    "actions-rs/cargo": "cargo {command|} {args|}",
    "actions-rs/clippy-check": "cargo clippy {args|}",
    "astral-sh/ruff-action": "ruff {args|check} {src|.}",
    "chartboost/ruff-action": "ruff {args|check} {src|.}",
    "dominikh/staticcheck-action": "staticcheck ./...",
    "golangci/golangci-lint-action": "golangci-lint run {args|}",
    "gradle/gradle-build-action": "./gradlew {arguments|}",
    "j178/prek-action": "prek run {extra-args|--all-files}",
    "jakebailey/pyright-action": "pyright {extra-args|}",
    "nick-fields/retry": "{command|}",
    "pre-commit/action": "pre-commit run {extra_args|--all-files}",
    "psf/black": "black {options|--check --diff} {src|.}",
    "py-actions/flake8": "flake8 {args|} {path|.}",
    "reactivecircus/android-emulator-runner": "{script|}",
}
_ON_A_CHANGE = {"push", "pull_request", "pull_request_target", "merge_group", "workflow_call"}
_ONLY_ELSEWHERE = re.compile(r"(==\s*|(?<!!)\b(startsWith|contains)\([^,]*,\s*)'(windows|macos)", re.I)
_EXPRESSION = re.compile(r"\$\{\{([^{}]*)\}\}")
_LONGEST_VALUE = 1000
_MOST_COMBINATIONS = 256  # GitHub's own limit.


def github_steps(workflow: dict[str, object]) -> Iterator[Step]:
    if not (jobs := mapping(workflow.get("jobs"))):
        raise Refusal("it has no jobs")
    for job in map(mapping, jobs.values()) if _runs_on_a_change(workflow.get("on", "push")) else ():
        defaults = mapping(at(workflow, "defaults", "run")) | mapping(at(job, "defaults", "run"))
        for matrix in itertools.islice(_combinations(at(job, "strategy", "matrix")), _MOST_COMBINATIONS):
            values = {"matrix": matrix, "github": {"workspace": "."}}
            for step in map(mapping, items(job.get("steps"))):
                yield _step(defaults | step, job, mapping(workflow.get("env")), values)


def _runs_on_a_change(triggers: object) -> bool:
    """Whether it runs for commits, and not just for tags, on a timetable or by hand."""
    events = set(mapping(triggers) or map(text, items(triggers)))
    if mapping(at(triggers, "push")).keys() & {"tags", "branches", "branches-ignore"} == {"tags"}:
        events.remove("push")
    return not events.isdisjoint(_ON_A_CHANGE)


def _combinations(matrix: object) -> Iterator[object]:
    """The first combination, and then each other value once. All of them could be thousands."""
    if text(matrix):  # An expression makes it, so its values are unknown.
        yield matrix
        return
    axes = {key: items(value) for key, value in mapping(matrix).items() if key != "exclude"}
    included = [mapping(entry) for entry in axes.pop("include", [])]
    first = {key: values[0] for key, values in axes.items() if values}
    others = (first | {key: value} for key, values in axes.items() for value in values[1:])
    for base in itertools.chain([first], others) if first or not included else ():
        fitting = (entry for entry in included if all(text(entry[k]) == text(base[k]) for k in entry.keys() & base))
        yield base | {key: value for entry in fitting for key, value in entry.items()}
    yield from (first | entry for entry in included)


def _step(step: dict[str, object], job: dict[str, object], env: dict[str, object], values: dict[str, object]) -> Step:
    """The step with its expressions and variables filled in. Its script is empty if it would not judge work here."""
    every_env = {"GITHUB_WORKSPACE": "."} | env | mapping(job.get("env")) | mapping(step.get("env"))
    variables = {name: _filled(value, values) for name, value in texts(every_env)}
    values = values | {"env": variables}
    for part in (job, step):
        may_fail = _filled(text(part.get("continue-on-error")), values).lower() == "true"
        if may_fail or _ONLY_ELSEWHERE.search(text(part.get("if"))):
            return Step("")
    is_shell = re.match(r"(ba)?sh\b", text(step.get("shell")) or "sh") or "run" not in step
    if not is_shell or "windows" in _filled(text(job.get("runs-on")), values).lower():
        return Step("")
    own = {name: variables[name] for name, _ in texts(step.get("env"))}
    exports = [f"export {name}={shlex.quote(value)}" for name, value in own.items() if value and "$" not in value]
    script = with_variables(_filled(text(step.get("run")) or _action(step), values), variables)
    folder = text(at(step, "with", "working-directory")) if "uses" in step else text(step.get("working-directory"))
    return Step("\n".join([*exports, script]), _filled(folder, values))


def _action(step: dict[str, object]) -> str:
    template = _ACTIONS.get(text(step.get("uses")).partition("@")[0].lower(), "")
    return re.sub(r"\{(.*?)\|(.*?)\}", lambda found: text(at(step, "with", found[1])).strip() or found[2], template)


def _filled(template: str, values: dict[str, object]) -> str:
    """Fills in the expressions that are a matrix value, a variable, a string, or a choice of those with `||`."""

    def value_of(expression: re.Match[str]) -> str:
        for term in map(str.strip, expression[1].split("||")):
            if literal := re.fullmatch(r"'([^']*)'", term):
                return literal[1]
            value = at(values, *term.split("."))
            if value is None and re.fullmatch(r"matrix\.[\w.-]+", term) and isinstance(values["matrix"], dict):
                value = ""  # This combination does not set it.
            if not isinstance(value, str) or len(value) > _LONGEST_VALUE:
                return expression[0]
            if value:
                return value
        return ""

    return _EXPRESSION.sub(value_of, template)
