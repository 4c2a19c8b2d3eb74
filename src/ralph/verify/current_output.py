"""Running checks once more where their result may have come from build output that was out of date.

Checks that fail run again with such files moved to the run's folder, where those stay if that helps. They also run
again if one of them rebuilds ignored output after tests have run.
"""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ralph.events import CheckEnded
from ralph.log import Log
from ralph.util.files import has_room_for_file
from ralph.util.paths import make_private, run_folder
from ralph.util.text import listed
from ralph.verify.build_output import BuildOutput
from ralph.verify.check_files import builds_after_its_tests, is_named_like_tests, may_build
from ralph.verify.check_set import Check
from ralph.verify.checks import CheckRunner
from ralph.workspace.task_tree import TaskTree


def run_on_current_output(
    checks: Sequence[Check], runner: CheckRunner, output: BuildOutput, log: Log, *, report_each_test: bool
) -> list[CheckEnded]:
    def run() -> list[CheckEnded]:
        return runner.run(checks, log, report_each_test=report_each_test)

    output.record_start_of_checks()
    results = run()
    if reason := _why_tests_ran_too_early(results, runner, output):
        log.info(f"{reason} So the checks run again. List a build first, to save that.")
        with runner.without_caches():
            results = run()
    if _failing(results) and (stale := output.left_by_removed_sources()):
        results = _run_without(stale, run, results, output.tree, log)
    return results


def _why_tests_ran_too_early(results: Sequence[CheckEnded], runner: CheckRunner, output: BuildOutput) -> str:
    """Names a check that has rebuilt what earlier tests may have read."""
    have_tests_run = False
    for result in results:
        if (command := result.command) not in runner.results or not may_build(command):
            continue
        is_tests = runner.results[command].passed_count or is_named_like_tests(command) or not result.passed
        follows_tests = result.passed and builds_after_its_tests(command) if is_tests else have_tests_run
        if follows_tests and (built := output.written_between(*runner.periods[command])):
            return f"`{command}` has rewritten {listed(built, 5)} after tests had run."
        have_tests_run |= bool(is_tests)
    return ""


def _run_without(
    stale: list[str], run: Callable[[], list[CheckEnded]], results: list[CheckEnded], tree: TaskTree, log: Log
) -> list[CheckEnded]:
    """Moves the files out of the tree. They come back unless fewer checks fail without them."""
    folder = Path(tempfile.mkdtemp(prefix="stale-", dir=make_private(run_folder(tree.git.run_id))))
    log.info(f"The source of {listed(stale, 5)} seems to be gone. The checks run again with that moved to {folder}.")
    is_better = False
    try:
        for path in stale:
            shutil.move(tree.root / path, make_private((folder / path).parent))
        again = run()
        is_better = _failing(again) < _failing(results)
    finally:
        if not is_better:
            _move_back(stale, folder, tree.root)
    if is_better and not tree.git.is_ralphs_checkout:
        log.needs_user(f"Ralph has moved {listed(stale, 5)} to {folder}, since checks failed on that stale output.")
    return again if is_better else results


def _move_back(paths: list[str], folder: Path, root: Path) -> None:
    for path in paths:
        if (folder / path).exists() and not (file := root / path).exists() and has_room_for_file(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / path, file)


def _failing(results: Sequence[CheckEnded]) -> set[str]:
    return {result.command for result in results if not result.passed}
