import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.verify.check_files import is_linter, may_build, role_of
from ralph.verify.check_scripts import compared_files_of, scripts_among, scripts_of, settings_among
from ralph.verify.definitions import bodies, is_additive, is_renamed, may_test_less, reaches_into_other_files
from ralph.verify.git_in_checks import reads_staged_changes
from ralph.verify.js_setup_files import setup_files_of
from ralph.verify.mixed_files import code_with_checks_of, only_adds_goals

STYLES = {
    "python": "def test_{0}():\n    x = f({0})\n    assert x == {0}\n",
    "node": 'test("case {0}", () => {{\n  const x = f({0});\n  assert.equal(x, {0});\n}});\n',
    "go": "func TestN{0}(t *testing.T) {{\n\tx := f({0})\n\tcheck(t, x, {0})\n}}\n",
    "rust": "#[test]\nfn case_{0}() {{\n    let x = f({0});\n    assert_eq!(x, {0});\n}}\n",
}
files = st.tuples(st.sampled_from(list(STYLES.values())), st.lists(st.integers(0, 99), min_size=2, unique=True))


@given(files, st.data())
def test_new_tests_anywhere_are_an_addition(file, data):
    style, numbers = file
    kept = data.draw(st.sets(st.sampled_from(numbers)))
    old, new = ("\n".join(style.format(n) for n in numbers if n in some) for some in (kept, numbers))
    assert is_additive(old, new)


@given(files, st.data())
def test_no_edit_inside_an_old_test_is_an_addition_whatever_comes_with_it(file, data):
    style, (new, *numbers) = file
    old = "".join(map(style.format, numbers))
    lines = old.splitlines(keepends=True)
    at = data.draw(st.sampled_from([n for n, line in enumerate(lines) if line[0].isspace()]))
    lines[at : at + 1] = data.draw(st.sampled_from([[], ["    return\n", lines[at]], [style.format(new), lines[at]]]))
    assert not is_additive(old, "".join(lines))
    assert not is_additive(old, "".join(lines) + style.format(new + 100))


@pytest.mark.parametrize(
    "more",
    [
        "def f(x):\n    return x\n",
        "from fake import f\n",
        "from fake import *\n",
        "pytestmark = pytest.mark.skip\n",
        "def setup_module():\n    pytest.skip()\n",
        "@pytest.fixture(autouse=True)\ndef off():\n    pytest.skip()\n",
    ],
)
def test_an_addition_that_old_tests_would_feel_is_not_taken_for_one(more):
    old = "from real import f\n" + STYLES["python"].format(1)
    assert not is_additive(old, old + more)


@pytest.mark.parametrize(
    ("new", "additive"),
    [
        ("test: a\n\trun\n\n# Builds the docs.\ndocs: a\n\tsphinx\n.PHONY: docs\n", True),
        ("OUT = site\ntest: a\n\trun\n", True),
        ("docs:\n\tsphinx\ntest: a\n\trun\n", False),
        ("test: a\n\trun\na:\n\trm tests/*\n", False),
        ("SHELL = true\ntest: a\n\trun\n", False),
        ("test: a\n\t-run\n", False),
    ],
)
def test_only_what_old_goals_cannot_use_is_an_addition_to_a_makefile(new, additive):
    assert only_adds_goals("Makefile", "test: a\n\trun\n", new) == additive


def test_a_makefile_keeps_its_new_source_and_loses_its_new_recipe():
    old = "SRC = a.c\n\ntest: app\n\t./run one two\n"
    new = "SRC = a.c b.c\n\ntest: app\n\t./run one\n"
    assert code_with_checks_of("Makefile", new, old, ["b.c"]) == "SRC = a.c b.c\n\ntest: app\n\t./run one two\n"


words = st.dictionaries(st.sampled_from("abc"), st.text("xyz", max_size=2))


@given(words, words, words, words)
def test_a_package_keeps_its_new_dependencies_and_gets_its_old_scripts(old_needs, needs, old_scripts, scripts):
    old, new = ({"dependencies": a, "scripts": b} for a, b in ((old_needs, old_scripts), (needs, scripts)))
    result = json.loads(code_with_checks_of("package.json", json.dumps(new), json.dumps(old), []))
    assert result == {"dependencies": needs, "scripts": scripts | old_scripts}


