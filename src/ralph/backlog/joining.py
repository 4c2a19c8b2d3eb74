"""Joining the user's copy of a backlog with the tasks and notes that a run has added to its own."""

from collections.abc import Callable
from functools import partial

from ralph.backlog.checklist import Checklist
from ralph.backlog.format import BacklogFormat, Files
from ralph.backlog.on_branch import tasks_in, with_done
from ralph.task import Task
from ralph.util.text import one_line
from ralph.workspace.git import Git
from ralph.workspace.line_merge import Versions, add_to_landed, merge_lines, merged_preferring_ours


def joined(git: Git, backlog: BacklogFormat, base: Files, user_files: Files, runs_files: Files) -> Files:
    """The user's copy, with what a run has added to `runs_files` since both were `base`. The user's edits win.

    Which tasks are done in the result is left to the caller.
    """
    if not _are_one_backlog(backlog, runs_files, user_files):
        return user_files
    if user_files == base:
        return runs_files
    base_tasks = tasks_in(backlog, base) or []
    runs_files = with_done(backlog, runs_files, {task.key for task in base_tasks if task.mark == "done"}, reopen=True)
    merged = _joined_files(base, user_files, runs_files, partial(merged_preferring_ours, git))
    by_user = _lines_by_task(tasks_in(backlog, user_files) or []) - _lines_by_task(base_tasks)

    def keeps_users_edits(files: Files) -> bool:
        """A merge by lines knows nothing of tasks, and can put a line under the wrong one."""
        return bool(tasks := tasks_in(backlog, files) or []) and by_user <= _lines_by_task(tasks)

    merged = merged if keeps_users_edits(merged) else user_files
    if not base_tasks:
        return merged
    least = _contents(backlog, merged)
    most = least | (_contents(backlog, runs_files) - _contents(backlog, base))
    if least == most:
        return merged
    # The user has changed the place at which the run added something, and only their text is left. The other ways to
    # join may undo an edit of the user's, so each is judged by what it holds.
    beside = _joined_files(base, user_files, runs_files, partial(_merged_with_added_lines, git))
    restored = (backlog.with_additions(files, runs_files) for files in filter(keeps_users_edits, (merged, beside)))
    others = filter(keeps_users_edits, (*restored, beside))
    allowed = [*(files for files in others if least <= _contents(backlog, files) <= most), merged]
    return max(allowed, key=lambda files: len(_contents(backlog, files)))


def left_out(backlog: BacklogFormat, base: Files, runs_files: Files, result: Files) -> list[str]:
    """Names the open tasks, and the notes on tasks that are still there, which `joined` had no place for."""
    if not (tasks_in(backlog, base) and _are_one_backlog(backlog, runs_files, result)):
        return []
    earlier, kept = ({task.key: _lines_of(task) for task in backlog.parse(files).tasks} for files in (base, result))
    names = []
    for task in backlog.parse(runs_files).tasks:
        if task.key in kept and _lines_of(task) - kept[task.key] - earlier.get(task.key, set()):
            names.append(f"the note on {task.label}")
        elif not (task.key in kept or task.key in earlier) and task.mark == "open":
            names.append(f'the task "{one_line(task.title, 80)}"')
    notes = _prose(backlog, runs_files) - _prose(backlog, base) - _contents(backlog, result)
    if notes and kept.keys() & earlier.keys():  # Otherwise the user has written a new list.
        names.append(f'the note "{one_line(max(sorted(notes), key=len), 80)}"')
    return names


def _are_one_backlog(backlog: BacklogFormat, runs_files: Files, user_files: Files) -> bool:
    """A PRD that names another branch is a new one."""
    return bool(tasks_in(backlog, runs_files)) and backlog.parse(runs_files).branch == backlog.parse(user_files).branch


def _contents(backlog: BacklogFormat, files: Files) -> set[str]:
    """The tasks' keys, and the lines of text in and around them. The files must be readable."""
    parts = (part for task in backlog.parse(files).tasks for part in (task.key, *_lines_of(task)))
    return {*parts, *_prose(backlog, files)}


def _prose(backlog: BacklogFormat, files: Files) -> set[str]:
    return backlog.lines_outside_tasks(files) if isinstance(backlog, Checklist) else set()


def _lines_by_task(tasks: list[Task]) -> set[tuple[str, str]]:
    return {(task.key, line) for task in tasks for line in (task.title, *_lines_of(task))}


def _lines_of(task: Task) -> set[str]:
    return {line.strip() for text in (task.description, task.notes) for line in text.splitlines()} - {""}


def _joined_files(
    base: Files, user_files: Files, runs_files: Files, merge: Callable[[bytes, bytes, bytes], bytes | None]
) -> Files:
    def joined_file(earlier: bytes | None, users_copy: bytes | None, runs_copy: bytes | None) -> bytes | None:
        if users_copy == earlier:
            return runs_copy
        if earlier is None or users_copy is None or runs_copy is None or runs_copy == earlier:
            return users_copy
        return merge(earlier, users_copy, runs_copy) or users_copy

    return {
        path: content
        for path in {**user_files, **runs_files}
        if (content := joined_file(base.get(path), user_files.get(path), runs_files.get(path))) is not None
    }


def _merged_with_added_lines(git: Git, base: bytes, users_copy: bytes, runs_copy: bytes) -> bytes | None:
    merged = merge_lines(git, Versions(users_copy, base, runs_copy), add_to_landed)
    return merged.text if merged else None
