"""The steps of a GitHub Actions workflow that judge a change, as shell scripts."""

import itertools
import posixpath
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ralph.errors import Refusal
from ralph.verify.ci.shell import with_variables
from ralph.verify.ci.steps import ReadFile, Step, at, items, mapping, text, texts
from ralph.verify.ci.variants import turns_on_tests

# What each action runs. `{name|default}` is one of its inputs.
_ACTIONS = {
    "actions-rust-lang/rustfmt": "cargo fmt --all --check",
    "actions-rs/cargo": "cargo {command|} {args|}",
    "actions-rs/clippy-check": "cargo clippy {args|}",
    "astral-sh/ruff-action": "ruff {args|check} {src|.}",
    "auguwu/clippy-action": "cargo clippy",
    "chartboost/ruff-action": "ruff {args|check} {src|.}",
    "dominikh/staticcheck-action": "staticcheck ./...",
    "giraffate/clippy-action": "cargo clippy {clippy_flags|}",
    "dprint/check": "dprint check",
    "golangci/golangci-lint-action": "golangci-lint run {args|}",
    "isort/isort-action": "isort {configuration|--check-only --diff} {sort-paths|.}",
    "j178/prek-action": "prek run {extra-args|--all-files}",
    "jakebailey/pyright-action": "pyright {extra-args|}",
    "pre-commit/action": "pre-commit run {extra_args|--all-files}",
    "psf/black": "black {options|--check --diff} {src|.}",
    "py-actions/flake8": "flake8 {args|} {path|.}",
    "reviewdog/action-golangci-lint": "golangci-lint run {golangci_lint_flags|}",
    "reviewdog/action-staticcheck": "staticcheck ./...",
}
_ON_A_CHANGE = {"push", "pull_request", "pull_request_target", "merge_group"}
_OTHER_SYSTEMS = "windows" if sys.platform == "darwin" else "(windows|macos)"
_ONLY_ELSEWHERE = re.compile(rf"(==\s*|(?<!!)\b(startsWith|contains)\([^,]*,\s*)'{_OTHER_SYSTEMS}", re.I)
_ON_THE_MATRIX = re.compile(r"(!?)\s*matrix\.([\w.-]+)(?:\s*([=!]=)\s*'([^']*)')?")
_EXPRESSION = re.compile(r"\$\{\{([^{}]*)\}\}")
_LONGEST_VALUE = 1000
_MOST_COMBINATIONS = 256  # GitHub's own limit.
_MOST_NESTING = 4


class _Scope(NamedTuple):
    """What a step gets from the workflow, the job and the action that it is in."""

    read: ReadFile
    depth: int = 0
    job: str = ""
    env: Mapping[str, str] = {}
    defaults: Mapping[str, object] = {}
    matrix: object = None
    inputs: Mapping[str, str] = {}

    def filled(self, value: object) -> str:
        known = {"github": {"workspace": "."}, "matrix": self.matrix, "env": self.env, "inputs": self.inputs}
        return _filled(text(value), known)

    def within(self, part: dict[str, object]) -> "_Scope":
        env = {name: self.filled(value) for name, value in texts(part.get("env"))}
        return self._replace(
            env={**self.env, **env}, defaults={**self.defaults, **mapping(at(part, "defaults", "run"))}
        )

    def calling(self, caller: dict[str, object], declared: object) -> "_Scope":
        defaults = {name: text(at(value, "default")) for name, value in mapping(declared).items()}
        inputs = {name: self.filled(value) for name, value in (defaults | mapping(caller.get("with"))).items()}
        return self._replace(depth=self.depth + 1, inputs=inputs, defaults={})

    def judges_here(self, part: dict[str, object]) -> bool:
        """A step that may fail still judges if it has an id, by which a later one reads its outcome."""
        may_fail = self.filled(part.get("continue-on-error")).lower() == "true" and "id" not in part
        condition, machine = text(part.get("if")), self.filled(part.get("runs-on"))
        elsewhere = _ONLY_ELSEWHERE.search(condition) or re.search(_OTHER_SYSTEMS, machine, re.I)
        return not (may_fail or elsewhere or self._is_false(condition))

    def _is_false(self, condition: str) -> bool:
        """Only a condition on one value of the matrix is judged."""
        if not (found := _ON_THE_MATRIX.fullmatch(condition.strip("${} "))) or not isinstance(self.matrix, dict):
            return False
        negated, name, operator, wanted = found.groups()
        value = text(at(self.matrix, *name.split(".")))
        holds = (value == wanted) == (operator == "==") if operator else value.lower() not in ("", "false")
        return holds == bool(negated)

    def used_file(self, part: dict[str, object], *names: str) -> dict[str, object]:
        """The workflow or the action of this repository that a job or a step uses. It is empty if there is none."""
        uses = text(part.get("uses"))
        if not uses.startswith("./") or ".." in uses or not uses.isprintable() or self.depth >= _MOST_NESTING:
            return {}
        return next(filter(None, (self.read(posixpath.join(uses, name)) for name in names)), {})


