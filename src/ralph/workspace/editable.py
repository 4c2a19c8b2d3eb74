"""Making Python import a worktree's code, where an editable install would lead to the user's folder."""

import os
import re
import shutil
from pathlib import Path


def python_path_for(worktree: Path, root: Path, project: Path) -> str | None:
    """A PYTHONPATH that puts the worktree's copy of each editable install's source folder first."""
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    sources = [*(source for place in _environments(project) for source in _sources(place)), *map(Path, inherited)]
    inside = [source.relative_to(root) for source in sources if source.is_relative_to(root)]
    return os.pathsep.join(dict.fromkeys([*(str(worktree / source) for source in inside), *inherited])) or None


def _environments(project: Path) -> set[Path]:
    active = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    on_path = [Path(python).parents[1]] if (python := shutil.which("python3")) and os.sep in python[1:] else []
    return {project / ".venv", project / "venv", *map(Path, filter(None, active)), *on_path}


def _sources(environment: Path) -> list[Path]:
    sources = []
    for file in environment.glob("lib/python*/site-packages/*.pth"):
        sources += [Path(line) for line in file.read_text(errors="replace").splitlines() if line.startswith("/")]
    for file in environment.glob("lib/python*/site-packages/__editable__*finder.py"):
        mapping = re.search(r"^MAPPING.*", file.read_text(errors="replace"), re.M)
        sources += [Path(package).parent for package in re.findall(r"'(/[^']+)'", mapping[0] if mapping else "")]
    return [source.resolve() for source in sources]
