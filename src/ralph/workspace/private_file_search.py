"""Telling which of a folder's files are private: by name, by content, by the user's marks in git, or by the config."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.errors import GitError
from ralph.util.files import small_content
from ralph.util.paths import is_repository, work_tree_of
from ralph.util.patterns import lazy_compile
from ralph.workspace.caches import CACHES, TEST_FOLDER
from ralph.workspace.git import Git, nul_split
from ralph.workspace.ignored_files import files_outside_builds
from ralph.workspace.known_secrets import is_private_key, may_hold_a_private_key, recognise_keys

_SECRET_NAME = lazy_compile(
    r"\.env([._-].*)?|_netrc|\.(netrc|pypirc|pgpass|git-credentials)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|(\.?credentials|service[_-]?account.*|client_secret.*)\.json",
    re.I,
)
# Projects commit these too, so they count only if the user has left them untracked.
_PERHAPS_SECRET_NAME = lazy_compile(
    r"\.(envrc|npmrc|htpasswd|dev\.vars)|.*\.(env|pem|key|der|p8|p12|pfx|ppk|kdbx|jks|keystore|tfvars|tfstate)"
    r"|id_(rsa|dsa|ecdsa|ed25519)[_-][\w-]+|[\w-]*(deploy|private|priv|ssh_host_\w+)[_-]?key"
    r"|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?"
    r"|local\.settings\.json|kubeconfig(\.ya?ml)?|([\w-]*[_-])?(password|secret|token)\.txt",
    re.I,
)
_IN_A_FOLDER_OF_SECRETS = lazy_compile(r"(^|/)\.?secrets/[\w-]+(\.(txt|json|ya?ml))?$")
_NO_CACHES = [f"--exclude={name}" for name in CACHES]
_TEMPLATE_OR_CODE = lazy_compile(r"(^|[._-])(example|sample|template|dist|defaults)($|[._-])|\.[cm]?[jt]s$", re.I)


def _is_named_like(path: str, *patterns: re.Pattern[str]) -> bool:
    name = path.rpartition("/")[2]
    return any(pattern.fullmatch(name) for pattern in patterns) and not _TEMPLATE_OR_CODE.search(name)


def is_named_like_a_secret(path: str) -> bool:
    """Whether a file that the user has left untracked is private by its name."""
    return _is_named_like(path, _SECRET_NAME, _PERHAPS_SECRET_NAME) or bool(_IN_A_FOLDER_OF_SECRETS.search(path))


def is_secret_even_from_an_agent(path: str, content: bytes) -> bool:
    """Whether a new file holds a private key, or has a name that leaves no doubt."""
    holds_key = _is_named_like(path, _PERHAPS_SECRET_NAME) and may_hold_a_private_key(content)
    is_secret = holds_key or is_private_key(content) or _is_named_like(path, _SECRET_NAME)
    return is_secret and not TEST_FOLDER.search(path)


def is_in(places: Iterable[str], path: str) -> bool:
    return any(path == place or path.startswith(f"{place}/") for place in places)


def is_marked_unwatched(tag: str) -> bool:
    """Whether a tag of `git ls-files -v` says `assume-unchanged` or `skip-worktree`."""
    return tag.islower() or tag == "S"


class FoundFiles(NamedTuple):
    private: list[str]
    tracked: dict[str, str]  # Every tracked file, private or not, with its tag from `git ls-files -v`.


def find_private_files(
    git: Git, hidden: Sequence[str], also_untracked: Iterable[str], is_secret: Callable[[str], bool]
) -> FoundFiles:
    """`also_untracked` adds to what git lists as untracked, and `is_secret` judges all those by their paths."""
    listing = nul_split(git("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard", *_NO_CACHES))
    tracked = {line[2:]: line[0] for line in listing if line[0] != "?"}
    untracked = [line[2:] for line in listing if line[0] == "?"]
    found = [path for path, tag in tracked.items() if is_marked_unwatched(tag) or is_in(hidden, path)]
    found += (path for path in (*untracked, *also_untracked) if is_in(hidden, path) or is_secret(path))
    outside_tests = (path for path in untracked if not TEST_FOLDER.search(path))
    found += (path for path in outside_tests if is_private_key(small_content(git.root / path)))
    return FoundFiles([path for path in dict.fromkeys(found) if (git.root / path).is_file()], tracked)


def find_in_users_folder(git: Git, hidden: Sequence[str] = ()) -> FoundFiles:
    """Finds them where no task's tree has scanned the folder."""
    not_in_git = nul_split(git("ls-files", "-z", "--others", "--directory", *_NO_CACHES))
    return find_private_files(git, hidden, files_outside_builds(git.root, not_in_git), is_named_like_a_secret)


def mask_users_keys(folder: Path) -> None:
    """Has the private files' keys masked, where no task's tree does that. Outside git, it reads no subfolder."""
    with contextlib.suppress(GitError, OSError):
        if is_repository(root := work_tree_of(folder)):
            files = [root / path for path in find_in_users_folder(Git(root)).private]
        else:
            files = [file for file in folder.iterdir() if is_named_like_a_secret(file.name)]
        for file in files:
            recognise_keys(small_content(file.resolve()))
