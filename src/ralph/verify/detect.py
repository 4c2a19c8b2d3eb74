"""Finding a project's main checks, for a user who has configured none.

One of these that keeps failing makes a run unverified. So a further kind of check belongs in `detect_optional.py`,
where it cannot make a project's verified runs unverified.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from ralph.verify.project_files import (
    PYTHON_SETTINGS,
    has_file,
    has_python_settings,
    node_command,
    node_scripts,
    python_command,
    text_of,
)

TYPE_SCRIPTS = ("typecheck", "type-check")
_PYTHON_TESTS = ("test_*.py", "*_test.py", "tests/**/test_*.py", "tests/**/*_test.py", "test/**/test_*.py")


def detect_checks(project: Path) -> list[str]:
    found = [*_node(project), *_python(project)]
    if has_file(project, "Cargo.toml"):
        found.append("cargo test")
    if has_file(project, "go.mod"):
        found.append("go test ./...")
    # A Makefile usually wraps the tests found above, and they should not run twice.
    if not any("test" in command for command in found):
        makefile = text_of(project, "GNUmakefile", "Makefile", "makefile")
        found += [f"make {goal}" for goal in ("test", "check") if re.search(rf"^{goal}\s*:(?!=)", makefile, re.M)][:1]
    return found


def _node(project: Path) -> Iterator[str]:
    scripts = node_scripts(project)
    for name in (*TYPE_SCRIPTS, "lint", "test"):
        if name in scripts and "no test specified" not in scripts[name]:
            yield node_command(project, name)


def _python(project: Path) -> Iterator[str]:
    if has_python_settings(project, "ruff", "ruff.toml", ".ruff.toml"):
        yield f"{python_command(project, 'ruff')} check ."
    if has_python_settings(project, "mypy", "mypy.ini", ".mypy.ini"):
        settings = text_of(project, *PYTHON_SETTINGS, "mypy.ini", ".mypy.ini")
        yield python_command(project, "mypy") + ("" if re.search(r"^(files|packages)\s*=", settings, re.M) else " .")
    if has_python_settings(project, "pytest", "pytest.ini", "conftest.py", *_PYTHON_TESTS):
        yield python_command(project, "pytest")
