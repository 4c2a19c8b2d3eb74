"""What a fresh checkout needs before its checks can run, as its lock files say."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ralph.util.files import content_of, is_real_folder
from ralph.workspace.environment import editable_sources

_LOCK_FILES = {
    "node": {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "bun.lock": "bun install --frozen-lockfile",
        "bun.lockb": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci",
        "npm-shrinkwrap.json": "npm ci",
    },
    "python": {"uv.lock": "uv sync --frozen", "poetry.lock": "poetry install --no-interaction"},
}
_MANIFESTS = ("package.json", "pyproject.toml", "requirements*.txt", "Gemfile", "composer.json")
_INSTALLED_IN = {"node": ("node_modules",), "python": (".venv", "venv")}
_EXTRAS_FOR_CHECKS = ("dev", "test", "tests", "testing", "lint", "typing")


class Install(NamedTuple):
    folder: Path
    command: str
    lock_file: Path

    @property
    def installer(self) -> str:
        return self.command.split()[0]


class Reuse(NamedTuple):
    """There is nothing to install from, so the checkout uses what the user has installed."""

    user_folder: Path
    own: Path
    missing_installer: str | None = None


def needs_of(project: Path, root: Path, users_root: Path) -> Iterator[Install | Reuse]:
    """Looks in the project, the folders above it, and those just below it in which the user has installed something."""
    above = [folder for folder in (project, *project.parents) if folder.is_relative_to(root)]
    below = sorted(path for path in project.glob("[!.]*") if is_real_folder(path))
    for stack, names in _INSTALLED_IN.items():
        locked_above = False
        for folder in [*reversed(above), *below]:
            theirs = users_root / folder.relative_to(root)
            installed = next((theirs / name for name in names if _is_installed(theirs / name)), None)
            install = _install(folder, stack) if installed or folder in above else None
            if install and (shutil.which(install.installer) or not installed):
                locked_above |= folder in above
                yield install
            elif installed and not (locked_above and stack == "node"):  # A workspace's lock file covers its packages.
                yield Reuse(installed, folder / installed.name, install.installer if install else None)
            elif stack == "python" and folder == project and not locked_above and (active := _active_for(users_root)):
                yield Reuse(active, project / ".venv")


def digest_of_locks(needs: list[Install | Reuse], *more: str) -> str:
    """Changes when the checkout has to be prepared again."""
    locks = [content_of(need.lock_file) for need in needs if isinstance(need, Install)]
    return hashlib.sha256(ascii((needs, locks, more)).encode()).hexdigest()


def manifests_in(project: Path) -> list[str]:
    """The texts of the project's lists of dependencies. Ralph cannot know which of them a `setup` command reads."""
    return [ascii(content_of(file)) for pattern in _MANIFESTS for file in sorted(project.glob(pattern))]


def _active_for(users_root: Path) -> Path | None:
    """The active virtual environment, if this project is installed in it. An agent's `pip` could spoil that."""
    active = Path(os.environ.get("VIRTUAL_ENV") or os.devnull)
    return active if any(source.is_relative_to(users_root) for source in editable_sources(active)) else None


def _is_installed(folder: Path) -> bool:
    return os.path.isdir(folder if folder.name == "node_modules" else folder / "bin")  # noqa: PTH112 - It never raises.


def _install(folder: Path, stack: str) -> Install | None:
    found = [(folder / name, command) for name, command in _LOCK_FILES[stack].items() if (folder / name).is_file()]
    if not found:
        return None
    lock_file, command = next((pair for pair in found if shutil.which(pair[1].split()[0])), found[0])
    if lock_file.name == "yarn.lock" and b"__metadata:" in lock_file.read_bytes():
        command = "yarn install --immutable"
    if stack == "python":
        command += _python_options(folder / "pyproject.toml", is_uv=lock_file.name == "uv.lock")
    return Install(folder, command, lock_file)


def _python_options(pyproject: Path, *, is_uv: bool) -> str:
    """Test tools are often in an extra, which is not installed by default."""
    import tomllib  # Slow to import, and seldom needed.

    with contextlib.suppress(OSError, ValueError, AttributeError, TypeError):  # The installer will say what is wrong.
        settings = tomllib.loads(pyproject.read_text("utf-8-sig"))
        extras = settings.get("project", {}).get("optional-dependencies", {})
        groups = settings.get("dependency-groups", {}) if is_uv else {}
        options = ["--all-packages"] if is_uv and "workspace" in settings.get("tool", {}).get("uv", {}) else []
        options += [f"--extra{'' if is_uv else 's'} {name}" for name in _EXTRAS_FOR_CHECKS if name in extras]
        options += [f"--group {name}" for name in _EXTRAS_FOR_CHECKS[1:] if name in groups]
        return "".join(f" {option}" for option in options)
    return ""
