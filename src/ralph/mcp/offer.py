"""Whether the `ralph` tool is offered, and why."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs

from ralph.calls.selector import AgentSelector
from ralph.config import load_settings
from ralph.errors import Refusal
from ralph.jobs.registry import in_a_round
from ralph.util.files import decode, read_limited
from ralph.util.json_text import parse_json

RELENTLESS = "relentless"
_ALWAYS_READ = "/etc/xdg/ralph"  # Setting XDG_CONFIG_DIRS adds policies, and hides none.


class Offer(NamedTuple):
    offered: bool
    why: str
    hindered: bool = False  # Asking for the tool would not get it.


class _PolicyFeatures(msgspec.Struct, rename="camel"):
    ralph_loop: bool = True


class _Policy(msgspec.Struct):
    features: _PolicyFeatures = msgspec.field(default_factory=_PolicyFeatures)


def loop_offer(project: Path, preset: str | None) -> Offer:
    try:
        _require_permission()
        if in_a_round():
            return Offer(False, "this is a round, and a round does not fan out", hindered=True)
        settings = load_settings(project)
    except Refusal as refusal:
        return Offer(False, str(refusal), hindered=True)
    try:
        AgentSelector(settings)
    except Refusal as refusal:
        return Offer(False, f"there is no usable agent. {refusal}", hindered=True)
    if settings.config.features.ralph_loop:
        return Offer(True, "features.ralphLoop is true in the config")
    if preset == RELENTLESS:
        return Offer(True, f"the server runs with --preset {RELENTLESS}")
    return Offer(
        False,
        f"it needs features.ralphLoop in the config, or --preset {RELENTLESS}, which `ralph mcp install HOST` sets",
    )


def _require_permission() -> None:
    """Refuses if an organisation's policy forbids the tool, or cannot be read."""
    for folder in (*platformdirs.site_config_dir("ralph", multipath=True).split(os.pathsep), _ALWAYS_READ):
        path = Path(folder, "policy.json")
        name = f"the organisation's policy in {path}"
        try:
            policy = parse_json(decode(read_limited(path), path), name) if path.exists() else {}
            if not msgspec.convert(policy, _Policy).features.ralph_loop:
                raise Refusal(f"{name} sets features.ralphLoop to false")
        except (OSError, msgspec.ValidationError) as error:
            raise Refusal(f"{name} cannot be read: {error}") from error
