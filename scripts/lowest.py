"""Checks that the lower bounds in pyproject.toml are true. `make lowest` runs it with those versions installed."""

import ast
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import ralph

PROJECT = "ralph-rounds"
PACKAGE = Path(ralph.__file__).parent
REQUIREMENTS = [wanted for wanted in map(Requirement, metadata.requires(PROJECT)) if wanted.name != PROJECT]


def untried_bounds() -> Iterator[str]:
    """A bound below what another dependency allows can never be installed, so nothing would try it."""
    for wanted in REQUIREMENTS:
        installed = metadata.version(wanted.name)
        if Version(installed) not in [Version(part.version) for part in wanted.specifier if part.operator == ">="]:
            yield f"The lowest {wanted.name} that installs is {installed}. Declare {wanted.name}>={installed}."


def undeclared_imports() -> Iterator[str]:
    """A library that only comes along with another one has no bound at all."""
    declared = {canonicalize_name(wanted.name) for wanted in REQUIREMENTS}
    providers = metadata.packages_distributions()
    for file in sorted(PACKAGE.rglob("*.py")):
        for name in sorted(_imported_by(file) - {ralph.__name__, *sys.stdlib_module_names}):
            if declared.isdisjoint(map(canonicalize_name, providers.get(name, []))):
                yield f"{file} imports {name}, which pyproject.toml does not declare."


def _imported_by(file: Path) -> set[str]:
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names}


def failed_imports() -> Iterator[str]:
    for file in sorted(PACKAGE.rglob("*.py")):
        if file.stem != "__main__":
            name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
            try:
                importlib.import_module(name)
            except Exception as error:
                yield f"{name} cannot be imported: {error!r}"


def failed_demo() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.environ["PATH"], "HOME": folder, "TMPDIR": folder}
        command = [Path(sys.executable).with_name("ralph"), "demo"]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    if done.returncode:
        yield f"`ralph demo` exited with {done.returncode}:\n{done.stderr}{done.stdout}"


if __name__ == "__main__":
    if faults := [*untried_bounds(), *undeclared_imports(), *failed_imports(), *failed_demo()]:
        sys.exit("\n".join(faults))
    print(f"Ralph works with the lowest versions of its {len(REQUIREMENTS)} dependencies.")
