"""A dry run: what would be started, checked and asked, with nothing changed."""

import shlex
import tempfile
from pathlib import Path

from msgspec import Struct

from ralph import home
from ralph.agents.base import Call
from ralph.errors import Refusal
from ralph.events import Phase
from ralph.history.database import Database
from ralph.history.journal import Log
from ralph.loop.control import Control
from ralph.loop.plan import plan_session
from ralph.loop.round import make_brief
from ralph.masking import Secrets
from ralph.options import Request
from ralph.workspace.git import Git, GitError


class Preview(Struct, frozen=True, rename="camel"):
    source: str
    command: str
    checks: list[str]
    prompt: str | None  # None if nothing is ready to be worked on.


def preview(request: Request) -> Preview:
    log = Log(lambda _: None, round=1, attempt=1)
    tree = home.work_tree_of(request.project)
    with Database(create=False) as database, tempfile.TemporaryDirectory() as scratch:
        try:
            session = plan_session(request, "dry-run", database, Control(), log)
        except GitError as error:
            raise Refusal(str(error)) from error
        assignment = session.source.next(current=None, busy=())
        task = assignment.task if assignment else None
        phase: Phase = assignment.phase if assignment else "implement"
        agent, model = session.casting.choose(task, phase)
        schema = assignment.answer_schema if assignment else None
        git_dirs = (Git(tree).directory,) if (tree / ".git").exists() else ()
        call = Call(request.project, Path(scratch), "ralph", model, schema, request.options.max_cost, git_dirs)
        command = shlex.join([*agent.command, *agent.launch(call).arguments])
        brief = make_brief(session, assignment, log, notes=[], earlier_work=None, setback="") if assignment else None
    mask = Secrets().mask
    checks = [mask(check.command) for check in session.gates.for_task(task)]
    return Preview(session.source.label, mask(command), checks, mask(brief.prompt) if brief else None)