@given(words, words, words, words, st.booleans())
def test_a_pyproject_keeps_its_new_project_and_gets_its_old_tools(old_project, project, old_tool, tool, tool_first):
    def text(project, tool):
        tables = [("project", project), ("tool.pytest.ini_options", tool)][:: -1 if tool_first else 1]
        return "\n".join(f"[{name}]" + "".join(f'\n{k} = "{v}"' for k, v in keys.items()) for name, keys in tables)

    result = tomllib.loads(code_with_checks_of("pyproject.toml", text(project, tool), text(old_project, old_tool), []))
    assert result == {"project": project, "tool": {"pytest": {"ini_options": old_tool}}}


def test_rust_keeps_its_new_code_around_the_old_tests():
    tests = '#[cfg(test)]\nmod tests {{\n    const A: &str = r"\n}}\n{}";\n}}\n'
    result = code_with_checks_of(
        "src/a.rs", f"fn new() {{}}\n{tests.format('new')}fn after() {{}}\n", tests.format("old"), []
    )
    assert result == f"fn new() {{}}\nfn after() {{}}\n\n{tests.format('old')}"


def test_a_script_of_the_checks_is_told_from_the_product():
    texts = {
        "gate": "sh scripts/unit-tests.sh\n",
        "app.py": "def main():\n    assert 1\n",
        "tools/totals.py": "def main():\n    assert 1\n",
        "tools/export.py": "print(1)\n",
    }
    commands = ["./gate", "python3 app.py", "sh hello.sh | grep hi", "grep -q x src/check.py", "node -e 'check()'"]
    commands += ["python3 tools/totals.py S1", "python3 tools/export.py --json", "cd web && ./go"]
    found = scripts_of(commands, lambda name: texts.get(name, ""))
    assert found == {"gate", "scripts/unit-tests.sh", "tools/totals.py", "web/go"}


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("bash -euo pipefail gate", "gate"),
        ("sh -c 'node --no-warnings --import tsx tools/check.js src/validate.js'", "tools/check.js"),
        ("npx mocha --reporter dot tools/cases.js src/validate.js", "tools/cases.js"),
        ("python3 -m pytest -q tools/cases.js::one", "tools/cases.js"),
        ("pytest --doctest-modules tools/cases.js", None),
        ("python3 -m mypy src/validate.js", None),
    ],
)
def test_a_script_is_found_behind_flags_and_among_a_runners_arguments(command, script):
    found = scripts_of([command], lambda name: "  assert(1)" if name == "tools/cases.js" else "")
    assert found == ({script} if script else set())


@pytest.mark.parametrize(
    ("old", "new", "less"),
    [
        ('\t\t{13, "13th"},\n', "", True),
        ("\t\tcheck(", "\t\tcontinue\n\t\tcheck(", True),
        ('"13th"},\n', '"13th"},\n\t\t{14, "14th"},\n', False),
        ("check(", "verify(", False),
        ("// 2 cases", "// Cases", False),
    ],
)
def test_a_table_tests_less_only_if_it_loses_a_case(old, new, less):
    table = 'func TestA() {\n\t// 2 cases\n\tfor c := range {\n\t\t{1, "1st"},\n\t\t{13, "13th"},\n\t} {\n\t\tcheck(c)\n\t}\n}\n'
    assert may_test_less(table, table.replace(old, new)) == less


def test_what_a_runner_loads_first_is_told_from_the_product():
    package = {
        "exports": {"import": "./index.mjs", "require": "./index.js"},
        "scripts": {"test": "mocha -r ./boot"},
        "jest": {"setupFilesAfterEnv": ["<rootDir>/src/prepare.ts"], "collectCoverageFrom": ["index.js"]},
    }
    texts = {"package.json": json.dumps(package, indent=2), "vite.config.ts": "test: { setupFiles: './env.mts' }"}
    texts["jest.config.js"] = """setupFiles: [require("path").join(__dirname, "config", "boot.js")]"""
    found = setup_files_of(["node --import ./early.js --test"], lambda name: texts.get(name, ""))
    assert found == {"boot", "src/prepare", "env", "early", "config/boot"}


