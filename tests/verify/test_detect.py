"""Which checks Ralph finds, and that an optional one never takes a verdict away."""

import json

import pytest

from ralph.store.keys import BASELINE
from ralph.verify.check_set import CheckSet
from tests.support.combinations import each_value_once
from tests.support.project import story

WORKSPACE = '[package]\nname = "root"\n[workspace]\nmembers = ["crates/*"]\n'


def scripts(**named):
    return {"package.json": json.dumps({"scripts": named})}


@pytest.mark.parametrize(
    ("files", "main", "optional"),
    [
        (scripts(test="jest", lint="x", dev="y"), ["npm run lint", "npm test"], []),
        ({"package.json": '\ufeff{"scripts": {"test": "jest"}}', "pnpm-lock.yaml": ""}, ["pnpm run test"], []),
        (scripts(test='echo "Error: no test specified"'), [], []),
        ({"package.json": "{"}, ["npm test"], []),
        (scripts(test="jest", build="rimraf dist && tsc -p ."), ["npm test"], ["npm run build"]),
        (scripts(build="pnpm run compile", compile="tsc"), [], ["npm run build"]),
        (scripts(build="tsc", types="vue-tsc --noEmit"), [], ["npm run types"]),
        (scripts(build="tsc", typecheck="tsc --noEmit"), ["npm run typecheck"], []),
        (scripts(build="tsc --watch"), [], []),
        (scripts(build="esbuild --tsconfig=a"), [], []),
        ({"pyproject.toml": "[tool.ruff.lint]\n[tool.mypy]\n"}, ["python3 -m ruff check .", "python3 -m mypy ."], []),
        ({"setup.cfg": "[flake8]\n", "pyrightconfig.json": "{}"}, [], ["python3 -m flake8", "python3 -m pyright"]),
        ({".flake8": "", "venv/pyvenv.cfg": ""}, [], ["python3 -m flake8 --extend-exclude venv"]),
        ({"tests/test_a.py": "", "Makefile": "test:\n"}, ["python3 -m pytest"], []),
        ({"Cargo.toml": "", "go.mod": ""}, ["cargo test", "go test ./..."], []),
        ({"go.mod": "", ".golangci.yml": ""}, ["go test ./..."], ["golangci-lint run"]),
        ({"Cargo.toml": WORKSPACE}, ["cargo test"], ["cargo test --workspace"]),
        ({"Cargo.toml": '[workspace]\ndefault-members = ["a"]\n'}, ["cargo test"], ["cargo test --workspace"]),
        ({"Cargo.toml": '[workspace]\nmembers = ["a"]\n'}, ["cargo test"], []),
        ({"Makefile": "test := 1\ncheck: all\n"}, ["make check"], []),
        ({"pom.xml": "", "Makefile": "test:\n"}, ["make test"], ["mvn -B test"]),
        ({"pom.xml": "", "mvnw": ""}, [], ["sh mvnw -B test"]),
        ({"settings.gradle.kts": ""}, [], ["gradle test"]),
        ({"Shop.sln": ""}, [], ["dotnet test"]),
    ],
)
def test_detection(project, state, files, main, optional):
    for name, text in files.items():
        project.write(name, text)
    checks = CheckSet(project.path, None, state)
    assert (list(checks.commands), list(filter(checks.is_optional, checks.commands))) == (main + optional, optional)


def test_a_dry_run_lists_both_kinds_and_prefers_a_wrapper(project):
    project.write("build.gradle")
    project.write("Makefile", "test:\n")
    project.program("gradlew", "true", project.path)
    project.prd(1)
    project.agent("work()")
    assert project.ralph("run", "--dry-run", "--json").json["checks"] == ["make test", "./gradlew test"]


@each_value_once(
    pytest.mark.parametrize("flags", [(), ("--worktree",), ("--parallel", "2"), ("--ratchet",)]),
    pytest.mark.parametrize("after_init", [False, True]),
)
def test_an_optional_check_that_is_red_or_missing_is_left_out(project, flags, after_init):
    project.write("Cargo.toml", WORKSPACE)
    project.write("pom.xml")
    project.program("cargo", f'test "$2" != --workspace || {{ echo ran >> {project.outside}/ran; exit 101; }}')
    project.agent("work()")
    if after_init:
        project.ralph("init")
    project.prd(1, 2)
    ran = project.ralph("run", "--json", *flags)
    assert (ran.code, ran.json["verified"], (project.outside / "ran").read_text()) == (0, True, "ran\n")
    assert "Left out: `cargo test --workspace`" in ran.json["message"]
    assert "so it is left out.\n  | /bin/sh: " in ran.err
    assert "mvn" not in project.calls()[0]["prompt"]


def test_an_optional_check_that_is_green_gates_every_task(project):
    project.write("pom.xml")
    project.program("mvn", "test ! -e bad")
    project.prd(1)
    project.agent('sh("touch bad" if call == 1 else "rm bad"); work()')
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["agentCalls"]) == (True, 2)


def test_tasks_own_checks_still_verify_a_project_whose_only_check_is_left_out(project):
    project.write("pom.xml")
    project.prd(story(1, checks=["true"]))
    project.agent("work()")
    assert project.ralph("run", "--json").json["verified"]


def test_main_checks_are_still_looked_for_beside_an_optional_one(project):
    project.write("pom.xml")
    project.write("mix.exs")
    project.program("mvn", "true")
    project.prd(1, 2)
    project.agent(
        'write("Makefile", "test:\\n\\ttest ! -e bad\\n"); sh("touch bad" if call == 2 else "rm -f bad"); work()'
    )
    ran = project.ralph("run", "--json")
    assert (ran.json["verified"], ran.json["agentCalls"], ran.err.count("so it is left out")) == (True, 3, 1)
    assert "Left out: `mix test`" in ran.json["message"]


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ({"checks": ["a"]}, (), ["a"]),
        ({"optionalChecks": []}, (), ["go test ./..."]),
        ({"checks": ["a"], "optionalChecks": ["a", "b"]}, (), ["a", "b"]),
        ({"optionalChecks": ["b"]}, ("--check", "a"), ["a"]),
        ({"optionalChecks": ["b"]}, ("--no-checks",), []),
    ],
)
def test_chosen_checks_replace_the_detected_ones(project, settings, flags, expected):
    project.write("go.mod")
    project.write("pom.xml")
    project.prd(1)
    project.configure(agentCmd="true", **settings)
    assert project.ralph("run", "--dry-run", "--json", *flags).json["checks"] == expected


@pytest.mark.parametrize("chosen", [None, ["go test ./..."]])
def test_a_resumed_run_keeps_only_the_optional_checks_that_had_passed(project, state, chosen):
    project.write("go.mod")
    first = CheckSet(project.path, chosen, state, optional=["green", "red"])
    first.set_baseline(first.commands, ["red"])
    resumed = CheckSet(project.path, chosen, state, optional=["green", "red", "new"])
    resumed.load_baseline()
    assert (resumed.commands, resumed.failing_since_baseline, resumed.left_out[0]) == (
        ("go test ./...", "green"),
        (),
        "red",
    )


@pytest.mark.parametrize("stored", ['{"commands": ["go test ./..."], "red": []}', None])
def test_unfinished_work_from_before_optional_checks_is_not_held_to_them(project, state, stored):
    project.write("go.mod")
    project.write("pom.xml")
    if stored:
        state.database.query("INSERT INTO state VALUES (?, ?, ?)", str(project.path), BASELINE.name, stored)
    checks = CheckSet(project.path, None, state)
    checks.load_baseline()
    assert (checks.commands, checks.failing_since_baseline) == (("go test ./...",), ())
