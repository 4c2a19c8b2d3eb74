"""What is offered from a CI file, and that no file can make the reader fail."""

import json
import shlex
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.verify.ci.offers import read_ci
from ralph.verify.ci.shell import commands_in

WORKFLOW = ".github/workflows/ci.yml"
SMALL = (
    "on: push\njobs:\n  a:\n    steps:\n      - run: |\n          pip install .\n          pytest \\\n            -q\n"
)


def read(root, content, checks=(), name=WORKFLOW, project=""):
    for folder in (".github/workflows", "api", "go", "my web", "web/ui"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return read_ci(root / project, checks)


def offered(*arguments, **options):
    return [offer.command for offer in read(*arguments, **options).offers]


def running(*scripts):
    return json.dumps({"on": "push", "jobs": {"a": {"steps": [{"run": script} for script in scripts]}}})


@pytest.mark.parametrize(
    "command",
    [
        "uv run --locked --with tox-uv tox run -e typing",
        "python3.12 -m coverage run -m pytest tests",
        "poetry run mypy --strict src",
        "black --check .",
        "CI=1 pnpm --filter web run test:unit",
        "npx tsc --noEmit",
        "yarn lint",
        "go vet ./...",
        "go test $(go list ./... | grep -v gen)",
        "cargo +nightly clippy --all-targets -- -D warnings",
        "cargo fmt --all -- --check",
        "./mvnw -B clean package",
        "mvn checkstyle:check -DskipTests",
        "mvn --errors --batch-mode",
        "./gradlew spotlessCheck",
        "./gradlew test jacocoTestReport",
        "make -C api lint",
        "make cover",
        "bun run editorconfig-checker",
        "cargo hack --exclude macros check",
        "bash scripts/test.sh",
        "bun ./scripts/test/zones.ts",
        "bundle exec rspec",
    ],
)
def test_a_check_is_offered_as_written(tmp_path, command):
    assert offered(tmp_path, running(command)) == [command]


@pytest.mark.parametrize(
    "command",
    [
        "pip install pytest mypy",
        "python -m pip install --upgrade tox",
        "uv tool install ruff",
        "npm ci",
        "npm i -g eslint",
        "npx playwright install",
        "go install honnef.co/go/tools/cmd/staticcheck@latest",
        "cargo install cargo-nextest",
        "cargo publish",
        "npm run lint:fix",
        "npm run deploy:test",
        "make test publish",
        "make latest",
        "./gradlew check publishToMavenLocal",
        "mvn -B package -DskipTests",
        "mvn verify deploy",
        "./gradlew assembleAndroidTest",
        "tox -e release",
        "TOXENV=docs tox",
        "mvn -v",
        "scripts/install-test-tools.sh",
        "black .",
        "ruff check --fix .",
        "flake8 --exit-zero",
        "pytest --version",
        "pytest || true",
        "echo pytest; # pytest",
        "cat <<EOF\npytest\nEOF",
        "cd /tmp && pytest",
        "pytest -k '\x1b[2Ja'",
        "pytest -k 'a\u202eb'",
    ],
)
def test_nothing_else_is_offered(tmp_path, command):
    assert read(tmp_path, running(command)) == ([], [], [], [])


def test_a_script_is_taken_apart_with_its_folders_and_variables(tmp_path):
    script = """
        set -e
        (cd api && go vet ./...)
        if [ -f x ]; then mypy \\
          src 2>&1 | tee log; fi
        export TZ=UTC
        cd "my web"; npm ci && npm test > out
    """
    assert offered(tmp_path, running(script)) == [
        "cd api && go vet ./...",
        "mypy src",
        "cd 'my web' && TZ=UTC npm test",
    ]


def test_what_the_checks_cover_is_left_out(tmp_path):
    steps = running("pytest --cov -v", "yarn test", "cargo test --all", "go test -race ./...", "cd web && npm test")
    checks = [".venv/bin/python -m pytest", "npm test", "cargo test --workspace", "go test ./..."]
    assert offered(tmp_path, steps, checks) == ["go test -race ./...", "cd web && npm test"]


@pytest.mark.parametrize(
    ("check", "further", "same"),
    [
        ("cargo test", "cargo test --manifest-path api/Cargo.toml", "cargo test --manifest-path ./Cargo.toml"),
        ("cargo test", "cargo test --manifest-path=api/Cargo.toml", "cd api && cargo test"),
        ("make test", "make -C api test", "cd api && make test"),
        ("npm test", "npm --prefix web/ui test", "yarn --cwd web/ui test"),
        ("cargo test", "cargo hack test --feature-powerset", "cargo test -- --test-threads 1"),
        ("cargo test", "cargo test --no-default-features", "cargo test --no-default-features --locked --target a"),
        ("cargo fmt -- --check", "cargo fmt -- --check $(ls)", "cargo fmt -v -- --check"),
        ("cargo test -p a", "cargo test -p b", "cargo test -v -p a"),
        ("./gradlew build -Djs=false", "./gradlew build", "./gradlew build --stacktrace"),
        ("go test ./...", "INTEGRATION=1 go test ./...", "GOARCH=386 go test -cover ./..."),
        ("pytest", "pytest --integration", "pytest -v --durations 5 tests/unit"),
        ("pytest tests/unit", "pytest -v tests/system", "pytest tests/unit/api"),
        ("go test ./api/...", "go test ./...", "go test ./web/..."),
        ("pytest", "tox -e ci-py310", "tox -e ci-pypy3"),
        ("pytest", "tox -e py310-lint", "tox -e py$(echo 3.11 | tr -d .)-lint"),
    ],
)
def test_a_tool_is_offered_again_only_for_further_code(tmp_path, check, further, same):
    assert offered(tmp_path, running(further, same), [check]) == [further]


def test_a_package_script_that_only_checks_is_offered_whatever_its_name(tmp_path):
    scripts = {"format": "prettier --check src", "tidy": "prettier --write .", "ship": "eslint . && npm publish"}
    (tmp_path / "package.json").write_text(json.dumps({"scripts": scripts}))
    steps = running("bun run format", "yarn format", "yarn tidy", "npm run ship", f"cd {'x' * 300} && yarn format")
    assert read(tmp_path, steps) == ([("bun run format", WORKFLOW)], [], [], [])


def test_matrices_variables_defaults_and_actions(tmp_path):
    workflow = """
        on: [pull_request]
        env: {CARGO: cargo}
        jobs:
          a:
            runs-on: ${{ matrix.os }}
            defaults: {run: {working-directory: api}}
            strategy:
              matrix:
                os: [windows-latest, ubuntu-latest]
                python: [3.10, 3.11]
                include: [{os: ubuntu-latest, task: lint}]
            steps:
              - run: tox -e py${{ matrix.python }}
              - run: make ${{ matrix.task || 'test' }}
                working-directory: .
              - run: $CARGO clippy
                env: {RUSTFLAGS: -D warnings, TOKEN: "${{ secrets.TOKEN }}"}
              - uses: golangci/golangci-lint-action@v6
                with: {args: --timeout 5m, working-directory: go}
              - uses: pre-commit/action@v3.0.1
              - uses: astral-sh/ruff-action@v3
              - {run: pylint a, continue-on-error: True}
              - {run: eslint ., if: "runner.os == 'Windows'"}
              - {run: jest, shell: pwsh}
              - {run: xo, continue-on-error: True, id: read-later}
              - {run: mocha, if: matrix.coverage}
              - {run: ava, if: "${{ matrix.python == '2.7' }}"}
              - run: cd unpacked && make test
              - run: pytest --db ${{ secrets.DB }}
    """
    found = read(tmp_path, workflow)
    assert [offer.command for offer in found.offers] == [
        "cd api && tox -e py3.10",
        "make lint",
        "cd api && RUSTFLAGS='-D warnings' cargo clippy",
        "cd go && golangci-lint run --timeout 5m",
        "pre-commit run --all-files",
        "ruff check .",
        "cd api && xo",
    ]
    assert found.incomplete == [
        ("cd api/unpacked && make test", WORKFLOW),
        ("cd api && pytest --db ${{ secrets.DB }}", WORKFLOW),
    ]


def test_the_projects_own_workflows_and_actions_are_read_with_their_inputs(tmp_path):
    (tmp_path / ".github/actions/verify").mkdir(parents=True)
    action = """
        inputs: {goal: {default: lint}}
        runs: {steps: [{run: 'make "${GOAL:?}"', shell: bash, env: {GOAL: "${{ inputs.goal }}"}}]}
    """
    read(tmp_path, action, name=".github/actions/verify/action.yml")
    called = """
        on: {workflow_call: {inputs: {folder: {default: web}}}}
        jobs: {a: {steps: [{run: npm test, working-directory: "${{ inputs.folder }}"}]}}
    """
    read(tmp_path, called, name=".github/workflows/called.yml")
    workflow = """
        on: push
        jobs:
          a: {uses: ./.github/workflows/called.yml, with: {folder: api}}
          b: {uses: acme/shared/.github/workflows/lint.yml@v1}
          c: {uses: acme/shared/.github/workflows/stale.yml@v1}
          d:
            steps:
              - uses: ./.github/actions/verify
              - {uses: ./.github/actions/verify, with: {goal: test}}
              - uses: ./.github/actions/missing
              - parallel: [{uses: acme/with-a-screen@v1, with: {run: npx vitest}}]
              - uses: acme/go-test@v1
              - {uses: acme/cargo-deny@v1, with: {command: check advisories}}
          e: {uses: ./.github/workflows/ci.yml}
    """
    found = read(tmp_path, workflow)
    assert [offer.command for offer in found.offers] == [
        "cd api && npm test",
        'GOAL=lint make "lint"',
        'GOAL=test make "test"',
        "npx vitest",
    ]
    assert found.unreadable == [
        "Ralph cannot read acme/shared/.github/workflows/lint.yml, acme/go-test, "
        f"which {WORKFLOW} uses. Add any check that is there yourself."
    ]


def test_an_unknown_command_is_offered_apart_where_the_workflow_calls_it_a_check(tmp_path):
    workflow = """
        on: push
        jobs:
          lint:
            steps:
              - {name: Install tools, run: ./tools.sh}
              - {name: Show the machine, run: lscpu}
              - run: mkdir out && python -c pass && ./ci/duplicates.sh && make docs && ./ci/deploy.sh
              - run: ./ci/fixtures.sh && pytest
              - run: "case $A in\\n one)\\n FEATURES=(fmt json)\\n ;;\\nesac"
          other:
            steps:
              - {name: Run the tests, run: cargo run -p suite}
              - {name: Upload test results, run: ./send}
              - run: ./ship
    """
    found = read(tmp_path, workflow, ["pytest"])
    assert found.offers == []
    assert [offer.command for offer in found.unknown] == ["./ci/duplicates.sh", "cargo run -p suite"]


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("if ! rustfmt --check a.rs; then echo Run rustfmt.; exit 1; fi", "rustfmt --check a.rs"),
        ('if [ -n "$(gofmt -s -l .)" ]; then exit 1; fi', 'test -z "$(gofmt -l .)"'),
        ("TOOLS=(\n mypy\n)\ncase a in\n flake8) pytest -v ;;\nesac", "pytest -v"),
        ("go mod tidy\ngit diff --exit-code go.mod", "go mod tidy -diff"),
        ("lint() {\n mypy\n}\nlint", "mypy"),
        ("go fmt ./... && git diff --exit-code", 'test -z "$(gofmt -l .)"'),
    ],
)
def test_a_check_is_found_inside_the_shell_around_it(tmp_path, script, command):
    assert offered(tmp_path, running(script)) == [command]


