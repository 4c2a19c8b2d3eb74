"""Reading the site and the repository from a git remote's URL."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_SCP_LIKE = re.compile(r"(?:[^/]*@)?(\[[^/\]]+\]|[^/:@\[]+):(?!//|:)(.*)")
_SSH_SCHEMES = ("ssh", "git+ssh", "ssh+git", "git")
_USUAL_PORTS = {"http": 80, "https": 443}
_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
GITHUB = "https://github.com"


class Location(NamedTuple):
    url: str  # Of the site, with no credentials, and no slash at its end.
    repo: str


def locate(remote_url: str) -> Location | None:
    """None for a local path, and for a URL without an owner and a name."""
    remote_url = remote_url.strip()
    if scp_like := _SCP_LIKE.fullmatch(remote_url):
        remote_url = f"ssh://{scp_like[1]}/{scp_like[2]}"
    try:
        parts = urlsplit(remote_url)
    except ValueError:
        return None
    names = [name for name in parts.path.rstrip("/").removesuffix(".git").split("/") if name]
    if parts.scheme in _SSH_SCHEMES and parts.hostname:  # Its port and its folders say nothing about the site's.
        site = site_url(f"https://{_bracketed(parts.hostname)}")
    else:
        site = site_url("/".join([f"{parts.scheme}://{parts.netloc}", *names[:-2]]))
    return Location(site, unquote("/".join(names[-2:]))) if site and len(names) >= 2 else None


def site_url(url: str) -> str | None:
    """The one spelling of a site's address, without credentials. None if it is no web address."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    if parts.scheme not in _USUAL_PORTS or not host:
        return None
    if host in _GITHUB_HOSTS:
        return GITHUB
    shown_port = "" if port in (None, _USUAL_PORTS[parts.scheme]) else f":{port}"
    return f"{parts.scheme}://{_bracketed(host)}{shown_port}{parts.path.rstrip('/')}"


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
