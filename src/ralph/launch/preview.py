"""A dry run: what would be started, checked and asked, with nothing changed."""

import shlex
import tempfile
from pathlib import Path

from msgspec import Struct

from ralph.agents.base import Call
from ralph.agents.call import command_line
from ralph.calls.control import Control
from ralph.engine.context import AttemptSpec, RunContext
from ralph.engine.round import RetryState, Round, make_spec, write_prompt
from ralph.errors import GitError, Refusal
from ralph.launch.last_backlog import with_last_backlog
from ralph.launch.locate import locate
from ralph.launch.prepare import PreparedRun, prepare_run
from ralph.launch.request_defaults import with_config_filled_in
from ralph.log import NO_LOG
from ralph.options import Request
from ralph.process.runner import Runner
from ralph.store.database import Database
from ralph.store.tree_store import TreeStore
from ralph.util.masking import Secrets
from ralph.util.paths import is_repository, work_tree_of
from ralph.workspace.git import Git


class Preview(Struct, frozen=True, rename="camel"):
    source: str
    command: str
    checks: list[str]
    prompt: str | None  # None if nothing is ready to be worked on.
    branch: str | None  # None if it would stay on the current one.
    warnings: list[str]  # What could not be read, or would be left alone.


def preview(request: Request) -> Preview:
    mask = Secrets().mask
    with Database(create=False) as database:
        try:
            request, git = locate(with_last_backlog(request, database), Git(work_tree_of(request.project)))
            request = with_config_filled_in(request)
            prepared = prepare_run(request, git, TreeStore(database, git.root), Control(), Runner("dry-run"), NO_LOG)
        except GitError as error:
            raise Refusal(str(error)) from error
        spec = preview_first_attempt(prepared)
    assignment, branch = spec.assignment if spec else None, prepared.branch.name if prepared.branch else None
    command = (
        "each worker's own" if request.options.temporal else _command(prepared.run, git.user_git, request.project, spec)
    )
    checks = [mask(check.command) for check in prepared.run.checks.for_task(assignment.task if assignment else None)]
    return Preview(
        prepared.source.label,
        mask(command),
        checks,
        mask(spec.prompt) if spec else None,
        branch,
        list(map(mask, prepared.source.warnings)),
    )


def preview_first_attempt(prepared: PreparedRun) -> AttemptSpec | None:
    """What the first agent would be told. It refuses a prompt of the project's own that cannot be filled in."""
    if assignment := prepared.source.next(current=None, busy=()):
        run, log = prepared.run, NO_LOG.within(round=1, attempt=1)
        round_ = Round(assignment, prepared.source.prompt(assignment), RetryState(), log, run.user_instructions.notes)
        return make_spec(run, round_, log, write_prompt(run, round_, log, ""))
    return None


def _command(run: RunContext, git: Git, project: Path, spec: AttemptSpec | None) -> str:
    selector, assignment, prompt = run.client.selector, spec.assignment if spec else None, spec.prompt if spec else ""
    agent, model = selector.choose(assignment.task, assignment.phase) if assignment else selector.default
    git_dirs = (git.directory,) if is_repository(git.root) else ()
    schema, confined = assignment.answer_schema if assignment else None, bool(run.client.sandbox)
    with tempfile.TemporaryDirectory() as scratch:
        call = Call(project, Path(scratch), "ralph", model, schema, run.options.max_cost, git_dirs, confined, prompt)
        return shlex.join(command_line(agent, agent.launch(call)))
