"""What the name of a goal, a script or a step says about it."""

import re
from collections.abc import Iterable


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Parts of a name. Any that ends in "test" or has "lint" in it counts too.
_CHECKING = word_set(
    "analyse analysis analyze check checker checking checks checkstyle ci clippy cov cover coverage detekt e2e flake8 "
    "miri mypy pyright qa quality ruff spec specs style testing tsc type typecheck types typing typings unit validate "
    "verify vet"
)
NOT_CHECKING = word_set(
    "add bench benchmark benchmarks codecov coveralls deploy download fix fuzz generate get init install mod prepare "
    "publish push release setup sonar start stop sync update upload watch"
)
_ONLY_BUILDS = word_set("assemble report")  # Such a goal is no check, but may stand beside one.
_OTHER_WORK = word_set(
    "audit build cache ci clean codeql combine comment compile config configure copy create develop doc docs down "
    "enable ensure env html info link list logs matcher migrate pack package pip print rebuild remove report rustdoc "
    "set show spelling tool twine uninstall up venv version why"
)


def is_checking(name: str) -> bool:
    found = _parts(name)
    named_so = any(part in _CHECKING or re.search(r"(?<!\bla)(?<!\bat)tests?$|lint", part) for part in found)
    return named_so and _ONLY_BUILDS.isdisjoint(found)


def does_more(names: Iterable[str]) -> bool:
    """Whether any of them asks for something besides a check, as `lint:fix` and `publishToMavenLocal` do."""
    return any(part in NOT_CHECKING for name in names for part in _parts(name))


def is_other_work(name: str) -> bool:
    """Whether something that is known only by this name should not be taken for a check."""
    return does_more([name]) or not _OTHER_WORK.isdisjoint(_parts(name))


def _parts(name: str) -> list[str]:
    return [part.lower() for part in re.findall(r"[A-Z]?[a-z][a-z0-9]*", name)]
