"""Reading from a check's output how many tests passed, and which, and how many were skipped.

It knows pytest, unittest, Go, Cargo, Node's own runner, Jest, Vitest, Mocha and tape.
"""

import os
import re
from collections import Counter
from pathlib import Path

from ralph.util.patterns import lazy_compile
from ralph.util.text import printable

_GO_FLAGS = "${GOFLAGS:-$(go env GOFLAGS 2>/dev/null)}"  # The variable would hide those that Go has stored.
# Put before a command, it has pytest and Go name the tests that pass. The others do so anyway, or cannot be told to.
REPORT_EACH_TEST = f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS -rpfE" GOFLAGS="{_GO_FLAGS} -v"; '
WITHOUT_CACHES = f'export GOFLAGS="{_GO_FLAGS} -count=1"; '
_MOST_NAMES = 200_000

_LISTED_ON_REQUEST = lazy_compile(
    r"^=== RUN .*\n(?:(?:    |=== RUN ).*\n)*+--- PASS: .*\n"  # With all that the passing test has logged.
    r"|^(?:PASSED .*::| *--- PASS: |=== (?:RUN|PAUSE|CONT|NAME) ).*\n",
    re.M,
)
_PASSING_IN_TAP = lazy_compile(
    r"^# .*\n(?:ok \d+ .*\n)++(?=# |\n)"  # A whole test of tape's.
    r"|^(?: *# Subtest: .*\n)? *ok \d+ .*\n(?: +---\n(?: +\w+: .*\n)*+ +\.\.\.\n)?",
    re.M,
)
_UNFINISHED_GO_TEST = lazy_compile(r"^=== RUN [^/\n]*\n(?:(?:    |=== RUN .*/).*\n)*+\Z", re.M)
_MOST_CHARS_HELD = 100_000
_PASSED = lazy_compile(
    r"^PASSED [^[\n]*::([^[\s:]+)"
    r"|^ *--- PASS: ([^/\s]+)"
    r"|^test (?:\S+\.\w+ - )?(?:\S*::)?(\w*).* \.\.\. ok$"
    r"|^(\w+) \([\w.]+\)(?:\n(?!\w+ \().*)? \.\.\. ok$"
    r"|^ *ok \d+ - (?!.* # (?:SKIP|TODO))(.+)"
    r"|^ *[✔✓] (?!.* # (?:SKIP|TODO))(.+?)(?: \([\d.]+ ?m?s\))?$",
    re.M,
)
_FAILED = lazy_compile(
    r"^FAILED [^[\n]*?::(?:\w+::)*([^[\s:]+)"
    r"|^ *--- FAIL: ([^/\s]+)"
    r"|^test (?:\S*::)?(\w+).* \.\.\. FAILED$"
    r"|^(?:FAIL|ERROR): (\w+) \((?!unittest\.loader)"
    r"|^ *not ok \d+ - (?!.* # (?:SKIP|TODO))(.+)"
    r"|^ *[✖✕] (?!.* # (?:SKIP|TODO))(.+?) \([\d.]+ ?m?s\)$"
    r"|^ FAIL +\S+ > (?:.* > )?(.+)",
    re.M,
)
_TOTAL = lazy_compile(
    r"^(?:[= ]*|test result: \w+\. | *Tests:? +)(?:\d+ [a-z ]+[,|] ?)*(\d+) pass(?:ed|ing)\b"
    r"|^[#ℹ] pass +(\d+)$"
    r"|^Ran (\d+) tests?\b",
    re.M,
)
_SOME_FAILED = lazy_compile(
    r"^(?:[= ]*| *Tests:? +)(?:\d+ [a-z ]+[,|] ?)*[1-9]\d* fail(?:ed|ing)\b"
    r"|^[#ℹ] fail +[1-9]|^FAIL(?:\t|$)|^FAILED \(|^test result: FAILED",
    re.M,
)
_SUMMARY = lazy_compile(
    r"^(?:[= ]*|test result: \w+\. | *Tests:? +)\d+ [a-z]+(?:[,;|] ?| \| | in \d| \(\d|$).*|^(?:OK|FAILED) \(.*", re.M
)
_SKIPPED_IN_SUMMARY = lazy_compile(
    r"(\d+) (?:skipped|xfailed|ignored|todo|pending)\b|(?:skipped|expected failures)=(\d+)"
)
_SKIPPED = lazy_compile(r"^ *--- SKIP: |^# (?:SKIP|TODO) |^ *(?:not )?ok \d+ .* # (?:SKIP|TODO)\b", re.M)
_SKIPPED_BY_NAME = lazy_compile(
    r"^--- SKIP: (\S+)|^# (?:SKIP|TODO) (.+)|^ *(?:(?:not )?ok \d+ - |[﹣⚠✔✖] )(.+?)(?: \([\d.]+ ?m?s\))? # ", re.M
)
_SKIPPED_IN_NODE = lazy_compile(r"^ℹ (?:skipped|todo) (\d+)$", re.M)
_NOT_PASSED_IN_UNITTEST = lazy_compile(r"^(?:OK|FAILED) \((.*=\d+)\)$", re.M)
_NONE_RAN = lazy_compile(
    r"no tests ran|collected 0 items|running 0 tests|\b0 pass(ed|ing)\b"
    r"|No tests? (files )?found|\[no test(s to run| files)\]|^[#ℹ] tests 0$"
    r"|^[= ]*\d+ (skipped|deselected|xfailed)\b.* in \d|^ *Tests:? +\d+ skipped|^ERROR: (file or directory )?not found"
    r"|^make(\[\d+\])?: (Nothing to be done for .test.|.test. is up to date)\.$",
    re.M,
)
_SOME_RAN = lazy_compile(
    r"^ok +\t(?!.*\[no tests to run\])|^(?! *Test (Suites|Files)).*\b[1-9]\d* pass(ed|ing)\b", re.M
)
_FILE_NAME = lazy_compile(r"\S+\.[cm]?[jt]sx?( \(\d+ tests?.*)?|/.*\.[cm]?[jt]s")
_CHECKS_SOMETHING = re.compile(rb"\b(assert\w*[.(]|throw\b)")


