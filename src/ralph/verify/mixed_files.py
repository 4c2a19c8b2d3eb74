"""Files that hold both code and checks, such as a package.json, a Makefile, or Rust with its tests inside.

Putting such a file back whole would also take away what the new code needs, such as a dependency.
"""

import json
import re
from collections.abc import Callable, Collection
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from ralph.util.patterns import lazy_compile

_TOOLS = "pytest|coverage|ruff|mypy|pyright|flake8|pylint|black|isort|tox|testenv|poe|hatch.envs|pdm.scripts"
_TOOL_SECTION = lazy_compile(rf"^\[+ *(?:tool *\]|(?:tool[.:])?\"?(?:{_TOOLS})\b).*\n?(?:(?!\[).*\n|(?!\[).+)*", re.M)
_RUST_TESTS = lazy_compile(
    r"^#\[cfg\((?:all\()?test\b.*\]\s*(?:#\[.*\]\s*)*(?:pub\S* )?mod \w+ *"
    r"(?:;|\{\}|\{(?s:.*?)^\}(?=\s*(?:\Z|^(?:#\[|//|pub\b|fn |mod |impl\b|use |struct |enum ))))\s*",
    re.M,
)
_GO_IGNORES = lazy_compile(r"^ignore\b *(?:\([^)]*\)|.*)\n?", re.M)
_PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "vitest", "eslintConfig", "eslintIgnore", "xo", "standard")
_CARGO_SETTING = lazy_compile(
    r"^ *((auto|doc)?tests?|harness|default-members|exclude|required-features) *=|^\[\[test|lints\b", re.M
)
_BUILD_SETTING = lazy_compile(
    r"(?<!<scope>)(?<!vi)(?<!la)test(?!Implementation|Runtime|Compile)|skip|surefire|failsafe|<exclude>|ignoreFailures",
    re.I,
)
_MAKEFILE_NAME = lazy_compile(r"(makefile(\.(?!pl$)[\w-]+)?|\.(mk|mak|make))$", re.I)
_MAKE_VARIABLE = lazy_compile(r"^([A-Za-z][\w.-]*) *[:?+]*=", re.M)
_MAKE_DEFINITION = lazy_compile(r"^(?:#.*\n)*([A-Za-z][\w.-]*) *(?::|[?+]?=).*\n(?:\t.*\n)*", re.M)


def code_with_checks_of(path: str, code: str, checks: str, sources: Collection[str]) -> str:
    """One version of a file, with those parts of another that belong to the checks.

    `sources` are the source files that only one of the versions has, since a Makefile may list them.
    """
    name = PurePosixPath(path).name
    if name == "package.json":
        return _with_scripts(code, checks)
    if name in ("pyproject.toml", "setup.cfg"):
        return _with_parts(_TOOL_SECTION, code, checks)
    if name == "go.mod" and code and checks:
        return _with_parts(_GO_IGNORES, code, checks)
    if has_tests_inside(path):
        return _with_parts(_RUST_TESTS, code, checks)
    if name == "Cargo.toml":
        return _with_lines(code, checks, lambda ours, theirs: bool(_CARGO_SETTING.search(ours + theirs)))
    if name.startswith(("pom.", "build.gradle", "CMakeLists.", "vite.")):
        return _with_lines(code, checks, lambda ours, theirs: bool(_BUILD_SETTING.search(ours + theirs)), nested=True)
    if is_makefile(path):
        stems = {PurePosixPath(source).stem for source in sources}
        return _with_lines(code, checks, lambda ours, theirs: not _only_lists(stems, ours, theirs))
    return checks


def has_tests_inside(path: str) -> bool:
    return path.endswith(".rs") and not re.search(r"(^|[/_])tests?(/|\.rs$)", path)


def is_makefile(path: str) -> bool:
    return bool(_MAKEFILE_NAME.search(path))


