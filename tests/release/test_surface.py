"""A program that was written against the release keeps working: all that it could use is still there."""

import importlib.util
import json
import pkgutil

import pytest

from tests.release.descriptions import REQUIRED, assert_kept, losses
from tests.release.surface import PARTS, RECORDING

RELEASED = json.loads(RECORDING.read_text())
SLOW = ("phases", "backlog", "background", "demo")

# A process of the release may still be running after an upgrade, and start these or be sent them.
STARTED_MODULES = [
    "ralph.__main__",
    "ralph.agents.acp_client",
    "ralph.demo.agent",
    "ralph.outreach.send_to_urls",
    "ralph.process.detached",
    "ralph.process.keeper",
    "ralph.process.terminal",
    "ralph.workflow.child",
]
PICKLED_NAMES = [
    "ralph.errors:Refusal",
    "ralph.jobs.loop:LoopWork",
    "ralph.jobs.send:SendWork",
    "ralph.jobs.shell:ShellWork",
    "ralph.jobs.subagent:SubagentWork",
    "ralph.jobs.supervisor:Ending",
    "ralph.jobs.supervisor:_supervise",
    "ralph.jobs.terminal_host:host_terminal",
    "ralph.options:Options",
    "ralph.options:Request",
    "ralph.workflow.host:WorkflowWork",
    "ralph.workflow.script:Script",
]


@pytest.mark.parametrize("part", [pytest.param(part, marks=pytest.mark.slow if part in SLOW else ()) for part in PARTS])
def test_the_surface_has_lost_nothing(project, part):
    assert_kept(RELEASED[part], PARTS[part](project))


@pytest.mark.parametrize("module", STARTED_MODULES)
def test_a_module_that_is_started_by_name_is_found(module):
    assert importlib.util.find_spec(module), f"{module} is gone"


@pytest.mark.parametrize("name", PICKLED_NAMES)
def test_a_name_that_travels_in_pickles_is_importable(name):
    assert callable(pkgutil.resolve_name(name))


def test_the_comparison_allows_additions_and_names_each_loss():
    released = {"run": {"--mode": {"choices": ["a", "b"], "default": "a"}, "--pr": {}, REQUIRED: ["x"]}}
    more = {"run": {"--mode": {"choices": ["a", "c", "b"], "default": "a"}, "--pr": {}, "--new": {}, REQUIRED: []}}
    less = {"run": {"--mode": {"choices": ["a"], "default": "b"}, REQUIRED: ["x", "y"]}}
    assert losses(released, more) == []
    assert losses(released, less) == [
        "run > --mode > choices > b is gone",
        "run > --mode > default > was 'a', is now 'b'",
        "run > --pr is gone",
        "run > y is now required",
    ]
