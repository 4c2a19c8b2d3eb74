"""What a project's files say about its tools: which are set up, and how each is started."""

import os
import re
import shlex
import shutil
from pathlib import Path

from ralph.errors import Refusal
from ralph.util.files import without_bom
from ralph.util.json_text import parse_json

_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")


def text_of(project: Path, *names: str) -> str:
    """The text of those of the files that exist, one after another."""
    files = (project / name for name in names)
    return "\n".join(without_bom(file.read_text("utf-8", errors="replace")) for file in files if file.is_file())


def has_file(project: Path, *patterns: str) -> bool:
    return any(file.is_file() for pattern in patterns for file in project.glob(pattern))


def node_scripts(project: Path) -> dict[str, str]:
    return scripts_in_package(text_of(project, "package.json")) if (project / "package.json").is_file() else {}


def scripts_in_package(text: str) -> dict[str, str]:
    try:
        scripts = dict(parse_json(text, "package.json")["scripts"])
    except Refusal:
        return {"test": ""}  # It will fail from the start, and say what is wrong with the file.
    except (LookupError, TypeError, ValueError):
        return {}
    return {name: str(script) for name, script in scripts.items()}


def node_command(project: Path, script: str) -> str:
    manager = next((name for lock, name in _NODE_LOCKS.items() if (project / lock).exists()), "npm")
    return "npm test" if (manager, script) == ("npm", "test") else f"{manager} run {script}"


def has_python_settings(project: Path, tool: str, *own_files: str) -> bool:
    section = re.search(rf"^\[(tool[.:])?{tool}[].]", text_of(project, *PYTHON_SETTINGS), re.M)
    return bool(section) or has_file(project, *own_files)


def python_command(project: Path, tool: str) -> str:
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
