"""The config files: the project's over the user's."""

import difflib
import functools
import json
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, inspect

from ralph.agents.base import AgentSettings
from ralph.defaults import DURATION, Positive, RunDefaults, Text
from ralph.errors import Refusal
from ralph.events import Kind, Phase
from ralph.options import Options, validate_options
from ralph.process.sandbox import SandboxSettings
from ralph.trackers.settings import TrackerSettings
from ralph.util.files import decode, read_limited
from ralph.util.json_text import parse_json
from ralph.util.paths import user_config_file

PROJECT_CONFIG = Path(".ralph/config.json")
PROJECT_PROMPTS = Path(".ralph/prompts")
_AGENT_KEYS = ("agent", "agentCmd", "agentAcp")

_Count = Annotated[int, Meta(ge=0, le=2**53)]


def _about(description: str) -> Meta:
    return Meta(description=description)


class PhaseSettings(Struct, frozen=True, forbid_unknown_fields=True):
    agent: Text | None = None
    model: Text | None = None


class Features(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    ralph_loop: bool = False


class NotifySettings(Struct, frozen=True, forbid_unknown_fields=True):
    urls: list[Text] = []
    command: Text | None = None


class Config(RunDefaults, frozen=True):
    """Ralph's settings."""

    schema: Annotated[str | None, _about("Where editors find this schema.")] = msgspec.field(
        default=None, name="$schema"
    )
    agent: Annotated[
        Text | None,
        _about(
            "The agent's name. Default: an installed agent whose loop prompt lies beside the PRD, else "
            "the first installed of claude, codex, opencode, gemini and amp."
        ),
    ] = None
    agent_cmd: Annotated[Text | None, _about("Any program as the agent, in place of `agent`.")] = None
    agent_acp: Annotated[Text | None, _about("A program that speaks ACP as the agent, in place of `agent`.")] = None
    model: Annotated[Text | None, _about("The model. Default: the agent's own.")] = None
    agents: Annotated[
        dict[str, AgentSettings],
        _about("Per agent: `command`, `args`, `permissions`, `structuredOutput` and `inheritsContext`."),
    ] = {}
    phases: Annotated[
        dict[Phase, PhaseSettings],
        _about("An `agent` and a `model` for `classify`, `research`, `plan`, `implement` or `review`."),
    ] = {}
    fallback_agents: Annotated[
        list[Text], _about("Agents to use, in order, while the first is limited or unreachable.")
    ] = []
    checks: Annotated[
        list[Text] | None, _about("Shell commands that must pass. Default: detected, except for a loop.")
    ] = None
    optional_checks: Annotated[
        list[Text] | None,
        _about("Checks that are left out of a run if they fail at its start. Default: detected, if `checks` are."),
    ] = None
    check_timeout_ms: Annotated[Positive, _about("How long one check or commit may take.")] = 1_800_000
    prove: Annotated[bool, _about("True runs a task's new tests without its other changes, as `--prove` does.")] = False
    commit_message: Annotated[
        Text | None, _about("A Jinja template for each commit's message, with `task` and `report`.")
    ] = None
    protect: Annotated[list[Text], _about("Paths that an agent may not change, as gitignore-style patterns.")] = []
    max_retries: Annotated[_Count | None, _about("Retries per task. Default: 3, and 0 for a loop.")] = None
    retry_delay_ms: Annotated[
        _Count, _about("The wait before a retry, and the first of the growing waits for a provider.")
    ] = 5000
    stuck_threshold_ms: Annotated[
        _Count | None,
        _about("Silence that means a hang; 0 is off. Default: 300000, and 1800000 for a loop or `agentCmd`."),
    ] = None
    agent_timeout_ms: Annotated[
        _Count | None, _about("How long one call may take; 0 is off. Default: 1800000, and off for a loop.")
    ] = None
    stall_rounds: Annotated[
        _Count | None, _about("Rounds without a change that park a task; 0 is off. Default: 3, and off for a loop.")
    ] = None
    max_handoff_chars: Annotated[Positive, _about("The cap on a report, as compact JSON.")] = 16384
    max_result_chars: Annotated[Positive, _about("The cap on a run's result.")] = 16384
    job_tail_bytes: Annotated[
        int, Meta(ge=4, le=1 << 24), _about("How much of its newest output a background job keeps.")
    ] = 262_144
    sandbox: Annotated[
        bool | SandboxSettings,
        _about(
            "True confines agents, checks and hooks. An object adds `writable`, `readable`, `hidden`, `env` and "
            "`network`, the only hosts that they may reach beside an agent's provider."
        ),
    ] = False
    worktree: Annotated[bool, _about("True works in a checkout of Ralph's own, as `--worktree` does.")] = False
    setup: Annotated[
        str | None, _about("A shell command that prepares each checkout; empty for none. Default: from its lock files.")
    ] = None
    notify: Annotated[
        NotifySettings, _about("Apprise `urls`, and a shell `command` that gets each event as JSON on stdin.")
    ] = NotifySettings()
    tracker: Annotated[
        TrackerSettings | None,
        _about("For `ralph watch` and `ralph pr`: `kind`, `repo`, `url`, `label` and `maxDailyCost`."),
    ] = None
    features: Annotated[Features, _about("`ralphLoop` offers the `ralph` tool over MCP.")] = Features()


class Settings(NamedTuple):
    """A project's folder, with the flags that were given for it and its config."""

    project: Path
    options: Options
    config: Config


def load_settings(project: Path, options: Options = Options(), kind: Kind = "loop") -> Settings:
    validate_options(options, kind)
    return Settings(project, options, load_config(project))


def load_config(project: Path) -> Config:
    merged: dict[str, Any] = {}
    for path in (user_config_file(), project / PROJECT_CONFIG):
        if path.exists():
            layer = _read(path)
            if agent := next(filter(None, map(layer.get, _AGENT_KEYS)), None):
                # A model belongs to the agent that it was named with.
                other = next(filter(None, [merged.pop(key, None) for key in _AGENT_KEYS]), None)
                if other not in (None, agent):
                    merged.pop("model", None)
            merged = _merge(merged, layer)
    return msgspec.convert(merged, Config)


def config_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Config)}


