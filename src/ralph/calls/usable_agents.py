"""What follows a failure that is not the task's: the agent waits, gets one more call, or is given up for the run."""

from ralph.agents.base import Trouble
from ralph.agents.troubles import is_filtered
from ralph.agents.versions import ask_version, too_old
from ralph.calls.control import Control
from ralph.calls.cooldowns import Cooldowns
from ralph.calls.selector import AgentAndModel
from ralph.errors import Halt
from ralph.log import Log
from ralph.util.text import keep_start, single_spaced

_CALLS_FOR_A_BAD_SET_UP = 2  # One that dies for no known reason may work the next time.


class UsableAgents:
    """Knows which agents can still be used. All workers share it, so that one's failure spares the others a call."""

    def __init__(self, cooldowns: Cooldowns, control: Control, retry_delay: float) -> None:
        self._cooldowns = cooldowns
        self._control = control
        self._retry_delay = retry_delay
        self._given_up: dict[AgentAndModel, str] = {}  # With the reason.
        self._flagged: set[AgentAndModel] = set()

    def usable(self, wanted: list[AgentAndModel], log: Log) -> list[AgentAndModel]:
        """The choices that have not been given up. Raises `Halt` if there is none."""
        reasons = {choice: self._given_up[choice] for choice in wanted if choice in self._given_up}
        if len(reasons) == len(wanted):
            raise Halt("failed", " ".join(reasons.values()))
        for choice in reasons.keys() - self._flagged:
            self._flagged.add(choice)
            name = str(choice) if choice == wanted[0] else f"the fallback {choice}"
            log.needs_user(f"This run does without {name}. {reasons[choice]}", recurs=True)
        return [choice for choice in wanted if choice not in reasons]

    def failed(self, choice: AgentAndModel, trouble: Trouble, times: int, log: Log) -> None:
        """Records a failure. `times` is how often this request has met that kind of trouble with that choice."""
        agent, said = choice.agent, single_spaced(keep_start(trouble.message, 2500))
        if trouble.kind in ("limit", "outage"):
            if why := self._cooldowns.start(agent.name, trouble):
                self._given_up[choice] = f"{agent.name} {why} ({said})."
        elif trouble.kind == "login":
            self._given_up[choice] = f"{agent.name} is not logged in ({said}). {agent.login_hint}."
        elif trouble.kind == "credit":
            remedy = "Add credit to that account, or choose another agent with --agent"
            self._given_up[choice] = f"{agent.name} has no credit left ({said}). {remedy}."
        elif times < _CALLS_FOR_A_BAD_SET_UP:
            log.warn(f"{choice} failed for a reason that is not the task's, and gets one more call: {said}")
            self._control.sleep(self._retry_delay, log)
        else:
            problem = f"{choice} cannot work as it is set up ({said}). {_what_to_check(choice, said, log.task)}"
            self._given_up[choice] = too_old(agent, ask_version(agent)) or problem


def _what_to_check(choice: AgentAndModel, said: str, task_id: str | None) -> str:
    if task_id and is_filtered(said):
        return f"Its provider may object to the text of {task_id}. Reword that task, or choose another model."
    flags = " `ralph resume` keeps the flags, so to change --model, start a new run." if choice.model else ""
    return f"Check its model, its account and its settings.{flags}"
