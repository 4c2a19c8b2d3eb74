"""Getting one answer from an agent, through limits and outages, and within the budget."""

import itertools
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from ralph.agents.base import Agent, Call, Denied, Final, Trouble
from ralph.agents.call import CallContext, NoAnswer, Reply, call_agent
from ralph.agents.registry import BUILT_IN
from ralph.agents.troubles import is_filtered
from ralph.calls.budget import Budget
from ralph.calls.control import Control
from ralph.calls.cooldowns import Cooldowns
from ralph.calls.policy import Policy
from ralph.calls.selector import AgentAndModel, AgentSelector
from ralph.calls.usable_agents import UsableAgents
from ralph.config import Settings
from ralph.errors import Halt
from ralph.events import CallEnded, CallStarted, Phase
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.process.runner import CannotStart, Command, Runner
from ralph.process.sandbox import Sandbox, SandboxMounts, SandboxSettings
from ralph.report import last_json_object
from ralph.task import Task
from ralph.util.masking import Secrets
from ralph.util.paths import work_tree_of
from ralph.util.text import keep_end, listed

_RECORDED_MESSAGE_CHARS = 20_000

RewritePrompt = Callable[[], str] | None  # Gives the prompt afresh, with whatever the user has said meanwhile.


class AgentRequest(Struct, frozen=True):
    prompt: str
    phase: Phase = "implement"
    task: Task | None = None
    schema: dict[str, Any] | None = None
    env: dict[str, str | None] = {}
    verbatim: bool = False  # The answer is passed on as it is, even where it repeats the prompt.


class Answer(Struct, frozen=True):
    """What the agent answered, with no secret masked. Whoever stores or shows it does that."""

    message: str
    structured: object
    denied_commands: tuple[str, ...]

    def json_object(self) -> dict[str, Any] | None:
        return self.structured if isinstance(self.structured, dict) else last_json_object(self.message)


class CallEnvironment:
    """The folder that an agent works in. A subclass can add what is to happen around each call and each wait."""

    def __init__(self, folder: Path, git_dirs: tuple[Path, ...] = ()) -> None:
        self.folder = folder
        self.git_dirs = git_dirs

    def mounts(self) -> SandboxMounts:
        return SandboxMounts.around(work_tree_of(self.folder), self.folder, self.git_dirs)

    def during_call(self) -> AbstractContextManager[None]:
        return nullcontext()

    def while_waiting(self) -> AbstractContextManager[None]:
        return nullcontext()


