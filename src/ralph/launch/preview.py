"""A dry run: what would be started, checked and asked, with nothing changed."""

import shlex
import tempfile
from pathlib import Path

from msgspec import Struct

from ralph.agents.base import Call
from ralph.agents.call import command_line
from ralph.calls.control import Control
from ralph.engine.attempt import AttemptSpec
from ralph.engine.context import RunContext
from ralph.engine.round import make_brief
from ralph.errors import Refusal
from ralph.launch.plan import plan_session
from ralph.log import Log
from ralph.options import Request
from ralph.store.database import Database
from ralph.util.masking import Secrets
from ralph.util.paths import is_repository, work_tree_of
from ralph.workspace.git import Git, GitError

_UNRECORDED = Log(lambda _: None, round=1, attempt=1)


class Preview(Struct, frozen=True, rename="camel"):
    source: str
    command: str
    checks: list[str]
    prompt: str | None  # None if nothing is ready to be worked on.


def preview(request: Request) -> Preview:
    with Database(create=False) as database:
        try:
            session = plan_session(request, "dry-run", database, Control(), _UNRECORDED)
        except GitError as error:
            raise Refusal(str(error)) from error
        brief = first_brief(session)
    task = brief.assignment.task if brief else None
    command = "each worker's own" if request.options.temporal else _command(session, request.project, brief)
    mask = Secrets().mask
    checks = [mask(check.command) for check in session.gates.for_task(task)]
    return Preview(session.source.label, mask(command), checks, mask(brief.prompt) if brief else None)


def first_brief(session: RunContext) -> AttemptSpec | None:
    """Also shows that the project's own prompt can be filled in, before anything is changed."""
    if assignment := session.source.next(current=None, busy=()):
        return make_brief(session, assignment, _UNRECORDED, notes=[], earlier_work=None, setback="")
    return None


def _command(session: RunContext, project: Path, brief: AttemptSpec | None) -> str:
    assignment = brief.assignment if brief else None
    agent, model = (
        session.selector.choose(assignment.task, assignment.phase) if assignment else session.selector.default
    )
    tree = work_tree_of(project)
    git_dirs = (Git(tree).directory,) if is_repository(tree) else ()
    schema = assignment.answer_schema if assignment else None
    with tempfile.TemporaryDirectory() as scratch:
        call = Call(
            project, Path(scratch), "ralph", model, schema, session.options.max_cost, git_dirs, bool(session.sandbox)
        )
        return shlex.join(command_line(agent, agent.launch(call)))
