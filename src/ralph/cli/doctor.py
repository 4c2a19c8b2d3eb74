"""`ralph doctor`: each thing that a run needs, and how to mend it. It starts no agent."""

import re
import shutil
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import click

from ralph.agents.registry import find_program
from ralph.backlog import ordering
from ralph.backlog.find import NoBacklog, find_backlog, find_ralph_sh_prompts, plans_checks, project_of
from ralph.backlog.find_plans import SeveralPlans
from ralph.backlog.format import read_listing
from ralph.calls.client import sandbox_for
from ralph.calls.control import Control
from ralph.calls.selector import AgentSelector
from ralph.cli.common import json_flag, say, say_json
from ralph.config import PROJECT_CONFIG, Config, Settings, load_settings
from ralph.defaults import with_defaults
from ralph.errors import EXPECTED_ERRORS, GitError, Refusal, as_halt
from ralph.launch.request_defaults import other_plans_warning
from ralph.log import Log
from ralph.mcp.hosts import hosts_with_preset, missing_programs
from ralph.mcp.offer import RELENTLESS, loop_offer
from ralph.options import Options, Request
from ralph.process.signals import on_stop_signal
from ralph.prompts import Prompts
from ralph.publish.notify import require_notify_extra
from ralph.store.database import Database
from ralph.util.paths import user_config_file, work_tree_of
from ralph.util.text import listed
from ralph.verify.check_set import CheckSet
from ralph.verify.tamper_guard import TamperGuard
from ralph.workspace.git import Git, short_name
from ralph.workspace.switching import require_branch_to_commit_on, require_identity, require_repository

_OLDEST_GIT = (2, 32)
_MARKS = {"ok": "✓", "warning": "!", "problem": "✗"}


class _Warning(Exception):
    """A finding that stops only some kinds of run."""


class _Probes:
    """One method for each thing that a run needs. It returns what it found, or raises what is wrong."""

    def __init__(self, project: Path) -> None:
        self.project = project
        self.git_program = Git(work_tree_of(project))

    @cached_property
    def settings(self) -> Settings:
        try:
            return load_settings(self.project)
        except Refusal:
            return Settings(self.project, Options(), Config())  # Reported once, by `config`.

    def git(self) -> str:
        if not shutil.which("git"):
            raise Refusal("Git is not installed. Install it with your system's package manager.")
        version = self.git_program("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
            raise Refusal(f"{version} is too old. Install {'.'.join(map(str, _OLDEST_GIT))} or later.")
        require_repository(self.git_program)
        require_identity(self.git_program)
        if self.settings.config.worktree:
            return f"{version}; runs work in a checkout of Ralph's own"
        require_branch_to_commit_on(self.git_program)
        return f"{version}, on the branch {short_name(self.git_program.branch())}"

    def config(self) -> str:
        config = load_settings(self.project).config
        Prompts(self.project)
        TamperGuard(config.protect)
        require_notify_extra(config.notify)
        sandbox_for(self.settings)
        files = [str(file) for file in (self.project / PROJECT_CONFIG, user_config_file()) if file.exists()]
        return " over ".join(files) or "none, so the defaults apply; `ralph init` writes one"

    def agent(self) -> str:
        try:
            ralph_sh_prompts = find_ralph_sh_prompts(find_backlog(self.project))
        except Refusal:
            ralph_sh_prompts = {}
        agent = AgentSelector(self.settings, ralph_sh_prompts).default.agent
        return f"{agent.name}, at {find_program(agent, self.project)} (its login is not tested)"

    def backlog(self) -> str:
        try:
            task_list = find_backlog(self.project)
        except (NoBacklog, SeveralPlans) as absence:
            raise _Warning(absence) from absence
        listing = read_listing(task_list)
        if warnings := [*listing.unreadable, *ordering.unknown_dependencies(listing.tasks)]:
            raise _Warning(" ".join(warnings))
        still_open = sum(task.mark == "open" for task in listing.tasks)
        found = f"{task_list.path}, with {still_open} of {len(listing.tasks)} tasks open"
        request = with_defaults(Request(kind="run", folder=str(self.project)), self.settings.config)
        return ". ".join([found, *other_plans_warning(request, task_list)])

    def checks(self) -> str:
        config = self.settings.config
        checks = CheckSet(
            self.project, config.checks, None, optional=config.optional_checks, from_plan=plans_checks(self.project)
        )
        if not checks.commands:
            raise _Warning(
                f'None, so work would be unverified. List your test command as "checks" in {PROJECT_CONFIG}.'
            )
        names = [f"{command} (optional)" if checks.is_optional(command) else command for command in checks.commands]
        return listed(names) + (" (detected)" if checks.auto_detects else "")

    def history(self) -> str:
        with Database() as database, database.transaction():
            return str(database.path)

    def mcp(self) -> str:
        for host, program in missing_programs().items():
            raise _Warning(f"{host} starts Ralph with {program}, which is gone. Run `ralph mcp install {host}`.")
        offer = loop_offer(self.project, None)
        if offer.hindered:
            raise _Warning(f"For chat agents, the `ralph` tool is not offered: {offer.why}")
        if offer.offered:
            return f"for chat agents, the `ralph` tool is offered: {offer.why}"
        if hosts := listed(hosts_with_preset()):
            return f"the `ralph` tool is offered to {hosts}: the server is registered with --preset {RELENTLESS}"
        return "optional; the `ralph` tool is not offered to chat agents until you run `ralph mcp install HOST`"


@click.command()
@click.option("--run", is_flag=True, help="Also try the checks where a run would. Exits 1 if a required one fails.")
@json_flag
def doctor(run: bool, as_json: bool) -> None:
    """Say what is missing for a run in this folder, and how to mend it. Exits 1 if a run could not start."""
    probes = _Probes(project_of(Path.cwd()))
    parts = (probes.git, probes.config, probes.agent, probes.backlog, probes.checks, probes.history, probes.mcp)
    findings = [{"name": part.__name__, **_finding(part)} for part in parts]
    findings += _tried_checks(probes.project) if run else []
    problems = any(finding["status"] == "problem" for finding in findings)
    if as_json:
        say_json({"ok": not problems, "findings": findings})
    else:
        for finding in findings:
            say(f"{_MARKS[finding['status']]} {finding['name']:<8} {finding['message']}")
    sys.exit(1 if problems else 0)


def _tried_checks(project: Path) -> list[dict[str, str]]:
    from ralph.cli.running import print_line  # These import the whole engine.
    from ralph.launch.trial import try_checks

    control = Control()
    try:
        with on_stop_signal(control.stop):
            tried = try_checks(project, control, Log(print_line))
    except EXPECTED_ERRORS as error:
        if control.stopped:
            raise KeyboardInterrupt from None
        return [{"name": "run", "status": "problem", "message": as_halt(error).reason}]
    return [{"name": "run", **check._asdict()} for check in tried]


def _finding(probe: Callable[[], str]) -> dict[str, str]:
    try:
        return {"status": "ok", "message": probe()}
    except _Warning as warning:
        return {"status": "warning", "message": str(warning)}
    except (Refusal, GitError) as problem:
        return {"status": "problem", "message": str(problem)}
