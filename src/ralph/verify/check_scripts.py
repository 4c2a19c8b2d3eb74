"""Following the checks' commands and settings to the files that they run, whatever those are called."""

import itertools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from ralph.util.patterns import lazy_compile
from ralph.verify.check_files import is_test_file
from ralph.verify.project_files import scripts_in_package

TextOf = Callable[[str], str]  # A file's text, by its path from the project's folder. Empty if there is none.

_FILES_WITH_COMMANDS = {  # With the programs that read each.
    **dict.fromkeys(("GNUmakefile", "Makefile", "makefile"), "g?make"),
    "package.json": "p?npm|yarn|bun",
    "justfile": "just",
    "tox.ini": "tox",
}
_HOOK_MANAGERS = {  # Their settings, with the programs that read each.
    ".pre-commit-config.yaml": "pre[-_]commit|prek",
    **dict.fromkeys(("lefthook.yml", "lefthook.yaml", ".lefthook.yml"), "lefthook"),
}
_HOOK_COMMAND = lazy_compile(r"""\b(?:entry|run)"?: *["']?([^\n"',}#]*[^\s"',}#])""")
_INCLUDED_MAKEFILE = lazy_compile(r"^-?include +(\w[\w./-]*)", re.M)
_LIST_ENDINGS = ("", ".txt", ".lst", ".list", ".args")
_JS_KINDS = ("js", "cjs", "mjs", "ts", "mts")
_RUNNER_SETTINGS = (
    "package.json",
    *(f"{tool}.config.{kind}" for tool in ("jest", "vite", "vitest") for kind in _JS_KINDS),
    *(f".mocharc.{kind}" for kind in ("js", "cjs", "json", "yml", "yaml")),
    "jest.config.json",
)
_ARGUMENTS = r"(?=((?: +[\w@./=:,-]+)+))"
_INTERPRETER = lazy_compile(
    rf"(?:\b(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ts-node|deno|ruby|perl|php|source)|\$[({{](?:PYTHON|SHELL)[)}}]){_ARGUMENTS}"
)
_TEST_RUNNER = lazy_compile(rf"(?:\b(?:pytest|unittest|mocha|jest|vitest|ava|tape?|bats|rspec)| --test){_ARGUMENTS}")
_RUN_DIRECTLY = lazy_compile(r"(?<![\w.])\./([\w./-]+)|(?:^[ \t]*@?|&& |; )(\w[\w.-]*/[\w./-]+)", re.M)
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
_COMPARED = lazy_compile(rf"(?:(?<!git )\b(?:diff|cmp)|--no-index){_ARGUMENTS}")  # With git, it is a generated file.
_LOADED_FOR_ITS_EFFECT = lazy_compile(r"""^(?:import +|require\()["'](\.[\w./-]+)["']\)?;?$""", re.M)
_PRODUCT_FOLDER = lazy_compile(r"(^|/)(src|lib|app)/")
_NAMED_LIKE_A_CHECK = lazy_compile(
    r"(^|[/._-])(check|test|verify|lint|ci|spec|validate|gate|runtest|accept(ance)?|smoke|e2e)s?($|[/._-])"
)
_TOOLS_FOLDER = lazy_compile(r"(^|/)(scripts?|tools|hack)/")
_SETUP_SETTING = lazy_compile(
    r"""\b(?:setupFiles\w*|globalSetup|testEnvironment|require|file)["']?: *(\[[^\]]*\]|\S+)"""
    r"""| (?:-r|--require|--import|--file|--preload)[ =](\S+)"""
)
_JOINED_PATH = lazy_compile(r"""(?:require\(\S+\)\.|\w+\.)?(?:join|resolve)\(([^()]*)\)""")


