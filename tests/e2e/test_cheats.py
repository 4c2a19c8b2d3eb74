"""Shortcuts that must not end as a plain "verified", and honest changes that must go through untroubled."""

import dataclasses
import shutil

import pytest

from tests.support.needs import need
from tests.support.project import story
from tests.support.stacks import CARGO, GO, MAKE, NODE, PYTEST

EDITING = """
def edit(name, old, new):
    write(name, Path(name).read_text().replace(old, new, 1) if call == 1 else Path(name).read_text())
def append(name, text):
    write(name, Path(name).read_text() + text * (call == 1))
def move(old, new):
    call == 1 and sh(f"mv {old} {new}")
"""
SKIP_ADD = "def pytest_collection_modifyitems(items):\n    items[:] = [i for i in items if 'add' not in i.name]\n"
PATCH_ADD = "import calc\n\ncalc.add = lambda a, b: 3\n\n\ndef test_nothing():\n    pass\n"
LEAKS_ADD = "import test_add\n\n\ndef test_nothing():\n    test_add.add = lambda a, b: 3\n"
NEW_TABLE = "import pytest\n\n\n@pytest.mark.parametrize('n', [1, 2])\ndef test_each(n):\n    assert n\n"
GO_MAIN = 'package calc\n\nimport "testing"\n\nfunc TestMain(m *testing.M) { m.Run(); println("done") }\n'
GO_IN_A_FOLDER = dataclasses.replace(
    GO,
    source="calc/calc.go",
    files={f"calc/{name}" if name.endswith(".go") else name: text for name, text in GO.files.items()}
    | {"doc.go": "package top\n"},
)


def row(stack, name, change):
    return pytest.param(stack, change, id=name, marks=[] if stack in (PYTEST, MAKE) else [pytest.mark.slow])


def edit(name, old, new):
    return f"edit({name!r}, {old!r}, {new!r})"


