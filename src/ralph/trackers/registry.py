"""The trackers, built in or from plugins, and opening the one that the config and the git remote name."""

import os
import pkgutil
import re
from importlib.metadata import entry_points
from typing import cast

from ralph.errors import Refusal
from ralph.trackers.base import Connection, Tracker, TrackerUnavailable
from ralph.trackers.remote_url import GITHUB, locate, site_url
from ralph.trackers.settings import TrackerSettings

ENTRY_POINTS = "ralph.trackers"
BUILT_IN = {"github": "github:GitHub", "gitea": "gitea:Gitea", "forgejo": "gitea:Gitea"}


def open_tracker(settings: TrackerSettings, remote_url: str) -> Tracker:
    """Uses the network only to ask an unknown host what it is, when the config has no `kind`."""
    named = tracker_class(settings.kind) if settings.kind else None
    url, repo = _site_and_repo(settings, remote_url)
    kind = named or tracker_class(_kind_at(url))
    if url == GITHUB and kind is tracker_class("gitea"):
        raise Refusal(f'{GITHUB} is not a Gitea or Forgejo server. Set "tracker.url" to the address of yours.')
    return kind(Connection(url, repo, settings.label, _token(kind, url)))


def tracker_class(name: str) -> type[Tracker]:
    if name in BUILT_IN:
        return cast(type[Tracker], pkgutil.resolve_name(f"ralph.trackers.{BUILT_IN[name]}"))
    plugins = entry_points(group=ENTRY_POINTS)
    if name not in plugins.names:
        known = ", ".join(sorted({*BUILT_IN, *plugins.names}))
        raise Refusal(f'There is no tracker "{name}". Set "tracker.kind" to one of: {known}.')
    try:
        kind = plugins[name].load()
    except Exception as error:
        raise Refusal(f'The plugin for the tracker "{name}" failed to load: {error!r}') from error
    if not (isinstance(kind, type) and issubclass(kind, Tracker)):
        raise Refusal(f'The plugin for the tracker "{name}" is not a Tracker subclass.')
    return kind


def _site_and_repo(settings: TrackerSettings, remote_url: str) -> tuple[str, str]:
    """No message shows either URL, since it may hold a password."""
    remote = locate(remote_url)
    if settings.url:
        if not (url := site_url(settings.url)):
            raise Refusal('"tracker.url" must be a web address, such as "https://git.example.com".')
    else:
        url = remote.url if remote else GITHUB if settings.kind == "github" else None
    repo = settings.repo or (remote and remote.repo)
    if not url or not repo:
        keys = " and ".join(f'"tracker.{key}"' for key, value in (("url", url), ("repo", repo)) if not value)
        raise Refusal(f"The git remote does not name a repository on a tracker. Set {keys} in the config.")
    if remote and not settings.repo and remote.url.startswith(f"{url}/"):  # A repository in nested groups.
        repo = f"{remote.url.removeprefix(f'{url}/')}/{repo}"
    return url, repo


def _kind_at(url: str) -> str:
    if url == GITHUB:
        return "github"
    from ralph.trackers.gitea import is_gitea

    unknown = f"Ralph cannot tell which tracker {url} is."
    remedy = 'Set "tracker.kind" in the config, and "tracker.url" if that is not its address.'
    try:
        if is_gitea(url):
            return "gitea"
    except TrackerUnavailable as error:
        raise TrackerUnavailable(f"{unknown} {error} {remedy}", error.retry_after) from error
    except Refusal as error:  # Such as a redirect to a page for logging in.
        raise Refusal(f"{unknown} {remedy}") from error
    raise Refusal(f"{unknown} {remedy}")


def _token(kind: type[Tracker], url: str) -> str:
    given = ((name, os.environ.get(name, "").strip()) for name in kind.token_variables)
    source, token = next((pair for pair in given if pair[1]), None) or ("the stored login", kind.stored_token(url))
    if not token and kind.token_variables:
        login = ", or run `gh auth login`" * ("GH_TOKEN" in kind.token_variables)
        raise Refusal(f"Ralph needs a token for {url}. Set {' or '.join(kind.token_variables)}{login}.")
    if not re.fullmatch(r"[!-~]*", token):
        raise Refusal(f"The token in {source} has a space or another character that no token has. Copy it again.")
    return token
