"""`ralph report`."""

import html
import re

from hypothesis import given
from hypothesis import strategies as st

from ralph.publish.markup import html_of, markdown_code, markdown_text
from ralph.util.text import one_line
from tests.support.project import story

HOSTILE = "<script>alert(1)</script> ![i](http://127.0.0.1/i.png) [l](javascript:alert(1)) | *b*\n# h \x1b[2J"


def section(report, heading):
    return report.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def test_what_needs_a_person_comes_first_then_the_work_then_the_cost(project):
    project.prd(1, 2, story(3, dependsOn=["S2"]))
    project.fake_claude("""
        write(f"{task}.txt")
        blocked("The payment key is missing") if task == "S2" else complete(summary="Built it", evidence=["3 pass"])
    """)
    project.ralph("run", "--check", "true")
    report = project.ralph("report").out

    assert re.findall("^## (.*)", report, re.M) == ["Needs you", "Tasks", "Done", "Still open", "Time and cost"]
    assert "**Blocked.**\n1 of 3 tasks done" in report
    assert "The payment key is missing" in section(report, "Needs you")
    assert re.findall("`ralph (.*)`", section(report, "Needs you")) == ["diff S2", 'answer S2 "TEXT"']
    for fact in ("Built it", "Ralph ran `true`: passed", "3 pass", project.git("rev-parse", "HEAD")[:7], "`S1.txt`"):
        assert fact in section(report, "Done")
    assert "S3" in section(report, "Still open")
    assert "$0.02, 2,200 tokens" in section(report, "Time and cost")


def test_a_run_that_carries_on_lists_what_the_earlier_ones_finished(project):
    project.prd(1, 2, 3)
    project.agent("work()")
    project.ralph("run", "1", "--check", "true")
    first = project.git("rev-parse", "HEAD")[:7]
    project.ralph("run", "1", "--check", "true")
    assert project.ralph("redo", "S2", "It is wrong").code == 0
    ran = project.ralph("run", "--check", "true")

    assert f"Done in earlier runs:\n  {first} S1 - Story 1\n\n" in ran.out
    report = project.ralph("report").out
    states = re.findall(r"^\| (S\d).*? \| (.*?) \| verified \|", section(report, "Tasks"), re.M)
    assert states == [("S2", "done"), ("S3", "done"), ("S1", "done in an earlier run")]
    assert f"S1: Story 1, commit `{first}`" in section(report, "Done in earlier runs")

    project.prd(*(story(number, passes=True) for number in (1, 2, 3)), 4)
    assert "earlier run" not in project.ralph("run", "--check", "true").out + project.ralph("report").out


def test_unverified_work_flags_and_unread_notes_need_a_person(project):
    project.write("test_shop.py", "def test_a():\n    pass\n")
    project.prd(1, 2)
    project.agent("""
        if task == "S1":
            write("test_shop.py", "import pytest\\n@pytest.mark.skip\\ndef test_a():\\n    pass\\n")
        else:
            sh("ralph note 'Use tabs'")
        complete()
    """)
    assert project.ralph("run", "--no-checks").code == 0

    needs = section(project.ralph("report").out, "Needs you")
    for fact in (
        "newly skips tests in test_shop.py",
        "There was no check, for S1, S2",
        "change.** S2",
        "note.** Use tabs",
    ):
        assert fact in needs


def test_an_objective_is_reported_round_by_round_and_by_its_id(project):
    project.agent("write(f'{call}.txt'); carry_on() if call == 1 else complete()")
    run_id = project.ralph("loop", "Paint", "--commit", "--check", "true", "--json").json["runId"]
    project.ralph("loop", "Something else")
    report = project.ralph("report", run_id).out

    assert "**Complete, verified.**" in report and section(report, "Needs you").strip() == "Nothing."
    assert f"Round 1, commit `{project.git('rev-parse', 'HEAD~')[:7]}`: continue in call 1" in report
    assert project.ralph("report", "no-such-run").code == 2


def test_a_live_run_and_a_killed_one_have_reports(folder):
    folder.agent("hang()")
    process = folder.start("loop", "Paint")
    folder.wait_for_agent()
    assert "**Running.**" in folder.ralph("report").out
    process.kill()
    folder.finish(process)
    assert "Resume: `ralph resume`" in section(folder.ralph("report").out, "Needs you")


def test_hostile_text_stays_text_in_the_html(project):
    project.prd(story(1, title=HOSTILE), 2)
    project.agent(f"complete(summary={HOSTILE!r}, evidence=[{HOSTILE!r}]) if task == 'S1' else blocked({HOSTILE!r})")
    project.ralph("run")
    page = project.ralph("report", "--html").out

    assert not re.search(r"<(script|img|a|em|link)\b|\x1b", page) and page.count("<h1>") == 1
    assert html.unescape(page).count(one_line(HOSTILE)) == 6
    assert "default-src 'none'" in page


@given(st.text("ab1 \n\\*_[]()<>&;#|~$!-+=.:/`"))
def test_any_text_adds_no_markup_but_code_spans(text):
    page = html_of(f"- {markdown_text(text)}\n\n| a |\n|---|\n| {markdown_text(text)} |\n")
    assert set(re.findall(r"<(\w+)", page)) <= {"ul", "li", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.count("<li>") == 1
    if "`" not in text:
        assert html.unescape(page).count(f">{one_line(text)}<") >= 2
    if text.strip():
        assert html.unescape(html_of(markdown_code(text))) == f"<p><code>{one_line(text)}</code></p>\n"
