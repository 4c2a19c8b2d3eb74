import json
import os
import pty
import subprocess

import jsonschema
import pytest

from tests.support.plans import KIRO, OPENSPEC

WORKFLOW = """
on: push
jobs:
  test:
    steps:
      - run: go test -v ./...
      - run: make lint
      - run: go vet ./...
"""


@pytest.fixture
def with_ci(project):
    """A Go project whose CI runs two further checks. Running any command of it leaves the file `ran`."""
    project.write("go.mod")
    project.write("Makefile", "lint:\n\ttouch ran\n")
    project.program("go", "touch ran")
    project.write(".github/workflows/ci.yml", WORKFLOW)
    project.agent("work()")
    return project


def config_of(project):
    return json.loads(project.read(".ralph/config.json"))


def init_at_a_terminal(project, typed):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed.encode())
        return project.finish(project.start("init", stdin=terminal, stdout=terminal))
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_it_writes_a_config_that_fits_its_schema_and_never_overwrites(project):
    project.program("codex", "false")
    project.write("go.mod")
    project.write("pom.xml")
    assert project.ralph("init").code == 0
    config, schema = config_of(project), json.loads(project.read(".ralph/config.schema.json"))
    assert config == {
        "$schema": "config.schema.json",
        "agent": "codex",
        "checks": ["go test ./..."],
        "optionalChecks": ["mvn -B test"],
        "prove": True,
    }
    validator = jsonschema.Draft202012Validator(schema)
    assert (validator.is_valid(config), validator.is_valid({"agnet": "x"})) == (True, False)
    project.ralph("init", "--check", "other")
    assert config_of(project) == config


def test_without_a_terminal_it_only_shows_what_ci_runs(with_ci):
    with_ci.prd(1)
    process = with_ci.start("init", stdin=subprocess.PIPE)
    assert process.wait(60) == 0  # Its input is still open.
    for out in (with_ci.finish(process).out, with_ci.ralph("init", stdin="y\ny\n").out):
        assert "  In .github/workflows/ci.yml:\n    make lint\n    go vet ./...\n\nTo accept any" in out
    assert with_ci.ralph("run", "--dry-run", "--json").json["checks"] == ["go test ./..."]
    assert not with_ci.has("ran")


def test_at_a_terminal_it_asks_for_each_command_and_the_default_is_no(with_ci):
    assert init_at_a_terminal(with_ci, "\ny\n").code == 0
    assert (config_of(with_ci)["optionalChecks"], with_ci.has("ran")) == (["go vet ./..."], False)
    assert "go vet" not in with_ci.ralph("init").out


def test_a_command_that_it_does_not_know_is_shown_apart_until_it_is_accepted(with_ci):
    with_ci.write(".github/workflows/ci.yml", "on: push\njobs: {test: {steps: [{run: ./ci/duplicates.sh}]}}")
    assert init_at_a_terminal(with_ci, "y\n").code == 0
    assert config_of(with_ci)["optionalChecks"] == ["./ci/duplicates.sh"]
    with_ci.write(".github/workflows/more.yml", "on: push\njobs: {test: {steps: [{run: ./ci/sizes.sh}]}}")
    out = with_ci.ralph("init").out
    assert "among its checks:\n  In .github/workflows/more.yml:\n    ./ci/sizes.sh\n\nTo accept" in out


def test_leaving_the_questions_writes_nothing(with_ci):
    assert (init_at_a_terminal(with_ci, "y\n\x04").code, with_ci.has(".ralph")) == (130, False)


def test_a_broken_workflow_is_named_in_plain_text_and_fails_nothing(with_ci):
    with_ci.write(".github/workflows/\x1b[31mred.yml", "jobs: [\n")
    ran = with_ci.ralph("init")
    assert (ran.code, "make lint" in ran.out, config_of(with_ci)["checks"]) == (0, True, ["go test ./..."])
    assert ran.err.startswith("Ralph could not read .github/workflows/red.yml: it is not valid YAML at line 2")


def test_at_a_terminal_it_offers_to_record_which_plan_is_meant(project):
    KIRO.write(project.path)
    OPENSPEC.write(project.path)
    assert init_at_a_terminal(project, "2\n").code == 0
    assert json.loads(project.read(".ralph/config.json"))["tasks"] == OPENSPEC.path