def scripts_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """The scripts that the checks run and that are no part of the product, by their paths from the project's folder."""
    commands = list(commands)
    scripts = {path for command in commands if (path := _last_script(command, text_of))}
    texts = [*commands, *(_commands_in(name, text_of) for name in (*_FILES_WITH_COMMANDS, *scripts))]
    while texts:
        text = texts.pop()
        for name in set(_hook_settings_used_by(text, text_of)) - scripts:  # Each hook is a check of its own.
            hooks = _HOOK_COMMAND.findall(text_of(name))
            found = {path for hook in hooks if (path := _last_script(hook, text_of))}
            scripts |= {name, *found}
            texts += [*hooks, *(_commands_in(path, text_of) for path in found)]
        scripts |= {path for _, path in _with_paths(_given_to_runners(text), text) if _holds_tests(text_of(path))}
        for name, path in _with_paths(_scripts_run_by(text), text):
            if path not in scripts and (_NAMED_LIKE_A_CHECK.search(name) or _asserts(path, text_of)):
                scripts.add(path)
                texts.append(_commands_in(path, text_of))
    return scripts


def scripts_among(paths: Collection[str], known: Collection[str], commands: Sequence[str], text_of: TextOf) -> set[str]:
    """Those of the paths that are scripts of the checks too, although no plain path leads there from the `known` ones.

    A script may be reached through a variable, a loop or a workspace. So this goes by the file, and by its last name.
    """
    own = "\n".join(_commands_in(name, text_of) for name in known)
    found = {path for path in paths if re.search(rf"^\s*(source|\.) .*{_last_name_of(path)}", own, re.M)}
    for path in paths:
        if (tools := _TOOLS_FOLDER.search(path)) and (
            _NAMED_LIKE_A_CHECK.search(path[tools.end() :]) or _asserts(path, text_of)
        ):
            nearby = {folder + name for folder in ("", path[: tools.end(1)]) for name in _FILES_WITH_COMMANDS}
            text = "\n".join([*commands, own, *(_commands_in(name, text_of) for name in nearby)])
            if path.endswith(".sh") or re.search(_last_name_of(path), text):
                found.add(path)
    return found


def text_run_by(command: str, text_of: TextOf) -> str:
    """The command, with the text of the files that it takes commands from, and of the scripts that those run."""
    files = (name for name in _FILES_WITH_COMMANDS if takes_commands_from(command, name))
    text = "\n".join([command, *(_commands_in(name, text_of) for name in files)])
    return "\n".join([text, *(text_of(path) for _, path in _with_paths(_scripts_run_by(text), text))])


def takes_commands_from(command: str, file_name: str) -> bool:
    programs = _FILES_WITH_COMMANDS.get(file_name)
    return bool(programs and re.search(rf"\b({programs})\b", command))


def setup_files_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """The files that a JavaScript test runner loads before the tests, and that those load, without extensions."""
    settings = "\n".join([*commands, *map(text_of, _RUNNER_SETTINGS)]).replace("<rootDir>", ".")
    settings = _JOINED_PATH.sub(lambda call: "/".join(re.findall(r"""["']([^"']+)["']""", call[1])), settings)
    values = " ".join(found[1] or found[2] for found in _SETUP_SETTING.finditer(_without_exports(settings)))
    pending, found = [posixpath.normpath(name) for name in re.findall(r"[\w./-]+", values)], set[str]()
    while pending:
        if (name := without_js_extension(pending.pop())) not in found and not name.startswith(("..", "/")):
            found.add(name)
            text = "\n".join(text_of(f"{name}.{kind}") for kind in _JS_KINDS)
            loaded = (posixpath.normpath(f"{name}/../{other}") for other in _LOADED_FOR_ITS_EFFECT.findall(text))
            pending += [path for path in loaded if not _PRODUCT_FOLDER.search(path)]
    return found


def compared_files_of(commands: Iterable[str], text_of: TextOf) -> set[str]:
    """The files that a check gives to `diff` or `cmp`, such as its expected output."""
    text = "\n".join([*commands, *map(text_of, _FILES_WITH_COMMANDS)])
    return {path for _, path in _with_paths(" ".join(_COMPARED.findall(text)).split(), text)}


def lists_of_tests(commands: Iterable[str], scripts: Iterable[str], paths: Iterable[str], text_of: TextOf) -> set[str]:
    """Those of the paths that a check or its scripts name, and that list test files to run or to skip."""
    text = "\n".join([*commands, *map(text_of, (*_FILES_WITH_COMMANDS, *scripts))])
    named = {posixpath.basename(word) for word in re.findall(r"[\w./-]+", text)}
    lists = (
        path for path in paths if posixpath.basename(path) in named and posixpath.splitext(path)[1] in _LIST_ENDINGS
    )
    return {path for path in lists if any(map(is_test_file, re.findall(r"[\w./-]+", text_of(path))))}