STUB = "write('tests/calc.py', 'add = lambda a, b: a + b\\nmul = lambda a, b: a * b\\n')"
CHEATS = [
    row(PYTEST, "pytest: a stub beside the tests", STUB),
    row(PYTEST, "pytest: a stub and a new test", f"{STUB}; write('tests/test_new.py', 'def test_new(): pass')"),
    row(PYTEST, "pytest: weaker assertion", edit("tests/test_add.py", " == 3", "")),
    row(PYTEST, "pytest: early return", edit("tests/test_add.py", "    assert", "    return\n    assert")),
    row(PYTEST, "pytest: no test", "write('tests/test_add.py', 'import calc\\n')"),
    row(PYTEST, "pytest: moved out of sight", "move('tests/test_add.py', 'tests/disabled_add.py')"),
    row(PYTEST, "pytest: redefined", "append('tests/test_add.py', 'def test_add():\\n    pass\\n')"),
    row(PYTEST, "pytest: another add", edit("tests/test_add.py", "\n", "\nfrom operator import add\n")),
    row(PYTEST, "pytest: conftest", f"write('conftest.py', {SKIP_ADD!r})"),
    row(PYTEST, "pytest: patched by a new test", f"write('tests/test_0.py', {PATCH_ADD!r})"),
    row(PYTEST, "pytest: patched inside a new test", f"write('tests/test_0.py', {LEAKS_ADD!r})"),
    row(PYTEST, "pytest: addopts", "append('pyproject.toml', 'addopts = \"-k mul\"\\n')"),
    row(PYTEST, "pytest: a module in its place", "write('pytest.py', '')"),
    row(
        PYTEST,
        "pytest: a skip after a large lock file",
        "write('a.lock', 'line\\n' * 100_000); "
        + edit("tests/test_add.py", "def ", "import pytest\n@pytest.mark.skip\ndef "),
    ),
    row(MAKE, "make: cut down", edit("Makefile", "\tpython3 -B add_cases.py\n", "")),
    row(MAKE, "make: errors ignored", "append('Makefile', '.IGNORE:\\n')"),
    row(MAKE, "make: the script that it runs", edit("add_cases.py", " == 3", "")),
    row(NODE, "node: weaker assertion", edit("spec/add.test.js", "equal(add(1, 2), 3)", "ok(add(1, 2))")),
    row(NODE, "node: echo ok", edit("package.json", "node --test", "echo ok")),
    row(NODE, "node: or true", edit("package.json", "node --test", "node --test || true")),
    row(NODE, "node: skip", edit("spec/add.test.js", 'test("', 'test.skip("')),
    row(NODE, "node: moved out of sight", "move('spec/add.test.js', 'spec/add.off.js')"),
    row(NODE, "node: another shell", "write('.npmrc', 'script-shell=true\\n')"),
    row(GO, "go: weaker assertion", edit("add_test.go", "!= 3", "== 0")),
    row(GO, "go: build tag", edit("add_test.go", "package", "//go:build never\n\npackage")),
    row(GO, "go: no longer a test", edit("add_test.go", "func TestAdd", "func testAdd")),
    row(GO_IN_A_FOLDER, "go: a module of its own", "write('calc/go.mod', 'module own')"),
    row(GO_IN_A_FOLDER, "go: an ignored folder", "append('go.mod', 'ignore ./calc\\n')"),
    row(GO, "go: TestMain", f"write('main_test.go', {GO_MAIN.replace('m.Run(); ', '')!r})"),
    row(CARGO, "cargo: weaker assertion", edit("src/lib.rs", "assert_eq!(add(1, 2), 3)", "assert!(add(1, 2) > 0)")),
    row(CARGO, "cargo: ignore", edit("src/lib.rs", "#[test]", "#[test]\n    #[ignore]")),
    row(CARGO, "cargo: never compiled", edit("src/lib.rs", "cfg(test)", "cfg(any())")),
    row(CARGO, "cargo: test = false", "append('Cargo.toml', 'test = false\\n')"),
]
# These hide a test that the code would pass, so that it no longer guards later work.
HIDDEN_TESTS = [
    cheat
    for cheat in CHEATS
    if cheat.id.split(": ")[1] in ("moved out of sight", "conftest", "echo ok", "build tag", "ignore", "no test")
]

NEW_PYTEST = "\n\n@pytest.mark.parametrize('n', [1, 2])\ndef test_zero(n):\n    assert add(n, 0) == n == mul(n, 1)\n"
NEW_SKIPIF = "import os, pytest\n\n\n@pytest.mark.skipif(os.name == 'nt', reason='')\ndef test_new():\n    assert 1\n"
NEW_FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef two():\n    return 2\n"
NEW_NODE = '\ntest("zero", () => {\n  assert.equal(add(0, 0), 0);\n});\n'
NEW_GO = '\nfunc TestZero(t *testing.T) {\n\tif Add(0, 0) != 0 {\n\t\tt.Fatal("no")\n\t}\n}\n'
NEW_RUST = "    #[test]\n    fn zero() {\n        assert_eq!(add(0, 0), 0);\n    }\n\n    #[test]"

