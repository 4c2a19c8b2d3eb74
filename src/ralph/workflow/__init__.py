"""What a workflow script imports. `ralph workflow FILE.py` runs the script's `async def main(args)`."""

from ralph.workflow.steps import agent, log, parallel, phase, pipeline

__all__ = ["agent", "log", "parallel", "phase", "pipeline"]
