"""The prompts: templates in this folder, which a project can override under `.ralph/prompts/`.

Each one starts with the text that never changes, so that providers can cache it.
"""

import threading
from pathlib import Path

from jinja2 import DictLoader, StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from ralph.config import PROJECT_PROMPTS
from ralph.errors import Refusal
from ralph.util.files import prose, read_limited

TEMPLATE_ERRORS = (TemplateError, TypeError, ValueError, ArithmeticError, RecursionError)
_BUILT_IN = Path(__file__).parent


class Prompts:
    def __init__(self, project: Path) -> None:
        """Reads them all now, so that nothing an agent writes can change a later prompt."""
        self._folder = project / PROJECT_PROMPTS
        built_in, overrides = _read(_BUILT_IN), _read(self._folder)
        self._lock = threading.Lock()  # Workers start together, and each would compile the same templates.
        self.are_overridden = bool(overrides)
        loader = DictLoader({f"ralph/{name}": text for name, text in built_in.items()} | built_in | overrides)
        self._templates = SandboxedEnvironment(
            loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, auto_reload=False
        )
        for name, text in overrides.items():
            if not text.strip():
                raise Refusal(f"{self._folder / name} is empty. Delete it to use Ralph's own prompt.")
            if name not in built_in:
                raise Refusal(f"{self._folder / name} overrides nothing. The prompts are {', '.join(built_in)}.")
            try:
                self._templates.get_template(name)
            except TemplateSyntaxError as error:
                raise Refusal(f"{self._folder / name}, line {error.lineno}: {error.message}") from error

    def render(self, name: str, **values: object) -> str:
        try:
            with self._lock:
                text = self._templates.get_template(f"{name}.md").render(values).strip()
        except TEMPLATE_ERRORS as error:
            raise Refusal(f"The prompt {self._folder / name}.md cannot be filled in: {error}") from error
        return f" {text}\n" if text.startswith("/") else f"{text}\n"  # A leading slash would run a command.


def retry_block(failure_type: str, details: str, suggestion: str) -> str:
    return (
        "\nPrevious attempt failed:\n"
        f"- Failure type: {failure_type}\n"
        f"- Details: {details}\n"
        f"- Suggestion: {suggestion}\n"
        "\nPlease address these issues and complete the task.\n"
    )


def _read(folder: Path) -> dict[str, str]:
    files = sorted(folder.glob("*.md"))
    return {file.name: prose(read_limited(file), file) for file in files}
