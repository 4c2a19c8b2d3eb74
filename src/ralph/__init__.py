"""Ralph runs a coding agent in fresh rounds until the work is done and the checks pass.

run = ralph.run_backlog(options=ralph.Options(agent="claude", max_cost=5))
for event in run:
    print(event.type)
print(run.result.status)
"""

import importlib

TYPE_CHECKING = False  # Not from `typing`: every command and every keeper starts by importing this.
if TYPE_CHECKING:
    from ralph.api import Run, run_backlog, run_objective
    from ralph.errors import Refusal
    from ralph.events import Event
    from ralph.options import Options
    from ralph.report import Report
    from ralph.result import Result

__all__ = ["Event", "Options", "Refusal", "Report", "Result", "Run", "run_backlog", "run_objective"]

_MODULES = {"Event": "events", "Result": "result", "Options": "options", "Refusal": "errors", "Report": "report"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'ralph' has no attribute {name!r}")
        return getattr(importlib.import_module(f"ralph.{_MODULES.get(name, 'api')}"), name)