def only_adds_goals(path: str, old: str, new: str) -> bool:
    """Whether a Makefile only has new goals and variables, which none of its old lines can use."""
    if not old and path.rpartition("/")[2] in ("GNUmakefile", "makefile"):  # Make reads it in place of a `Makefile`.
        return False
    taken = _names_in_use(path, old, new)

    def rest(text: str) -> list[str]:
        kept = _MAKE_DEFINITION.sub(lambda found: found[0] if found[1] in taken else "", f"{text}\n")
        return [line for line in kept.splitlines() if line.strip() and not line.startswith(("#", ".PHONY"))]

    def default_goal(text: str) -> list[str]:
        return re.findall(r"^(\w[\w.-]*) *:(?!=)", text, re.M)[:1]

    return rest(old) == rest(new) and default_goal(old) in ([], default_goal(new))


def with_new_goals(path: str, old: str, new: str) -> str:
    """The old Makefile, followed by the goals and variables that none of its lines can use. A task's check may."""
    taken = _names_in_use(path, old, new)
    added = [found[0] for found in _MAKE_DEFINITION.finditer(f"{new}\n") if found[1] not in taken]
    return "\n".join([old, *added])


def _names_in_use(path: str, old: str, new: str) -> set[str]:
    """Where one Makefile includes another, the other may use any variable."""
    is_one_of_several = not path.lower().endswith("makefile") or re.search(r"^[-s]?include ", old, re.M)
    variables = _MAKE_VARIABLE.findall(new) if is_one_of_several else []
    return {*re.findall(r"[\w.-]+", old), *variables, "SHELL", "MAKEFLAGS", "PATH"}


def _with_parts(part: re.Pattern[str], code: str, checks: str) -> str:
    ours, theirs = ([found[0].rstrip() for found in part.finditer(text)] for text in (code, checks))
    return code if ours == theirs else "\n\n".join([part.sub("", code).rstrip(), *theirs]) + "\n"


def _with_lines(code: str, checks: str, belongs_to_checks: Callable[[str, str], bool], *, nested: bool = False) -> str:
    """With `nested`, changed lines are judged together with the lines that open the blocks around them."""
    ours, theirs, result = code.splitlines(keepends=True), checks.splitlines(keepends=True), []
    for kind, our_start, our_end, their_start, their_end in SequenceMatcher(None, ours, theirs).get_opcodes():
        own, other = "".join(ours[our_start:our_end]), "".join(theirs[their_start:their_end])
        around = _openers(ours[:our_start], own or other) if nested and kind != "equal" else ""
        result.append(other if belongs_to_checks(around + own, other) else own)
    return "".join(result)


def _openers(above: list[str], text: str) -> str:
    found, indent = [], len(text) - len(text.lstrip(" \t"))
    for line in filter(str.strip, reversed(above)):
        if (own := len(line) - len(line.lstrip())) < indent:
            found.append(line)
            indent = own
    return "".join(found)


def _only_lists(stems: set[str], ours: str, theirs: str) -> bool:
    """Whether some lines of a Makefile differ only in naming files with these stems, or are new for them."""
    different = (set(ours.split()) ^ set(theirs.split())) - {"\\"}
    named = {word for word in different if PurePosixPath(word.rstrip(":")).stem in stems}
    return bool(named) and (named == different or not ((ours and theirs) or (ours + theirs).startswith("\t")))


def _with_scripts(code: str, checks: str) -> str:
    """A script that only `code` has stays, unless the package manager would run it along with another."""
    try:
        ours, theirs = (dict(json.loads(text.removeprefix("\ufeff") or "{}")) for text in (code, checks))
        own_scripts, their_scripts = dict(ours.get("scripts", {})), dict(theirs.get("scripts", {}))
    except (ValueError, TypeError, RecursionError):
        return checks
    hooks = {prefix + name for name in their_scripts for prefix in ("pre", "post")}
    scripts = {name: script for name, script in own_scripts.items() if name not in hooks} | their_scripts
    result = {key: value for key, value in ours.items() if key not in _PACKAGE_KEYS}
    result |= {key: theirs[key] for key in _PACKAGE_KEYS if key in theirs} | ({"scripts": scripts} if scripts else {})
    return code if result == ours else json.dumps(result, indent=2) + "\n"
