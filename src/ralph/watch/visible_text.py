"""The part of a tracker's Markdown that its readers can see. A writer who labels an issue vouches only for that.

The text is rendered and then read back, since a list of the ways to hide something would never be complete.
"""

import re
import unicodedata
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from ralph.util.text import TRUNCATED, keep_start, printable

_MOST_CHARS = 66_000  # GitHub takes no more.
_RENDERER = MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"])
_ADDRESS = re.compile(r"(?P<page>[^\s?#]{1,300})(?:\?[^#]*)?(?P<anchor>#[\w-]{1,60})?(?P<rest>.*)", re.S)
_UNSEEN = ("script", "style", "template", "iframe", "noscript", "object", "svg", "math", "video", "audio", "rp")
_OPENING = {"sup": "^", "sub": "_", "br": "\n", "hr": "\n\n", "tr": "\n| ", "s": "~~", "del": "~~", "img": "[an image]"}
_OPENING |= {"blockquote": "\n\n[quoted] ", "pre": "\n\n````\n"} | {f"h{n}": "\n\n#### " for n in range(1, 7)}
_CLOSING = {"td": " | ", "th": " | ", "s": "~~", "del": "~~", "blockquote": "[end of the quote]\n\n", "pre": "````\n\n"}
_CLOSING |= dict.fromkeys(("p", "div", "table", "summary", *(f"h{n}" for n in range(1, 7))), "\n\n")
# Selectors of variants, fillers and the grapheme joiner draw nothing, though they are not classed as format characters.
_BLANK = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef\u034f\u115f\u1160\u3164\uffa0\u17b4\u17b5\u180b-\u180f]")
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji need these, one at a time.


def visible_text(markdown: str, limit: int = _MOST_CHARS) -> str:
    reader = _Reader()
    tokens = _RENDERER.parse(markdown[:_MOST_CHARS])
    for item in (token for token in tokens if token.type == "list_item_open" and token.info):
        item.attrSet("value", item.info)  # The number as it was typed, which may be all that an answer says.
    # A browser reads both `<![` and `<!_` as the start of a comment.
    html = _RENDERER.renderer.render(tokens, _RENDERER.options, {}).replace("<![", "<!_")
    reader.feed(html)  # It is not closed, so an unclosed comment stays hidden.
    text = without_invisible("".join(reader.parts)) + TRUNCATED * (len(markdown) > _MOST_CHARS)
    return keep_start(re.sub(r"\n{3,}", "\n\n", text).strip(), limit)


def without_invisible(text: str) -> str:
    """For text that is shown as it is, such as a title or a log."""
    text = _BLANK.sub("", printable(text))
    text = "".join(char for char in text if char in _JOINERS or unicodedata.category(char) != "Cf")
    return re.sub(f"(?<![^\0-\x7f{_JOINERS}])[{_JOINERS}]", "", text)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._unseen: list[str] = []  # The element whose content is not shown, and those of its kind within it.
        self._in_block = False
        self._lists = 0  # How many are open.
        self._link: tuple[str, int] | None = None  # The address, and where its text begins.

    @property
    def _new_line(self) -> str:
        return "" if next(filter(None, reversed(self.parts)), "").endswith("\n") else "\n"

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen or tag in _UNSEEN or (tag not in ("img", "br", "hr") and "hidden" in dict(attrs)):
            self._unseen += [tag] if self._unseen[:1] in ([], [tag]) else []
            return
        self._in_block = self._in_block or tag == "pre"
        self.parts.append("`" if tag == "code" and not self._in_block else _OPENING.get(tag, ""))
        self._lists += tag in ("ul", "ol")
        if tag == "li":
            number = dict(attrs).get("value") or ""
            self.parts.append(
                f"{self._new_line}{'    ' * (self._lists - 1)}{f'{number}.' if number.isdecimal() else '-'} "
            )
        elif tag == "a":
            self._link = dict(attrs).get("href") or "", len(self.parts)

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = self._unseen[:-1] if tag == self._unseen[-1] else self._unseen
            return
        self.parts.append("`" if tag == "code" and not self._in_block else _CLOSING.get(tag, ""))
        self._in_block = self._in_block and tag != "pre"
        if tag in ("ul", "ol"):
            self._lists = max(self._lists - 1, 0)
            self.parts.append("" if self._lists else "\n\n")
        elif tag == "a" and self._link:
            (address, start), self._link = self._link, None
            text, found = "".join(self.parts[start:]).strip(), _ADDRESS.match(address)
            if text and found and not text.startswith(found["page"]):
                self.parts.append(f" ({found['page']}{found['anchor'] or ''}{'…' * bool(found['rest'])})")

    def handle_data(self, data: str) -> None:
        is_layout = data == "\n" and not self._in_block and (not self.parts or self.parts[-1][-1:] in ("", "\n", " "))
        if not (self._unseen or is_layout):
            self.parts.append(data)
