"""One item under Needs you, with the one thing to do about it."""

import shlex
import zlib
from typing import Literal

from msgspec import Struct

from ralph.result import Attention, AttentionKind
from ralph.store.runs import runs_after
from ralph.store.stored_run import StoredRun

Action = Literal["answer", "approve", "resume", "unpark", "redo", "diff", "log"]
_VERBS: dict[Action, str] = {
    "answer": "Answer",
    "approve": "Approve",
    "resume": "Resume",
    "unpark": "Undo the skip",
    "redo": "Redo",
    "diff": "See the changes",
    "log": "See the log",
}
OBJECTIVE_ID = "objective"  # What `ralph answer` calls an objective, which has no id.


class Item(Struct, frozen=True):
    kind: AttentionKind
    heading: str
    text: str
    run_id: str  # The run that raised it.
    action: Action
    task: str | None = None
    key: str = ""  # Of the task or the objective.
    round: int | None = None  # The round that raised it, if one did.
    has_saved_work: bool = False
    is_watched: bool = False  # `ralph watch` carries on, in place of `ralph resume`.
    names_its_run: bool = False  # Without that, its command would choose another run.

    @property
    def holds_up_work(self) -> bool:
        """Whether some work goes no further until the user acts. Other items are about work that is finished."""
        return self.kind in ("parked", "unfinished")

    @property
    def identity(self) -> str:
        """A short name that stays the same while other items come and go."""
        return f"{zlib.crc32(ascii((self.run_id, self.heading, self.text)).encode()):08x}"

    @property
    def verb(self) -> str:
        """What its command and its button do."""
        return _VERBS[self.action]

    @property
    def command(self) -> str:
        task = _as_argument(self.task or OBJECTIVE_ID)
        run = f" --run {self.run_id}" if self.names_its_run else ""
        return {
            "answer": f'ralph answer{run} {task} "TEXT"',
            "approve": f"ralph answer{run} {task} approve" if self.is_watched else f"ralph resume{run}",
            "resume": "ralph watch" if self.is_watched else f"ralph resume{run}",
            "unpark": f"ralph skip --undo{run} {task}",
            "redo": f'ralph redo{run} {task} "WHY"',
            "diff": f"ralph diff{run}",
            "log": f"ralph log {self.run_id}" + (f" --task {shlex.quote(self.task)}" if self.task else ""),
        }[self.action]

    @property
    def diff_command(self) -> str:
        """The command that shows the work to decide on, if there is any."""
        if not (self.task and (self.has_saved_work or self.action == "redo")):
            return ""
        return f"ralph diff{f' --run {self.run_id}' if self.names_its_run else ''} {_as_argument(self.task)}"

    def as_attention(self) -> Attention:
        return Attention(self.kind, self.task, self.text)


def resume_command(run: StoredRun) -> str:
    """It names the run if the project's latest did other work."""
    if run.is_watched:
        return "ralph watch"
    is_latest_work = [run, *runs_after(run)][-1].series_key == run.series_key
    return "ralph resume" if is_latest_work else f"ralph resume --run {run.id}"


def _as_argument(task_id: str) -> str:
    return ("-- " if task_id.startswith("-") else "") + shlex.quote(task_id)
