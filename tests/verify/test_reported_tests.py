from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.verify.reported_tests import ListingFilter, ReportedTests, without_listing

OUTPUTS = {
    "pytest": (
        "PASSED tests/a b.py::K::test_p[c - d::e]\nPASSED tests/x.py::K::test_p[2]\n"
        "FAILED tests/x.py::K::test_f - assert 1 == 2\n==== 1 failed, 2 passed, 1 skipped in 0.01s ====\n",
        (2, {"test_p": 2}, {"test_f"}),
    ),
    "pytest, all skipped": ("ss\n2 skipped in 0.01s\n", (0, {}, set())),
    "pytest, in colour": ("\x1b[32m\x1b[1m4 passed\x1b[0m\x1b[32m in 0.01s\x1b[0m\r\n", (4, {}, set())),
    "unittest": (
        "test_a (m.K.test_a) ... FAIL\ntest_b (m.K.test_b) ... ok\ntest_c (m.K.test_c) ... skipped 'no'\n"
        "FAIL: test_a (m.K.test_a)\nRan 3 tests in 0.001s\n\nFAILED (failures=1, skipped=1)\n",
        (1, {"test_b": 1}, {"test_a"}),
    ),
    "go": (
        "=== RUN   TestA\n--- PASS: TestA (0.00s)\n    --- PASS: TestA/x (0.00s)\n--- SKIP: TestB (0.00s)\n"
        "ok  \tg\t0.001s\n?   \tg/x\t[no test files]\n",
        (None, {"TestA": 2}, set()),
    ),
    "go, nothing matches": ("ok  \tg\t0.001s [no tests to run]\n?   \tg/x\t[no test files]\n", (0, {}, set())),
    "cargo": (
        "test t::x ... ok\ntest t::z - should panic ... ok\ntest t::i ... ignored\n"
        "test result: ok. 2 passed; 0 failed; 1 ignored\ntest src/lib.rs - a (line 1) ... ok\n"
        "test result: ok. 1 passed; 0 failed\ntest result: ok. 0 passed; 0 failed\n",
        (3, {"x": 1, "z": 1, "a": 1}, set()),
    ),
    "node": (
        "ok 1 - one\nok 2 - sk # SKIP\n    not ok 1 - inner\nnot ok 4 - /gone/b.test.js\n# tests 4\n# pass 1\n",
        (1, {"one": 1}, {"inner"}),
    ),
    "jest": (
        "  ✓ adds (3 ms)\nTest Suites: 1 passed, 1 total\nTests:       1 skipped, 1 passed, 2 total\n",
        (1, {"adds": 1}, set()),
    ),
    "vitest": (
        " ✓ a.test.ts (3 tests) 2ms\n Test Files  1 passed (1)\n      Tests  1 failed | 3 passed (4)\n",
        (3, {}, set()),
    ),
    "mocha": ("    ✔ adds (41ms)\n\n  1 passing (5ms)\n", (1, {"adds": 1}, set())),
    "tape": ("# adds\nok 1 should be equal\n\n1..1\n# tests 1\n# pass  1\n\n# ok\n", (1, {}, set())),
    "a linter": ("All checks passed!\n", (None, {}, set())),
}


def read(*pieces):
    results = ReportedTests(Path("/nowhere"))
    for piece in pieces:
        results.read(piece)
    return results.stated_total, dict(results.passed), results.failed


@pytest.mark.parametrize("runner", OUTPUTS)
def test_each_runners_output_is_read_however_it_is_cut_into_lines(runner):
    output, wanted = OUTPUTS[runner]
    assert read(output) == read(*output.splitlines(keepends=True)) == wanted


@pytest.mark.parametrize("runner", OUTPUTS)
def test_only_a_runners_summary_of_failures_is_taken_for_one(runner):
    results = ReportedTests(Path("/nowhere"))
    results.read(OUTPUTS[runner][0] + "0 failed\n# fail 0\nThe log says: 3 failed\n  ✓ counts 2 failed logins\n")
    assert results.reports_failures == (runner in ("pytest", "unittest", "vitest"))


