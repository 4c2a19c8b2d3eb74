"""A workflow's agents: a bounded number run at a time, and each start and end is reported."""

import asyncio
import functools
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from ralph.calls.control import Control, TaskSkipped
from ralph.errors import Halt, Refusal
from ralph.jobs.agents import Agents, narrator, require_prompt
from ralph.outcomes import Failed
from ralph.process.messages import write_json_line
from ralph.process.runner import Runner
from ralph.store.orders import Order
from ralph.task import Task
from ralph.util.text import count, gist, one_line
from ralph.workflow.script import Script

if TYPE_CHECKING:
    from ralph.workflow.answer_schema import AnswerSchema

MOST_AGENTS = 1000


class AgentPool:
    def __init__(self, script: Script, name: str, runner: Runner, logs: Path, narration: TextIO) -> None:
        self.halt: Halt | None = None  # Why no further agent is called.
        self._narration = narration
        self._lock = threading.Lock()
        self._attempts = 1 + (script.options.max_retries or 0)
        self._executor = ThreadPoolExecutor(script.concurrency, "ralph-agent")
        self._asked = 0
        self._outcomes: list[str] = []
        self._to_cancel: deque[str] = deque()
        self._log = narrator(lambda line: self.send(line=line), activity=False)
        control = Control()
        control.listen(self._skip_orders, self._log)
        self._agents = functools.cache(lambda: Agents(name, script.folder, script.options, control, runner, logs))

    def send(self, **message: object) -> None:
        with self._lock:
            write_json_line(self._narration, message)

    async def ask(
        self, prompt: str, *, label: str | None, schema: dict[str, Any] | None, agent: str | None, model: str | None
    ) -> object:
        require_prompt(prompt)
        if self._asked == MOST_AGENTS:
            raise Refusal(f"A workflow may start at most {MOST_AGENTS:,} agents.")
        answer_schema = None
        if schema is not None:
            from ralph.workflow.answer_schema import AnswerSchema  # Slow to import.

            answer_schema = AnswerSchema(schema)
        agents = self._agents()
        self._asked += 1
        number = f"#{self._asked}"
        task = Task(number, number, one_line(str(label or prompt), 80), agent=agent, model=model)
        agents.require(task)
        try:
            return await asyncio.wrap_future(self._executor.submit(self._work, agents, prompt, task, answer_schema))
        except asyncio.CancelledError:
            self._to_cancel.append(task.id)
            raise

    def shut_down(self) -> str:
        """Ends the agents that are still working, and sums up."""
        self._to_cancel.extend(f"#{number}" for number in range(1, self._asked + 1))
        self._executor.shutdown(cancel_futures=True)
        failures = f"{self._outcomes.count('failed')} failed" if "failed" in self._outcomes else ""
        spent = str(self._agents().budget.spent) if self._asked else ""
        return ", ".join(filter(None, [count(len(self._outcomes), "agent"), failures, spent]))

    def _work(self, agents: Agents, prompt: str, task: Task, schema: "AnswerSchema | None") -> object:
        if self.halt:
            return None
        name = f"agent {task.id} {task.title}"
        self.send(agent=name, state="started")
        state, value = "completed", None
        try:
            value = self._answer(agents, prompt, task, schema)
        except TaskSkipped:
            state = "cancelled"
        except Halt as halt:
            self.halt, value = halt, Failed("error", halt.reason)
        state = "failed" if isinstance(value, Failed) else state
        self._outcomes.append(state)
        self.send(agent=name, state=state, why=gist(value.details) if isinstance(value, Failed) else "")
        return value if state == "completed" else None

    def _answer(self, agents: Agents, prompt: str, task: Task, schema: "AnswerSchema | None") -> object:
        log = self._log.within(task=task.id, task_key=task.key)
        instruction, native = (schema.instruction, schema.native) if schema else ("", None)
        for _ in range(self._attempts):
            answer = agents.ask(prompt + instruction, task, log, native)
            value = answer if isinstance(answer, Failed) else schema.read(answer) if schema else answer.message.strip()
            if not isinstance(value, Failed):
                break
        return value

    def _skip_orders(self) -> Iterator[Order]:
        while self._to_cancel:
            yield Order("skip", key=self._to_cancel.popleft())
