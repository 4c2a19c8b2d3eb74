"""Finding out whether a task's new tests fail without its other changes."""

from collections.abc import Collection

from ralph.log import Log
from ralph.outcomes import Passed, Proof
from ralph.verify.changed_checks import ChangedCheckFiles, ChangedFile
from ralph.verify.check_files import is_linter, is_named_like_tests
from ralph.verify.checks import CheckResult
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner
from ralph.verify.definitions import code_lines


def prove(
    passed: Passed,
    changed: ChangedCheckFiles,
    runner: CleanCheckoutRunner,
    passed_before: Collection[str],
    log: Log,
) -> Proof | None:
    """None if the task has no new tests, or no check that can run them elsewhere."""
    tests = [file for file in changed.files.values() if file.role != "setting" and file.change.new]
    may_test = (
        command for command in passed.passing_checks if passed.tests_passed.get(command) or not is_linter(command)
    )
    commands = [command for command in may_test if not runner.is_known_to_fail(command)]
    # Another check, such as a `grep` of the task's own, would fail without the code whatever the tests are like.
    with_tests = [command for command in commands if passed.tests_passed.get(command) or is_named_like_tests(command)]
    commands = with_tests or [command for command in commands if command in passed_before] or commands
    if not any(map(_has_new_test_code, tests)):
        return None
    proof: Proof | None = None
    for command in commands:
        # The tests may run what earlier checks have built, so that is built afresh.
        built = runner.build_output.built_paths() if runner.order.builds_before(command) else []
        without_code = runner.tree_variant_with("without the task's other changes", changed.without_the_code())
        result = runner.run(without_code.without_output(built), [command], log)[command]
        if result.passed or (command not in passed_before and _only_old_tests_fail(result, changed)):
            proof = "unproven"
        elif _passes_with_the_code(runner, command, built, log):
            return "proven"
    return proof


def _passes_with_the_code(runner: CleanCheckoutRunner, command: str, built: list[str], log: Log) -> bool:
    if not built:
        return runner.passes_in_clean_checkout(command, log)
    return runner.run(runner.tree_variant_with("with a fresh build", {}).without_output(built), [command], log)[
        command
    ].passed


def _has_new_test_code(file: ChangedFile) -> bool:
    """Whether it has new data or new code, and not just another layout, new comments or fewer tests."""
    old, new = code_lines(file.text_with_old_tests), code_lines(file.new)
    is_reformatted = file.text_with_old_tests.split() == file.new.split()
    return not file.new or not (is_reformatted or new == old or (file.removed_definitions and new < old))


def _only_old_tests_fail(result: CheckResult, changed: ChangedCheckFiles) -> bool:
    new = changed.new_tests()
    return (
        bool(new and result.tests.failed)
        and new.isdisjoint(result.tests.failed)
        and not new.isdisjoint(result.tests.passed)
    )
