"""Telling two runs of one tool apart. A flag counts as a difference unless it is known not to affect the result."""

import itertools
import re
from collections.abc import Iterable, Sequence

# These set the output, the speed, the platform or the folder.
_NEUTRAL = re.compile(
    r"""-(-?|[vq]+|[BCUVenjsx]|r[aAfEsxXpP]+|ntp|cover\w*|count|json|parallel|shuffle|timeout|D(jansi|style|org\.slf4j|gpg).*)
    |--(no-)?(batch-mode|benchmark-\w+|build-cache|ci|colou?rs?|configuration-cache|console|continue|cov.*|cwd|daemon
      |dir|directory|dist|durations.*|errors|fail-fast|file|format|frozen|if-present|info|jobs|junit.*|lcov|locked
      |manifest-path|maxfail|message-format|nocapture|numprocesses|offline|out.*|parallel|prefix|progress|project-dir
      |quiet|report.*|scan|show.*|silent|stacktrace|target|tb|test-threads|timeout|transfer-progress|verbose
      |warning-mode)""",
    re.X,
)
_SELECTS = re.compile(r"-(m|p|pl|tags|w)|--(features|filter|package|projects?|test|workspace)")  # Its value matters.
_WIDENS = re.compile(r"--(workspace|all-targets|strict|recursive)|-race")
_TURNS_ON_TESTS = re.compile("(?<!PY)TEST|E2E|INTEGRATION")


def turns_on_tests(variable: str) -> bool:
    return bool(_TURNS_ON_TESTS.search(variable)) and "LATEST" not in variable


def variant_of(variables: Iterable[str], arguments: Sequence[str]) -> frozenset[str]:
    found = set(filter(turns_on_tests, (variable.partition("=")[0] for variable in variables)))
    for word, following in itertools.pairwise([*arguments, "-"]):
        flag, _, value = ("--workspace" if word == "--all" else word).partition("=")
        if word.startswith("$("):  # It lists the files to check.
            found.add(word)
        elif flag.startswith("-") and not _NEUTRAL.fullmatch(flag):
            value = value or ("" if following.startswith("-") else following)
            found.add(f"{flag} {value}".strip() if _SELECTS.fullmatch(flag) else flag)
    return frozenset(found)


def checks_as_much(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether the first variant is the other, or only reaches further. Any other flag may leave something out."""
    return one >= other and all(map(_WIDENS.fullmatch, one - other))
