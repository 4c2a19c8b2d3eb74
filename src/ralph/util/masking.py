"""Masking secret-looking environment variables, and keys from private files, in whatever Ralph stores or sends."""

import functools
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from ralph.util.text import printable

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)KEY"
    r"|(^|_)(KEYS?\d*|CREDS|(PG|SSH)?PASS|PAT|AUTH|DSN|COOKIE|WEBHOOK)(_|$)|_PWD?$",
    re.I,
)
_NAMES_A_PLACE = re.compile(r"_(SOCK|FILE|PATH|DIR)$|^GIT_CONFIG_KEY_", re.I)
_PASSWORD_IN_VALUE = re.compile(
    r"://[^/\s:]*:([^/?\s]+|(?!\d*[/?])[^\s@]{1,200})@"  # A URL. People do not always escape `@`, `/` or `?`.
    r"|(?:^|[;?& ])(?:password|pwd|(?:account|sharedaccess)key)=([^;&\s]+)"  # A connection string.
    r"|^https?://(?=[^@]*\d)([^/\s:@]{12,})@"  # One with a token as its user.
    r"|^jdbc:oracle:\w+:\w+/(\S+)@"  # Oracle's.
    r"|^[^/\s:]+:(\S+)@(?:tcp|unix)\(",  # One for Go's MySQL driver.
    re.I,
)
_FIXED_WORD_FIELDS = frozenset({"type", "status", "phase", "outcome", "failure", "kind", "why", "proof", "answer"})
_REF_FIELDS = frozenset({"branch", "base", "savedAs"})
_SHORTEST = 8  # Masking "1" or "true" would garble everything and hide nothing.

_withheld: dict[str, str] = {}  # Secrets by their labels. They are masked, and never put back.
_from_files: dict[str, str] = {}  # The labels of the keys in the user's private files, by key.


def mask_key_from_file(name: str, key: str) -> None:
    """Has it masked in this process from now on, also by a `Secrets` that exists already."""
    _from_files[key] = f"[secret:{name}]"


def withhold(name: str, secret: str) -> None:
    """Keeps a secret from all that this process starts from now on, under any variable's name, and masks it."""
    if len(secret) >= _SHORTEST:
        _withheld[f"[secret:{name}]"] = secret
    for variable in [
        name,
        *(other for other, value in os.environ.items() if secret in _withheld.values() and secret in value),
    ]:
        os.environ.pop(variable, None)


@functools.lru_cache(maxsize=4096)  # The whole environment is looked through several times in a round.
def looks_secret(name: str, value: str) -> bool:
    suspicious = _SECRET_NAME.search(name) or password_in(value)
    return bool(suspicious) and len(value) >= _SHORTEST and not _NAMES_A_PLACE.search(name)


class Secrets:
    def __init__(self, environment: Mapping[str, str] = os.environ, *, from_files: bool = True) -> None:
        """Turn `from_files` off for what `unmask` is to restore, since that knows only the variables."""
        self._from_files = _from_files if from_files else {}
        secret = {name: value for name, value in environment.items() if looks_secret(name, value)}
        self._values = {f"[secret:{name}]": value for name, value in secret.items()}
        for name, value in secret.items():
            if (password := password_in(value)) and not _is_a_word(password):
                self._values[f"[secret:{name}:password]"] = password
        self._labelled = tuple((value, label) for label, value in (self._values | _withheld).items())

    @property
    def _forms(self) -> list[tuple[str, str]]:
        return _written_forms((*self._from_files.copy().items(), *self._labelled))

    def mask(self, text: str) -> str:
        if "\x1b" in text and self._forms:  # Colours may split a secret, and are removed before it is shown.
            plain = printable(text)
            text = plain if any(plain.count(form) > text.count(form) for form, _ in self._forms) else text
        for form, label in self._forms:
            text = text.replace(form, label)
        return text

    def mask_record(self, record: Any) -> Any:
        """Masks one of Ralph's records, as JSON-like data.

        Its fixed words and git refs stay, since they are read back, and a password such as `postgres` may be in one.
        """
        if not self._forms:
            return record
        if isinstance(record, dict):
            return {key: item if _is_fixed(key, item) else self.mask_record(item) for key, item in record.items()}
        if isinstance(record, list | tuple):
            return list(map(self.mask_record, record))
        return self.mask(record) if isinstance(record, str) else record

    def mask_unless_a_word(self, text: str, used_in: str | None = None) -> str:
        """Masks all but a password such as `postgres`, which would garble the text.

        With `used_in`, it keeps only the words which that other text has too.
        """
        for form, label in self._forms:
            if not (_is_a_word(form) and (used_in is None or form in used_in)):
                text = text.replace(form, label)
        return text

    def partial_secret_length(self, text: str) -> int:
        """How many characters at the end of masked text may yet turn out to begin a secret."""
        sizes = (size for form, _ in self._forms for size in range(1, len(form)) if text.endswith(form[:size]))
        return max(sizes, default=0)

    def unmask(self, text: str) -> str:
        """Puts back the values of the variables that are still set, so that a stored request can run again."""
        for label, value in self._values.items():
            text = text.replace(label, value)
        return text


@functools.lru_cache(maxsize=16)
def _written_forms(labelled: tuple[tuple[str, str], ...]) -> list[tuple[str, str]]:
    """Each way in which a secret may appear, longest first, with its label.

    Output is read line by line, and often quoted as in JSON or Python, or taken out of a URL.
    """
    forms = {
        form: label
        for value, label in labelled
        for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1], unquote(value), *value.splitlines())
        if len(form) >= _SHORTEST
    }
    return sorted(forms.items(), key=lambda pair: -len(pair[0]))


def password_in(value: str) -> str:
    found = _PASSWORD_IN_VALUE.search(value)
    return "".join(found.groups("")) if found else ""


def _is_a_word(text: str) -> bool:
    return text.isalpha() and text.islower()


def _is_fixed(key: str, value: object) -> bool:
    return (key in _FIXED_WORD_FIELDS or key in _REF_FIELDS) and isinstance(value, str)


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """JSON-like data with `change` applied to each string value in it."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(change, item) for item in value]
    return value
