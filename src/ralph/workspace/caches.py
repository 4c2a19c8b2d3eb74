"""Telling caches and installed packages from files that are somebody's work."""

import re
from pathlib import Path

from ralph.util.files import UNFINISHED_SUFFIX

# An agent that runs the tests makes these before Ralph's checks can be seen making them, and some are vast.
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv", ".tox", ".nox"}
    | {"node_modules", ".pnpm-store", ".next", ".turbo", ".gradle", ".DS_Store"}
)
BUILD_FOLDER = re.compile(r"(^|/)(dist|_?build|out|target|coverage|te?mp|scratch|generated|vendor|site)/")
TEST_FOLDER = re.compile(r"(^|/)_*(tests?|testdata|fixtures?|specs?)_*/")
_LEFT_BY_INSTALLERS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".bin")


def is_in_cache(root: Path, path: str) -> bool:
    parts = path.split("/")
    places = ("/".join(parts[:depth]) for depth, part in enumerate(parts, 1) if part in CACHES)
    return path.endswith(UNFINISHED_SUFFIX) or any(not _is_fixture(root, place) for place in places)


def _is_fixture(root: Path, place: str) -> bool:
    """Whether this is a node_modules that was written by hand, as tests of module resolution need."""
    if not place.endswith("/node_modules") or any((root / place / name).exists() for name in _LEFT_BY_INSTALLERS):
        return False
    return bool(TEST_FOLDER.search(place)) or not (root / place).with_name("package.json").exists()
