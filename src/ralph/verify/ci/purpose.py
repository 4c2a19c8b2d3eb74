"""Telling whether a command tests, lints or checks types, and whether another command does the same."""

import itertools
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ralph.verify.ci.names import NOT_CHECKING, does_more, is_checking, is_other_work, word_set
from ralph.verify.ci.shell import ASSIGNMENT, Command, commands_in
from ralph.verify.ci.variants import checks_as_much, variant_of

# These start another program, which is named among their arguments.
_STARTERS = word_set(
    "bash bun bundle bunx coverage env hatch node npm npx pdm php pipenv pipx pixi pnpm poetry python ruby rye sh "
    "timeout uv uvx xvfb-run yarn"
)
_CHECKERS = word_set(
    "actionlint ava basedpyright bats codespell ctest eslint flake8 golint gotestsum hadolint jest ktlint markdownlint "
    "mocha mypy nox oxlint phpcs phpstan phpunit psalm pycodestyle pydocstyle pyflakes pylint pyrefly pyright pytest "
    "revive rspec rubocop shellcheck staticcheck stylelint svelte-check swiftlint tox tsc tsd ty unittest vitest "
    "vue-tsc xo yamllint"
)
_FORMATTERS = word_set("black isort prettier rustfmt")
# What these do depends on the subcommands, scripts or goals that follow.
_NODE = word_set("npm pnpm yarn bun")
_SESSIONS = word_set("tox nox")
_JVM = word_set("mvn gradle")
_RUNNERS = _NODE.union(_JVM) | word_set(
    "bazel biome cargo composer dart deno dotnet dprint flutter go golangci-lint hatch just mage make manage.py mise "
    "cross mix nx pdm pixi playwright poe pre-commit prek rails rake ruff sbt swift task tinygo turbo wasm-pack zig"
)
_SAME_AS = {"mvnw": "mvn", "gradlew": "gradle", "gmake": "make", "py.test": "pytest"}
_SCRIPT = re.compile(r"[\w.][\w./-]*(\.(sh|py|rb|[cm]?[jt]s)|/[\w-]+)")
_IN_TESTS = re.compile(r"(\./)?(tests?/(run|all)|scripts/tests?/)")
# In a step that is called a check, these programs still only prepare it or tidy up.
_NO_CHECKS = word_set(
    ". adb apt apt-get awk break brew case cat chmod chown conda continue corepack coverage cp curl cut date declare "
    "df diff docker docker-compose done du echo elif env esac eval exit export false fi find for free gh git grep "
    "head if jq kill ln local ls mkdir mv pip pip3 printenv printf pwd read return rm rustup sed set sleep sort "
    "source sudo tail tar tee test tmux touch trap tree true ulimit uname unset until unzip wait wc wget which while "
    "xargs"
)
_CHECK_FLAGS = word_set("--check --diff --check-only --check-formatted --verify-no-changes")
_CHECKS_NOTHING = re.compile(
    r"--(version|help|list|fix|write|watch|exit-zero|notest|no-run|(collect|install)-only|codspeed|lf)|-fuzz=.*"
)
_SKIPS_TESTS = re.compile(r"-D(skipTests|maven\.test\.skip)(=true)?")
_TAKES_A_VALUE = word_set(
    "-C -f -p -pl -x --cwd --dir --directory --exclude --extra --filter --group --prefix --projects --with"
)
_NAMES_A_PROJECT = {  # With these, a tool works on another folder than the one that it is started in.
    "cargo": ("--manifest-path",),
    "go": ("-C",),
    "gradle": ("-p", "--project-dir"),
    "make": ("-C", "--directory"),
    "npm": ("-C", "--cwd", "--dir", "--prefix"),
}
_SUBFOLDER = re.compile(r"(\./)?\w[\w-]*(/[\w-]+)*/([\w-]+/?|\.\.\.)")
_PYTHON_FACTOR = re.compile(r"(^|-)py(py)?(\$\(.*\)|[\d.]+)")  # As in tox's `py312-lint`.


class Purpose(NamedTuple):
    folder: str
    tool: str
    goals: frozenset[str]
    variant: frozenset[str]  # Its flags and variables that may change what it checks.
    part: PurePosixPath  # The subfolder that it is limited to, or `.`.
    is_known: bool = True  # Whether the command itself says that it is a check.

    def covers(self, other: "Purpose") -> bool:
        does_as_much = self.goals >= other.goals and checks_as_much(self.variant, other.variant)
        return self[:2] == other[:2] and does_as_much and other.part.is_relative_to(self.part)


def purpose_of(command: Command) -> Purpose | None:
    """None for whatever is not known to be a check, so that no install or deployment is taken for one."""
    if not (words := _words_of_check(command)):
        return None
    program, *arguments = _started_by(words)
    if variable := re.search(r"\bTOXENV=(\S+)", " ".join(command.words)):
        arguments += ["-e", variable[1]]
    if not (goals := _goals(program, arguments)):
        return None
    tool = "npm" if _name(program) in _NODE else _name(program)
    folder = _project_of(tool, arguments, command.folder)
    variant = variant_of(itertools.takewhile(ASSIGNMENT.match, command.words), () if tool in _SESSIONS else arguments)
    return Purpose(folder, tool, frozenset(goals), variant, _part(tool, arguments))


def purpose_of_script(command: Command, scripts_in: Callable[[str], Mapping[str, str]]) -> Purpose | None:
    """For a package's script that only checks, whatever its name, as `"format": "prettier --check ."` does."""
    match list(itertools.dropwhile(ASSIGNMENT.match, command.words)):
        case [manager, "run", name] | [manager, name] if manager in _NODE and not does_more([name]):
            inside = list(commands_in(scripts_in(command.folder).get(name, "")))
            if inside and all(map(purpose_of, inside)):
                return Purpose(command.folder, "npm", frozenset([name]), frozenset(), PurePosixPath())
    return None


