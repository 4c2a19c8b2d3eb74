"""Finding the checks that a project has besides its main ones. Each counts only if it passes before any agent runs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ralph.verify.detect import TYPE_SCRIPTS
from ralph.verify.project_files import (
    has_file,
    has_python_settings,
    node_command,
    node_scripts,
    python_command,
    text_of,
)

_MAY_CHECK_TYPES = ("check-types", "check:types", "lint:types", "test:types", "types", "tsc", "check", "build")
_WATCHES = re.compile(r"\s(-w|--watch)\b")
_BY_FILE = {
    "golangci-lint run": (".golangci.*",),
    "cargo clippy": ("clippy.toml", ".clippy.toml"),
    "sbt -batch test": ("build.sbt",),
    "dotnet test": ("*.sln", "*.slnx"),
    "deno test": ("deno.json", "deno.jsonc"),
    "mix test": ("mix.exs",),
    "swift test": ("Package.swift",),
    "bundle exec rubocop": (".rubocop.yml",),
    "bundle exec rspec": (".rspec",),
    "vendor/bin/phpstan analyse": ("phpstan.neon", "phpstan.neon.dist", "phpstan.dist.neon"),
    "vendor/bin/phpunit": ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"),
}


def detect_optional_checks(project: Path) -> list[str]:
    by_file = (command for command, files in _BY_FILE.items() if has_file(project, *files))
    return [*_typescript(project), *_python(project), *_rust(project), *_jvm(project), *by_file]


def _typescript(project: Path) -> list[str]:
    """The first script that runs the compiler, unless a main check does that."""
    scripts = node_scripts(project)
    if any(name in scripts for name in TYPE_SCRIPTS):
        return []
    names = [name for name in _MAY_CHECK_TYPES if _runs_tsc(scripts, name)]
    return [node_command(project, name) for name in names[:1]]


def _runs_tsc(scripts: dict[str, str], name: str) -> bool:
    """Whether the script, or one that it calls, runs the compiler and then ends."""
    script = scripts.get(name, "")
    called = re.findall(r"\b(?:run|run-s|yarn|pnpm)\s+(?!run\b)([\w:.-]+)", script)
    whole = " ".join([script, *(scripts.get(other, "") for other in called)])
    return bool(re.search(r"\btsc(\s|$)", whole)) and not _WATCHES.search(whole)


def _python(project: Path) -> Iterator[str]:
    if has_python_settings(project, "flake8", ".flake8"):
        environments = [name for name in (".venv", "venv") if (project / name).is_dir()]
        names_them = re.search(r"^(extend[-_])?exclude\s*=", text_of(project, ".flake8", "setup.cfg", "tox.ini"), re.M)
        # Unless it is told otherwise, flake8 also reads every installed package.
        skip = f" --extend-exclude {','.join(environments)}" if environments and not names_them else ""
        yield python_command(project, "flake8") + skip
    if has_python_settings(project, "pyright", "pyrightconfig.json"):
        yield python_command(project, "pyright")


def _rust(project: Path) -> Iterator[str]:
    """Plain `cargo test` covers a whole workspace only if that has no root crate and no default members."""
    manifest = text_of(project, "Cargo.toml")
    is_workspace = re.search(r"^\s*\[workspace[].]", manifest, re.M)
    if is_workspace and re.search(r"^\s*(\[package]|default-members\s*=)", manifest, re.M):
        yield "cargo test --workspace"


def _jvm(project: Path) -> Iterator[str]:
    if has_file(project, "pom.xml"):
        yield f"{_wrapper(project, 'mvnw') or 'mvn'} -B test"
    elif has_file(project, "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"):
        yield f"{_wrapper(project, 'gradlew') or 'gradle'} test"


def _wrapper(project: Path, name: str) -> str | None:
    """How to start the build tool's wrapper. One that was committed on Windows may not be executable."""
    if not has_file(project, name):
        return None
    return f"./{name}" if os.access(project / name, os.X_OK) else f"sh {name}"
