"""Following the checks' commands and settings to the files that they run, whatever those are called."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

TextOf = Callable[[str], str]  # A file's text, by its path from the project's folder. Empty if there is none.

_FILES_WITH_COMMANDS = ("GNUmakefile", "Makefile", "makefile", "package.json", "justfile", "tox.ini")
_RUNNER_SETTINGS = (
    "package.json",
    *(f"{tool}.config.{kind}" for tool in ("jest", "vite", "vitest") for kind in ("js", "cjs", "mjs", "ts", "mts")),
    *(f".mocharc.{kind}" for kind in ("js", "cjs", "json", "yml", "yaml")),
    "jest.config.json",
)
_RUN_SCRIPT = re.compile(
    r"(?:\b(?:(?:ba|z|da)?sh|python[\d.]*|node|ruby|perl|source)|\$[({](?:PYTHON|SHELL)[)}]) +(?:-[BIuvx]+ +)*"
    r"(\w[\w./-]*)|(?<![\w.])\./([\w./-]+)|^\s*(\w[\w.-]*/[\w./-]+)",
    re.M,
)
_WHOLE_COMMAND = re.compile(r"(?:cd \S+ && )?(?:(?:ba)?sh |\./)([\w./-]+)")
_NAMED_LIKE_A_CHECK = re.compile(
    r"(^|[/._-])(check|test|verify|lint|ci|spec|validate|gate|runtest|accept(ance)?|smoke|e2e)s?($|[/._-])"
)
_TOOLS_FOLDER = re.compile(r"(^|/)(scripts?|tools|hack)/")
_SETUP_SETTING = re.compile(
    r"""\b(?:setupFiles\w*|globalSetup|testEnvironment|require|file)["']?: *(\[[^\]]*\]|\S+)"""
    r"""| (?:-r|--require|--import|--file|--preload)[ =](\S+)"""
)


def scripts_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """The scripts that the checks run and that are no part of the product, by their paths from the project's folder."""
    commands = list(commands)
    whole = {found[1] for command in commands if (found := _WHOLE_COMMAND.fullmatch(command))}
    texts, scripts = [*commands, *map(text_of, _FILES_WITH_COMMANDS)], set[str]()
    while texts:
        for name, path in _scripts_run_by(texts.pop()):
            if path not in scripts and (name in whole or _NAMED_LIKE_A_CHECK.search(name) or _asserts(path, text_of)):
                scripts.add(path)
                texts.append(text_of(path) if posixpath.splitext(path)[1] in ("", ".sh") else "")
    return scripts


def setup_files_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """The files that a JavaScript test runner is told to load before the tests, without their extensions."""
    settings = "\n".join([*commands, *map(text_of, _RUNNER_SETTINGS)]).replace("<rootDir>", ".")
    values = " ".join(found[1] or found[2] for found in _SETUP_SETTING.finditer(_without_exports(settings)))
    return {without_js_extension(posixpath.normpath(name)) for name in re.findall(r"[\w./-]+", values)}


def without_js_extension(path: str) -> str:
    return re.sub(r"\.[cm]?[jt]sx?$", "", path)


def _without_exports(settings: str) -> str:
    """A package.json also uses `require` to name its product, beside `import`, `types` or `default`."""
    return re.sub(r'\{[^{}]*"(import|types|default)":[^{}]*\}', "", settings)


def _scripts_run_by(text: str) -> Iterator[tuple[str, str]]:
    """Each script's name, with each path that it may mean, since the text may change folder."""
    folders = ["", *re.findall(r"\bcd +(\w[\w./-]*)", text)]
    for name in {found[found.lastindex or 0] for found in _RUN_SCRIPT.finditer(text)}:
        paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
        yield from ((name, path) for path in paths if not path.startswith(("..", "/")))


def _asserts(path: str, text_of: TextOf) -> bool:
    """A product may assert inside its functions too, so that counts only in a folder of tools."""
    if _TOOLS_FOLDER.search(path):
        return bool(re.search(r"\bassert|\bgrep -q|^\s*(diff|cmp) ", text_of(path), re.M))
    return path.endswith((".py", ".js", ".mjs")) and bool(re.search(r"^assert\b", text_of(path), re.M))
