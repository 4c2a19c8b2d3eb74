"""A pull request's title and description, for readers who have the repository and nothing of the user's machine."""

import re
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ralph.events import TasksListed
from ralph.publish.branch_work import BranchWork
from ralph.publish.markup import markdown_code, markdown_text
from ralph.store.projects import checkout_path
from ralph.store.stored_run import StoredRun
from ralph.util.masking import Secrets
from ralph.util.paths import checkouts_home, state_folder
from ralph.util.text import count, keep_start, one_line, without_references

_TITLE_CHARS = 120
_DETAILS_CHARS = 40_000  # GitHub takes 65,536 in all, and people add text of their own.
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


class Text(NamedTuple):
    title: str
    body: str
    is_finished: bool


def describe(root: Path, work: BranchWork) -> Text:
    checkouts = (checkout_path(Path(run.tree), run.worktree_branch) for run in work.runs if run.worktree_branch)
    public = PublicText({root, *checkouts, *(Path(run.tree) for run in work.runs)})
    templates = Environment(
        loader=PackageLoader("ralph.publish"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {
        "text": lambda text, limit=2000: markdown_text(public.words(text), limit),
        "prose": lambda text, limit=2000: markdown_text(public.sentences(text), limit),
        "code": lambda text: markdown_code(public.words(text)),
        "counted": count,
        "bounded": lambda text: keep_start(text, _DETAILS_CHARS),
    }
    body = templates.get_template("pull_request.md").render(work=work, made=work.history.made)
    title = one_line(public.words(_title(work)), _TITLE_CHARS) or "Work by Ralph"
    return Text(title, without_references(body), work.is_finished)


def _title(work: BranchWork) -> str:
    """What the runs were for. Runs of the first release know only a backlog's file, so its tasks name those."""
    named = (_run_that_names(latest, work) for latest in work.latest_runs)
    titles = [run.title for run in named if run.kind != "run" or run.title != run.label]
    if work.done and not titles:
        more = f", and {count(len(work.done) - 1, 'more task')}" if work.done[1:] else ""
        return work.done[0].title + more
    return "; ".join(dict.fromkeys(titles)) or work.history.commits[0].subject


class PublicText:
    """Takes secrets out of a text, and all that means something only on the user's machine."""

    def __init__(self, trees: set[Path]) -> None:
        self._mask = Secrets().mask
        self._tree = re.compile(rf"(?<![\w/.])(?:{_any_of(trees)})(/|(?![\w-]))")
        self._home = re.compile(rf"(?<![\w/.]){_any_of({Path.home()})}(?=/)")
        self._local = re.compile(rf"refs/ralph/|(?:`|: )ralph [a-z]|{_any_of({state_folder(), checkouts_home()})}")

    def words(self, text: str) -> str:
        return self._home.sub("~", self._relative(text))

    def sentences(self, text: str) -> str:
        """Also leaves out each sentence that names a command, a ref or a file of Ralph's."""
        sentences = _SENTENCE_END.split(self._relative(text))
        return self._home.sub("~", " ".join(one for one in sentences if not self._local.search(one)))

    def _relative(self, text: str) -> str:
        return self._tree.sub(lambda found: "" if found[1] else ".", self._mask(text))


def _any_of(paths: set[Path]) -> str:
    return "|".join(re.escape(name) for name in sorted(map(str, paths), key=len, reverse=True))


def _run_that_names(latest: StoredRun, work: BranchWork) -> StoredRun:
    """A backlog's latest run, unless that is named for the tasks that were left. Then it is its first."""
    names = {one_line(row.title, 100) for row in event.tasks} if (event := latest.last(TasksListed)) else set()
    if names.isdisjoint([latest.title, latest.title.rpartition(", and ")[0]]):
        return latest
    return min((run for run in work.runs if run.series_key == latest.series_key), key=lambda run: run.started)
