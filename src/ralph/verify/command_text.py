"""Following a shell command to the further commands that it runs, in Makefiles, packages and scripts."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ralph.util.files import small_content
from ralph.util.patterns import lazy_compile
from ralph.verify.mixed_files import is_makefile
from ralph.verify.project_files import scripts_in_package

TextOf = Callable[[str], str]  # A file's text, by its path from the project's folder. Empty if there is none.

FILES_WITH_COMMANDS = {  # With the programs that read each.
    **dict.fromkeys(("GNUmakefile", "Makefile", "makefile"), "g?make"),
    "package.json": "p?npm|yarn|bun",
    "justfile": "just",
    "tox.ini": "tox",
}
_MAKE_GOAL = lazy_compile(r"^([\w.-]+) *:(?!=).*\n(?:\t.*\n)*\t@?(?:\$\(CURDIR\)/)?(.*)", re.M)
_INCLUDED_MAKEFILES = lazy_compile(r"^[-s]?include +([\w./ -]+)", re.M)
ARGUMENTS = r"(?=((?: +[\w@./=:,-]+)+))"
_INTERPRETER = lazy_compile(
    rf"(?:\b(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ts-node|deno|ruby|perl|php|source)|\$[({{](?:PYTHON|SHELL)[)}}]){ARGUMENTS}"
)
_RUN_DIRECTLY = lazy_compile(r"(?<![\w.])\./([\w./-]+)|(?:^[ \t]*@?|&& |; )((?:\.\.|\w[\w.-]*)/[\w./-]+)", re.M)


def text_run_by(command: str, project: Path) -> str:
    """The command, with the text of the files that it takes commands from, and of the scripts that those run."""

    def text_of(name: str) -> str:
        return small_content(project / name).decode(errors="replace")

    files = (name for name in FILES_WITH_COMMANDS if takes_commands_from(command, name))
    text = "\n".join([command, *(commands_in(name, text_of) for name in files)])
    return "\n".join([text, *(text_of(path) for _, path in with_paths(scripts_run_by(text), text))])


def takes_commands_from(command: str, file_name: str) -> bool:
    programs = FILES_WITH_COMMANDS.get(file_name)
    return bool(programs and re.search(rf"\b({programs})\b", command))


def commands_in(path: str, text_of: TextOf) -> str:
    """The shell commands of a file. The rest of a package.json names the product."""
    if (name := posixpath.basename(path)) == "package.json":
        return "\n".join(_package_scripts(path, text_of).values())
    text = text_of(path) if name in FILES_WITH_COMMANDS or posixpath.splitext(name)[1] in ("", ".sh") else ""
    return "\n".join([text, *map(text_of, included_by(path, text))])


def included_by(path: str, makefile: str) -> list[str]:
    names = (name for line in _INCLUDED_MAKEFILES.findall(makefile) for name in line.split())
    return [posixpath.normpath(f"{path}/../{name}") for name in names]


def scripts_run_by(text: str) -> Iterator[str]:
    """An interpreter's flag may take a value, so any of its arguments up to the first path may be the script."""
    yield from (direct or in_folder for direct, in_folder in _RUN_DIRECTLY.findall(text))
    for arguments in _INTERPRETER.findall(text):
        for word in itertools.takewhile(lambda word: word != "-m", arguments.split()):
            if not word.startswith("-"):
                yield word
                if "." in word or "/" in word:
                    break


def with_paths(names: Iterable[str], text: str) -> Iterator[tuple[str, str]]:
    """Each name, with each path that it may mean, since the text may change folder."""
    folders = ["", *re.findall(r"\bcd +(\w[\w./-]*)", text)]
    for name in set(names):
        paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
        yield from ((name, path) for path in paths if not path.startswith("/"))


def last_commands_of_goals(text_of: TextOf) -> Iterator[tuple[str, str]]:
    """Each goal of the Makefile and each script of the package, with the command that decides its result."""
    yield from _package_scripts("package.json", text_of).items()
    for name in filter(is_makefile, FILES_WITH_COMMANDS):
        yield from _MAKE_GOAL.findall(commands_in(name, text_of))


def _package_scripts(path: str, text_of: TextOf) -> dict[str, str]:
    return scripts_in_package(text) if (text := text_of(path)) else {}
