"""What private files hold, so that an agent's copy of one, or of a key in one, is known under any name."""

import hashlib
import os
import re
from pathlib import Path

from ralph.util.files import MAX_FILE_BYTES, small_content
from ralph.util.masking import looks_secret, mask_key_from_file, password_in
from ralph.util.patterns import lazy_compile

_SMALLEST_BYTES = 8
_SHORTEST_KEY = 12
_ASSIGNMENT = lazy_compile(
    r"""\b(\w++)["']?(?: *+=|:(?=[ "'])) *+(?:["']([^"'\n]{1,200})["']|["']?([^\s"'{][^\s"']*))"""
)
_PASSWORD_OF_A_LOGIN = lazy_compile(
    r'\b(?:machine|login)\s++\S++\s++password\s++"?([^\s"]+)'  # In `.netrc`.
    r"|^[^\s:]++:(?:\d++|\*):[^\s:]++:[^\s:]++:(\S+)"  # In `.pgpass`.
    r"|^https?://[^/\s:]*+:([^/\s@]++)@",  # In `.git-credentials`.
    re.MULTILINE,
)
_START_OF_A_KEY_FILE = (
    rb"\x30(?:\x82..|\x81.|.)\x02\x01"  # DER and PKCS #12 begin with a version, which no public key has.
    rb"|\xfe\xed\xfe\xed|PuTTY-User-Key-File"  # The first is a Java key store.
)
_STARTS_OF_A_FILE_WITH_PEM = (b"-----BEGIN ", b"{", b"Bag Attributes", b"Certificate:")  # The last two are OpenSSL's.
_NAMES_NO_KEY = lazy_compile(r"PUBLIC|PUBLISHABLE|_ID$", re.I)
_PRIVATE_KEY = lazy_compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)-----END", re.DOTALL)


def secret_looking_settings(content: bytes) -> list[tuple[str, str]]:
    """Each `NAME=value`, or `name: value` of YAML or JSON, that would be masked as an environment variable."""
    settings = ((name, quoted or bare) for name, quoted, bare in _ASSIGNMENT.findall(content.decode(errors="replace")))
    return [(name, value) for name, value in settings if looks_secret(name, value)]


def recognise_keys(content: bytes) -> dict[str, str]:
    """Gives the generated keys, tokens and passwords that it sets, with their names.

    It has those masked, and the passwords that a person has chosen.
    """
    settings = secret_looking_settings(content)
    values = [(name, password_in(value) or value) for name, value in settings]
    in_urls = {password_in(value) for _, value in settings}
    values += [(name, word) for name, value in values if " " in value for word in value.split()]  # "Bearer TOKEN".
    logins = _PASSWORD_OF_A_LOGIN.findall(content.decode("utf-8-sig", errors="replace"))
    values += [("PASSWORD", "".join(groups)) for groups in logins]
    values += [("KEY", word.decode()) for word in re.findall(rb"\A\s*([\w+/.-]++=*)\s*\Z", content)]  # A key alone.
    keys = {key: name for name, key in values if _looks_generated(key) and not _NAMES_NO_KEY.search(name)}
    for name, value in values:
        if value in keys or (("PASS" in name.upper() or value in in_urls) and _is_chosen_password(value)):
            mask_key_from_file(name, value)
    for lines in _private_keys(content):
        for line in lines:
            mask_key_from_file("PRIVATE_KEY", line)
        keys[lines[len(lines) // 2]] = "PRIVATE_KEY"  # The first and last lines may be in other keys, or be public.
    return keys


def is_private_key(content: bytes) -> bool:
    """Whether a file is a key in PEM format, perhaps with certificates or in JSON, and not code that quotes one."""
    return content.lstrip().startswith(_STARTS_OF_A_FILE_WITH_PEM) and bool(_private_keys(content))


def may_hold_a_private_key(content: bytes) -> bool:
    """For a file that is named like a key, and so may also be a certificate or a public key."""
    return b"PRIVATE KEY-----" in content or bool(re.match(_START_OF_A_KEY_FILE, content, re.DOTALL))


def _private_keys(content: bytes) -> list[list[str]]:
    """The lines of each key in PEM format, also inside a JSON string."""
    bodies = _PRIVATE_KEY.findall(content.decode(errors="replace").replace("\\n", "\n"))
    return list(filter(None, (re.findall(r"[A-Za-z\d+/]{40,}", body) for body in bodies)))


class KnownSecrets:
    def __init__(self) -> None:
        self._digests: set[bytes] = set()
        self.keys: dict[str, str] = {}  # Each with the name of its variable.

    def learn(self, content: bytes) -> None:
        if len(content) > _SMALLEST_BYTES:
            self._digests.add(hashlib.sha256(content).digest())
        self.keys |= recognise_keys(content)

    def is_copy(self, content: bytes) -> bool:
        return hashlib.sha256(content).digest() in self._digests

    def keys_in(self, content: bytes) -> set[str]:
        return {key for key in self.keys if os.fsencode(key) in content}

    def keys_in_file(self, file: Path) -> set[str]:
        return self.keys_in(small_content(file, MAX_FILE_BYTES))


def _looks_generated(value: str) -> bool:
    """Whether it is long and its kinds of character alternate, unlike `your-api-key-here` or `dev-password-123`.

    A match fails an attempt, so this is far narrower than what is masked.
    """
    changes_of_kind = re.findall(r"(?=[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z])", value)
    return len(value) >= _SHORTEST_KEY and len(changes_of_kind) >= 4 and "://" not in value


def _is_chosen_password(value: str) -> bool:
    """Whether it has a capital and a digit, as password rules demand, unlike `postgres` or `dev-password-123`.

    Google's app passwords count too.
    """
    follows_rules = len(value) >= 8 and all(re.search(kind, value) for kind in ("[A-Z]", r"\d"))
    return follows_rules or bool(re.fullmatch(r"([a-z]{4} ){3}[a-z]{4}", value))
