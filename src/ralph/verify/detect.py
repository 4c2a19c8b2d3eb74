"""Finding a project's own checks, for a user who has configured none."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from ralph.errors import Refusal
from ralph.util.files import without_bom
from ralph.util.json_text import parse_json

_NODE_SCRIPTS = ("typecheck", "type-check", "lint", "test")
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


def detect_checks(project: Path) -> list[str]:
    found = [*_node(project), *_python(project)]
    if (project / "Cargo.toml").is_file():
        found.append("cargo test")
    if (project / "go.mod").is_file():
        found.append("go test ./...")
    # A Makefile usually wraps the tests found above, and they should not run twice.
    if not any("test" in command for command in found):
        makefile = _text(project, "GNUmakefile", "Makefile", "makefile")
        found += [f"make {goal}" for goal in ("test", "check") if re.search(rf"^{goal}\s*:(?!=)", makefile, re.M)][:1]
    return found


def _node(project: Path) -> Iterator[str]:
    if not (project / "package.json").is_file():
        return
    try:
        scripts = dict(parse_json(_text(project, "package.json"), "package.json")["scripts"])
    except Refusal:
        scripts = {"test": ""}  # It will be red from the start, and say what is wrong with the file.
    except (LookupError, TypeError, ValueError):
        return
    manager = next((name for lock, name in _NODE_LOCKS.items() if (project / lock).exists()), "npm")
    for name in _NODE_SCRIPTS:
        if name in scripts and "no test specified" not in str(scripts[name]):
            yield "npm test" if (manager, name) == ("npm", "test") else f"{manager} run {name}"


def _python(project: Path) -> Iterator[str]:
    settings = _text(project, "pyproject.toml", "setup.cfg", "tox.ini")

    def configured(tool: str, *files: str) -> bool:
        section = re.search(rf"^\[(tool[.:])?{tool}[].]", settings, re.M)
        return bool(section) or any((project / file).is_file() for file in files)

    if configured("ruff", "ruff.toml", ".ruff.toml"):
        yield f"{_python_tool(project, 'ruff')} check ."
    if configured("mypy", "mypy.ini", ".mypy.ini"):
        names_files = re.search(r"^(files|packages)\s*=", settings + _text(project, "mypy.ini", ".mypy.ini"), re.M)
        yield _python_tool(project, "mypy") + ("" if names_files else " .")
    tests = ("test_*.py", "*_test.py", "tests/**/test_*.py", "tests/**/*_test.py", "test/**/test_*.py")
    if configured("pytest", "pytest.ini", "conftest.py") or any(any(project.glob(glob)) for glob in tests):
        yield _python_tool(project, "pytest")


def _python_tool(project: Path, tool: str) -> str:
    # As a module, pytest can import a project that is not installed.
    module = f"-m {tool}"
    for environment in (".venv", "venv"):
        if os.access(project / environment / "bin" / tool, os.X_OK):
            return f"{environment}/bin/python {module}"
    for lock, runner in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if (project / lock).exists() and shutil.which(runner):
            return f"{runner} run python {module}"
    if not (program := shutil.which(tool)):
        return f"python3 {module}"
    python = Path(program).with_name("python3")
    if tool != "pytest" or not python.exists():
        return tool
    return f"{'python3' if shutil.which('python3') == str(python) else shlex.quote(str(python))} {module}"


def _text(project: Path, *names: str) -> str:
    files = (project / name for name in names)
    return "\n".join(without_bom(file.read_text("utf-8", errors="replace")) for file in files if file.is_file())
