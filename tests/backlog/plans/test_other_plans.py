"""The plans of ralphex, ralph-claude-code and the quickstart for autonomous coding."""

import pytest

from ralph.backlog.tests_first import asks_for_failing_test
from tests.support.plans import FIX_PLAN, RALPHEX, one_file


def test_a_ralphex_plan_is_worked_by_sections_with_the_rest_as_context(tmp_path):
    plan = RALPHEX.write(tmp_path)
    assert plan.listing.checks == ("test -f README.md",)
    assert "Times are in UTC." in plan["1"].context
    assert "Keep it in order" not in plan["1"].context
    assert plan.waves() == ["1", "2"]


@pytest.mark.parametrize(
    ("section", "commands"),
    [
        ("- `make test`\n- Lint: `make lint` (slow)\n\nAll must pass.", ("make test", "make lint")),
        ("```sh\n# Tests\ngo test \\\n  ./...\ngo vet\n```", ("go test \\\n./...", "go vet")),
        ("Try it by hand.", ()),
    ],
)
def test_validation_commands(tmp_path, section, commands):
    text = f"## Validation Commands\n\n{section}\n\n### Task 1: Add it\n\n- [ ] Run `rm -rf build`\n"
    assert one_file("plan.md", text).write(tmp_path).listing.checks == commands


def test_the_optional_sections_of_a_fix_plan_are_passed_over(tmp_path):
    assert FIX_PLAN.write(tmp_path).marks() == {"1": "open", "2": "optional"}
    plain = one_file("fix_plan.md", FIX_PLAN.files[FIX_PLAN.path])
    assert plain.write(tmp_path).marks() == {"1": "open", "2": "open"}


@pytest.mark.parametrize(
    ("title", "is_red"),
    [
        ("Write a failing test for renewals", True),
        ("Add contract tests for /loans (MUST FAIL)", True),
        ("[RED] Renewals", True),
        ("Write tests for fines and verify they fail", True),
        ("Fix the failing test in test_fines.py", False),
        ("Write a failing test, then fix the bug", False),
        ("Test that a login should fail when the password is wrong", False),
        ("Add a red badge for late books", False),
    ],
)
def test_a_title_that_asks_for_a_failing_test(title, is_red):
    assert asks_for_failing_test(title) == is_red
