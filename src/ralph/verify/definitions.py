"""Finding the tests and helpers that a source file defines, by their first lines and their indentation.

It is only used to spare work: where it misreads a file, the original tests are run.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ralph.util.patterns import lazy_compile

_FIRST_LINE = lazy_compile(
    r"(?:pub |async |export )*(?:def|class|fn|func|function|mod) (?P<name>\w+)"
    r"|(?:await )?(?:t\.)?(?:it|test|describe|suite)\(\s*(['\"`])(?P<title>.*?)\2"
)
_PREFIXES = ("@", "#", "//")  # Decorators, attributes and comments, which belong to the definition below them.
_CALLED_BY_THE_RUNNER = lazy_compile(r"pytest_|set_?up|tear_?down|testmain$|init$|run$|__|load_tests$", re.I)
_IMPORT = lazy_compile(
    r"^[ \t]*(?:(?:from \S+ )?import \([^)]*\)|(?:import|const) (?:type |\w+, )?\{[^}]*\} (?:from|= require\().*"
    r"|(?:from \S+ )?import .*|const \w+ = require\([^)]*\);?$|use [^;]*;)",
    re.M,
)
_IMPORT_KEYWORDS = frozenset({"from", "import", "const", "require", "use", "as", "type", "crate", "super", "node"})
# What lets one test file change the results of the others.
_REACHES_OTHER_FILES = lazy_compile(
    r"^\w+\.[\w.]+ *=[^=]|^\w.*\.start\(\)|^setattr\(|\bsys\.(modules|path)\b|\bos\._exit\(|\bpytest\.exit\("
    r"|\bpytest_plugins\b|scope=.(session|package)|^func (TestMain|init)\(|\bmochaHooks\b"
    r"|^(before|after)(Each)?\((.*\n(?=[ \t\n]))*?.*(skip|exit|currentTest|require\(|(?<!this)\.\w+ *=[^=])"
    r"|\b(assert|expect|chai)(\.\w+)+ *=[^=]|\.only\(|\bf(it|describe)\(|\bsinon\.(stub|replace)\("
    r"|^[ \t]+setattr\(|\bpatch\b.*\.start\(\)|\bos\.(Setenv|putenv|environ\.update)\(",
    re.M,
)
_SETS_A_MEMBER = lazy_compile(r"(?<![\w.])(\w+)(?:\.\w+|\[[^]\n]*])+ *=[^=>]|Object\.(?:assign|defineProperty)\((\w+)")
_ALWAYS_SHARED = ("global", "globalThis", "process")
_SETS_IN_GO = lazy_compile(r"(?:^|[{;])[ \t]*\*?([A-Za-z]\w*)[\w.]* = ", re.M)
_DECLARES_IN_GO = lazy_compile(r"[\w, ]+:=|\bvar (?:\([^)]*\)|[\w, ]+)|\bconst \([^)]*\)|\bfunc\b[^{\n]*")
_ASSERTION = lazy_compile(
    r"assert|expect|raises|throws|\bt\.(Err|Fatal|Fail|is\b|\w*[eE]qual)|require\.|should|\bwant\b"
)
_LEAVES_EARLY = lazy_compile(r"\b(return|continue|break)\b")
_FEWEST_CASES = 5  # Unrelated tests may well share fewer values.
_TOKEN = lazy_compile(r"\w+|[^\w\s]")
_COMMENT_LINE = lazy_compile(r"^[ \t]*(#|//).*", re.M)
_STRING = r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`)"""
_VALUE = lazy_compile(rf"{_STRING}|\b\d[\w.]*|\b(?:None|null|nil|undefined|[tT]rue|[fF]alse)\b")
_STRING_OR_VARIABLE = lazy_compile(rf"({_STRING})|(?<![\w.])[a-z_]\w*(?![\w(!])")


class Definition(NamedTuple):
    name: str
    start: int  # With what stands above it, counted in lines that are not blank.
    body: int
    end: int


def is_additive(old: str, new: str) -> bool:
    """Whether an edit only adds definitions and imports that the old text knows nothing of."""
    old_code, old_imports = _without_imports(old)
    new_code, new_imports = _without_imports(new)
    old_lines, new_lines = _lines(old_code), _lines(new_code)
    taken = {*re.findall(r"\w+", old_code), *(one.name for one in _definitions(old_lines)), "*"}
    if old_imports - new_imports or (not taken.isdisjoint(new_imports - old_imports) and old_lines):
        return False
    fresh: set[int] = set()
    for name, start, body, end in _definitions(new_lines):
        above = "".join(new_lines[start:body])
        if not (name in taken or name in old_imports or _CALLED_BY_THE_RUNNER.match(name) or "autouse" in above):
            fresh.update(range(start, end))
    return [line for number, line in enumerate(new_lines) if number not in fresh] == old_lines


