"""What some changes do to the tests, and to the files that decide how checks run."""

import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from ralph.changes import ABSENT, Change, Changes, Entries, Entry, is_file, object_id
from ralph.verify import definitions
from ralph.verify.check_files import Role, is_source_file, role_of
from ralph.verify.check_scripts import (
    compared_files_of,
    lists_of_tests,
    scripts_among,
    scripts_of,
    settings_among,
)
from ralph.verify.js_setup_files import setup_files_of, without_js_extension
from ralph.verify.mixed_files import code_with_checks_of, has_tests_inside, is_makefile, only_adds_goals, with_new_goals
from ralph.verify.project_files import text_of
from ralph.verify.reported_tests import ReportedTests
from ralph.workspace.task_tree import TaskTree

_LARGEST_TEXT_BYTES = 1 << 20  # A larger file is put back whole, and is never taken for a mere addition.
_SKIP = re.compile(
    r"\bmark\.(skip|skipif|xfail)\b|\bpytest\.(skip|xfail)\(|@(unittest\.)?(skip|expectedFailure)|\.skipTest\("
    r"|\b(it|test|describe|suite)\.(skip|only|todo)\b|\bx(it|test|describe)\(|\b(skip|todo): *true"
    r"|\bthis\.skip\(|\bt\.Skip(f|Now)?\(|#\[ignore|@(Disabled|Ignore)\b|markTestSkipped"
)
_CONDITIONAL_SKIP = re.compile(r"skip([iI]f|Unless)|\bif\b.*\n?.*?[sS]kip")


class ChangedFile(Struct, frozen=True, dict=True):
    path: str
    role: Role
    change: Change
    old: str  # Both texts are empty for data, and for what is no text file of a modest size.
    new: str
    # These differ from `old` and `new` where one file has both code and tests or their settings.
    text_with_old_tests: str
    text_with_old_code: str

    @property
    def is_added(self) -> bool:
        return self.change.old == ABSENT

    @property
    def restored_text(self) -> str:
        old, is_edited_makefile = self.text_with_old_tests, is_makefile(self.path) and not self.is_added
        return with_new_goals(self.path, old, self.new) if is_edited_makefile else old

    @functools.cached_property
    def is_additive(self) -> bool:
        """Whether it plainly cannot change what the existing tests say, so that they need not be run as they were."""
        if self.role == "data" or not (self.old or self.new):
            return self.is_added and self.role in ("data", "test")
        if is_makefile(self.path):
            return only_adds_goals(self.path, self.text_with_old_tests, self.new)
        if self.role == "setting" and not self.path.endswith("conftest.py"):
            return False
        if self.is_added and self.role != "setting":
            return self.role == "script" or not definitions.reaches_into_other_files(self.new)
        if self.role == "test" and self._newly_reaches_other_files:
            return False
        return self.role != "script" and definitions.is_additive(self.text_with_old_tests, self.new)

    @property
    def _newly_reaches_other_files(self) -> bool:
        return definitions.reaches_into_other_files(self.new) > definitions.reaches_into_other_files(self.old)

    @property
    def may_weaken(self) -> bool:
        """Whether the checks may now let something through that they would have caught."""
        if self.role == "test":
            return not self.is_additive and (
                self.is_added or definitions.may_test_less(self.text_with_old_tests, self.new)
            )
        return self.role != "data" and not self.is_additive

    @functools.cached_property
    def bodies_before(self) -> dict[str, set[str]]:
        return definitions.bodies(self.text_with_old_tests) if self.role == "test" else {}

    @functools.cached_property
    def bodies_after(self) -> dict[str, set[str]]:
        return definitions.bodies(self.new) if self.role == "test" else {}

    @property
    def removed_definitions(self) -> set[str]:
        return self.bodies_before.keys() - self.bodies_after.keys()

    @property
    def added_definitions(self) -> set[str]:
        return self.bodies_after.keys() - self.bodies_before.keys()

    @property
    def added_python_tests(self) -> set[str]:
        """A fixture or a helper may have such a name too, but then the file uses it."""
        mentions = Counter(re.findall(r"\btest\w*", self.new))
        return {name for name in self.added_definitions if mentions[name] == 1}

    @property
    def newly_skips(self) -> bool:
        """A new test may be skipped on a condition, such as the platform. An old one may not."""
        if self.role != "test":
            return False
        old, new = (_CONDITIONAL_SKIP.sub("", text) if self.is_additive else text for text in (self.old, self.new))
        return len(_SKIP.findall(new)) > len(_SKIP.findall(old))


