"""Choosing a tracker and its token. Only loopback is ever asked what it is."""

import contextlib
import os
from unittest import mock

import pytest

from ralph.errors import Refusal
from ralph.trackers.base import Connection, TrackerUnavailable
from ralph.trackers.registry import open_tracker
from ralph.trackers.settings import TrackerSettings
from tests.support.forges.github_server import LoopbackServer

TOKENS = {"GH_TOKEN": "first", "GITHUB_TOKEN": "second", "GITEA_TOKEN": "third"}
REMOTE = "git@github.com:acme/shop.git"
PLUGIN = """
from ralph.trackers.base import Tracker

class Board(Tracker):
    token_variables = ("BOARD_TOKEN",)
    def sign_in(self): return "me"
    def require_label(self): pass
    def can_write(self, login): return login == "me"
"""


@pytest.fixture
def opened(tmp_path):
    """PATH has only what a test puts into its folder."""

    def open_one(remote, env=TOKENS, **settings):
        with mock.patch.dict(os.environ, {"PATH": str(tmp_path), "HOME": str(tmp_path)} | env, clear=True):
            tracker = open_tracker(TrackerSettings(**settings), remote)
        with contextlib.closing(tracker):
            return type(tracker).__name__, tracker.connection

    return open_one


@pytest.mark.parametrize(
    ("remote", "settings", "expected"),
    [
        (REMOTE, {}, ("GitHub", "https://github.com", "acme/shop", "first")),
        ("ssh://git@ssh.github.com:443/acme/shop", {"repo": "a/b"}, ("GitHub", "https://github.com", "a/b", "first")),
        ("/srv/shop.git", {"kind": "github", "repo": "a/b"}, ("GitHub", "https://github.com", "a/b", "first")),
        ("git@work:acme/shop", {"url": "https://GitHub.com/"}, ("GitHub", "https://github.com", "acme/shop", "first")),
        ("https://git.example/a/b", {"kind": "github"}, ("GitHub", "https://git.example", "a/b", "first")),
        (
            "http://u:p@git.example:81/x/a/b.git",
            {"kind": "forgejo"},
            ("Gitea", "http://git.example:81/x", "a/b", "third"),
        ),
    ],
)
def test_missing_keys_come_from_the_remote(opened, remote, settings, expected):
    kind, url, repo, token = expected
    assert opened(remote, **settings) == (kind, Connection(url, repo, "ralph", token))


def test_githubs_token_is_the_first_of_three(opened, tmp_path):
    assert opened(REMOTE, TOKENS | {"GH_TOKEN": " "})[1].token == "second"
    (tmp_path / "gh").write_text('#!/bin/sh\n[ "$*" = "auth token --hostname=github.com" ] && echo stored\n')
    (tmp_path / "gh").chmod(0o755)
    assert opened(REMOTE, {"GITEA_TOKEN": "third"})[1].token == "stored"
    with pytest.raises(Refusal, match="Set GH_TOKEN or GITHUB_TOKEN, or run `gh auth login`"):
        opened("https://git.example/a/b", {"GITEA_TOKEN": "third"}, kind="github")


@pytest.mark.parametrize(
    ("remote", "env", "settings", "said"),
    [
        ("https://git.example/a/b", {"GH_TOKEN": "hunter2"}, {"kind": "gitea"}, "Set GITEA_TOKEN."),
        (REMOTE, {}, {}, "needs a token"),
        (REMOTE, {"GH_TOKEN": "hunter2\nhunter2"}, {}, "The token in GH_TOKEN"),
        (REMOTE, TOKENS, {"kind": "gitea"}, '"tracker.url"'),
        (REMOTE, TOKENS, {"kind": "jira"}, "forgejo, gitea, github"),
        (REMOTE, TOKENS, {"repo": "../user"}, '"tracker.repo" must be'),
        (REMOTE, TOKENS, {"repo": "https://u:hunter2@github.com/a/b"}, '"tracker.repo" must be'),
        (REMOTE, TOKENS, {"url": "u:hunter2@git.example"}, '"tracker.url" must be'),
        ("https://u:hunter2@git.example/shop", TOKENS, {}, '"tracker.url" and "tracker.repo"'),
    ],
)
def test_refusals_name_the_remedy_and_no_secret(opened, remote, env, settings, said):
    with pytest.raises(Refusal) as raised:
        opened(remote, env, **settings)
    assert said in str(raised.value) and "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "content", "expected"),
    [
        (200, b'{"version": "11.0.1+gitea-1.22.0"}', "Gitea"),
        (403, b'{"message": "Only signed in user is allowed to call APIs."}', "Gitea"),
        (404, b"", Refusal),
        (401, b'{"message": "Must authenticate"}', Refusal),
        (302, b"", Refusal),
        (200, b"<html>", TrackerUnavailable),
        (502, b"", TrackerUnavailable),
    ],
)
def test_another_host_is_asked_what_it_is_without_a_token(opened, status, content, expected):
    asked = set()

    def answer(method, target, headers, _):
        asked.add((target, headers["Authorization"]))
        return status, {"Location": target}, content

    with LoopbackServer(answer).running() as server:
        remote = server.url.replace("://", "://me:hunter2@") + "/git/acme/shop.git"
        if expected == "Gitea":
            assert opened(remote)[0] == expected
        else:
            with pytest.raises(Refusal, match=r'Set "tracker\.kind"') as raised:
                opened(remote)
            assert raised.type is expected
    assert asked == {("/git/api/v1/version", None)}


def test_plugins(opened, tmp_path, monkeypatch):
    (tmp_path / "board_plugin.py").write_text(PLUGIN)
    (info := tmp_path / "board-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: board\nVersion: 1\n")
    entries = "board = board_plugin:Board\nbroken = no_such_module:X\nother = os:getcwd\ngithub = board_plugin:Board\n"
    (info / "entry_points.txt").write_text(f"[ralph.trackers]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)
    found = opened(
        "https://git.example/a/b/c.git", TOKENS | {"BOARD_TOKEN": "mine"}, kind="board", url="https://git.example"
    )
    assert found == ("Board", Connection("https://git.example", "a/b/c", "ralph", "mine"))
    assert opened(REMOTE, kind="github")[0] == "GitHub"
    for kind, said in (("broken", "failed to load"), ("other", "not a Tracker"), ("none", "board, broken")):
        with pytest.raises(Refusal, match=said):
            opened(REMOTE, kind=kind)
