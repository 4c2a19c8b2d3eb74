"""Running checks on other versions of a task's work than the one in its tree, in a clean checkout."""

import functools
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from msgspec import structs

from ralph.changes import Changes, Entries, new_entries, old_entries, without
from ralph.events import CleanCheckEnded
from ralph.log import Log
from ralph.process.slots import Slots
from ralph.verify.build_output import BuildOutput
from ralph.verify.check_order import CheckOrder
from ralph.verify.checks import CheckResult, RunnerFor, run_check, run_in_a_slot
from ralph.verify.command_text import text_run_by
from ralph.verify.git_in_checks import reads_staged_changes
from ralph.verify.reported_tests import WITHOUT_CACHES
from ralph.workspace.clean_checkout import CleanCheckout
from ralph.workspace.environment import with_checkouts_paths
from ralph.workspace.task_tree import TaskTree


class TreeVariant(NamedTuple):
    name: str  # It follows "passes" or "fails" in the log.
    entries: Entries  # How it differs from the task's base.
    from_tree: Collection[str] = ()  # Files that git does not see, to be copied as they are.
    without: Collection[str] = ()  # Ignored files and folders that are not to be copied.
    without_caches: bool = False  # Go would repeat a pass that needed an empty folder.

    def without_output(self, places: Collection[str]) -> "TreeVariant":
        """The same with nothing at these ignored places, not even what an agent has written there."""
        others = [path for path in self.from_tree if not f"{path}/".startswith(tuple(places))]
        return self._replace(from_tree=others, without=places)


class FailingCommands:
    """Commands that fail in the clean checkout with or without a task's work, so that running them there is no use.

    A brief outage looks the same. So that holds for other work only once it has been seen on two versions of the tree.
    """

    def __init__(self, tree: TaskTree) -> None:
        self._tree = tree
        self._seen_on: dict[str, set[str]] = {}  # The tree's fingerprints, by command.

    def __contains__(self, command: str) -> bool:
        seen_on = self._seen_on.get(command)
        return bool(seen_on and (len(seen_on) > 1 or self._tree.fingerprint() in seen_on))

    def add(self, command: str) -> None:
        self._seen_on.setdefault(command, set()).add(self._tree.fingerprint())

    def discard(self, command: str) -> None:
        self._seen_on.pop(command, None)