def runs_go_tests(command: str) -> bool:
    """Whether the command runs Go's tests. Go gives no total, so only a listing shows how many ran."""
    return bool(re.search(r"\bgo +test\b", command))


class ReportedTests:
    def __init__(self, folder: Path) -> None:
        """`folder` is where the check runs."""
        self._folder = folder
        self._total: int | None = None
        self._says_none_ran = self._some_ran = False
        self.passed: Counter[str] = Counter()  # By name, without file or parameters, so a moved test is the same.
        self.failed: set[str] = set()
        self.skipped = 0  # Those that are expected to fail count too.
        self.skipped_names: set[str] = set()
        self.reports_failures = False  # By the runner's own summary, whatever the exit code.

    @property
    def stated_total(self) -> int | None:
        """How many passed, by the runner's own summary. None if it gives none."""
        if self._total is None:
            return 0 if self._says_none_ran and not self._some_ran else None
        return max(self._total, 0) or (None if self._some_ran else 0)

    @property
    def passed_count(self) -> int:
        """The stated total, or else how many were listed as passing."""
        return self.stated_total or self.passed.total()

    def read(self, text: str) -> None:
        """Reads some whole lines of output."""
        text = printable(text)
        for found in _PASSED.finditer(text):
            self._add_passed(_group_of(found))
        if len(self.failed) < _MOST_NAMES:
            self.failed.update(
                name for name in map(_group_of, _FAILED.finditer(text)) if not _FILE_NAME.fullmatch(name)
            )
        for found in _TOTAL.finditer(text):
            self._add_to_total(int(_group_of(found)[:12]))
        for counts in _NOT_PASSED_IN_UNITTEST.findall(text):
            self._add_to_total(-sum(map(int, re.findall(r"\d{1,12}", counts))))
        self.skipped += _skipped_in(text)
        if len(self.skipped_names) < _MOST_NAMES:
            self.skipped_names.update(map(_group_of, _SKIPPED_BY_NAME.finditer(text)))
        self.reports_failures |= bool(_SOME_FAILED.search(text))
        self._says_none_ran |= bool(_NONE_RAN.search(text))
        self._some_ran |= bool(_SOME_RAN.search(text))

    def names_every_passed_test(self) -> bool:
        """Whether `passed` has every test that passed."""
        return self.passed.total() >= self.passed_count

    @property
    def names_only_passed_tests(self) -> bool:
        """Whether some were skipped, and only their absence from `passed` tells which, as with pytest."""
        return bool(self.skipped and self.passed and not self.skipped_names and self.names_every_passed_test())

    def _add_passed(self, name: str) -> None:
        if _FILE_NAME.fullmatch(name):  # Node counts a file without tests as one test. That is fair for a plain script.
            if not os.path.isfile(file := self._folder / name):  # noqa: PTH113 (`is_file` raises for a long name)
                return
            with file.open("rb") as script:
                if not _CHECKS_SOMETHING.search(script.read(1 << 20)):
                    self._add_to_total(-1)
                    return
            name = file.name
        if len(self.passed) < _MOST_NAMES:
            self.passed[name] += 1

    def _add_to_total(self, number: int) -> None:
        self._total = (self._total or 0) + number


class ListingFilter:
    """`without_listing` for output that comes in pieces. What a Go test logs is held until its result is known."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, text: str) -> str:
        """Takes in some whole lines, and gives what is to be kept so far."""
        text = self._held + text
        unfinished = _UNFINISHED_GO_TEST.search(text, max(len(text) - _MOST_CHARS_HELD, 0))
        self._held = unfinished[0] if unfinished else ""
        return without_listing(text.removesuffix(self._held))

    def rest(self) -> str:
        return without_listing(self._held)


def without_listing(text: str) -> str:
    """Output without the lines that `REPORT_EACH_TEST` has added, which would crowd a failure out."""
    return _LISTED_ON_REQUEST.sub("", printable(text))


def without_passing_tap(output: str) -> str:
    """Output without the passing tests of tape and `node --test`, which come after a failure and crowd it out."""
    return _PASSING_IN_TAP.sub("", output)


def _skipped_in(text: str) -> int:
    """Go and TAP mark each skipped test, and the others give a number."""
    summaries = "\n".join(_SUMMARY.findall(text))
    numbers = (*_SKIPPED_IN_SUMMARY.finditer(summaries), *_SKIPPED_IN_NODE.finditer(text))
    return len(_SKIPPED.findall(text)) + sum(int(_group_of(found)[:12]) for found in numbers)


def _group_of(found: re.Match[str]) -> str:
    return found[found.lastindex or 0][:300]
