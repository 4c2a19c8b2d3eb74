"""Text from agents and users in Markdown and in HTML, where it must stay text."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from ralph.util.text import one_line, printable

# A plain code span is let through, since messages use them and nothing inside one is markup.
_SPAN_OR_SIGN = re.compile(r"((?<!`)`[^`|]+`(?!`))|[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


def markdown_text(text: str, limit: int = 2000) -> str:
    """One line of Markdown that reads as this text, wherever it is put."""
    escaped = _SPAN_OR_SIGN.sub(lambda found: found[1] or f"\\{found[0]}", one_line(text, limit))
    return _LIST_MARKER.sub(r"\1\\\2", escaped)


def markdown_code(text: str) -> str:
    line = one_line(text, 500)
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def html_of(markdown: str) -> Markup:
    """Renders Markdown safely: raw HTML shows as text, no image is fetched, and only web addresses are links."""
    tokens = _PARSER.parse(printable(markdown))
    _sanitize(tokens)
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))


def _sanitize(tokens: Sequence[Token]) -> None:
    for token in tokens:
        token.attrs.pop("style", None)  # A column's alignment, which the content security policy would refuse.
        if token.type == "link_open" and not re.match("https?://", str(token.attrs["href"])):
            token.attrs.clear()
        _sanitize(token.children or ())