class CleanCheckoutRunner:
    def __init__(self, tree: TaskTree, runner_for: RunnerFor, slots: Slots) -> None:
        self._tree = tree
        self._runner_for = runner_for
        self._slots = slots
        self.checkout = CleanCheckout(tree)
        self.order = CheckOrder()
        self._tried_after_later_builds: set[str] = set()
        self._have_passed: set[str] = set()
        self._failing = FailingCommands(tree)
        self.commands_needing_users_files: set[str] = set()
        self.commands_needing_earlier_output = FailingCommands(tree)
        self.build_output = BuildOutput(tree)

    def run(self, variant: TreeVariant, commands: Iterable[str], log: Log) -> dict[str, CheckResult]:
        """Runs the commands in turn on that version, each after the checks that may build what it needs."""
        results: dict[str, CheckResult] = {}
        if commands := list(commands):
            self.checkout.check_out(variant.entries, variant.from_tree, variant.without)
        for command in commands:
            builds = [
                one for one in self.order.builds_before(command, even_tests=bool(variant.without)) if one not in results
            ]
            results |= {one: self._run_one(variant, one, log) for one in (*builds, command)}
        return {command: results[command] for command in commands}

    def _run_one(self, variant: TreeVariant, command: str, log: Log) -> CheckResult:
        checkout, runner = self.checkout, self._runner_for(command)
        variables = checkout.variables(runner.env, text_run_by(command, self._tree.project))
        runner = structs.replace(runner, env=runner.env | variables)
        line = with_checkouts_paths(command, checkout.git).replace(f"{self._tree.root}/", f"{checkout.root}/")
        line = WITHOUT_CACHES + line if variant.without_caches else line
        run = functools.partial(run_check, runner, line, checkout.project, checkout.mounts, log, report_each_test=True)
        with checkout.changes_staged() if reads_staged_changes(command, checkout.project) else nullcontext():
            result, seconds = run_in_a_slot(self._slots, run, log)
        log(CleanCheckEnded(command, variant.name, result.passed, seconds, result.output))
        if result.passed:
            self._have_passed.add(command)
            self._failing.discard(command)
        return result

    def run_without_stale_output(
        self, name: str, entries: Entries, commands: Sequence[str], log: Log
    ) -> dict[str, CheckResult]:
        """Runs the commands on the work with these entries, less any output that has outlasted its source there.

        If the work itself cannot do without that output, it stays.
        """
        variant, removed = self.tree_variant_with(name, entries), (path for path in entries if not entries[path])
        if stale := {*self.build_output.possibly_stale(), *self.build_output.built_from(removed)}:
            results = self.run(variant.without_output(stale), commands, log)
            failing = [command for command in commands if not results[command].passed]
            work = self.tree_variant_with("with a fresh build", {}).without_output(stale)
            if all(result.passed for result in self.run(work, failing, log).values()):
                return results
        return self.run(variant, commands, log)

    def move_builds_ahead(self, command: str, checks: Sequence[str], log: Log) -> bool:
        """Has later `checks` run first from now on, if the command needed what they build even before the task."""
        if command in self._tried_after_later_builds or not (builds := self.order.builds_after(command, checks)):
            return False
        self._tried_after_later_builds.add(command)
        output = {*self.build_output.built_paths(), *self.build_output.possibly_stale()}
        before = self.tree_variant_with(
            "before the task, with no build output", old_entries(self._tree.candidate.changes)
        )
        before = before.without_output(output)
        if not output or self.run(before, [command], log)[command].passed:
            return False
        if helps := self.run(before._replace(name="before the task, built first"), [*builds, command], log)[
            command
        ].passed:
            self.order.run_first(builds, before=command)
        return helps

    def tree_variant_with(self, name: str, entries: Entries, *, with_edits_by_checks: bool = False) -> TreeVariant:
        """All that the tree has, except for these entries.

        Checks' edits to tracked files are left out unless they are asked for. A check that updates snapshots, as
        `jest -u` does, would otherwise have the original tests read its own.
        """
        tree = self._tree
        left_out = {} if with_edits_by_checks else tree.edits_by_checks
        others = {path: change for path, change in users_changes(tree).items() if path not in left_out}
        unseen = [*tree.files.private.tracked_but_unseen, *tree.files.ignored_writes.files]
        return TreeVariant(name, new_entries(others | tree.candidate.changes) | entries, unseen)

    def passes_in_clean_checkout(self, command: str, log: Log, *, or_before_the_task: bool = False) -> bool:
        """Whether a command that passes in the tree does so here too. Otherwise a failure here says nothing.

        For the original tests, a pass before the task is enough: a cache in the tree may hide what the work broke.
        """
        if not (command in self._have_passed or command in self._failing):
            variants = [self.tree_variant_with("as the task left it, in a clean checkout", {})]
            if or_before_the_task:
                variants.append(self.tree_variant_with("before the task", old_entries(self._tree.candidate.changes)))
            if not any(self.run(variant, [command], log)[command].passed for variant in variants):
                self.record_failure_in_clean_checkout(command, log)
        return command in self._have_passed

    def is_known_to_fail(self, command: str) -> bool:
        return command in self._failing

    def may_pass_in_fresh_build(self, command: str) -> bool:
        cannot = self._failing, self.commands_needing_users_files, self.commands_needing_earlier_output
        return not any(command in commands for commands in cannot)

    def record_failure_in_clean_checkout(self, command: str, log: Log) -> None:
        self._have_passed.discard(command)
        self._failing.add(command)
        log.needs_user(
            f"`{command}` did not pass outside the project's folder, so Ralph could run it neither on a clean checkout "
            "of a commit nor with the original tests. `ralph log` has its output.",
            "commit",
        )


def users_changes(tree: TaskTree) -> Changes:
    """What the user has not committed, and the task has left alone."""
    others = without(tree.uncommitted, tree.candidate.changes)
    return {
        path: change
        for path, change in others.items()
        if tree.work_filter.is_work(path, change) and ".ralph" not in path.split("/")
    }