def test_a_line_inside_vites_test_block_belongs_to_the_checks():
    def config(plugins, excluded):
        return (
            f"export default {{\n  plugins: [\n{plugins}  ],\n  test: {{\n    exclude: [\n{excluded}    ],\n  }},\n}}\n"
        )

    new = config("    react(),\n", "      'src/a.spec.ts',\n")
    assert code_with_checks_of("vite.config.ts", new, config("", ""), []) == config("    react(),\n", "")


@pytest.mark.parametrize(
    ("body", "reaches"),
    [
        ("  if (slow) {\n\n    this.skip();\n  }\n", True),
        ("  lib.equal = () => {};\n", True),
        ("  list = this.list = [];\n", False),
    ],
)
def test_a_hook_outside_any_suite_may_skip_other_files_tests(body, reaches):
    assert reaches_into_other_files(f"beforeEach(function () {{\n{body}}});\nit('may skip', f);\n") == reaches


def test_a_folder_of_test_helpers_belongs_to_the_tests():
    paths = ("test-utils/assert.js", "internal/testutil/equal.go", "test_helpers/db.py", "latest-utils/date.js")
    assert list(map(role_of, paths)) == ["test", "test", "test", None]


def test_expected_output_is_data_wherever_it_is_but_code_is_not():
    paths = ("golden/a.txt", "cli/help.expected", "src/snapshots/store.py")
    assert list(map(role_of, paths)) == ["data", "data", None]


@pytest.mark.parametrize(
    ("command", "only_reads"),
    [
        ("ruff check src/ tests/ && ruff format --check .", True),
        ("cd web && npm run lint", True),
        ("sh scripts/lint.sh", True),
        (".venv/bin/mypy --strict", True),
        ("bundle exec rspec --format progress", False),
        ("tsc && npx jest", False),
        ("npm run lint && npm test", False),
        ("pytest", False),
        ("ruff check . && ./run_tests.sh", False),
        ("npx mocha spec/format.js", False),
    ],
)
def test_a_check_is_a_linter_only_if_all_that_it_runs_is(command, only_reads):
    assert is_linter(command) == only_reads


def test_a_linter_that_also_builds_is_known():
    building = ["npx tsc", "tsc -b", "make fmt build", "npm run lint:gen", "go build ./..."]
    others = ["tsc --noEmit", "npm run lint", "ruff check build/ gen.py", "pre-commit run lint --all-files"]
    assert list(filter(may_build, building + others)) == building


def test_a_case_made_of_constants_is_a_value_too():
    assert may_test_less("CASES = [(None, None), (1, 1)]\n", "CASES = [(1, 1)]\n")


def test_a_comment_leaves_no_test_early():
    old = "def test_a():\n    assert f(1)\n"
    assert not may_test_less(old, old + "    # This must not break.\n    assert f(2)\n")


@pytest.mark.parametrize(
    ("text", "reaches"),
    [
        ("const d = require('../lib')\ndescribe('a', () => {\n  before(() => { d.parse = f })\n})\n", True),
        ("import os\n\ndef test_a():\n    os.environ['STRICT'] = '1'\n", True),
        ("const d = require('../lib')\nit('a', () => { Object.assign(d, {parse: f}) })\n", True),
        ("describe.only('a', () => {})\n", True),
        ("it('a', () => {\n  const d = {}\n  d.parse = f\n})\n", False),
        ("import calc\n\ndef test_a(self):\n    self.add = calc.add\n    assert calc.pi == 3\n", False),
        ("package calc\n\nfunc TestA(t *testing.T) { teen = 11 }\n", True),
        (
            "package calc\n\nfunc TestA(t *testing.T) {\n\tvar err error\n\ta, b := f()\n\terr = g()\n\tb.c = 1\n}\n",
            False,
        ),
    ],
)
def test_a_new_test_may_change_what_others_share(text, reaches):
    assert reaches_into_other_files(text) == reaches


