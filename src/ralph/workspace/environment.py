"""The variables and paths that make a checkout's commands use its own code and tools, and not the user's."""

import os
import re
import shutil
from pathlib import Path

from ralph.workspace.git import Git

# A path may follow an option's letter, as in `-C/path`. After `= `, it is only compared with another.
_PATH_START = r"(?:(?<![\w./-])|(?<=\s-[A-Za-z]))(?<!= )"
_QUOTE = "[\"']"
_SET_FOR_EACH_COMMAND = ("PWD", "OLDPWD", "RALPH_WORK_TREE")
_IN_A_PATH = r"""[^\s"':;&|)]"""
_ENVIRONMENT_OF_A_PROGRAM = r"(?<![^\s=:;&|(@])([^\s=:;&|(@]+)/bin\b"
_LEFT_BY_AN_INSTALL = ("*.egg-info", "src/*.egg-info")  # By setuptools, into whichever environment.


def checkout_variables(checkout: Path, root: Path, project: Path, commands: str) -> dict[str, str | None]:
    """`root` and `project` are the user's. Each search path gets the checkout's counterpart of their folders first.

    `commands` is the text of the checks, which may name a Python environment that has the user's folder installed.
    """

    def counterparts(paths: list[Path]) -> list[str]:
        return [str(checkout / path.relative_to(root)) for path in paths if path.is_relative_to(root)]

    def search_path(name: str, more: list[Path]) -> str | None:
        inherited = [entry for entry in os.environ.get(name, "").split(os.pathsep) if entry]
        return os.pathsep.join(dict.fromkeys([*counterparts([*more, *map(Path, inherited)]), *inherited])) or None

    editable = [source for place in _environments(project, commands) for source in editable_sources(place)]
    editable += [left.parent for pattern in _LEFT_BY_AN_INSTALL for left in project.resolve().glob(pattern)]
    variables = {"PYTHONPATH": search_path("PYTHONPATH", editable), "PATH": search_path("PATH", [])}
    for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):
        for own in counterparts([Path(os.environ.get(name, ""))]):
            variables[name] = own
    return variables


def with_checkouts_paths(command: str, git: Git) -> str:
    """Points a check at the checkout where it names the user's folder, or a path in it that is not theirs alone.

    It would otherwise test the user's files, and pass whatever the work is like.
    """
    if not git.is_ralphs_checkout:
        return command
    users_root = git.user_git.root

    def replaced(match: re.Match[str]) -> str:
        inside = Path(re.sub(_QUOTE, "", match["inside"] or "").strip("/"))
        # A pattern, or a file that a task is to write, goes with the nearest folder that exists.
        existing = next(path for path in (inside, *inside.parents) if os.path.lexists(users_root / path))
        if existing.name and not git.succeeds("cat-file", "-e", f"HEAD:{existing}"):
            return match[0]
        return f"{git.root}{''.join(re.findall(_QUOTE, match['root']))}{match['inside'] or ''}"

    spellings = "|".join(f"{_QUOTE}*/{_QUOTE}*".join(map(re.escape, one.split("/"))) for one in _spellings(users_root))
    path = rf"{_PATH_START}(?=/)(?P<root>{spellings})(?P<inside>{_QUOTE}*/{_IN_A_PATH}*)?(?!{_IN_A_PATH})"
    expanded = _with_variables_that_spell(users_root, command)
    return redirected if (redirected := re.sub(path, replaced, expanded)) != expanded else command


def _spellings(folder: Path) -> set[str]:
    """The folder's path, also through a home folder that is a link."""
    home = Path.home().resolve()
    return {str(folder), *([str(Path.home() / folder.relative_to(home))] if home in folder.parents else [])}


def _with_variables_that_spell(folder: Path, command: str) -> str:
    """Expands `~` and each variable whose value is a part of the folder's path, such as `$HOME` and `$USER`."""

    def expanded(match: re.Match[str]) -> str:
        name = match[1] or match[2] or "HOME"
        value = "" if name in _SET_FOR_EACH_COMMAND else os.environ.get(name, "").rstrip("/")
        is_a_part = value and any(f"/{value.lstrip('/')}/" in f"{path}/" for path in _spellings(folder))
        return value if is_a_part else match[0]

    return re.sub(rf"\$(\w+)|\$\{{(\w+)\}}|{_PATH_START}~(?=/)", expanded, command)


def venv_variables(environment: Path, path: str | None) -> dict[str, str | None]:
    """The variables that put a checkout's virtual environment in the place of one that the user has activated."""
    if not (os.environ.get("VIRTUAL_ENV") and (environment / "bin").is_dir()):
        return {}
    entries = dict.fromkeys([str(environment / "bin"), *(path or "").split(os.pathsep)])
    return {"VIRTUAL_ENV": str(environment), "PATH": os.pathsep.join(filter(None, entries))}


def _environments(project: Path, commands: str) -> set[Path]:
    active = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    on_path = [Path(python).parents[1]] if (python := shutil.which("python3")) and os.sep in python[1:] else []
    spelt = re.findall(_ENVIRONMENT_OF_A_PROGRAM, re.sub(_QUOTE, "", commands))
    named = (project / os.path.expanduser(os.path.expandvars(name)) for name in spelt)  # noqa: PTH111 - It never raises.
    found = {project / ".venv", project / "venv", *map(Path, filter(None, active)), *on_path, *named}
    return set(filter(os.path.isdir, found))  # A command may name any text, or a folder that Ralph may not enter.


def editable_sources(environment: Path) -> list[Path]:
    """The source folders that a virtual environment's editable installs lead to."""
    sources = []
    for file in environment.glob("lib/python*/site-packages/*.pth"):
        sources += [Path(line) for line in file.read_text(errors="replace").splitlines() if line.startswith("/")]
    for file in environment.glob("lib/python*/site-packages/__editable__*finder.py"):
        mapping = re.search(r"^MAPPING.*", file.read_text(errors="replace"), re.M)
        sources += [Path(package).parent for package in re.findall(r"'(/[^']+)'", mapping[0] if mapping else "")]
    return [source.resolve() for source in sources]