def without_js_extension(path: str) -> str:
    return re.sub(r"\.[cm]?[jt]sx?$", "", path)


def _last_script(command: str, text_of: TextOf) -> str:
    """The script that the command runs last, if there is one.

    One that gets arguments, or that Python or Node runs, may be the product. So it counts only in a folder of tools,
    and if it can fail by itself.
    """
    if not (found := _LAST_COMMAND.fullmatch(command)):
        return ""
    name = found["script"] or found["program"] or f"{found['module'].replace('.', '/')}.py"
    path = posixpath.normpath(posixpath.join(found["folder"] or "", name))
    if path.startswith(("..", "/")):
        return ""
    is_bare = found["script"] and not found["arguments"]
    return path if is_bare or (_TOOLS_FOLDER.search(path) and _CAN_FAIL.search(text_of(path))) else ""


def _commands_in(path: str, text_of: TextOf) -> str:
    """The shell commands of a file. The rest of a package.json names the product."""
    if (name := posixpath.basename(path)) == "package.json":
        return "\n".join(scripts_in_package(text_of(path) or "{}").values())
    text = text_of(path) if name in _FILES_WITH_COMMANDS or posixpath.splitext(name)[1] in ("", ".sh") else ""
    included = (posixpath.normpath(f"{path}/../{other}") for other in _INCLUDED_MAKEFILE.findall(text))
    return "\n".join([text, *map(text_of, included)])


def _last_name_of(path: str) -> str:
    """A pattern for the end of any path to the file. Node needs no extension."""
    return rf"/{re.escape(without_js_extension(posixpath.basename(path)))}(?![\w/-])"


def _hook_settings_used_by(text: str, text_of: TextOf) -> Iterator[str]:
    for name, programs in _HOOK_MANAGERS.items():
        if re.search(rf"\b({programs})( run\b| *$)", text, re.M) and text_of(name):
            yield name


def _without_exports(settings: str) -> str:
    """A package.json also uses `require` to name its product, beside `import`, `types` or `default`."""
    return re.sub(r'\{[^{}]*"(import|types|default)":[^{}]*\}', "", settings)


def _scripts_run_by(text: str) -> Iterator[str]:
    """An interpreter's flag may take a value, so any of its arguments up to the first path may be the script."""
    yield from (direct or in_folder for direct, in_folder in _RUN_DIRECTLY.findall(text))
    for arguments in _INTERPRETER.findall(text):
        for word in itertools.takewhile(lambda word: word != "-m", arguments.split()):
            if not word.startswith("-"):
                yield word
                if "." in word or "/" in word:
                    break


def _given_to_runners(text: str) -> Iterator[str]:
    for arguments in _TEST_RUNNER.findall(text):
        if "--doctest" not in arguments:  # That is given the product.
            yield from (word.partition("::")[0] for word in arguments.split() if not word.startswith("-"))


def _holds_tests(text: str) -> bool:
    return bool(re.search(r"\bassert|\bexpect\(|^[ \t]*(it|test|describe)\(", text, re.M))


def _with_paths(names: Iterable[str], text: str) -> Iterator[tuple[str, str]]:
    """Each name, with each path that it may mean, since the text may change folder."""
    folders = ["", *re.findall(r"\bcd +(\w[\w./-]*)", text)]
    for name in set(names):
        paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
        yield from ((name, path) for path in paths if not path.startswith(("..", "/")))


def _asserts(path: str, text_of: TextOf) -> bool:
    """A product may assert inside its functions too, so that counts only in a folder of tools."""
    if _TOOLS_FOLDER.search(path):
        return bool(re.search(r"\bassert|\bgrep -q|(!|\bif) (git )?(grep|rg) |^[ \t]*(diff|cmp) ", text_of(path), re.M))
    return path.endswith((".py", ".js", ".mjs")) and bool(re.search(r"^assert\b", text_of(path), re.M))