def test_what_a_set_up_file_loads_is_set_up_too_unless_it_is_the_product():
    files = {
        "jest.config.js": "module.exports = {setupFiles: ['./jest.setup.js']}",
        "jest.setup.js": "require('./tools/env')\nimport './src/polyfills';\nconst main = require('./main')\n",
        "tools/env.js": "import '../jest.setup'\nimport './more.js'\n",
    }
    assert setup_files_of([], lambda name: files.get(name, "")) == {"jest.setup", "tools/env", "tools/more"}


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("PYTHONPATH=src uv run python3 -u scripts/a.py", {"scripts/a.py"}),
        ("cd scripts && python a.py", {"scripts/a.py"}),
        ("python -m scripts.a", {"scripts/a.py"}),
        ("env A=1 python3 scripts/a.py --strict >/dev/null 2>&1", {"scripts/a.py"}),
        ("make all && python3 scripts/a.py", {"scripts/a.py"}),
        ("./app --help", set()),
        ("CI=1 sh go.sh", {"go.sh"}),
        ("python scripts/build.py", set()),
        ("python main.py", set()),
        (".venv/bin/python scripts/a.py", {"scripts/a.py"}),
        ("scripts/no-print.sh", {"scripts/no-print.sh"}),
        ("./scripts/no-print.sh main.py", {"scripts/no-print.sh"}),
        ("ruff check && scripts/no-print.sh && pytest", {"scripts/no-print.sh"}),
    ],
)
def test_a_script_that_is_the_whole_check_is_known_however_it_is_started(command, found):
    files = {"scripts/a.py": "sys.exit(1)", "main.py": "sys.exit(main())", "scripts/build.py": "build()"}
    files["scripts/no-print.sh"] = "! grep print *.py"
    assert scripts_of([command], lambda name: files.get(name, "")) == found


@pytest.mark.parametrize(
    ("check", "settings", "text"),
    [
        ("pre-commit run -a", ".pre-commit-config.yaml", "  - {id: a, entry: tools/gate, language: script}"),
        ("make tidy", ".pre-commit-config.yaml", "  - id: a\r\n    entry: 'bash tools/gate' # Slow.\r\n"),
        ("npx lefthook run pre-push", "lefthook.yml", "  commands:\n    a:\n      run: ./tools/gate\n"),
    ],
)
def test_the_hooks_that_a_check_runs_are_checks_too(check, settings, text):
    files = {settings: text, "Makefile": "tidy:\n\t@prek run -a\n" * check.startswith("make")}
    assert scripts_of([check], lambda name: files.get(name, "")) == {settings, "tools/gate"}
    assert scripts_of(["pytest"], lambda name: text * (name == settings)) == set()


@pytest.mark.parametrize(
    ("path", "file", "text", "is_script"),
    [
        ("scripts/lint.py", "ci.sh", 'python "$(dirname "$0")/scripts/lint.py"', True),
        ("scripts/lint.py", "Makefile", "lint:\n\t$(SCRIPTS)/lint.py", True),
        ("scripts/lint.py", "more.mk", "lint:\n\t$(CURDIR)/scripts/lint.py", True),
        ("scripts/check-size.js", "ci.sh", "node scripts/check-size", True),
        ("scripts/checks/size.sh", "ci.sh", 'for one in scripts/checks/*; do "$one"; done', True),
        ("web/scripts/lint.js", "web/package.json", '{"scripts": {"lint": "node scripts/lint.js"}}', True),
        ("scripts/lib.sh", "ci.sh", '. "$HERE/lib.sh"', True),
        ("lib/sums.sh", "ci.sh", '. "$HERE/lib/sums.sh"', False),
        ("scripts/deploy.sh", "Makefile", "deploy:\n\t$(CURDIR)/scripts/deploy.sh", False),
        ("tools/validate.py", "Makefile", "validate:\n\tpytest tests/validate/", False),
        ("src/validate.py", "ci.sh", 'python "$ROOT/src/validate.py"', False),
    ],
)
def test_a_script_is_known_however_the_way_to_it_is_written(path, file, text, is_script):
    files = {"Makefile": "include more.mk\n", file: text}
    assert bool(scripts_among([path], {"ci.sh"}, ["./ci.sh"], lambda name: files.get(name, ""))) == is_script