@pytest.mark.parametrize(
    "trigger", ["workflow_call", "release", "{push: {tags: ['v*']}}", "{schedule: [], workflow_dispatch: }"]
)
def test_a_workflow_that_judges_no_change_is_passed_over(tmp_path, trigger):
    assert read(tmp_path, SMALL.replace("push", trigger)) == ([], [], [], [])


def test_a_project_in_a_subfolder_gets_only_its_own_steps(project):
    steps = running("pytest", "cd web && npm test", "cd web/ui && npm run lint")
    assert offered(project.path, steps, project="web") == ["npm test", "cd ui && npm run lint"]


def test_gitlab(tmp_path):
    pipeline = """
        variables: {SOURCES: src}
        .python: &python
          before_script: [pip install ., cd api]
        .unused: {script: pylint a}
        types: {extends: .python, script: mypy $SOURCES}
        test:
          <<: *python
          script: [!reference [.python, script], [pytest]]
        flaky: {script: flake8, allow_failure: true}
        ship: {stage: deploy, script: make test}
    """
    assert offered(tmp_path, pipeline, name=".gitlab-ci.yml") == ["cd api && mypy src", "cd api && pytest"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_saved_on_windows(tmp_path, encoding):
    assert offered(tmp_path, SMALL.replace("\n", "\r\n").encode(encoding)) == ["pytest -q"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("jobs:\n\ta: 1\n", "not valid YAML at line 2"),
        (b"name: caf\xe9\n", "not valid YAML"),
        ("[" * 5000, "not valid YAML"),
        ("", "no jobs"),
        ("#" * 600_000, "over 500 kB"),
        (f"jobs: {{a: {{strategy: {{matrix: {{n: [{'1,' * 200}]}}}}, steps: [{'{},' * 200}]}}}}", "20,000 steps"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_is_named_and_the_others_still_count(tmp_path, content, cause):
    read(tmp_path, SMALL, name=".github/workflows/good.yaml")
    offers, _, [message], _ = read(tmp_path, content)
    assert (len(offers), WORKFLOW in message, cause in message) == (1, True, True)


@given(
    st.lists(
        st.tuples(
            st.lists(st.text("ab '\"#;&|<>$()\n", max_size=6), max_size=3),
            st.sampled_from(["\n", " && ", "; ", " # c\n"]),
        )
    )
)
def test_quoted_words_come_back_as_they_were_written(commands):
    written = [("run", *map(shlex.quote, words)) for words, _ in commands]
    script = "".join(" \\\n ".join(words) + ending for words, (_, ending) in zip(written, commands, strict=True))
    assert [command.words for command in commands_in(script)] == written


_KEYS = "run uses with env if shell steps strategy matrix include defaults working-directory script name extends << a"
_PIECES = [
    "pytest",
    "make test",
    "cd ",
    "${{ matrix.a }}",
    "$a",
    "\n",
    " ",
    "'",
    "(",
    ")",
    "\x1b",
    "\0",
    "<<",
    "||",
    "a=",
    ".",
]
_SHAPES = st.recursive(
    st.lists(st.sampled_from(_PIECES), max_size=6).map("".join),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=4),
    max_leaves=8,
)


@given(on=_SHAPES, matrix=_SHAPES, step=_SHAPES, script=_SHAPES, name=st.sampled_from([WORKFLOW, ".gitlab-ci.yml"]))
def test_any_shape_of_file_gives_only_printable_commands(tmp_path_factory, on, matrix, step, script, name):
    job = {"strategy": {"matrix": matrix}, "steps": [step, {"run": script, "env": step}], "script": script}
    content = json.dumps({"on": {"push": on}, "jobs": {"a": job, "b": step}, "a": job, "b": step})
    found = read(tmp_path_factory.mktemp("ci"), content, name=name)
    assert not found.unreadable
    assert all(command.isprintable() and "${{" not in command for command, _ in found.offers + found.unknown)
