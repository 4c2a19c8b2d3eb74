"""Which files belong to the checks and not to the code that they judge."""

import re
from typing import Literal

from ralph.util.patterns import lazy_compile
from ralph.workspace.caches import TEST_FOLDER

Role = Literal["test", "data", "script", "setting"]

_TEST_FILE = lazy_compile(
    r"(^|/)(tests?|__tests__|specs?|e2e|test[_-]?(utils?|helpers?|support))/"
    r".*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|c|cc|cpp|exs|sh|bats|t)$"
    r"|(^|/)(test[_-][^/]*|tests?|test(utils?|helpers?))\.(py|[cm]?[jt]sx?|sh|rb|rs|c|cc|cpp)$"
    r"|[._-](test|spec)\.(py|[cm]?[jt]sx?|go|rs|rb|php|c|cc|cpp|exs|sh|dart)$"
    r"|Tests?\.(java|kt|cs|php|swift)$"
)
_SETTINGS_FILE = lazy_compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml|py)|(site|user)customize\.py|tox\.(ini|toml)|noxfile\.py|\.coveragerc"
    r"|pyproject\.toml|setup\.cfg|\.?mypy\.ini|\.?ruff\.toml|\.flake8|\.?pylintrc|pyrightconfig\.json"
    r"|package\.json|\.npmrc|tsconfig.*\.json"
    r"|(jest|vite|vitest|ava|playwright|eslint)\.([\w-]+\.)?(config|setup|workspace|shared|base|preset)\.[\w.-]+"
    r"|\.(mocharc|eslintrc|nycrc|c8rc|taprc)(\.\w+)?|\.(eslint|prettier)?ignore|biome\.jsonc?"
    r"|Cargo\.toml|\.cargo/config(\.toml)?|\.?clippy\.toml|nextest\.toml|go\.work|\.golangci\.\w+"
    r"|(GNUm|M|m)akefile|\w+\.mk|[jJ]ustfile|CMakeLists\.txt|pom\.xml|build\.gradle(\.kts)?|\.mvn/maven\.config"
    r"|\.rspec|phpunit\.xml(\.dist)?|setupTests\.\w+|__mocks__/.*)$"
)
_EXPECTED_OUTPUT = lazy_compile(
    r"\.(snap|snapshot|golden|ambr|expected|approved)(\.\w+)?$|(^|/)_*(goldens?|expected|snapshots|baselines)_*/"
)
_SOURCE_FILE = lazy_compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|c|cc|cpp|h|exs?|sh|sql|vue|svelte)$")
_LINTER = lazy_compile(
    r"\b(ruff|eslint|flake8|pylint|clippy|prettier|biome|lint|black|isort|fmt|format|gofmt|vet"
    r"|mypy|pyright|tsc|type-?check)\b"
)
_BUILDS_TOO = lazy_compile(r"\btsc\b(?!.*--noEmit)|[ :](all|build|compile|gen|generate)(?![\w./-])")


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def is_source_file(path: str) -> bool:
    return bool(_SOURCE_FILE.search(path))


def role_of(path: str) -> Role | None:
    """What its name says. Rust keeps tests in source files, so every one of those may be a test."""
    if _SETTINGS_FILE.search(path):
        return "setting"
    if is_test_file(path) or path.endswith(".rs"):
        return "test"
    is_output = _EXPECTED_OUTPUT.search(path) and not is_source_file(path)
    return "data" if is_output or (TEST_FOLDER.search(path) and not path.endswith((".md", ".rst"))) else None


def is_named_like_tests(command: str) -> bool:
    """Whether it is a command such as `make test`, for a runner whose output says nothing of tests."""
    return "test" in command.split()[1:]


def builds_after_its_tests(command: str) -> bool:
    """Whether it is a command such as `npm test && npm run build`."""
    return bool(re.search(r"test.*(&&|[;\n]).*\b(build|compile)\b(?![/.])", command, re.DOTALL))


def is_linter(command: str) -> bool:
    """Whether the check only reads code, so that old tests would be no judge in it, but more code to find fault in.

    Each of its commands must name a linter, and not merely in a flag or a file that it is given.
    """
    steps = map(str.strip, re.split(r"&&|[;|\n]", command))
    return all(_runs_a_linter(step) for step in steps if step and not step.startswith("cd "))


def may_build(command: str) -> bool:
    """Whether the check may write what a later one reads. Some linters do, as `tsc` and `make fmt build`."""
    return not is_linter(command) or bool(_BUILDS_TOO.search(command))


def _runs_a_linter(step: str) -> bool:
    without_arguments = re.sub(r"\s--\S*|(?<!sh)\s\S*/\S*", "", step)
    return bool(_LINTER.search(without_arguments)) and not re.search(r"test(?![s/_])", step)
