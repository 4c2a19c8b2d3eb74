"""`ralph report`, and the pull request that carries it."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph.publish.markup import html_of, markdown_code, markdown_text
from ralph.util.text import one_line
from tests.support.project import story

HOSTILE = "<script>alert(1)</script> ![i](http://127.0.0.1/i.png) [l](javascript:alert(1)) | *b*\n# h \x1b[2J"
ADDRESS = "https://example.com/shop/pull/7"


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


@pytest.fixture
def hosted(project):
    """A project with a bare remote, and a `gh` that records what it is given."""
    project.git("clone", "-q", "--bare", ".", str(project.outside / "remote.git"))
    project.git("remote", "add", "origin", str(project.outside / "remote.git"))
    fake_gh(project, f"echo {ADDRESS}")
    project.agent("work()")
    return project


def fake_gh(project, then):
    project.program("gh", f'printf "%s\\n" "$@" > {project.outside}/gh-args; cat > {project.outside}/gh-body\n{then}')


def gh_arguments(project):
    return (project.outside / "gh-args").read_text().splitlines()


def remote_refs(project):
    return dict(line.split()[::-1] for line in project.git("ls-remote", "--refs", "origin").splitlines())


def test_pr_pushes_only_the_runs_branch_and_sends_the_report(hosted):
    before = remote_refs(hosted)
    hosted.prd(1, 2, branchName="ralph/shop")
    hosted.git("tag", "-am", "Private", "v0")
    hosted.git("config", "push.followTags", "true")
    hosted.git("config", "remote.origin.push", "refs/*:refs/*")
    hosted.env["SHOP_TOKEN"] = "hunter2_hunter2"
    hosted.agent("write(task); complete(summary='Ask @sam. Fixes #12 with hunter2_hunter2')")
    ran = hosted.ralph("run", "--pr")

    assert ran.code == 0 and ran.out.endswith(f"Pull request: {ADDRESS}\n")
    assert remote_refs(hosted) == before | {"refs/heads/ralph/shop": hosted.git("rev-parse", "HEAD")}
    title = "--title=Story 1, and 1 more task"
    assert gh_arguments(hosted) == ["pr", "create", "--head=ralph/shop", title, "--body-file=-"]
    body = (hosted.outside / "gh-body").read_text()
    assert "**Complete, unverified.**" in body and "### S2: Story 2" in body
    assert not re.search("@sam|#12|hunter2", body)
    assert not hosted.processes()


def test_work_on_the_default_branch_goes_to_a_new_branch_and_unfinished_work_is_a_draft(hosted):
    before = remote_refs(hosted)
    hosted.prd(1, 2)
    result = hosted.ralph("run", 1, "--pr", "--json").json

    assert result["status"] == "limit" and "--draft" in gh_arguments(hosted)
    assert remote_refs(hosted) == before | {f"refs/heads/ralph/{result['runId']}": hosted.git("rev-parse", "HEAD")}


@pytest.mark.parametrize("broken", ["push", "gh"])
def test_a_failed_push_or_gh_leaves_the_result_as_it_was(hosted, broken):
    hosted.prd(1, branchName="ralph/shop")
    if broken == "push":
        hosted.hook("pre-push", "echo not today >&2; exit 1")
    fake_gh(hosted, "echo not today >&2; exit 1")
    ran = hosted.ralph("run", "--pr", "--json")

    assert ran.code == 0 and ran.json["status"] == hosted.ralph("status", "--json").json["status"] == "complete"
    assert re.search("No pull request was opened: .*not today", ran.json["message"])
    assert ("refs/heads/ralph/shop" in remote_refs(hosted)) == (broken == "gh")


def test_an_open_pull_request_gets_the_report_as_a_comment(hosted):
    hosted.prd(1, branchName="ralph/shop")
    fake_gh(hosted, f"""[ $2 = comment ] || {{ printf 'a pull request already exists:\\n{ADDRESS}' >&2; exit 1; }}""")
    assert f"Pull request: {ADDRESS}" in hosted.ralph("run", "--pr").out
    assert gh_arguments(hosted) == ["pr", "comment", ADDRESS, "--body-file=-"]


@pytest.mark.parametrize("body", ["blocked()", "sh('ralph stop --after-round'); work()"])
def test_nothing_is_pushed_without_a_commit_or_after_a_stop(hosted, body):
    before = remote_refs(hosted)
    hosted.prd(1, 2, branchName="ralph/shop")
    hosted.agent(body)
    assert "Nothing was pushed" in hosted.ralph("run", "--pr").out
    assert remote_refs(hosted) == before


def test_a_hanging_push_can_be_stopped(hosted):
    hosted.prd(1, branchName="ralph/shop")
    hosted.hook("pre-push", f"touch {hosted.outside}/reached; sleep 600")
    process = hosted.start("run", "--pr")
    hosted.wait_for_agent()
    process.terminate()
    ran = hosted.finish(process)
    assert ran.code == 0 and "it was stopped" in ran.out and not hosted.processes()


def test_pr_is_refused_before_any_round_where_it_cannot_work(hosted):
    hosted.prd(1)
    assert "add --commit" in hosted.ralph("loop", "Paint", "--pr").err
    hosted.git("remote", "remove", "origin")
    assert "needs a remote" in hosted.ralph("run", "--pr").err
    (hosted.bin / "gh").unlink()
    assert "needs `gh`" in hosted.ralph("run", "--pr").err
    assert not hosted.calls()
