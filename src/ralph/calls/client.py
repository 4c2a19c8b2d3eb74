"""Getting one answer from an agent, through limits and outages, and within the budget."""

import itertools
import tempfile
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from ralph.agents.base import Agent, Call, Final, Trouble
from ralph.agents.call import CallContext, NoAnswer, Reply, call_agent
from ralph.calls.budget import Budget
from ralph.calls.control import Control
from ralph.calls.cooldowns import Cooldowns
from ralph.calls.policy import Policy
from ralph.calls.selector import AgentSelector, Choice
from ralph.errors import Halt
from ralph.events import CallEnded, CallStarted, Phase
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.process.runner import CannotStart, Command, Runner
from ralph.process.sandbox import Sandbox, SandboxMounts
from ralph.report import last_json_object
from ralph.task import Task
from ralph.util.masking import Secrets
from ralph.util.paths import work_tree_of
from ralph.util.text import keep_end, one_line

_RECORDED_MESSAGE_CHARS = 20_000


class AgentRequest(Struct, frozen=True):
    prompt: str
    phase: Phase = "implement"
    task: Task | None = None
    schema: dict[str, Any] | None = None
    env: dict[str, str | None] = {}
    verbatim: bool = False  # The answer is passed on as it is, even where it repeats the prompt.


class Answer(Struct, frozen=True):
    message: str
    structured: object
    denied: tuple[str, ...]

    def json_object(self) -> dict[str, Any] | None:
        return self.structured if isinstance(self.structured, dict) else last_json_object(self.message)


class CallHooks:
    """Where an agent works. A subclass can watch over each call."""

    def __init__(self, folder: Path, git_dirs: tuple[Path, ...] = ()) -> None:
        self.folder = folder
        self.git_dirs = git_dirs

    def mounts(self) -> SandboxMounts:
        return SandboxMounts.around(work_tree_of(self.folder), self.folder, self.git_dirs)

    def during_call(self) -> AbstractContextManager[None]:
        return nullcontext()

    def while_waiting(self) -> AbstractContextManager[None]:
        return nullcontext()


@dataclass
class AgentClient:
    selector: AgentSelector
    policy: Policy
    budget: Budget
    control: Control
    cooldowns: Cooldowns
    runner: Runner
    logs: Path
    sandbox: Sandbox | None
    secrets: Secrets = field(default_factory=Secrets)
    _numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    def ask(self, question: AgentRequest, stage: CallHooks, log: Log) -> Answer | Failed:
        """Raises `Halt` when no further call could help."""
        first = self.selector.choose(question.task, question.phase)
        while True:
            choices = [first, *self.selector.fallbacks]
            self.control.check(log)
            self.budget.require_call()
            if not (choice := self.cooldowns.first_ready(choices)):
                with stage.while_waiting():
                    self.cooldowns.wait(choices, log)
                continue
            if choice is not choices[0]:
                log.info(f"{choices[0].agent.name} is limited or unreachable, so {choice.agent.name} stands in.")
            with stage.during_call():
                reply = self._call(choice, question, stage, log)
            if outcome := self._outcome(reply, choice, question, log):
                return outcome

    def _outcome(self, reply: Reply, choice: Choice, question: AgentRequest, log: Log) -> Answer | Failed | None:
        """None means that the same question is to be asked again."""
        agent = choice.agent
        match reply.ending:
            case Final(message, structured):
                self.cooldowns.recovered(agent.name)
                without_echo = message.replace(self.secrets.mask(question.prompt.strip()), "")
                return Answer(message if question.verbatim else without_echo, structured, reply.denied)
            case Trouble("limit" | "outage") as trouble:
                self.cooldowns.rest(agent.name, trouble)
            case Trouble("login" | "credit", message) if any(choice is spare for spare in self.selector.fallbacks):
                self.selector.fallbacks = [spare for spare in self.selector.fallbacks if spare is not choice]
                log.flag(
                    f"The fallback {agent.name} cannot be used ({one_line(message)}), so this run does without it."
                )
            case Trouble("login", message):
                raise Halt("failed", f"{agent.name} is not logged in ({one_line(message)}). {agent.login_hint}.")
            case Trouble("credit", message):
                remedy = "Add credit to that account, or choose another agent with --agent"
                raise Halt("failed", f"{agent.name} has no credit left ({one_line(message)}). {remedy}.")
            case Trouble("budget") if self.budget.dollars_left is not None:
                raise self.budget.out_of_money()
            case Trouble(_, message):
                return Failed("error", f"{agent.name} failed: {keep_end(message, 4000)}")
            case NoAnswer(kind, message) if kind != "stopped":
                return Failed(kind, message)
        return None

    def _call(self, choice: Choice, question: AgentRequest, stage: CallHooks, log: Log) -> Reply:
        agent, started = choice.agent, time.monotonic()
        log_file = self.logs / f"call-{next(self._numbers)}.log"
        log(CallStarted(agent.name, choice.model, question.phase, question.prompt, log_file.name))
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.logs) as scratch:
            title = f"ralph {question.task.label}" if question.task else "ralph"
            dollars, confined = self.budget.dollars_left, self.sandbox is not None
            call = Call(
                stage.folder, Path(scratch), title, choice.model, question.schema, dollars, stage.git_dirs, confined
            )
            around = CallContext(
                self.runner,
                self.policy.timeouts_for(agent),
                log_file,
                log,
                lambda: self.control.interrupts(log) or self.budget.is_overtime(),
                self.secrets,
                lambda command: self._confined(command, agent, stage, Path(scratch)),
            )
            try:
                reply = call_agent(agent, call, question.prompt, question.env | {"RALPH_PHASE": question.phase}, around)
            except CannotStart as error:
                raise Halt("failed", f"Cannot start {error}. {agent.install_hint}.") from error
        self.budget.charge(reply.usage, log.task)
        outcome = "answered" if isinstance(reply.ending, Final) else reply.ending.kind
        message = keep_end(reply.ending.message, _RECORDED_MESSAGE_CHARS)
        log(CallEnded(outcome, message, reply.usage, time.monotonic() - started, reply.denied))
        return reply

    def _confined(
        self, command: Command, agent: Agent, stage: CallHooks, scratch: Path
    ) -> AbstractContextManager[Command]:
        if not self.sandbox:
            return nullcontext(command)
        return self.sandbox.confined(
            command, replace(stage.mounts(), writable=[scratch], agent_state=agent.state_paths)
        )
