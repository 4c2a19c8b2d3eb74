"""Telling which of the files that checks run or read belong to the checks, and not to the product."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from ralph.util.patterns import lazy_compile
from ralph.verify.check_files import is_linter, is_test_file
from ralph.verify.command_text import (
    ARGUMENTS,
    FILES_WITH_COMMANDS,
    TextOf,
    commands_in,
    included_by,
    last_commands_of_goals,
    scripts_run_by,
    with_paths,
)
from ralph.verify.hook_managers import hooks_run_by
from ralph.verify.js_setup_files import without_js_extension
from ralph.verify.mixed_files import is_makefile

_LIST_ENDINGS = ("", ".txt", ".lst", ".list", ".args")
_TEST_RUNNER = lazy_compile(rf"(?:\b(?:pytest|unittest|mocha|jest|vitest|ava|tape?|bats|rspec)| --test){ARGUMENTS}")
_LAST_COMMAND = lazy_compile(
    r"""(?:cd[ ](?P<folder>\S+)[ ]&&[ ])? (?:.*[ ]&&[ ])? (?:env[ ])? (?:\w+=\S*[ ])*
    (?: (?:[\w./-]+[ ])*? [\w./-]*(?:python[\d.]*|node|tsx|ruby|perl|php)[ ] (?:-[^m ]\S*[ ])*
        (?:-m[ ](?P<module>[\w.]+) | (?P<program>[\w./-]+))
      | (?:(?:ba)?sh[ ](?:-\w+[ ](?:pipefail[ ])?)* | (?=[\w.-]+/)) (?P<script>[\w./-]+) )
    (?P<arguments>(?:[ ][^\s|;&<>]+)*?) (?:[ ]\d?>&?\S+)*""",
    re.X,
)
_CAN_FAIL = lazy_compile(
    r"\b(exit|SystemExit|exitCode|raise|throw|die|abort|assert\w*|check=True|check_call|grep|diff|cmp|set -\w*e\w*)\b"
)
_COMPARED = lazy_compile(rf"(?:(?<!git )\b(?:diff|cmp)|--no-index){ARGUMENTS}")  # With git, it is a generated file.
_NAMED_LIKE_A_CHECK = lazy_compile(
    r"(^|[/._-])(check|test|verify|lint|ci|spec|validate|gate|runtest|accept(ance)?|smoke|e2e)s?($|[/._-])"
)
_GIVEN_SETTINGS = lazy_compile(
    r"\b(?:ruff|mypy|pyright|flake8|pylint|pytest|eslint|prettier|biome|tsc|jest|vitest|mocha|golangci-lint)\b"
    r"[^\n;&|]*? (?:-[cp]|--(?:config[\w-]*|rcfile|project|ignore-path))[ =]([\w./-]+\.\w+)"
)
_TOOLS_FOLDER = lazy_compile(r"(^|/)(scripts?|tools|hack)/")


def scripts_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """The scripts that the checks run and that are no part of the product, by their paths from the project's folder."""
    commands = list(commands)
    goals = last_commands_of_goals(text_of)
    of_goals = (command for goal, command in goals if _NAMED_LIKE_A_CHECK.search(goal) or is_linter(goal))
    scripts = _last_scripts(commands, text_of) | set(filter(_TOOLS_FOLDER.search, _last_scripts(of_goals, text_of)))
    texts = [*commands, *(commands_in(name, text_of) for name in (*FILES_WITH_COMMANDS, *scripts))]
    while texts:
        text = texts.pop()
        for name, hooks in hooks_run_by(text, text_of):  # Each hook is a check of its own.
            if name in scripts:
                continue
            found = _last_scripts(hooks, text_of)
            scripts |= {name, *found}
            texts += [*hooks, *(commands_in(path, text_of) for path in found)]
        scripts |= {path for _, path in with_paths(_given_to_runners(text), text) if _holds_tests(text_of(path))}
        for name, path in with_paths(scripts_run_by(text), text):
            if path not in scripts and (_NAMED_LIKE_A_CHECK.search(name) or _asserts(path, text_of)):
                scripts.add(path)
                texts.append(commands_in(path, text_of))
    return scripts


def scripts_among(paths: Collection[str], known: Collection[str], commands: Sequence[str], text_of: TextOf) -> set[str]:
    """Those of the paths that are scripts of the checks too, although no plain path leads there from the `known` ones.

    A script may be reached through a variable, a loop or a workspace. So in a folder of tools, its file name is enough.
    """
    known_text = "\n".join(commands_in(name, text_of) for name in known)

    def is_script(path: str, package: str, in_tools: str) -> bool:
        file_name = rf"/{re.escape(without_js_extension(posixpath.basename(path)))}(?![\w/-])"  # Node needs no ending.
        if re.search(rf"^[ \t]*(source|\.) .*{file_name}", known_text, re.M) or _is_imported(path, known, text_of):
            return True
        if not (_NAMED_LIKE_A_CHECK.search(in_tools) or _asserts(path, text_of)):
            return False
        nearby = (commands_in(folder + name, text_of) for folder in {"", package} for name in FILES_WITH_COMMANDS)
        return path.endswith(".sh") or bool(re.search(file_name, "\n".join([*commands, known_text, *nearby])))

    tools = ((path, _TOOLS_FOLDER.search(path)) for path in paths)
    return {path for path, found in tools if found and is_script(path, path[: found.end(1)], path[found.end() :])}


