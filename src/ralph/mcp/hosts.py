"""The chat programs that Ralph can register itself with, each in the user's own config."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ralph.errors import Refusal
from ralph.mcp.offer import RELENTLESS
from ralph.mcp.settings import Settings, parse_settings, with_settings
from ralph.process.messages import python_command
from ralph.util.files import decode, encode_like, write_atomically

TIMEOUT_DAYS = 7
_TIMEOUT_SECONDS = TIMEOUT_DAYS * 86_400
_TIMEOUT_MS = _TIMEOUT_SECONDS * 1000
_ARGV = python_command("ralph", "mcp", "--preset", RELENTLESS)
_COMMAND = {"command": _ARGV[0], "args": _ARGV[1:]}

# Codex passes a server only the variables named here. RALPH_RUN_ID keeps a round's agent from starting jobs.
_PASSED_BY_CODEX = (
    "RALPH_RUN_ID",
    "RALPH_HOME",
    "RALPH_SESSION",
    "XDG_CONFIG_HOME",
    "XDG_CONFIG_DIRS",
    "XDG_STATE_HOME",
    "CODEX_HOME",
)


class Host(NamedTuple):
    file: Callable[[], Path]
    servers: str  # The key that holds its MCP servers.
    entry: Callable[[Settings], Settings]  # Ralph's entry, given the one that is there.


def _folder(variable: str, default: str = "") -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _opencode_file() -> Path:
    folder = _folder("XDG_CONFIG_HOME", ".config") / "opencode"
    return folder / "opencode.jsonc" if (folder / "opencode.jsonc").exists() else folder / "opencode.json"


def _codex_entry(present: Settings) -> Settings:
    passed = own if isinstance(own := present.get("env_vars"), list) else []
    return {
        **_COMMAND,
        "env_vars": passed + [name for name in _PASSED_BY_CODEX if name not in passed],
        "startup_timeout_sec": 60,
        "tool_timeout_sec": _TIMEOUT_SECONDS,
    }


HOSTS = {
    "claude": Host(
        lambda: _folder("CLAUDE_CONFIG_DIR") / ".claude.json",
        "mcpServers",
        # Without `alwaysLoad`, the tools are missing from the first turn, and the model has to search for them.
        lambda _: {"type": "stdio", **_COMMAND, "timeout": _TIMEOUT_MS, "alwaysLoad": True},
    ),
    "codex": Host(lambda: _folder("CODEX_HOME", ".codex") / "config.toml", "mcp_servers", _codex_entry),
    "opencode": Host(_opencode_file, "mcp", lambda _: {"type": "local", "command": _ARGV, "timeout": _TIMEOUT_MS}),
    "gemini": Host(
        lambda: _folder("GEMINI_CLI_HOME") / ".gemini/settings.json",
        "mcpServers",
        lambda _: {**_COMMAND, "timeout": _TIMEOUT_MS},
    ),
}


def register(host: Host) -> bool:
    """Adds Ralph to a host's config, and says whether the file changed. The user's own keys in the entry stay."""
    path = host.file()
    text = decode(content := _read(path), path)
    edited = with_settings(text, path, {host.servers: {"ralph": host.entry(_entry_in(text, host))}})
    if edited != text:
        usual = os.umask(0o077)  # These files hold keys, so not even the unfinished copy may be readable.
        try:
            write_atomically(path, encode_like(content, edited))
        finally:
            os.umask(usual)
    return edited != text


def hosts_with_preset() -> list[str]:
    return [name for name, words in _registered_commands().items() if RELENTLESS in str(words)]


def missing_programs() -> dict[str, str]:
    """For each host whose entry starts a program that is gone, that program. Its Python may have been replaced."""
    programs = {name: str(words[0]) for name, words in _registered_commands().items()}
    return {name: path for name, path in programs.items() if Path(path).is_absolute() and not shutil.which(path)}


def _registered_commands() -> dict[str, list[object]]:
    commands = {}
    for name, host in HOSTS.items():
        with contextlib.suppress(Refusal, OSError):
            entry = _entry_in(decode(_read(host.file()), host.file()), host)
            parts = [entry[key] for key in ("command", "args") if key in entry]
            if words := [word for part in parts for word in (part if isinstance(part, list) else [part])]:
                commands[name] = words
    return commands


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _entry_in(text: str, host: Host) -> Settings:
    servers = parse_settings(text, host.file()).get(host.servers)
    entry = servers.get("ralph") if isinstance(servers, dict) else None
    return entry if isinstance(entry, dict) else {}
