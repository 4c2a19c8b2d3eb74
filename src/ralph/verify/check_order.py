"""Which checks may build what another needs, and so must run before it in a clean checkout."""

from collections.abc import Sequence

from ralph.events import CheckEnded
from ralph.verify.check_files import is_named_like_tests, may_build


class CheckOrder:
    def __init__(self) -> None:
        self._earlier: dict[str, dict[str, None]] = {}  # By command, in order.
        self._run_tests: set[str] = set()

    def record(self, results: Sequence[CheckEnded]) -> None:
        """Learns from a run of checks in the task's tree."""
        earlier: list[str] = []
        for result in results:
            self.run_first(earlier, before=result.command)
            if result.passed and may_build(result.command):
                earlier.append(result.command)
            if result.tests_passed or is_named_like_tests(result.command):
                self._run_tests.add(result.command)

    def run_first(self, commands: Sequence[str], *, before: str) -> None:
        self._earlier.setdefault(before, {}).update(dict.fromkeys(commands))

    def builds_before(self, command: str, *, even_tests: bool = False) -> list[str]:
        """Tests take long and seldom build for a later check, so they count only with `even_tests`."""
        return [one for one in self._earlier.get(command, ()) if even_tests or one not in self._run_tests]

    def builds_after(self, command: str, checks: Sequence[str]) -> list[str]:
        """Those of the `checks` that may build, and that do not yet run before the command."""
        known = {command, *self._earlier.get(command, ()), *self._run_tests}
        return [one for one in checks if one not in known and may_build(one)]
