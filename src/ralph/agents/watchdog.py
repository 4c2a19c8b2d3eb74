"""Deciding when a running agent has hung, run too long, or finished without exiting."""

import time
from typing import Literal

from msgspec import Struct

from ralph.process.reap import children_cpu_seconds

EndReason = Literal["timeout", "stuck", "lingered"]

_MARGIN = 1.1  # The programs retry a stalled stream by themselves at the default threshold.
_BUSY_FACTOR = 6
_BUSY_CPU_SHARE = 0.02
_LINGER_SECONDS = 5.0


class Timeouts(Struct, frozen=True):
    """How long a call may run, and how long it may print nothing. In seconds; zero is no limit."""

    timeout: float
    silence: float


class Watchdog:
    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        self._started = self._last_output = time.monotonic()
        self._cpu_sample: tuple[float, float] | None = None
        self._child_was_busy = False

    def record_output(self) -> None:
        self._last_output = time.monotonic()
        self._cpu_sample = None
        self._child_was_busy = False

    @property
    def silent_for(self) -> float:
        return time.monotonic() - self._last_output

    def end_reason(self, pid: int, *, answered: bool, busy: bool) -> EndReason | None:
        """`busy` means that a tool is running or the model is reasoning, either of which can be silent for long."""
        timeout, silence = self._timeouts.timeout, self._timeouts.silence * _MARGIN
        if answered and self.silent_for > _LINGER_SECONDS:
            return "lingered"
        if timeout and time.monotonic() - self._started > timeout:
            return "timeout"
        if not silence or self.silent_for < silence / 2:
            return None
        if self._cpu_sample is None:
            self._cpu_sample = time.monotonic(), children_cpu_seconds(pid)
        elif self.silent_for > silence and not (busy or self._child_is_busy(pid, *self._cpu_sample)):
            return "stuck"
        return "stuck" if self.silent_for > silence * _BUSY_FACTOR else None

    def _child_is_busy(self, pid: int, sampled_at: float, cpu_then: float) -> bool:
        if not self._child_was_busy:
            used = children_cpu_seconds(pid) - cpu_then
            self._child_was_busy = used > _BUSY_CPU_SHARE * (time.monotonic() - sampled_at)
        return self._child_was_busy