def github_steps(workflow: dict[str, object], read: ReadFile) -> Iterator[Step]:
    """Gives one for every job and step, even if it has no script, so that the caller can limit their number."""
    if not mapping(workflow.get("jobs")):
        raise Refusal("it has no jobs")
    if _runs_on_a_change(workflow.get("on", "push")):
        yield from _jobs(workflow, _Scope(read, env={"GITHUB_WORKSPACE": "."}))


def _jobs(workflow: dict[str, object], outer: _Scope) -> Iterator[Step]:
    for key, written in mapping(workflow.get("jobs")).items():
        job = mapping(written)
        called, uses = outer.used_file(job, ""), _used(job)
        for matrix in itertools.islice(_combinations(at(job, "strategy", "matrix")), _MOST_COMBINATIONS):
            scope = outer.within(workflow)._replace(job=f"{key} {text(job.get('name'))}", matrix=matrix).within(job)
            yield Step("", unread="" if uses.startswith("./") else uses)
            if scope.judges_here(job):
                yield from _jobs(called, scope.calling(job, at(called, "on", "workflow_call", "inputs")))
                yield from _steps(job.get("steps"), scope)


def _steps(steps: object, outer: _Scope) -> Iterator[Step]:
    for step in map(mapping, items(steps)):
        scope = outer.within(step)
        if not scope.judges_here(step):
            yield Step("")
            continue
        yield _step({**scope.defaults, **step}, scope)
        if scope.depth < _MOST_NESTING:
            yield from _steps(step.get("parallel"), scope._replace(depth=scope.depth + 1))
        action = scope.used_file(step, "action.yml", "action.yaml")
        yield from _steps(at(action, "runs", "steps"), scope.calling(step, action.get("inputs")))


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


def _step(step: dict[str, object], scope: _Scope) -> Step:
    """The step with its expressions and variables filled in. Its script is empty if it is not for a shell."""
    if "run" in step and not re.match(r"(ba)?sh\b", text(step.get("shell")) or "sh"):
        return Step("")
    own = {name: value for name, value in scope.env.items() if name in mapping(step.get("env")) or turns_on_tests(name)}
    exports = [f"export {name}={shlex.quote(value)}" for name, value in own.items() if value and "$" not in value]
    script = with_variables(scope.filled(text(step.get("run")) or _action(step)), scope.env)
    folder = at(step, "with", "working-directory") if "uses" in step else step.get("working-directory")
    unread = "" if script or _used(step).startswith("./") else _used(step)
    return Step("\n".join([*exports, script]), scope.filled(folder), scope.filled(step.get("name")), scope.job, unread)


def _used(part: dict[str, object]) -> str:
    return text(part.get("uses")).partition("@")[0]


def _action(step: dict[str, object]) -> str:
    action = _used(step).lower()
    if action.startswith(("./", "actions/")):  # The first are read whole, and GitHub's own run no shell script.
        return ""
    # Others may be given a script, to retry it or to start a screen or an emulator for it.
    usual = "./gradlew {arguments|}" if "gradle" in action else "{command|}" if "retry" in action else "{run|}{script|}"
    template = _ACTIONS.get(action, usual)
    return re.sub(r"\{(.*?)\|(.*?)\}", lambda found: text(at(step, "with", found[1])).strip() or found[2], template)


def _filled(template: str, values: dict[str, object]) -> str:
    """Fills in each expression that is a matrix value, an input, a variable, a string, or a choice with `||`."""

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
