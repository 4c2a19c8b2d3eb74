"""Recognising the comments that are not worth a call, and the reply that approves a plan. Any doubt makes it work."""

import re

_THANKS = {"thanks", "thank", "thx"}
_PRAISE = {"lgtm", "good", "nice", "great", "+1", "👍", "🎉"}
_APPROVAL = {"approve", "approved", "lgtm"}
_FILLERS = {"looks", "to", "me", "you", "a", "lot", "very", "much", "so", "i", "work", "ralph"}
_SMILE = re.compile(
    "[🙏🚀❤♥💙💚🙂😊😀😃😄🙌👏✨💯✅👌🔥💪🥳😍\ufe0f\U0001f3fb-\U0001f3ff]|:-?[)d](?!\\w)"
    "|:(pray|rocket|heart|smiley?|slightly_smiling_face|blush|raised_hands|clap|sparkles|100|white_check_mark|fire):"
)
_THUMB = re.compile(":(\\+1|thumbsup|tada):")
_WORD = re.compile(r"[\w+']+|[^\w\s!.,@]")
_MENTION = re.compile(r"(?<!\w)@([\w.-]*\w)")


def only_thanks(text: str) -> bool:
    return _says_only(text, _THANKS, _THANKS | {"👍", "🎉"})


def asks_for_nothing(text: str) -> bool:
    return _says_only(_SMILE.sub("👍", text.casefold()), _THANKS | _PRAISE, _THANKS | _PRAISE)


def approves(text: str) -> bool:
    return _says_only(text, _APPROVAL, _APPROVAL | _THANKS | _PRAISE)


def addressee(text: str, own_login: str) -> str:
    """The name that the text begins with, unless it also mentions Ralph."""
    names = {name.casefold() for name in _MENTION.findall(text)}
    first = _MENTION.match(text.lstrip())
    return first[1] if first and names.isdisjoint({"ralph", own_login.casefold()}) else ""


def _says_only(text: str, one_of: set[str], allowed: set[str]) -> bool:
    words = set(_WORD.findall(_SMILE.sub(" ", _THUMB.sub("👍", text.casefold()))))
    return bool(words & one_of) and words <= allowed | _FILLERS