class AgentClient:
    """Calls agents for a run or a job. It holds the budget, the choice of agent, and the user's orders."""

    def __init__(
        self, settings: Settings, policy: Policy, control: Control, runner: Runner, logs: Path, selector: AgentSelector
    ) -> None:
        """Refuses a sandbox that cannot work. `logs` is the folder for each call's output."""
        self.settings, self.control, self.runner, self.logs, self.selector = settings, control, runner, logs, selector
        self.policy = policy
        self.sandbox = sandbox_for(settings)
        self.budget = Budget(policy.max_rounds, settings.options)
        control.on_new_limits = self.budget.set_limits
        retry_delay = settings.config.retry_delay_ms / 1000
        self._cooldowns = Cooldowns(retry_delay, control, self.budget)
        self._availability = UsableAgents(self._cooldowns, control, retry_delay)
        self._secrets = Secrets()
        self._remedies_flagged: set[str] = set()
        self._have_answered: set[AgentAndModel] = set()
        self._numbers = itertools.count(1)

    def ask(
        self, request: AgentRequest, environment: CallEnvironment, log: Log, rewrite_prompt: RewritePrompt = None
    ) -> Answer | Failed:
        """Calls an agent until it answers or fails, waiting out limits. Raises `Halt` if no further call could help."""
        wanted = list(dict.fromkeys([self.selector.choose(request.task, request.phase), *self.selector.fallbacks]))
        troubles: Counter[tuple[AgentAndModel, str]] = Counter()
        while True:
            self.control.raise_if_stopped(log)
            choices = self._availability.usable(wanted, log)
            self.budget.require_room_for_call()
            if not (choice := self._cooldowns.first_ready(choices)):
                with environment.while_waiting():
                    self._cooldowns.wait(choices, log)
                request = structs.replace(request, prompt=rewrite_prompt()) if rewrite_prompt else request
                continue
            if choice != wanted[0]:
                state = "is limited or unreachable" if wanted[0] in choices else "cannot be used"
                log.info(f"{wanted[0].agent.name} {state}, so {choice.agent.name} stands in.")
            with environment.during_call():
                reply = self._call(choice, request, environment, log)
            if outcome := self._outcome(reply, choice, request):
                return outcome
            if isinstance(trouble := reply.ending, Trouble):
                troubles[choice, trouble.kind] += 1
                self._availability.failed(choice, trouble, troubles[choice, trouble.kind], log)

    def _outcome(self, reply: Reply, choice: AgentAndModel, request: AgentRequest) -> Answer | Failed | None:
        """What a call's ending means for the task. None means that it is not the task's, and is to be asked again."""
        match reply.ending:
            case Final(message, structured):
                self._cooldowns.end(choice.agent.name)
                self._have_answered.add(choice)
                without_echo = message.replace(request.prompt.strip(), "")
                return Answer(message if request.verbatim else without_echo, structured, _commands(reply.denied))
            case Trouble("budget") if self.budget.dollars_left is not None:
                raise self.budget.out_of_money()
            case Trouble("budget" | "error", message):
                return Failed("error", f"{choice.agent.name} failed: {keep_end(message, 4000)}")
            case Trouble("setup", message) if choice in self._have_answered and is_filtered(message):
                return Failed("error", f"The provider refused this task's text: {keep_end(message, 4000)}")
            case NoAnswer(kind, message) if kind != "stopped":
                return Failed(kind, message)
        return None

    def _call(self, choice: AgentAndModel, request: AgentRequest, environment: CallEnvironment, log: Log) -> Reply:
        agent, started = choice.agent, time.monotonic()
        log_file = self.logs / f"call-{next(self._numbers)}.log"
        log(CallStarted(agent.name, choice.model, request.phase, request.prompt, log_file.name))
        with self._scratch_folder() as scratch:
            title, dollars = f"ralph {request.task.label}" if request.task else "ralph", self.budget.dollars_left
            place, confined = (environment.folder, scratch), self.sandbox is not None
            call = Call(
                *place, title, choice.model, request.schema, dollars, environment.git_dirs, confined, request.prompt
            )
            context = CallContext(
                self.runner,
                self.policy.timeouts_for(agent),
                log_file,
                log,
                lambda: self.control.should_stop(log) or self.budget.is_overtime(),
                self._secrets,
                lambda command: self._confined(command, agent, environment, scratch, log),
            )
            try:
                reply = call_agent(agent, call, request.env | {"RALPH_PHASE": request.phase}, context)
            except CannotStart as error:
                raise Halt("failed", f"Cannot start {error}. {agent.install_hint}.") from error
        self.budget.charge(reply.usage, log.task)
        outcome = "answered" if isinstance(reply.ending, Final) else reply.ending.kind
        message = keep_end(self._secrets.mask(reply.ending.message), _RECORDED_MESSAGE_CHARS)
        log(CallEnded(outcome, message, reply.usage, time.monotonic() - started, _commands(reply.denied)))
        self._flag_denials(agent, reply.denied, log)
        return reply

    @contextmanager
    def _scratch_folder(self) -> Iterator[Path]:
        """An empty folder. One that stays empty serves the thread's next call, since removing a folder is slow."""
        folder = self.logs / f"scratch-{threading.get_native_id()}"
        folder.mkdir(0o700, exist_ok=True)
        try:
            yield folder
        finally:
            if any(folder.glob("*")):
                shutil.rmtree(folder, ignore_errors=True)

    def _flag_denials(self, agent: Agent, denials: tuple[Denied, ...], log: Log) -> None:
        """Lists what the agent's permissions refused under Needs you, once in a run for each setting to change."""
        by_remedy: dict[str, list[str]] = {}
        for denied in denials:
            remedy = denied.remedy or f'Allow it in its own settings, or with "agents.{agent.name}.permissions".'
            by_remedy.setdefault(remedy, []).append(denied.command)
        for remedy, commands in by_remedy.items():
            if remedy not in self._remedies_flagged:
                self._remedies_flagged.add(remedy)
                log.needs_user(f"{agent.name} was denied: {listed(commands, 5)}. {remedy}")

    def _confined(
        self, command: Command, agent: Agent, environment: CallEnvironment, scratch: Path, log: Log
    ) -> AbstractContextManager[Command]:
        if not self.sandbox:
            return nullcontext(command)
        mounts = structs.replace(environment.mounts(), writable=[scratch], agent_state=agent.state_paths)
        return self.sandbox.confined(command, mounts, log, agent.provider_hosts)


def _commands(denials: tuple[Denied, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(denied.command for denied in denials))


def sandbox_for(settings: Settings) -> Sandbox | None:
    project, options, config = settings
    wanted = SandboxSettings(config.sandbox) if isinstance(config.sandbox, bool) else config.sandbox
    agents_state = [path for kind in BUILT_IN.values() for path in kind.state_paths]
    return Sandbox(wanted, project, agents_state) if options.sandbox or wanted.enabled else None
