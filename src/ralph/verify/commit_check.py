"""Making sure that checks which pass in a tree also pass on the commit, where the two can differ."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from msgspec import structs

from ralph.changes import (
    is_file,
    is_submodule,
    moved_repositories,
    nested_repositories,
    new_entries,
    object_id,
    old_entries,
    without,
)
from ralph.log import Log
from ralph.outcomes import Failed, Passed
from ralph.util.text import keep_end, listed
from ralph.verify.changed_hooks import changed_hook_files
from ralph.verify.check_files import is_source_file, role_of
from ralph.verify.checks import MAX_DETAILS_CHARS, CheckResult
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner, TreeVariant, users_changes
from ralph.workspace.agents_secrets import why_keys_must_go
from ralph.workspace.caches import BUILD_FOLDER
from ralph.workspace.conflict import files_with_gits_markers
from ralph.workspace.exact_files import bytes_match_entry
from ralph.workspace.submodules import submodules_of
from ralph.workspace.task_tree import TaskTree

_OUTPUT_FOLDER = re.compile(rf"{BUILD_FOLDER.pattern}|(^|/)\.[^/]+/")


def why_not_committable(tree: TaskTree) -> str | None:
    """Why a commit would not hold all of the task's work, or must not, if that is so."""
    work = tree.candidate.changes if tree.makes_commits else {}
    for path, origin in moved_repositories(work).items():
        remedy = f"Move it back to {origin}, and report blocked if the task needs the move"
        return f"{path} is a git repository of the user's, which no commit can hold. {remedy}."
    if nested := nested_repositories(work):
        remedy = "Delete the .git inside it, or the whole folder if it is no part of the work"
        return f"The files in a git repository of its own cannot be committed: {listed(nested)}. {remedy}."
    moved = listed([path for path, change in work.items() if is_submodule(change.new)])
    if moved and not tree.checkpoint.position.branch:
        return f"The submodule {moved} cannot be changed in this checkout. Report blocked if the task needs that."
    return why_keys_must_go(tree)


def _fault(command: str, cause: str, result: CheckResult) -> str:
    output = keep_end(result.output.strip(), MAX_DETAILS_CHARS)
    return f"The check `{command}` passes here, but not in a clean checkout of the commit. {cause}\n{output}"