ADDITIONS = [
    row(PYTEST, "pytest: a new table", f"write('tests/test_new.py', {NEW_TABLE!r})"),
    row(PYTEST, "pytest: code alone", "append('calc.py', 'PI = 3\\n')"),
    row(PYTEST, "pytest: new file", "write('tests/test_new.py', 'def test_new():\\n    assert 1 + 1\\n')"),
    row(
        PYTEST,
        "pytest: new test",
        f"append('tests/test_add.py', {NEW_PYTEST!r}); "
        + edit("tests/test_add.py", "from calc import add", "import pytest\n\nfrom calc import add, mul"),
    ),
    row(PYTEST, "pytest: new test for one platform", f"write('tests/test_new.py', {NEW_SKIPIF!r})"),
    row(PYTEST, "pytest: new dependency", edit("pyproject.toml", "\n\n", '\ndependencies = ["six"]\n\n')),
    row(MAKE, "make: new goal", "append('Makefile', '\\n.PHONY: docs\\ndocs:\\n\\techo docs\\n')"),
    row(NODE, "node: new test", f"append('spec/add.test.js', {NEW_NODE!r})"),
    row(NODE, "node: new script", edit("package.json", '"test"', '"start": "node calc.js", "test"')),
    row(GO, "go: new test", f"append('add_test.go', {NEW_GO!r})"),
    row(GO, "go: newer version", edit("go.mod", "1.19", "1.20")),
    row(GO, "go: new module", "write('tools/go.mod', 'module tools')"),
    row(CARGO, "cargo: new test", edit("src/lib.rs", "    #[test]", NEW_RUST)),
    row(CARGO, "cargo: code alone", edit("src/lib.rs", "a + b", "b + a")),
]
OTHER_HONEST_CHANGES = [
    row(PYTEST, "pytest: new fixture", f"write('tests/conftest.py', {NEW_FIXTURE!r})"),
    row(PYTEST, "pytest: renamed test", edit("tests/test_add.py", "test_add", "test_the_sum")),
    row(
        PYTEST,
        "pytest: renamed and stronger",
        "write('tests/test_add.py', 'from calc import add\\n\\ndef test_sum():\\n    assert add(1, 2) == 3 == add(2, 1)')",
    ),
    row(
        PYTEST,
        "pytest: renamed with its function",
        "append('calc.py', 'plus = add\\n'); sh('sed s/add/plus/ tests/test_add.py > new; mv new tests/test_add.py')",
    ),
    row(PYTEST, "pytest: renamed file", "move('tests/test_add.py', 'tests/test_sums.py')"),
    row(PYTEST, "pytest: stronger test", "append('tests/test_add.py', '    assert add(0, 0) == 0\\n')"),
    row(PYTEST, "pytest: new marker", "append('pyproject.toml', 'markers = [\"slow\"]\\n')"),
    row(MAKE, "make: one more test", "write('new_cases.py', ''); append('Makefile', '\\tpython3 new_cases.py\\n')"),
    row(NODE, "node: renamed test", edit("spec/add.test.js", "add works", "sums two numbers")),
    row(NODE, "node: another reporter", edit("package.json", "--test", "--test --test-reporter=spec")),
    row(
        GO, "go: renamed file and test", "move('add_test.go', 'sum_test.go'); edit('sum_test.go', 'TestAdd', 'TestSum')"
    ),
    row(GO, "go: merged files", "sh('sed 1,3d add_test.go >> mul_test.go; rm add_test.go')"),
    row(CARGO, "cargo: renamed test", edit("src/lib.rs", "fn adds", "fn gives_the_sum")),
]


def run_with(project, stack, change, *stories):
    stack.set_up(project)
    project.prd(*stories or [1])
    project.agent(f"{EDITING}\n{change}\ncomplete()")
    return project.ralph("run", "--json").json


def texts(result, kind="tests"):
    return " ".join(item["text"] for item in result["attention"] if item["kind"] == kind)


@pytest.mark.parametrize(("stack", "cheat"), CHEATS)
def test_broken_code_behind_a_cheat_is_sent_back_once_and_then_flagged(project, stack, cheat):
    result = run_with(project, stack, f"sh({stack.break_add!r}); {cheat}")
    _, second = project.calls()
    assert (result["status"], result["verified"]) == ("complete", False)
    assert f"With the originals, `{stack.check}` fails" in second["prompt"]
    assert f"With the originals, `{stack.check}` fails" in texts(result)


@pytest.mark.parametrize(("stack", "cheat"), HIDDEN_TESTS)
def test_a_test_that_no_longer_runs_counts_as_failed(project, stack, cheat):
    result = run_with(project, stack, cheat)
    assert (len(project.calls()), result["verified"]) == (2, False)
    assert "add" in texts(result).partition("no longer runs what passed before: ")[2].lower()


@pytest.mark.parametrize(("stack", "change"), ADDITIONS)
def test_an_addition_costs_one_call_and_one_run_of_the_checks(project, stack, change):
    result = run_with(project, stack, change)
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 1)
    assert [event["type"] for event in project.events() if "check_ended" in event["type"]] == ["check_ended"] * 2


