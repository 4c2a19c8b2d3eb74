"""Ralph's section of a pull request's description, between two comments that GitHub does not show.

The first comment records what Ralph last wrote, so an update from any machine can tell what a person has changed.
"""

import hashlib
import re

from msgspec import Struct

_END = "<!-- ralph:end -->"
_SECTION = re.compile(
    r"^<!-- ralph:begin title=(?P<title>\w+) text=(?P<hash>\w+)(?P<draft> draft-until-finished)? -->\r?\n"
    rf"(?P<text>.*?)(?:^{_END}|\Z)",
    re.M | re.S,
)


def marked(title: str, text: str, *, draft_until_finished: bool) -> str:
    draft = " draft-until-finished" * draft_until_finished
    return f"<!-- ralph:begin title={_hash(title)} text={_hash(text)}{draft} -->\n\n{text.strip()}\n\n{_END}"


class Description(Struct, frozen=True):
    """The title and the body that a pull request has now."""

    title: str
    body: str

    @property
    def title_is_ralphs(self) -> bool:
        return bool(self._section and self._section["title"] == _hash(self.title))

    @property
    def section_was_edited(self) -> bool:
        return bool(self._section and self._section["hash"] != _hash(self._section["text"]))

    @property
    def is_draft_until_finished(self) -> bool:
        """Whether Ralph made it a draft because work was left, and not because the user asked for one."""
        return bool(self._section and self._section["draft"])

    def with_section(self, section: str) -> str:
        """The body with this in place of Ralph's section, or at its end if it has none."""
        if not (found := self._section):
            return f"{self.body}\n\n{section}" if self.body.strip() else section
        return self.body[: found.start()] + section + self.body[found.end() :]

    def with_draft_kept(self) -> str:
        """The body without the record that would have Ralph mark the pull request as ready."""
        if not (found := self._section) or not found["draft"]:
            return self.body
        return self.body[: found.start("draft")] + self.body[found.end("draft") :]

    @property
    def _section(self) -> re.Match[str] | None:
        return _SECTION.search(self.body)


def _hash(text: str) -> str:
    """Ignores white space, since GitHub's editor changes the ends of lines."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:12]