@pytest.mark.parametrize(
    "line",
    [
        *("# fail  2", "ℹ fail 1", "FAIL", "FAIL\tg\t0.1s", "  1 failing", "1 failed in 0.1s"),
        *("Tests:       1 failed, 1 total", "test result: FAILED. 1 passed; 1 failed"),
    ],
)
def test_the_last_line_of_a_failing_run_is_enough(line):
    results = ReportedTests(Path("/nowhere"))
    results.read(f"{line}\n")
    assert results.reports_failures


def test_the_lines_that_ralph_asked_for_are_not_kept():
    assert without_listing(OUTPUTS["go"][0]).startswith("--- SKIP: TestB")
    assert without_listing(OUTPUTS["pytest"][0]).startswith("FAILED")


@given(st.lists(st.sampled_from([*" \n:[-#✔0919", "ok ", "PASSED ", " passed", "Ran ", "test ", "/a\0.js", "x" * 300])))
def test_any_output_gives_a_count_that_is_not_negative(words):
    assert (read("".join(words))[0] or 0) >= 0


def test_a_go_failure_is_not_crowded_out_by_what_passing_tests_log():
    passing = "=== RUN   TestA\n=== RUN   TestA/one\n    a_test.go:5: noise\n--- PASS: TestA (0.00s)\n"
    failing = "    b_test.go:9: got 2\n--- FAIL: TestB (0.00s)\nFAIL\n"
    assert without_listing(f"{passing}=== RUN   TestB\n{failing}{passing}") == failing


@pytest.mark.parametrize("lines", [1, 2, 3])
def test_nor_is_it_when_the_output_comes_in_pieces(lines):
    passing = "=== RUN   TestA\n=== RUN   TestA/one\n    a_test.go:5: noise\n--- PASS: TestA (0.00s)\n"
    failing, unfinished = "    b_test.go:9: got 2\n--- FAIL: TestB (0.00s)\n", "    c_test.go:3: waiting\n"
    output = f"{passing}=== RUN   TestB\n{failing}{passing}=== RUN   TestC\n{unfinished}".splitlines(keepends=True)
    listing = ListingFilter()
    kept = [listing.feed("".join(output[at : at + lines])) for at in range(0, len(output), lines)]
    assert "".join(kept) + listing.rest() == failing + unfinished


def test_a_test_whose_name_is_too_long_for_a_file_is_no_error(tmp_path):
    results = ReportedTests(tmp_path)
    results.read(f"ok 1 - {'a' * 260}.js\nok 2 - b\n")
    assert results.passed == {"b": 1}


@pytest.mark.parametrize(
    ("output", "skipped"),
    [
        ("==== 2 passed, 1 skipped, 2 xfailed, 1 warning in 0.01s ====", 3),
        ("2 skipped in 0.01s", 2),
        ("Ran 5 tests in 0.001s\n\nOK (skipped=1, expected failures=2)", 3),
        ("--- PASS: TestA (0.00s)\n    --- SKIP: TestA/x (0.00s)\n--- SKIP: TestB (0.00s)", 2),
        ("test t::i ... ignored\ntest result: ok. 2 passed; 0 failed; 1 ignored; 0 measured", 1),
        ("ok 1 - one # SKIP\nnot ok 2 - two # TODO\n# pass 0\n# skipped 1\n# todo 1", 2),
        ("ℹ pass 1\nℹ skipped 2\nℹ todo 1", 3),
        ("Test Suites: 1 skipped, 1 total\nTests:       1 skipped, 1 todo, 1 passed, 3 total", 2),
        (" Test Files  1 skipped (1)\n      Tests  3 passed | 2 skipped (5)", 2),
        ("  1 passing (5ms)\n  2 pending", 2),
        ("# SKIP div not ready\n# add\nok 1 should be equal\n# pass  1", 1),
        ("Imported 5 rows, 3 skipped\n2 files left unchanged, 1 ignored\n  ✓ lists 2 pending orders", 0),
    ],
)
def test_skipped_tests_are_counted(output, skipped):
    results = ReportedTests(Path("/nowhere"))
    results.read(output + "\n")
    assert results.skipped == skipped