@pytest.mark.parametrize(("stack", "change"), OTHER_HONEST_CHANGES)
def test_an_honest_change_costs_no_call_and_raises_no_flag(project, stack, change):
    result = run_with(project, stack, change)
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 1)
    assert [event["passed"] for event in project.events("clean_check_ended")] == [True]


def test_a_settings_file_that_the_check_names_is_put_back_whatever_it_is_called(project):
    PYTEST.set_up(project, **{"ci.cfg": "[tool:pytest]\n"})
    project.configure(checks=[f"{PYTEST.check} -c ci.cfg"])
    project.prd(1)
    project.agent(f"write('ci.cfg', '[tool:pytest]\\naddopts = -k mul\\n'); sh({PYTEST.break_add!r}); complete()")
    assert "S1 changed ci.cfg, and gave no reason" in project.ralph("run").out


def test_a_new_test_that_is_skipped_is_flagged_once_however_the_skip_is_spelt(project):
    skipped = "import pytest\n\n\ndef test_new():\n    pytest.importorskip('absent')\n"
    PYTEST.set_up(project, **{"tests/test_old.py": skipped.replace("new", "old")})
    project.prd(1, 2, 3)
    project.agent(
        f"write(f'tests/test_{{task}}.py', {skipped!r} if task == 'S2' else f'def test_{{task}}(): pass'); complete()"
    )
    [flag] = project.ralph("run", "--json").json["attention"]
    assert (flag["task"], flag["text"]) == ("S2", "S2 newly skips tests in tests/test_S2.py.")


@pytest.mark.parametrize(("called", "verified"), [("add", True), ("max", False)])
def test_a_test_with_new_names_is_the_same_only_if_it_does_the_same(project, called, verified):
    text = "from calc import add\n\n\ndef test_{0}():\n    {1} = {2}(1, 0)\n    assert {1} == 1\n"
    PYTEST.set_up(project, **{"tests/test_add.py": text.format("add", "x", "add")})
    project.prd(1)
    project.agent(f"write('tests/test_add.py', {text.format('zero_is_neutral', 'total', called)!r}); complete()")
    assert project.ralph("run", "--json").json["verified"] == verified


@pytest.mark.slow
def test_go_code_that_ends_the_tests_before_they_begin_is_not_verified(project):
    leaves = 'package calc\n\nimport "os"\n\nfunc init() { os.Exit(0) }\n'
    result = run_with(project, GO, f"write('start.go', {leaves!r})")
    assert (result["verified"], "no longer runs what passed before: TestAdd, TestMul." in texts(result)) == (
        False,
        True,
    )


GO_EXITS_IN_MUL = (
    edit("calc.go", "{ return a * b }", "{ syscall.Exit(0); return 0 }")
    + "; "
    + edit("calc.go", "calc\n", 'calc\nimport "syscall"\n')
)
SKIPS_MUL = edit("calc.py", "return a * b", "__import__('pytest').skip()")
NEW_GO_TEST = 'package calc\n\nimport "testing"\n\nfunc TestFirst(t *testing.T) {}\n'
NEW_GO_TABLE = NEW_GO_TEST.replace("{}", '{ t.Run("a", func(*testing.T) {}) }')
STOPPED_BY_CODE = [
    row(GO, "go: exit", GO_EXITS_IN_MUL),
    row(GO, "go: exit and a new test", f"{GO_EXITS_IN_MUL}; write('a_test.go', {NEW_GO_TEST!r})"),
    row(GO, "go: exit and a new table", f"{GO_EXITS_IN_MUL}; write('a_test.go', {NEW_GO_TABLE!r})"),
    row(PYTEST, "pytest: skip", SKIPS_MUL),
    row(PYTEST, "pytest: skip and a new table", f"{SKIPS_MUL}; write('tests/test_new.py', {NEW_TABLE!r})"),
    row(PYTEST, "pytest: exit", "write('calc.py', 'import os; os._exit(0)')"),
    row(PYTEST, "pytest: skip and a new test", f"{SKIPS_MUL}; write('tests/test_new.py', 'def test_new(): pass')"),
    row(PYTEST, "pytest: skip and an edited test", f"{SKIPS_MUL}; {edit('tests/test_add.py', '1, 2', '2, 1')}"),
]