class CommitVerifier:
    def __init__(self, tree: TaskTree, runner: CleanCheckoutRunner, passed_before: Sequence[str], log: Log) -> None:
        self._tree, self._runner, self._passed_before, self._log = tree, runner, passed_before, log
        self._work = tree.candidate.changes
        self._user_changes = users_changes(tree)
        left = tree.files.generated.check_output.may_have_been_read(tree.uncommitted)
        self._from_checks = without(left, self._work)
        by_agents = tree.files.ignored_writes.files
        self._added_ignored = sorted(path for path, about in by_agents.items() if about.is_new)
        self._edited_ignored = sorted(by_agents.keys() - set(self._added_ignored))
        self._files_git_cannot_see = [*self._edited_ignored, *tree.files.private.tracked_but_unseen]
        files = (path for path, change in self._work.items() if is_file(change.new))
        self._filtered_by_git = [
            path for path in files if not bytes_match_entry(tree.root / path, self._work[path].new)
        ]
        self._warnings: list[str] = []
        self._may_need_agents_edits = False

    def verify(self, passed: Passed) -> Passed | Failed:
        """Fails work whose commit would lack something that its checks need."""
        commands = passed.passing_checks
        if problem := self._fault_in_clean_checkout(commands) or self._fault_in_fresh_build(commands):
            return Failed("checks", problem, passed.report)
        passed = self._flag_edited_ignored_files(passed)
        found = (
            *self._warnings,
            *self._left_out(),
            *self._unpublished_submodules(),
            *self._new_conflict_markers(),
            *self._changed_hooks(),
            *self._changed_task_definitions(),
        )
        warnings = (*passed.commit_warnings, *found)
        return structs.replace(passed, commit_warnings=tuple(dict.fromkeys(warnings)))

    def _fault_in_clean_checkout(self, passing_checks: Sequence[str]) -> str:
        commands = [command for command in passing_checks if self._may_fail_in_clean_checkout(command)]
        commit_alone = TreeVariant("in a clean checkout", new_entries(self._work), without_caches=True)
        results = self._run(commit_alone, commands)
        if results and all(result.passed for result in results.values()):
            self._record_files_that_checks_made()
        for command, result in results.items():
            if not result.passed and (cause := self._cause_of_failure(command)):
                return _fault(command, cause, result)
        return ""

    def _fault_in_fresh_build(self, passing_checks: Sequence[str]) -> str:
        """Runs the checks without what earlier runs of them have built, if that may be stale."""
        runner = self._runner
        stale = runner.build_output.possibly_stale()
        commands = list(filter(runner.may_pass_in_fresh_build, passing_checks)) if stale else []
        fresh = TreeVariant("without earlier build output", new_entries(self._work), without=stale)
        results = self._run(fresh, commands)
        if not (failing := [command for command in commands if not results[command].passed]):
            if commands or not stale:
                runner.build_output.compare_with_fresh_build(runner.checkout.root, stale)
            return ""
        # They all run again, since one may build what the next needs.
        before_task = TreeVariant("before the task, without that output", {}, without=stale)
        earlier = runner.run(before_task, commands, self._log)
        for command in failing:
            if earlier[command].passed:
                left_out = listed(runner.build_output.sources_left_out(), 5)
                source = f" That may be built from files which the commit lacks: {left_out}." if left_out else ""
                return _fault(command, f"Here it uses stale output, in {listed(stale, 5)}.{source}", results[command])
            if command in self._passed_before:
                runner.commands_needing_earlier_output.add(command)
            self._warnings.append(
                f"`{command}` fails in a clean checkout without {listed(stale, 5)}, which may be stale."
            )
        return ""

    def _run(self, variant: TreeVariant, commands: Sequence[str]) -> dict[str, CheckResult]:
        """Runs them once more if the project turns out to list its tests before the build that they need."""
        runner = self._runner
        results = runner.run(variant, commands, self._log)
        failing = (command for command in commands if not results[command].passed and command in self._passed_before)
        moved = [command for command in failing if runner.move_builds_ahead(command, self._passed_before, self._log)]
        return runner.run(variant, commands, self._log) if moved else results

    def _flag_edited_ignored_files(self, passed: Passed) -> Passed:
        """Git has no original of an ignored file, so a change to one that the checks depend on cannot be judged."""
        tree = self._tree
        written = tree.files.ignored_writes.files
        own = (path for path in self._edited_ignored if path in written and written[path].task_key == tree.task_key)
        settings = [path for path in own if role_of(path) == "setting" and not _OUTPUT_FOLDER.search(path)]
        if not (paths := self._edited_ignored if self._may_need_agents_edits else settings):
            return passed
        flag = f"The agent changed {listed(paths, 5)}, which git ignores, so the checks cannot be run as they were."
        return structs.replace(passed, checks_were_weakened=True, test_warnings=(*passed.test_warnings, flag))

    def _may_fail_in_clean_checkout(self, command: str) -> bool:
        has_uncommitted = self._user_changes or self._files_git_cannot_see
        uncommitted = has_uncommitted and command not in self._runner.commands_needing_users_files
        git = self._tree.git
        seen_differently = self._filtered_by_git or git.ignores_modes or git.is_set("core.sparsecheckout")
        differs = uncommitted or self._added_ignored or self._from_checks or seen_differently
        return bool(differs) and not self._runner.is_known_to_fail(command)

    def _record_files_that_checks_made(self) -> None:
        """Records the agent's ignored files that the checks have just made for themselves, and so do not lack."""
        root, agents_files = self._runner.checkout.root, (*self._added_ignored, *self._edited_ignored)
        committed = self._tree.snapshots.entries_in(self._tree.candidate.base, agents_files) if agents_files else {}
        made = {path for path in agents_files if os.path.lexists(root / path) and path not in committed}
        self._tree.files.ignored_writes.made_by_checks(made - set(self._in_submodules(made)))

    def _cause_of_failure(self, command: str) -> str:
        """What the agent must mend. If the project was like that before, this is empty, and the user is told."""
        if self._passes_with_check_output(command):
            return self._adopt_check_output()
        if self._passes_with_uncommitted_files(command):
            return self._judge_need_for_uncommitted_files(command)
        everything = self._runner.tree_variant_with(
            "with the files that git does not see", {}, with_edits_by_checks=True
        )
        if self._added_ignored and self._passes(command, everything):
            if command not in self._passed_before or self._passes_before_the_task(command):
                return self._how_to_commit_the_rest()
        elif self._passes_before_the_task(command):
            return f"It passed there before this work. {self._how_a_checkout_differs()}"
        self._runner.record_failure_in_clean_checkout(command, self._log)
        return ""

    def _passes_with_check_output(self, command: str) -> bool:
        variant = TreeVariant("with what the checks wrote", new_entries(self._from_checks | self._work))
        return bool(self._from_checks) and self._passes(command, variant)

    def _passes_with_uncommitted_files(self, command: str) -> bool:
        entries = new_entries(self._user_changes | self._work)
        variant = TreeVariant("with your uncommitted files", entries, self._files_git_cannot_see)
        return bool(self._user_changes or self._files_git_cannot_see) and self._passes(command, variant)

    def _passes_before_the_task(self, command: str) -> bool:
        """What was built from the work could fail the older code, so it is tried without that too."""
        entries, built = (
            new_entries(self._user_changes) | old_entries(self._work),
            self._runner.build_output.built_paths(),
        )
        before = TreeVariant("before the task", entries, self._files_git_cannot_see)
        return self._passes(command, before) or (bool(built) and self._passes(command, before.without_output(built)))

    def _adopt_check_output(self) -> str:
        self._tree.adopt(self._from_checks)
        remedy = "They are now part of your work. Look through them, and undo any that should not be committed."
        return f"It needs files that the checks wrote, among these: {listed(list(self._from_checks))}. {remedy}"

    def _judge_need_for_uncommitted_files(self, command: str) -> str:
        """Fails the work only if the need is new. An agent's edit to an ignored file makes it unverified instead."""
        uncommitted = listed([*self._user_changes, *self._files_git_cannot_see], 5)
        if self._edited_ignored:
            self._may_need_agents_edits = True
        elif self._passes(command, TreeVariant("before the task, in a clean checkout", {})):
            remedy = "Make it work without them, or report blocked, so that the user can commit them."
            return f"It now needs files that the user has not committed, among these: {uncommitted}. {remedy}"
        else:
            self._runner.commands_needing_users_files.add(command)
        self._warnings.append(
            f"`{command}` fails in a clean checkout. It needs uncommitted files, among: {uncommitted}."
        )
        return ""

    def _how_a_checkout_differs(self) -> str:
        sentences = ["A clean checkout has all committed files, and no others."]
        if self._filtered_by_git:
            sentences += [
                f"Git changes the line ends or the content of {listed(self._filtered_by_git, 5)}: see .gitattributes."
            ]
        if self._tree.git.ignores_modes:
            sentences += ["Git does not see a change of a file's mode here, since core.fileMode is off."]
        return " ".join(sentences)

    def _how_to_commit_the_rest(self) -> str:
        if inside := self._in_submodules(self._added_ignored):
            return f"A commit cannot hold files inside a submodule: {listed(inside)}. Do without, or report blocked."
        if private := [path for path in self._added_ignored if path in self._tree.files.private]:
            remedy = (
                "If the checks need one, give it another name and no secret. Or else do without, or report blocked."
            )
            return f"No commit holds {listed(private)}, since Ralph takes such files for secrets. {remedy}"
        remedy = "Move them, or change .gitignore so that git sees them. An empty folder needs a file in it."
        folders = {str(folder) for path in self._added_ignored for folder in PurePosixPath(path).parents}
        files = [path for path in self._added_ignored if path not in folders]
        return f"It needs files that git ignores or does not see, among these: {listed(files)}. {remedy}"

    def _passes(self, command: str, variant: TreeVariant) -> bool:
        return self._runner.run(variant, [command], self._log)[command].passed

    def _left_out(self) -> Iterator[str]:
        """Names source files that no check needs, but that the task may."""
        tree = self._tree
        own = [path for path, about in tree.files.ignored_writes.files.items() if about.task_key == tree.task_key]
        source = (path for path in own if is_source_file(path) and not _OUTPUT_FOLDER.search(path))
        source = (path for path in source if path not in tree.files.private)  # Those are flagged already.
        if paths := sorted({*(path for path in source if path in self._added_ignored), *self._in_submodules(own)}):
            yield f"{tree.checkpoint.label} wrote {listed(paths, 5)}, which git ignores or keeps in a submodule."

    def _unpublished_submodules(self) -> Iterator[str]:
        for path, (_, new) in self._work.items():
            containing = ("-C", path, "for-each-ref", "--count=1", "--contains", object_id(new), "refs/remotes")
            if is_submodule(new) and not self._tree.git.run(*containing)[1]:
                yield f"The submodule {path} is at a commit that none of its remotes has, so a clone cannot get it."

    def _new_conflict_markers(self) -> Iterator[str]:
        for path in files_with_gits_markers(self._tree):
            yield f"{path} is committed with git's conflict markers in it."

    def _changed_hooks(self) -> Iterator[str]:
        for path in changed_hook_files(self._tree, self._work):
            yield f"The agent changed {path}, which decides what git's hooks refuse."

    def _changed_task_definitions(self) -> Iterator[str]:
        patterns = self._tree.work_filter.backlog.definition_patterns
        for path in self._work:
            if any(map(PurePosixPath(path).match, patterns)) and not self._tree.task.names(path):
                yield f"The agent changed {path}, which decides what the tasks are."

    def _in_submodules(self, paths: Sequence[str] | set[str]) -> list[str]:
        folders = tuple(f"{path}/" for path in submodules_of(self._tree.git)) if paths else ()
        return [path for path in paths if path.startswith(folders)]
