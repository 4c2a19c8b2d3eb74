"""Filling in the templates. Every value is escaped, and cleaned of control characters."""

import time
from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from ralph.publish.markup import html_of, markdown_text
from ralph.usage import UsageTotal
from ralph.util.text import count, duration, one_line, printable
from ralph.views.diff import files_of


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values, now=time.time())


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    if seconds < 60:
        return "just now"
    if seconds < 86400:
        return f"{duration(seconds // 60 * 60).split()[0]} ago"
    return _clock(moment)


def _clock(moment: float) -> str:
    when = datetime.fromtimestamp(moment)
    return f"{when:%H:%M}" if when.date() == datetime.now().date() else f"{when:%b} {when.day}, {when:%H:%M}"


def _dollars(amount: float) -> str:
    return f"${amount:,.3f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def _compact(number: int) -> str:
    return f"{number / 1e6:.1f}M" if number >= 1e6 else f"{number / 1e3:.0f}k" if number >= 1e4 else f"{number:,}"


def _spent(usage: UsageTotal) -> str:
    """The cost if the agent reports one, else the tokens."""
    tokens = f"{_compact(usage.tokens)} tokens" if usage.tokens else ""
    figure = tokens if usage.cost_usd is None else "≈" * usage.estimated + _dollars(usage.cost_usd)
    return f"≥ {figure}" if figure and usage.at_least else figure


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.2f}%" if whole > 0 else "0%"


@pass_context
def _project(context: Context, folder: str) -> str:
    """A project's name. An imported macro has no context, so it must be passed `project_name` instead."""
    return str(context["project_name"](folder))


def _sentence(text: str) -> Markup:
    """A message, with what it puts in backticks shown as code."""
    return html_of(markdown_text(text))


_TEMPLATES = Environment(
    loader=PackageLoader("ralph.web"),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "ago": _ago,
    "clock": _clock,
    "compact": _compact,
    "counted": count,
    "dollars": _dollars,
    "duration": lambda seconds: duration(max(seconds, 0)),
    "files": files_of,
    "line": one_line,
    "markdown": html_of,
    "percent": _percent,
    "project": _project,
    "sentence": _sentence,
    "spent": _spent,
}