def _is_imported(path: str, scripts: Iterable[str], text_of: TextOf) -> bool:
    """Whether a script in its folder or the one above imports it. What a test imports is the product."""
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    in_python = rf"^[ \t]*(from [\w.]*|import [\w., ]*|from [\w.]+ import [\w, ]*)\b{re.escape(name)}\b"
    in_node = rf"""["']\./([\w-]+/)?{re.escape(name)}(\.[cm]?[jt]s)?["']"""
    imports = in_python if path.endswith(".py") else in_node
    nearby = (one for one in scripts if posixpath.dirname(one) in (folder, posixpath.dirname(folder)))
    importers = (one for one in nearby if _TOOLS_FOLDER.search(one) and not is_test_file(one))
    return any(re.search(imports, text_of(one), re.M) for one in importers)


def compared_files_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """The files that a check gives to `diff` or `cmp`, such as its expected output."""
    text = "\n".join([*commands, *map(text_of, FILES_WITH_COMMANDS)])
    return {path for _, path in with_paths(" ".join(_COMPARED.findall(text)).split(), text)}


def settings_among(
    paths: Collection[str], commands: Iterable[str], scripts: Iterable[str], text_of: TextOf
) -> set[str]:
    """The paths that a check gives to a tool as its settings, or that a Makefile or a tsconfig.json takes in."""
    text = "\n".join([*commands, *(commands_in(name, text_of) for name in (*FILES_WITH_COMMANDS, *scripts))])
    given = {path for _, path in with_paths(_GIVEN_SETTINGS.findall(text), text)}
    given |= {path for name in filter(is_makefile, FILES_WITH_COMMANDS) for path in included_by(name, text_of(name))}
    return {
        path for path in paths if path in given or (path.endswith(".json") and '"compilerOptions":' in text_of(path))
    }


def lists_of_tests(commands: Iterable[str], scripts: Iterable[str], paths: Iterable[str], text_of: TextOf) -> set[str]:
    """Those of the paths that a check or its scripts name, and that list test files to run or to skip."""
    text = "\n".join([*commands, *map(text_of, (*FILES_WITH_COMMANDS, *scripts))])
    named = {posixpath.basename(word) for word in re.findall(r"[\w./-]+", text)}
    lists = (
        path for path in paths if posixpath.basename(path) in named and posixpath.splitext(path)[1] in _LIST_ENDINGS
    )
    return {path for path in lists if any(map(is_test_file, re.findall(r"[\w./-]+", text_of(path))))}


def _last_scripts(commands: Iterable[str], text_of: TextOf) -> set[str]:
    return {path for command in commands if (path := _last_script(command, text_of))}


def _last_script(command: str, text_of: TextOf) -> str:
    """The script that the command runs last, if there is one.

    One that gets arguments, or that Python or Node runs, may be the product. So it counts only in a folder of tools,
    and if it can fail by itself.
    """
    if not (found := _LAST_COMMAND.fullmatch(command)):
        return ""
    name = found["script"] or found["program"] or f"{found['module'].replace('.', '/')}.py"
    path = posixpath.normpath(posixpath.join(found["folder"] or "", name))
    if path.startswith("/"):
        return ""
    is_bare = found["script"] and not found["arguments"]
    return path if is_bare or (_TOOLS_FOLDER.search(path) and _CAN_FAIL.search(text_of(path))) else ""


def _given_to_runners(text: str) -> Iterator[str]:
    for arguments in _TEST_RUNNER.findall(text):
        if "--doctest" not in arguments:  # That is given the product.
            yield from (word.partition("::")[0] for word in arguments.split() if not word.startswith("-"))


def _holds_tests(text: str) -> bool:
    return bool(re.search(r"\bassert|\bexpect\(|^[ \t]*(it|test|describe)\(", text, re.M))


def _asserts(path: str, text_of: TextOf) -> bool:
    """A product may assert inside its functions too, so that counts only in a folder of tools."""
    if _TOOLS_FOLDER.search(path):
        return bool(re.search(r"\bassert|\bgrep -q|(!|\bif) (git )?(grep|rg) |^[ \t]*(diff|cmp) ", text_of(path), re.M))
    return path.endswith((".py", ".js", ".mjs")) and bool(re.search(r"^assert\b", text_of(path), re.M))