def purpose_in_check_step(command: Command) -> Purpose | None:
    """For a command that Ralph does not know, in a step that the workflow itself calls a test or a check."""
    if not (words := _words_of_check(command)):
        return None
    program, *arguments = _started_by(words)
    plain = [word for word in arguments if re.fullmatch(r"[\w:][\w:.-]*", word) and word != "run"][:2]
    named = [posixpath.basename(program), *plain]
    is_program = re.fullmatch(r"[\w.][\w./-]*", program) and _name(program) not in _NO_CHECKS | _FORMATTERS
    has_no_goal = _name(program) in _STARTERS and (not plain or re.search(r" -\w*[ce] ", " ".join(words)))
    if not is_program or has_no_goal or any(map(is_other_work, named)):
        return None
    folder = _project_of(_name(program), arguments, command.folder)
    return Purpose(folder, _name(program), frozenset(plain), frozenset(), PurePosixPath(), is_known=False)


def _words_of_check(command: Command) -> list[str]:
    """The command without its variables and quotes. It is empty if a flag says that it judges nothing."""
    words = [word.strip("'\"") for word in itertools.dropwhile(ASSIGNMENT.match, command.words)]
    return [] if any(map(_CHECKS_NOTHING.fullmatch, words)) else words


def _project_of(tool: str, arguments: Sequence[str], folder: str) -> str:
    words = [piece for word in arguments for piece in word.split("=", 1)]
    places = [place.removesuffix("Cargo.toml") for place in _values_of(words, *_NAMES_A_PROJECT.get(tool, ()))]
    return posixpath.normpath(posixpath.join(folder, *places[:1]))


def _part(tool: str, arguments: Sequence[str]) -> PurePosixPath:
    """The folder that ends the command, as in `pytest tests/unit` and `go test ./api/...`."""
    values = _values_of(arguments, "--cov", "--ignore", *_TAKES_A_VALUE, *_NAMES_A_PROJECT.get(tool, ()))
    folders = (word for word in arguments[-1:] if _SUBFOLDER.fullmatch(word) and word not in values)
    return PurePosixPath(next(folders, ".").removesuffix("..."))


def _name(program: str) -> str:
    """The program's name without its folder or its version."""
    name = re.sub(r"(?<=python)[\d.]+$|=.*", "", posixpath.basename(program.partition("@")[0]))
    return _SAME_AS.get(name, name)


def _started_by(words: Sequence[str]) -> Sequence[str]:
    """The command from its real program on, as `pytest -q` is for `uv run --locked python -m pytest -q`."""
    starter = _name(words[0])
    for index, word in enumerate(words[1:] if starter in _STARTERS else (), 1):
        if word in NOT_CHECKING or word in ("i", "pip", "-c") or (starter in _NODE and word == "run"):
            break
        is_program = _name(word) in _CHECKERS | _FORMATTERS | _RUNNERS or _SCRIPT.fullmatch(word)
        if is_program and words[index - 1] not in _TAKES_A_VALUE:
            return words[index:]
    return words


def _goals(program: str, arguments: Sequence[str]) -> list[str]:
    """What the command checks, in its own words. It is empty if the command is no check."""
    name, values = _name(program), _values_of(arguments, *_TAKES_A_VALUE)
    plain = [word for word in arguments if word not in values and re.fullmatch(r"[\w:][\w:.@-]*", word)]
    if name in _SESSIONS:
        return _sessions(arguments)
    if name in _CHECKERS:
        return [name]
    if name in _FORMATTERS | _RUNNERS and _CHECK_FLAGS.intersection(arguments):
        return ["format"]
    if name == "test" and any("gofmt" in word for word in arguments):
        return ["gofmt"]
    if [name, *arguments] == ["go", "mod", "tidy", "-diff"]:
        return ["tidy"]
    if name in ("pre-commit", "prek", "golangci-lint"):
        return ["run"] if "run" in plain else []
    if does_more([name, *plain]) or (name in _NODE and plain[:1] == ["ci"]):
        return []
    if name in _JVM:
        return _jvm_goals(plain, arguments)
    if name in _RUNNERS:
        goals = [word for word in plain if word not in ("run", "run-script", "hack")]
        return list(filter(is_checking, goals if name == "make" else goals[:1]))
    is_check = _SCRIPT.fullmatch(program) and (any(map(is_checking, [name, *plain[:1]])) or _IN_TESTS.match(program))
    return [posixpath.normpath(program), *plain[:1]] if is_check else []


def _sessions(arguments: Sequence[str]) -> list[str]:
    """The checks among the sessions of tox or nox. The default ones, and any named after a Python, run the tests."""
    named = _values_of(arguments, "-e", "-f", "-m", "-s", "--session")
    sessions = [name if is_checking(name) or not re.match(r"py|[\d$]", name) else "test" for name in named]
    checks = filter(is_checking, sessions or ["test"])
    return [] if does_more(named) else [_PYTHON_FACTOR.sub("", name).strip("-") for name in checks]


def _jvm_goals(plain: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """A whole build runs the tests, and so does Maven's batch mode with the project's default goal."""
    default = ["verify"] if "-B" in arguments or "--batch-mode" in arguments else []
    goals = ["verify" if word in ("build", "package") else word for word in plain] or default
    skipped = ("verify", "test") if any(map(_SKIPS_TESTS.fullmatch, arguments)) else ()
    return [goal for goal in goals if is_checking(goal.rpartition(":")[2]) and goal not in skipped]


def _values_of(arguments: Sequence[str], *flags: str) -> list[str]:
    return [value for flag, value in itertools.pairwise(arguments) if flag in flags]
