"""The variables and paths that make a checkout's commands use its own code and tools, and not the user's."""

import os
import re
import shutil
from pathlib import Path

from ralph.workspace.git import Git

_PATH_START = r"(?<![\w./-])(?<!= )"  # After `= `, a path is only compared with another.
_IN_A_PATH = r"""[^\s"':;&|)]"""


def checkout_variables(checkout: Path, root: Path, project: Path) -> dict[str, str | None]:
    """`root` and `project` are the user's. Each search path gets the checkout's counterpart of their folders first."""

    def counterparts(paths: list[Path]) -> list[str]:
        return [str(checkout / path.relative_to(root)) for path in paths if path.is_relative_to(root)]

    def search_path(name: str, more: list[Path]) -> str | None:
        inherited = [entry for entry in os.environ.get(name, "").split(os.pathsep) if entry]
        return os.pathsep.join(dict.fromkeys([*counterparts([*more, *map(Path, inherited)]), *inherited])) or None

    editable = [source for place in _environments(project) for source in editable_sources(place)]
    variables = {"PYTHONPATH": search_path("PYTHONPATH", editable), "PATH": search_path("PATH", [])}
    for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):
        for own in counterparts([Path(os.environ.get(name, ""))]):
            variables[name] = own
    return variables


def with_checkouts_paths(command: str, git: Git) -> str:
    """Points a check at the checkout where it names the user's folder, or a committed path in it.

    It would otherwise test the user's files, and pass whatever the work is like.
    """
    if not git.is_ralphs_checkout:
        return command

    def replaced(match: re.Match[str]) -> str:
        path = match["path"] or ""
        is_committed = git.succeeds("cat-file", "-e", f"HEAD:{path.strip('/')}")
        return f"{git.root}{path}" if is_committed else match[0]

    users_root = "|".join(map(re.escape, _spellings_in_a_shell(git.user_git.root)))
    return re.sub(rf"{_PATH_START}(?:{users_root})(?P<path>/{_IN_A_PATH}*)?(?!{_IN_A_PATH})", replaced, command)


def _spellings_in_a_shell(folder: Path) -> list[str]:
    home = Path.home().resolve()
    homes = ("~", "$HOME", "${HOME}", str(Path.home())) if home in folder.parents else ()
    return [str(folder), *(f"{spelling}/{folder.relative_to(home)}" for spelling in homes)]


def activated(environment: Path, path: str | None) -> dict[str, str | None]:
    """The variables that put a checkout's virtual environment in the place of one that the user has activated."""
    if not (os.environ.get("VIRTUAL_ENV") and (environment / "bin").is_dir()):
        return {}
    entries = dict.fromkeys([str(environment / "bin"), *(path or "").split(os.pathsep)])
    return {"VIRTUAL_ENV": str(environment), "PATH": os.pathsep.join(filter(None, entries))}


def _environments(project: Path) -> set[Path]:
    active = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    on_path = [Path(python).parents[1]] if (python := shutil.which("python3")) and os.sep in python[1:] else []
    return {project / ".venv", project / "venv", *map(Path, filter(None, active)), *on_path}


def editable_sources(environment: Path) -> list[Path]:
    """The source folders that a virtual environment's editable installs lead to."""
    sources = []
    for file in environment.glob("lib/python*/site-packages/*.pth"):
        sources += [Path(line) for line in file.read_text(errors="replace").splitlines() if line.startswith("/")]
    for file in environment.glob("lib/python*/site-packages/__editable__*finder.py"):
        mapping = re.search(r"^MAPPING.*", file.read_text(errors="replace"), re.M)
        sources += [Path(package).parent for package in re.findall(r"'(/[^']+)'", mapping[0] if mapping else "")]
    return [source.resolve() for source in sources]