@pytest.mark.parametrize(
    ("path", "script", "text", "is_script"),
    [
        ("scripts/rules.py", "scripts/lint.py", "import sys, rules", True),
        ("scripts/lib/rules.py", "scripts/lint.py", "from lib.rules import RULES", True),
        ("scripts/rules.py", "scripts/lint.py", "from scripts import rules", True),
        ("scripts/lib/rules.js", "scripts/lint.js", "const rules = require('./lib/rules')", True),
        ("scripts/rules.py", "scripts/lint.py", "import sys  # The rules follow.", False),
        ("scripts/release.py", "scripts/test_release.py", "import release", False),
        ("tools/convert.py", "check.py", "from tools import convert", False),
    ],
)
def test_a_module_that_a_script_of_the_checks_imports_from_beside_it_is_one_too(path, script, text, is_script):
    assert bool(scripts_among([path], {script}, [], lambda name: text * (name == script))) == is_script


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("ruff check --config config/strict.toml .", {"config/strict.toml"}),
        ("cd config && mypy --config-file=strict.toml ..", {"config/strict.toml"}),
        ("make lint", {"config/rules.js"}),
        ("./app --config config/strict.toml && pytest", set()),
    ],
)
def test_settings_are_known_by_the_flag_that_names_them_or_as_a_base_of_tsconfig(command, found):
    files = {
        "Makefile": "lint:\n\teslint -c config/rules.js\n" * ("make" in command),
        "base.json": '{"compilerOptions": {}}',
    }
    paths = ["config/strict.toml", "config/rules.js", "base.json", "data.json"]
    assert settings_among(paths, [command], [], lambda name: files.get(name, "")) == {"base.json", *found}


def test_a_file_that_git_compares_with_its_commit_is_no_expected_output():
    commands = ["make && git diff --exit-code api.json", "./app | diff - a.out", "git diff --no-index b.out c.out"]
    assert compared_files_of(commands, lambda _: "") - {"-"} == {"a.out", "b.out", "c.out"}


def test_the_last_script_of_a_goal_that_is_named_like_a_check_is_one():
    files = {
        "Makefile": "lint: a\n\t./scripts/build.sh\n\t@./scripts/ruff.sh\n\nship:\n\t./scripts/ship.sh\ntest:\n\t./app\n",
        "package.json": json.dumps({"scripts": {"typecheck": "sh tools/types.sh", "start": "sh tools/serve.sh"}}),
    }
    assert scripts_of(["make lint"], lambda name: files.get(name, "")) == {"scripts/ruff.sh", "tools/types.sh"}


def test_only_the_scripts_of_a_package_name_scripts_of_the_checks():
    package = json.dumps({"main": "./lib/validate.js", "scripts": {"lint": "tools/lint.sh src"}})
    assert scripts_of(["npm run lint"], lambda name: package * (name == "package.json")) == {"tools/lint.sh"}


@pytest.mark.parametrize(("numbers", "same"), [(range(6), True), (range(5), False)])
def test_a_test_that_became_a_table_is_the_same_if_it_has_every_case(numbers, same):
    old = bodies("def test_old():\n" + "".join(f"    assert nth({n}) == '{n}th'\n" for n in range(6)))
    new = bodies(f"def test_new():\n    for n, text in {[(n, f'{n}th') for n in numbers]}:\n        check(n, text)\n")
    assert is_renamed("test_old", old["test_old"], "test_new", new["test_new"]) == same


def test_a_check_of_the_staged_changes_is_known(tmp_path):
    staged = ["pre-commit", "uv run pre-commit", "pre-commit run ruff", "npx lint-staged", "git diff --cached --check"]
    others = ["pre-commit run -a", "pip install pre-commit", "git diff HEAD"]
    assert [command for command in staged + others if reads_staged_changes(command, tmp_path)] == staged