def reaches_into_other_files(text: str) -> int:
    """In how many places it may change the results of other test files, as by replacing part of an imported module."""
    if re.search(r"^package \w+$", text, re.M):
        own = set(re.findall(r"\w+", " ".join(_DECLARES_IN_GO.findall(text))))
        shared = [name for name in _SETS_IN_GO.findall(text) if name not in own]
    else:
        imported = {*_without_imports(text)[1], *re.findall(r"(\w+) *= *require\(", text), *_ALWAYS_SHARED}
        shared = [names for names in _SETS_A_MEMBER.findall(text) if imported.intersection(names)]
    return len(shared) + len(_REACHES_OTHER_FILES.findall(text))


def code_lines(text: str) -> set[str]:
    """Its lines without their indentation, less comments and imports."""
    return {line.strip() for line in _lines(_COMMENT_LINE.sub("", _without_imports(text)[0]))}


def is_renamed(old_name: str, old: set[str], new_name: str, new: set[str]) -> bool:
    """Whether another test has all of a test's cases, or all of its lines.

    The lines may have more in them, or call what the new name says.
    """
    cases, new_cases = (set(_values("\n".join(lines))) for lines in (old, new))
    if len(cases) >= _FEWEST_CASES and cases <= new_cases:
        return True
    words = {word for line in new for word in _TOKEN.findall(line) if len(word) > 2}
    subjects = {word for word in words if word.lower() in new_name.lower() and not any(word in line for line in old)}

    def is_in(line: str, other: str) -> bool:
        rest = iter(_TOKEN.findall(other))
        kept = (word for word in _TOKEN.findall(line) if not (subjects and word.lower() in old_name.lower()))
        return all(word in rest for word in kept)

    return all(line in new or any(is_in(line, other) for other in new) for line in old)


def may_test_less(old: str, new: str) -> bool:
    """Whether an edit loses an assertion or a value, as from a table of cases, or may leave a test early."""
    old_exits, new_exits = (len(_LEAVES_EARLY.findall(_COMMENT_LINE.sub("", text))) for text in (old, new))
    leaves_earlier = new_exits > old_exits and not is_additive(old, new)
    return leaves_earlier or bool(_assertions(old) - _assertions(new) or _values(old) - _values(new))


def names(text: str) -> list[str]:
    return [definition.name for definition in _definitions(_lines(text))]


def bodies(text: str) -> dict[str, set[str]]:
    """The lines of each definition, by its name. Variables are blanked out, so that renaming one changes nothing."""
    lines, found = _lines(text), dict[str, set[str]]()
    for name, _, body, end in _definitions(lines):
        own = (line.strip().replace(name, "") for line in lines[body - 1 : end])
        found.setdefault(name, set()).update(_STRING_OR_VARIABLE.sub(r"\1", line) for line in own)
    return found


def _assertions(text: str) -> Counter[str]:
    return Counter("".join(line.split()).replace("'", '"') for line in text.splitlines() if _ASSERTION.search(line))


def _values(text: str) -> Counter[str]:
    lines = (line.strip() for line in _without_imports(text)[0].splitlines())
    code = "\n".join(line for line in lines if not (line.startswith(("#", "//", '"""')) or _FIRST_LINE.match(line)))
    return Counter(value.strip("\"'`") for value in _VALUE.findall(code))


def _without_imports(text: str) -> tuple[str, Counter[str]]:
    words = re.findall(r"\w+|\*", " ".join(_IMPORT.findall(text)))
    return _IMPORT.sub("", text), Counter(word for word in words if word not in _IMPORT_KEYWORDS)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _definitions(lines: list[str]) -> Iterator[Definition]:
    start = number = 0
    while number < len(lines):
        line = lines[number].lstrip()
        if line.startswith(_PREFIXES):
            number = _end_of(lines, number) if line.startswith(("@", "#[")) else number + 1
            continue
        if found := _FIRST_LINE.match(line):
            yield Definition(found["name"] or found["title"], start, number + 1, _end_of(lines, number))
        start = number = number + 1


def _end_of(lines: list[str], first: int) -> int:
    """The number of the line after a statement: its other lines are indented further, or close a bracket."""
    indent = _indent(lines[first])
    for number in range(first + 1, len(lines)):
        own = _indent(lines[number])
        if own < indent or (own == indent and lines[number][own] not in ")]}"):
            return number
    return len(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
