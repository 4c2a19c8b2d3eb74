"""The real agent programs, and a home in which they know only the scripted model."""

import json
import shutil
from pathlib import Path

INSTALLED = Path(__file__).parents[2] / ".tools/agents/node_modules/.bin"
TASK_MASTER_PROGRAM = Path(__file__).parents[2] / ".tools/task-master/node_modules/.bin/task-master"
AGENTS = ("claude", "codex", "opencode", "gemini")
DUMMY_KEY = "dummy-key-for-the-scripted-model"

# Dollars for a million tokens, which opencode takes from its config.
OPENCODE_PRICES = {"input": 3, "output": 15, "cache_read": 1}


def missing() -> list[str]:
    wanted = [*(INSTALLED / name for name in (*AGENTS, "openspec", "backlog")), TASK_MASTER_PROGRAM]
    absent = [program.name for program in wanted if not program.exists()]
    return absent if shutil.which("node") else ["node", *absent]


def environment(home: Path, model_url: str, *, own_retries: bool = True) -> dict[str, str]:
    """Every variable that the programs get. Nothing is inherited, so no real key can reach them.

    Their own retries of a failed request take minutes. All but opencode's can be turned off.
    """
    _write(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    (home / "tmp").mkdir()
    (home / "bin").mkdir()
    for tool in ("node", "git"):  # Linked, since the folders that they are in may hold other agents.
        (home / "bin" / tool).symlink_to(shutil.which(tool))
    return {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "RALPH_HOME": str(home / "ralph"),
        "PATH": f"{INSTALLED}:{home / 'bin'}:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "GIT_CONFIG_NOSYSTEM": "1",
        **_claude(model_url, own_retries),
        **_codex(home, model_url, own_retries),
        **_opencode(model_url),
        **_gemini(home, model_url, own_retries),
    }


def _claude(model_url: str, own_retries: bool) -> dict[str, str]:
    return {
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        **({} if own_retries else {"CLAUDE_CODE_MAX_RETRIES": "0"}),
    }


def _codex(home: Path, model_url: str, own_retries: bool) -> dict[str, str]:
    config = f"""\
model = "scripted"
model_provider = "scripted"
analytics.enabled = false

[model_providers.scripted]
name = "Scripted"
base_url = "{model_url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_API_KEY"
"""
    if not own_retries:
        config += "request_max_retries = 0\nstream_max_retries = 0\n"
    _write(home / ".codex/config.toml", config)
    return {"SCRIPTED_API_KEY": DUMMY_KEY}


def _opencode(model_url: str) -> dict[str, str]:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model_url}/v1", "apiKey": DUMMY_KEY},
        "models": {"scripted": {"cost": OPENCODE_PRICES}},
    }
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps({"model": "scripted/scripted", "provider": {"scripted": provider}}),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
    }


def _gemini(home: Path, model_url: str, own_retries: bool) -> dict[str, str]:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-pro"},  # Unless one is named, it asks a model which model to ask.
        "general": {} if own_retries else {"maxAttempts": 1},
        "privacy": {"usageStatisticsEnabled": False},
    }
    _write(home / ".gemini/settings.json", json.dumps(settings))
    # Unless it is told not to, it starts itself a second time, which takes as long again.
    return {"GEMINI_CLI_NO_RELAUNCH": "true", "GOOGLE_GEMINI_BASE_URL": model_url, "GEMINI_API_KEY": DUMMY_KEY}


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