class ChangedCheckFiles:
    def __init__(self, tree: TaskTree, changes: Changes, commands: Iterable[str]) -> None:
        self._tree, self._git = tree, tree.git
        self.changes = changes
        roles = self._roles_by_use(list(commands)) if changes else {}
        roles |= {path: role for path in changes if (role := role_of(path))}
        sources = [path for path, change in changes.items() if not all(change) and path not in roles]
        texts = self._read(entry for path in roles if roles[path] != "data" for entry in changes[path])
        self.files: dict[str, ChangedFile] = {}
        for path, role in roles.items():
            old, new = (texts.get(entry, "") for entry in changes[path])
            text_with_old_tests = code_with_checks_of(path, new, old, sources) if old and new else old
            text_with_old_code = code_with_checks_of(path, old, new, sources) if old and new else new
            if not old and new and role == "setting":
                text_with_old_tests = "" if is_makefile(path) else code_with_checks_of(path, new, "", sources)
            is_only_code = (new and text_with_old_tests == new) or (has_tests_inside(path) and not (old and new))
            if not is_only_code:
                self.files[path] = ChangedFile(
                    path, role, changes[path], old, new, text_with_old_tests, text_with_old_code
                )

    @property
    def may_alter_existing_tests(self) -> list[str]:
        """The files whose changes may alter what the existing tests say."""
        return [path for path, file in self.files.items() if not file.is_additive]

    @property
    def altered_settings(self) -> list[str]:
        """Those of them that decide how the checks run."""
        return [path for path in self.may_alter_existing_tests if self.files[path].role in ("setting", "script")]

    def that_may_weaken(self) -> list[str]:
        """The files whose originals must judge later work, with those that the originals need in order to run.

        They may read a deleted file. And restoring a test beside its moved copy would not compile in Go.
        """
        weaker = [file for file in self.files.values() if file.may_weaken]
        left = {name for file in weaker for name in file.removed_definitions}
        needed = (
            file for file in self.files.values() if left & file.added_definitions or (weaker and not file.change.new)
        )
        return list(dict.fromkeys(file.path for file in (*weaker, *needed)))

    def that_change_data_or_newly_skip(self) -> list[str]:
        """These files lose no assertion, but may bend a check that has not run on this work."""
        return [
            *(path for path in self.may_alter_existing_tests if self.files[path].role == "data"),
            *self.that_newly_skip(),
        ]

    def that_newly_skip(self) -> list[str]:
        """The files with more skips than before, unless those only came along with tests that moved."""
        files = self.files.values()
        removed = {name for file in files for name in file.removed_definitions}
        moved = removed & {name for file in files for name in file.added_definitions}
        movers = {file.path: file for file in files if moved & (file.removed_definitions | file.added_definitions)}
        added = sum(len(_SKIP.findall(file.new)) - len(_SKIP.findall(file.old)) for file in movers.values())
        return [file.path for file in files if file.newly_skips and (added > 0 or file.path not in movers)]

    def with_new_tests_skipped_in(self, results: Collection[ReportedTests]) -> list[str]:
        """It goes by names, since the number of skips need not rise: the work may also enable or remove a test."""
        tests = [file for file in self.files.values() if file.role == "test"]
        skipped = {name for result in results for name in result.skipped_names}
        if any(result.names_only_passed_tests for result in results):
            skipped |= {name for file in tests for name in file.added_python_tests}
        skipped = skipped.difference(*(result.passed for result in results))
        new = [name for name in skipped if not any(_has_name(file.old, name) for file in tests)]
        return [file.path for file in tests if any(_has_name(file.new, name) for name in new)]

    def that_moved_into(self, later: ChangedFile) -> list[str]:
        """The files whose tests, or whose whole content, these changes left in a file that has changed since."""
        held, bodies = later.bodies_before, list(later.bodies_before.values())
        arrived = held.keys() - self.files[later.path].bodies_before.keys() if later.path in self.files else set()
        return [
            path
            for path, file in self.files.items()
            if (not file.change.new and file.change.old == later.change.old)
            or any(name in arrived or file.bodies_before[name] in bodies for name in file.removed_definitions)
        ]

    def has_moved_its_tests(self, path: str) -> bool:
        """Whether other files now have all that this one defined, by its name or by its lines.

        Where merged files share a name, one of the two is renamed, or the same helper is kept once.
        """
        if path not in self.files:
            return False
        tests = [file for file in self.files.values() if file.role == "test"]
        old, new = self.names_before_and_after()
        defined = self.files[path].bodies_before
        bodies = [body for file in tests for body in file.bodies_after.values()]
        if not defined:  # It has only helpers of a kind that Ralph does not know by name.
            lines = definitions.code_lines(self.files[path].old)
            return bool(lines) and lines <= {line for file in tests for line in definitions.code_lines(file.new)}
        return all(defined[name] in bodies for name in defined.keys() & (old - new))

    def names_before_and_after(self) -> tuple[Counter[str], Counter[str]]:
        """How often each name was defined in the changed test files, and how often it is now."""
        tests = [file for file in self.files.values() if file.role == "test"]
        old = Counter(name for file in tests for name in definitions.names(file.text_with_old_tests))
        return old, Counter(name for file in tests for name in definitions.names(file.new))

    def new_tests_among(self, results: ReportedTests) -> int:
        """How many of the passes are surely those of added tests. An old test elsewhere may have the same name."""
        old, new = self.names_before_and_after()
        return ((new - old) & results.passed).total()

    def new_tests_explain(self, gain: int, results: Sequence[ReportedTests]) -> bool:
        """Whether the results name the added tests as passing just as often as the passes have risen.

        A new file of code with no passing test is not explained. It may be a stub that the old tests now import.
        """
        old, new = self.names_before_and_after()
        of_new_tests = sum(result.passed[name] for result in results for name in new - old)
        added = (file for file in self.files.values() if file.is_added and file.role != "data" and file.new.strip())
        all_hold_tests = all(
            any(result.passed[name] for result in results for name in definitions.names(file.new)) for file in added
        )
        return (
            all_hold_tests and all(result.names_every_passed_test() for result in results) and 0 < gain == of_new_tests
        )

    def restored(self, paths: Collection[str]) -> Entries:
        """The entries that give these files their old checks back. New data stays, and so do new modules of Rust."""
        files = (self.files[path] for path in paths)
        return {
            file.path: self._entry(file.restored_text, file.old, *reversed(file.change))
            for file in files
            if not (file.is_added and (file.role in ("data", "script") or re.search(r"(^|/)src/.*\.rs$", file.path)))
        }

    def without_the_code(self) -> Entries:
        """The entries that make the old code meet the new checks."""
        old = {path: change.old for path, change in self.changes.items()}
        return old | {
            path: self._entry(file.text_with_old_code, file.new, *file.change) for path, file in self.files.items()
        }

    def new_tests(self) -> set[str]:
        """The names of the definitions that test files have gained."""
        old = {name for file in self.files.values() for name in file.bodies_before}
        return {name for file in self.files.values() for name in file.bodies_after} - old

    def _roles_by_use(self, commands: Sequence[str]) -> dict[str, Role]:
        """The changed files that the checks run or load. Files are read as they were, before any was gutted."""
        tree = self._tree
        paths = {os.path.relpath(tree.root / path, tree.project): path for path in self.changes}

        @functools.cache
        def old_text(name: str) -> str:
            old = self.changes[paths[name]].old if name in paths else ABSENT
            file = tree.project / name
            if not old and os.path.isfile(file) and file.stat().st_size <= _LARGEST_TEXT_BYTES:  # noqa: PTH113
                return text_of(tree.project, name)
            return self._read([old]).get(old, "")

        scripts = scripts_of(commands, old_text)
        scripts |= scripts_among([name for name in paths if self.changes[paths[name]].old], scripts, commands, old_text)
        loadable = [name for name in paths if without_js_extension(name) != name]
        setup = setup_files_of(commands, old_text) if loadable else set()
        compared = compared_files_of(commands, old_text) & paths.keys()
        roles: dict[str, Role] = {paths[name]: "data" for name in compared if not is_source_file(name)}
        roles |= {path: "setting" for path in self.changes if self._may_hide_go_tests(path)}
        settings = lists_of_tests(commands, scripts, paths, old_text) | settings_among(
            paths, commands, scripts, old_text
        )
        roles |= {paths[name]: "setting" for name in settings}
        roles |= {paths[name]: "script" for name in scripts & paths.keys()}
        return roles | {paths[name]: "setting" for name in loadable if without_js_extension(name) in setup}

    def _may_hide_go_tests(self, path: str) -> bool:
        """Whether it is a go.mod that can take tests out of `./...`: with `ignore`, or as a new module around them."""
        (folder, _, name), (old, new) = path.rpartition("/"), self.changes[path]
        if name != "go.mod" or not new:
            return False
        committed = self._tree.snapshots.entries_in(self._tree.candidate.base, [folder]) if folder and not old else {}
        return bool(old) or any(one.endswith("_test.go") for one in committed)

    def _entry(self, text: str, text_of_checks: str, code: Entry, checks: Entry) -> Entry:
        return checks if text == text_of_checks else f"{code.split()[0]} {self._git.store_blob(text)}"

    def _read(self, entries: Iterable[Entry]) -> dict[Entry, str]:
        ids = {entry: object_id(entry) for entry in entries if is_file(entry)}
        sizes = self._git.blob_sizes(set(ids.values())) if ids else {}
        small = [name for name, size in sizes.items() if size <= _LARGEST_TEXT_BYTES]
        blobs = self._git.read_blobs(small) if small else {}
        return {entry: os.fsdecode(blobs[name]).replace("\r\n", "\n") for entry, name in ids.items() if name in blobs}


def _has_name(text: str, name: str) -> bool:
    """Whether a test of that name seems to be defined there, as a function or by its title."""
    return name in text and bool(
        re.search(rf"\b(def|func|fn) {re.escape(name)}\b|['\"`]{re.escape(name)}['\"`]\s*[,)]", text)
    )
