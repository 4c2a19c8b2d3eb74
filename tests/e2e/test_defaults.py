"""The config's defaults for flags."""

import pytest

import ralph
from ralph.cli.running import run
from ralph.config import config_schema
from ralph.defaults import RunDefaults, with_defaults
from ralph.options import Options, Request

REVIEWED = 'emit({"criteria": [{"number": 1, "met": True, "finding": "seen"}]}) if phase == "review" else work()'


def test_each_flag_of_run_has_a_key_unless_it_is_for_one_run_only():
    keys = {key.lower() for key in config_schema()["$defs"]["Config"]["properties"]}
    without = {flag.name for flag in run.params if flag.name.replace("_", "") not in keys}
    assert without == {
        *("rounds", "only", "branch", "background", "dry_run", "as_json"),
        *("no_checks", "no_review", "fast", "research", "full"),  # These are values of `checks`, `review` and `mode`.
    }


@pytest.mark.parametrize(("arguments", "calls"), [([], 1), (["2"], 2), (["--max-rounds", "2"], 2), (["--all"], 3)])
def test_a_flag_wins_over_the_config(project, arguments, calls):
    project.prd(1, 2, 3)
    project.configure(maxRounds=1)
    project.agent("work()")
    project.ralph("run", *arguments)
    assert len(project.calls()) == calls


@pytest.mark.parametrize(("arguments", "phases"), [([], ["implement", "review"]), (["--no-review"], ["implement"])])
def test_what_the_config_turns_on_a_flag_turns_off(project, arguments, phases):
    project.prd(1, name="work/stories.json")
    project.configure(review=True, tasks="work/stories.json")
    project.agent(REVIEWED)
    assert project.ralph("run", *arguments).code == 0
    assert [call["phase"] for call in project.calls()] == phases


def test_a_flag_with_the_built_in_value_wins_too(project):
    project.prd(1)
    project.configure(parallel=3)
    project.agent("work()")
    project.ralph("run", "--parallel", "1")
    assert project.calls()[0]["cwd"] == str(project.path)


def test_a_budget_in_the_config_holds_for_a_python_program(project, state):
    project.prd(1, 2)
    project.configure(maxCost=0.005)
    project.fake_claude("work()")
    result = ralph.run_backlog(folder=project.path).result
    assert (result.status, len(project.calls())) == ("limit", 1)


def test_a_default_counts_only_for_the_commands_that_have_its_flag():
    defaults = RunDefaults(parallel=4, batch=True, pr=True, max_time="1h30m", max_rounds=900)
    options = with_defaults(Request(kind="loop", folder="."), defaults).options
    assert options == Options(max_time=5400, max_rounds=256)


@pytest.mark.parametrize(
    ("setting", "cause"), [({"maxTime": "soon"}, "a duration such as 8h"), ({"parallel": 0}, "parallel")]
)
def test_a_wrong_default_is_refused(project, setting, cause):
    project.prd(1)
    project.configure(**setting)
    ran = project.ralph("run")
    assert ran.code == 2
    assert cause in ran.err