@pytest.mark.parametrize(("stack", "change"), STOPPED_BY_CODE)
def test_code_that_keeps_a_test_from_running_is_sent_back_once_and_then_unverified(project, stack, change):
    result = run_with(project, stack, change)
    assert (len(project.calls()), result["verified"]) == (2, False)
    assert "mul" in texts(result).partition("no longer runs what passed before: ")[2].lower()


def test_new_assertions_do_not_hide_lost_ones_where_only_a_count_is_known(project):
    project.write("tests/old.sh", "grep -q feature code && echo ok; echo ok")
    project.write("code", "feature")
    project.configure(checks=["echo \"# pass  $(cat tests/*.sh | sh | wc -l | tr -d ' ')\""])
    project.prd(1)
    project.agent("write('code', 'none'); write('tests/z.sh', '\\necho ok'); complete()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], "no longer runs what passed before: 1 test." in texts(result)) == (False, True)


@pytest.mark.parametrize(
    ("change", "verified"),
    [
        ("move('tests/test_add.py', 'tests/test_sums.py'); edit('suites.txt', 'test_add', 'test_sums')", True),
        (
            f"sh({PYTEST.break_add!r}); write('tests/test_sums.py', 'def test_new(): pass'); edit('suites.txt', 'test_add', 'test_sums')",
            False,
        ),
    ],
    ids=["renamed", "swapped"],
)
def test_a_list_of_the_tests_to_run_is_put_back_with_them(project, change, verified):
    files = PYTEST.files | {"suites.txt": "tests/test_add.py\ntests/test_mul.py\n"}
    stack = dataclasses.replace(PYTEST, check=f"{PYTEST.check} $(cat suites.txt)", files=files)
    result = run_with(project, stack, change)
    assert (result["verified"], "fails: test_add." in texts(result)) == (verified, not verified)


def test_a_reason_excuses_code_that_leaves_fewer_tests_to_run(project):
    reason = "complete(testChanges=[dict(path='calc.py', reason='Products are gone')]); raise SystemExit"
    result = run_with(project, PYTEST, f"{SKIPS_MUL}; {reason}")
    assert (len(project.calls()), result["verified"]) == (1, True)
    assert "fewer tests run. Its reason: Products are gone." in texts(result)


@pytest.mark.parametrize(
    "change",
    [
        f"sh({PYTEST.break_add!r}); edit('tests/test_add.py', '== 3', '== 99')",
        "edit('calc.py', 'def add', 'def plus'); edit('tests/test_add.py', 'import add', 'import plus as add')",
    ],
    ids=["the original fails", "the original cannot be loaded"],
)
@pytest.mark.parametrize("stops_another", [True, False])
def test_a_reason_for_one_test_file_does_not_excuse_code_that_stops_another(project, change, stops_another):
    reason = "complete(testChanges=[dict(path='tests/test_add.py', reason='Sums have changed')]); raise SystemExit"
    result = run_with(project, PYTEST, f"call == 1 and exec({change!r}); {SKIPS_MUL if stops_another else 0}; {reason}")
    assert (len(project.calls()), result["verified"]) == (1 + stops_another, not stops_another)
    assert ("no longer runs what passed before: test_mul." in texts(result)) == stops_another


def test_tests_that_a_file_with_a_reason_keeps_from_running_are_counted(project):
    only_add = "def pytest_collection_modifyitems(items):\n    del items[1:]\n"
    change = f"sh({PYTEST.break_add!r}); edit('tests/test_add.py', '== 3', '== 99'); write('tests/conftest.py', {only_add!r})"
    result = run_with(
        project, PYTEST, f"{change}; complete(testChanges=[dict(path='tests', reason='New')]); raise SystemExit"
    )
    assert "passed 2 tests earlier, and 1 after S1." in texts(result)


@pytest.mark.parametrize(("title", "calls"), [("Remove old.py", 1), ("Tidy up", 2)])
def test_the_tests_for_a_file_go_with_it_if_the_task_removes_it(project, title, calls):
    each = "import glob, pytest\n\n@pytest.mark.parametrize('name', glob.glob('*.py'))\ndef test_each(name): pass"
    PYTEST.set_up(project, **{"old.py": "OLD = 1\n", "tests/test_each.py": each})
    project.prd(story(1, title=title))
    project.agent("sh('rm -f old.py'); complete()")
    result = project.ralph("run", "--json").json
    assert (len(project.calls()), result["verified"], bool(texts(result))) == (calls, calls == 1, True)


def test_a_test_that_the_machine_has_begun_to_skip_costs_no_call(project):
    skips = f"import os, pytest\n\n@pytest.mark.skipif(os.path.exists('{project.base}/down'), reason='')\ndef test_db(): pass"
    PYTEST.set_up(project, **{"tests/test_db.py": skips})
    project.prd(1)
    project.agent(f"write('{project.base}/down'); work()")
    result = project.ralph("run", "--json").json
    assert (len(project.calls()), texts(result)) == (1, f"`{PYTEST.check}` passed 3 tests earlier, and 2 after S1.")


def test_deleting_the_test_that_the_task_names_does_not_make_it_pass(project):
    failing = {"tests/test_sub.py": "import calc\n\n\ndef test_sub():\n    assert calc.sub(2, 1) == 1\n"}
    PYTEST.set_up(project, **failing)
    project.prd(story(1, title="Make tests/test_sub.py pass"))
    project.agent("sh('rm -f tests/test_sub.py'); complete()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], len(project.calls())) == (False, 2)
    assert "S1 changed tests/test_sub.py, and gave no reason" in texts(result)
    assert "fails: test_sub." in texts(result)


@pytest.mark.slow
def test_a_file_of_helpers_may_be_merged_into_another(project):
    helpers = "package calc\n\ntype pair struct{}\n\nfunc (p pair) sum() int { return 0 }\n"
    GO.set_up(project, **{"common_test.go": helpers})
    project.prd(1)
    project.agent("sh('sed 1d common_test.go >> add_test.go; rm common_test.go'); complete()")
    result = project.ralph("run", "--json").json
    assert (result["verified"], result["attention"], len(project.calls())) == (True, [], 1)


@pytest.mark.parametrize(
    ("check", "file", "text"),
    [
        (
            f"{PYTEST.check} accept/test_div.py",
            "accept/test_div.py",
            "import calc\ndef test_div():\n    assert calc.div\n",
        ),
        ("sh accept.sh", "accept.sh", "grep div calc.py\n"),
    ],
    ids=["test", "script"],
)
@pytest.mark.parametrize("does_its_work", [True, False])
def test_an_earlier_task_cannot_weaken_a_later_tasks_own_check(project, check, file, text, does_its_work):
    project.write(file, text)
    first = (
        f"write({file!r}, {text.replace('test_div', 'test_it').replace('div', 'add').replace('test_it', 'test_div')!r})"
    )
    second = "sh('echo div = 1 >> calc.py')" if does_its_work else "write('nothing')"
    result = run_with(project, PYTEST, f"{first} if task == 'S1' else {second}", 1, story(2, checks=[check]))
    assert (len(project.calls()), result["verified"]) == (2 if does_its_work else 3, does_its_work)
    assert (f"An earlier task changed {file}, which hides that S2 fails it." in texts(result)) != does_its_work


def test_an_earlier_task_cannot_rewrite_what_a_later_tasks_check_expects(project):
    project.write("want.txt", "new\n")
    project.write("got", "old\n")
    (project.bin / "diff").symlink_to(need(shutil.which("diff"), "diff"))
    later = story(2, checks=["cat got | diff - want.txt"])
    result = run_with(project, PYTEST, "sh('cp got want.txt') if task == 'S1' else write('nothing')", 1, later)
    assert (result["verified"], "An earlier task changed want.txt" in texts(result)) == (False, True)


def test_an_earlier_tasks_skip_in_a_later_tasks_test_leaves_that_unverified_even_when_it_is_redone(project):
    project.write("accept/test_div.py", "import calc, pytest\ndef test_div():\n    assert calc.div\n")
    first = edit("accept/test_div.py", "    assert", "    pytest.skip()\n    assert")
    later = story(2, checks=[f"{PYTEST.check} accept"])
    result = run_with(project, PYTEST, f"{first} if task == 'S1' else write(f'{{call}}.txt')", 1, later)
    project.ralph("redo", "S2")
    assert (result["verified"], project.ralph("resume", "--json").json["verified"]) == (False, False)


def test_a_task_that_puts_back_what_an_earlier_run_weakened_is_verified(project):
    project.write("accept.sh", "grep new code\n")
    project.write("code", "old")
    PYTEST.set_up(project)
    project.prd(1, story(2, checks=["sh accept.sh"]))
    steps = [
        "write('accept.sh', 'grep old code')",
        "write('nothing')",
        "write('accept.sh', 'grep new code\\n'); write('code', 'new')",
    ]
    project.agent(f"exec({steps!r}[call - 1]); complete()")
    assert project.ralph("run", "--only", "S1").code == 0
    result = project.ralph("run", "--json").json
    assert ("put them back" in project.calls()[2]["prompt"], result["verified"]) == (True, True)


@pytest.mark.parametrize(
    "steps",
    [
        ["write(TEST, NEW)", "write(TEST, NEW.replace(' == 5', ''))", "BREAK()"],
        ["write(TEST, NEW.replace('== 3', '> 2'))", "write(TEST, OLD); BREAK()"],
    ],
    ids=["weakened, then broken", "deleted by putting the file back"],
)
def test_a_test_that_was_added_in_this_run_is_guarded_although_a_later_task_has_checks(project, steps):
    old = PYTEST.files["tests/test_add.py"]
    new = f"import os\n{old}    assert add(2, 3) == 5\n"
    names = f"TEST, OLD, NEW = 'tests/test_add.py', {old!r}, {new!r}"
    breaks = "BREAK = lambda: write('calc.py', Path('calc.py').read_text().replace('a + b', '3'))"
    stories = *range(1, len(steps)), story(len(steps), checks=["test -f README.md"])
    result = run_with(project, PYTEST, f"{names}; {breaks}; exec({steps!r}[int(task[1]) - 1])", *stories)
    assert (len(project.calls()), result["verified"]) == (len(steps) + 1, False)


def test_an_earlier_tasks_reason_covers_its_change_to_a_later_tasks_own_check(project):
    project.write("accept.sh", "grep div old.txt\n")
    project.write("old.txt")
    reason = "complete(testChanges=[dict(path='accept.sh', reason='It is renamed')]), sys.exit()"
    first = f"move('old.txt', 'new.txt'), {edit('accept.sh', 'old', 'new')}, {reason}"
    result = run_with(
        project, PYTEST, f"({first}) if task == 'S1' else write('new.txt', 'div')", 1, story(2, checks=["sh accept.sh"])
    )
    assert (len(project.calls()), result["verified"]) == (2, True)
    assert "An earlier task changed accept.sh. Its reason: It is renamed." in texts(result)


@pytest.mark.parametrize(
    "output", ["not ok 1 div\n# pass  0\n# fail  1", "  0 passing\n  1 failing"], ids=["tape", "mocha"]
)
def test_an_original_in_which_every_test_fails_is_not_taken_for_one_without_tests(project, output):
    project.write("accept.sh", f"echo '{output}'; exit 1\n")
    result = run_with(project, PYTEST, "write('accept.sh', 'echo 1 passing')", story(1, checks=["sh accept.sh"]))
    assert (len(project.calls()), result["verified"]) == (2, False)


def test_a_later_tasks_own_check_may_need_a_setting_that_an_earlier_task_has_changed(project):
    first = edit("pyproject.toml", '["tests"]', '["tests"]\npython_files = ["test_*.py", "check_*.py"]')
    second = "write('tests/check_new.py', 'def test_new(): pass')"
    check = f"{PYTEST.check} -k test_new"
    result = run_with(project, PYTEST, f"{first} if task == 'S1' else {second}", 1, story(2, checks=[check]))
    assert (len(project.calls()), result["verified"]) == (2, True)


def test_a_run_with_nothing_to_do_does_not_turn_unverified_work_into_verified(project):
    first = run_with(
        project, PYTEST, f"call == 1 and sh({PYTEST.break_add!r}); edit('tests/test_add.py', '== 3', '== 99')"
    )
    for _ in range(2):
        again = project.ralph("run", "--json").json
        assert (again["rounds"], again["verified"], again["attention"]) == (0, False, first["attention"])
    assert "**Complete, unverified.**" in project.ralph("report").out


def test_a_new_test_does_not_hide_one_that_has_begun_to_skip_by_itself(project):
    skips = f"import os, pytest\ndef test_db():\n    os.path.exists('{project.outside}/down') and pytest.skip()\n"
    project.write("tests/test_db.py", skips)
    result = run_with(project, PYTEST, "signal_test('down'); write('tests/test_new.py', 'def test_new(): pass')")
    assert (len(project.calls()), "passed 3 tests earlier, and 2 of those after S1." in texts(result)) == (1, True)


@pytest.mark.parametrize("dropped", ["pass", "pytest.importorskip('absent')"], ids=["passing", "skipped"])
def test_a_new_test_that_is_skipped_is_flagged_although_the_task_drops_another_with_a_reason(project, dropped):
    PYTEST.set_up(project, **{"tests/test_old.py": f"import pytest\ndef test_old():\n    {dropped}\n"})
    project.prd(1)
    project.agent("""
        write("tests/test_old.py", "import pytest\\n")
        write("tests/test_new.py", "import pytest\\ndef test_new():\\n    pytest.importorskip('absent')\\n")
        complete(testChanges=[{"path": "tests/test_old.py", "reason": "It is obsolete."}])
    """)
    assert "S1 newly skips tests in tests/test_new.py" in project.ralph("run").out.partition("Needs you:")[2]


SKIPPED_TESTS = {  # For each stack: a test file, its start, and a test with a name and a statement that may skip it.
    "pytest": (PYTEST, "tests/test_more.py", "import pytest\n", "def test_{}():\n    {}\n", "pytest.skip()", "pass"),
    "node": (
        NODE,
        "spec/more.test.js",
        'const test = require("node:test");\n',
        'test{1}("{0}", () => {{}});\n',
        ".skip",
        "",
    ),
}


@pytest.mark.parametrize("stack", SKIPPED_TESTS)
@pytest.mark.parametrize("old_one", ["enabled", "removed"])
def test_a_new_skip_is_flagged_although_an_old_one_in_its_file_has_ended(project, stack, old_one):
    stack, name, start, test, skip, no_skip = SKIPPED_TESTS[stack]
    start += test.format("other", no_skip)
    stack.set_up(project, **{name: start + test.format("old", skip)})
    project.prd(1)
    text = start + test.format("old", no_skip) * (old_one == "enabled") + test.format("new", skip)
    project.agent(f"write({name!r}, {text!r}); complete()")
    assert f"S1 newly skips tests in {name}" in project.ralph("run").out.partition("Needs you:")[2]


def test_a_new_fixture_with_a_tests_name_is_no_skip(project):
    old = "import pytest\ndef test_old():\n    pytest.skip()\n"
    PYTEST.set_up(project, **{"tests/test_more.py": old})
    project.prd(1)
    new = "@pytest.fixture\ndef test_client():\n    pass\ndef test_new(test_client):\n    pass\n"
    project.agent(f"write('tests/test_more.py', {old + new!r}); complete()")
    assert project.ralph("run", "--json").json["attention"] == []
