"""The Python API, as a program calls it."""

import pytest

import ralph


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"mode": "plan"}, "The mode must be one of"),
        ({"checks": "pytest"}, "Checks must be a list"),
        ({"parallel": 2.5}, "--parallel must be a whole number"),
        ({"max_cost": "5"}, "--max-cost must be a number above zero"),
        ({"max_time": float("nan")}, "--max-time must be a number above zero"),
        ({"max_retries": -1}, "--max-retries must be zero or more"),
        ({"model": 4}, "--model must be a string"),
        ({"agent": "claude", "agent_cmd": "cat"}, "Give only one of"),
    ],
)
def test_wrong_options_are_refused_before_any_call(project, state, wrong, message):
    project.prd(1)
    project.agent("work()")
    with pytest.raises(ralph.Refusal, match=message):
        list(ralph.run_backlog(folder=project.path, options=ralph.Options(**wrong)))
    assert project.calls() == []
