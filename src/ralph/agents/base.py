"""What an agent adapter is. This is also the interface for `ralph.agents` plugins.

An adapter starts nothing and waits for nothing. It says how to start its program, and turns what
the program prints into events; `ralph.agents.call` does the rest, in the same way for every agent.
"""

import contextlib
import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal

from msgspec import Struct


class AgentSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The config's `agents.<name>`."""

    command: str | list[str] | None = None
    args: list[str] = []
    permissions: list[str] | None = None
    structured_output: bool = True
    inherits_context: bool = False


class Call(Struct, frozen=True):
    """One fresh start of an agent."""

    folder: Path
    scratch: Path  # A private folder outside the project, for files that the program needs.
    title: str = "ralph"
    model: str | None = None
    schema: dict[str, Any] | None = None  # The JSON Schema of the answer, if it has one.
    max_cost: float | None = None  # Dollars left, for a program that can enforce that.
    git_dirs: tuple[Path, ...] = ()
    confined: bool = False  # It runs in Ralph's sandbox, inside which one of its own cannot start.
    prompt: str = ""  # It arrives on stdin, unless the launch says otherwise.


class Launch(Struct, frozen=True):
    arguments: list[str]  # What follows the program's name.
    env: dict[str, str | None] = {}  # None unsets a variable.
    through: list[str] = []  # A program that starts this one and speaks for it.
    stdin: str | None = None  # Replaces the prompt there, for a program that is given it in another way.
    model: str | None = None  # The model that it will use, if the call names none and its stream will not say.


class Text(Struct, frozen=True):
    """Something that the agent said while it worked. It is empty for what is not shown, such as reasoning."""

    text: str


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    detail: str = ""  # The command or the file.


class ToolEnd(Struct, frozen=True):
    id: str


class Denied(Struct, frozen=True):
    """The program's own permissions refused a command."""

    command: str
    remedy: str = ""  # A sentence that names the setting which would allow it.


class Usage(Struct, frozen=True):
    """What was used since the last `Usage`. The three token counts do not overlap."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None  # Of all tokens since the last cost.
    model: str | None = None


# "setup" is any other refusal that no task can mend and no wait will lift, such as a model that does not exist.
TroubleKind = Literal["limit", "outage", "login", "credit", "setup", "budget", "error"]


class Trouble(Struct, frozen=True):
    """The call failed, by the program's own account. A later `Final` overrules it."""

    kind: TroubleKind
    message: str
    resets_at: float | None = None  # Seconds since the epoch.
    give_up: bool = False  # The program would go on waiting or retrying in vain: end it now.


class Final(Struct, frozen=True):
    """The agent's answer. The last one counts, and the program should exit soon after it."""

    message: str
    structured: object = None


AgentEvent = Text | ToolCall | ToolEnd | Denied | Usage | Trouble | Final


class Reader:
    """Turns one call's output into events. Text arrives in blocks of whole lines."""

    busy = False  # True while the program is known to be at work on something during which it prints nothing.

    def stdout(self, lines: str) -> Iterable[AgentEvent]:
        return ()

    def stderr(self, lines: str) -> Iterable[AgentEvent]:
        return ()

    def end(self, exit_code: int | None) -> Iterable[AgentEvent]:
        """The program is gone. `exit_code` is None if Ralph ended it."""
        return ()


_MISREADINGS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class JsonLinesReader(Reader, ABC):
    def stdout(self, lines: str) -> Iterator[AgentEvent]:
        for line in lines.split("\n"):
            if line.startswith("{"):
                # A line in a shape that we do not know must not cost the whole call.
                with contextlib.suppress(*_MISREADINGS):
                    yield from self.record(json.loads(line))

    @abstractmethod
    def record(self, record: dict[str, Any]) -> Iterable[AgentEvent]: ...


class Agent(ABC):
    program: ClassVar[str]
    install_hint: ClassVar[str] = "Install it"
    login_hint: ClassVar[str] = "Log in to it"
    reports_cost: ClassVar[bool] = False
    usual_model: ClassVar[str | None] = None  # Its price stands in for an unknown one. None rules out estimates.
    package: ClassVar[str | None] = None  # Its name in npm.
    oldest_version: ClassVar[str | None] = None
    reports_tokens: ClassVar[bool] = True
    streams: ClassVar[bool] = True  # False if it may print nothing until its end, so that its errors are the task's.
    resuming_arguments: ClassVar[tuple[str, ...]] = ("--continue", "--resume")
    loop_prompt: ClassVar[str | None] = None  # The file beside the PRD that ralph.sh gives it.
    state_paths: tuple[str, ...] = ()  # What it must be able to write, under HOME.
    provider_hosts: tuple[str, ...] = ()  # What it may reach in a closed network. `$NAME` is a variable with a URL.
    droppings: ClassVar[tuple[str, ...]] = ()  # Empty entries that it may leave in the project.

    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name = name
        self.settings = settings
        self.path: str | None = None  # Where a program that was named by a path was found.

    @property
    def command(self) -> list[str]:
        """The program, and any arguments that come before the adapter's."""
        command = self.settings.command or [self.program]
        return shlex.split(command) if isinstance(command, str) else command

    def chosen_arguments(self, default_permissions: list[str]) -> list[str]:
        """The permissions and the extra arguments, as the settings have them."""
        permissions = self.settings.permissions
        return [*(default_permissions if permissions is None else permissions), *self.settings.args]

    @abstractmethod
    def launch(self, call: Call) -> Launch:
        """How to start it, with `settings.args` added and `settings.permissions` in place of its own."""

    @abstractmethod
    def reader(self) -> Reader: ...


def figure(record: object, *names: str) -> int:
    """The sum of these counts. One that a new version leaves out must not cost the answer that follows it."""
    counts = [record.get(name) for name in names] if isinstance(record, dict) else []
    return sum(int(count) for count in counts if isinstance(count, int | float))