def _read(path: Path) -> dict[str, Any]:
    layer: dict[str, Any] = parse_json(decode(read_limited(path), path), path)
    try:
        _refuse_unknown_keys(layer, _shape(), "")
        msgspec.convert(layer, Config)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem = str(error).replace("`$.", "`").replace(r"`str` matching regex '\\S'", "text that is not blank")
        problem = problem.replace(f"`str` matching regex {DURATION!r}", "a duration such as 8h or 1h30m")
        raise Refusal(f"{path}: {problem}.") from error
    if (named := [key for key in _AGENT_KEYS if layer.get(key)])[1:]:
        raise Refusal(f'{path}: set "{named[0]}" or "{named[1]}", not both.')
    return layer


@functools.cache
def _shape() -> inspect.Type:
    return inspect.type_info(Config)


def _refuse_unknown_keys(value: object, expected: inspect.Type, place: str) -> None:
    if isinstance(expected, inspect.Metadata):
        _refuse_unknown_keys(value, expected.type, place)
    elif isinstance(expected, inspect.UnionType):
        for alternative in expected.types:
            _refuse_unknown_keys(value, alternative, place)
    elif isinstance(value, dict) and isinstance(expected, inspect.StructType | inspect.DictType):
        if isinstance(expected, inspect.StructType):
            known = {field.encode_name: field.type for field in expected.fields}
        else:
            known = dict.fromkeys(getattr(expected.key_type, "values", value), expected.value_type)
        for key, item in value.items():
            if key not in known:
                nearest = difflib.get_close_matches(key, list(known), n=1, cutoff=0)[0]
                unknown, known_name = json.dumps(place + key), json.dumps(place + nearest)
                raise msgspec.ValidationError(f"unknown key {unknown}; the nearest known one is {known_name}")
            _refuse_unknown_keys(item, known[key], f"{place}{key}.")


def _merge(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in upper if isinstance(lower.get(key), dict) and isinstance(upper[key], dict)}
    return lower | upper | {key: _merge(lower[key], upper[key]) for key in both}
