"""Secrets are masked in what is stored or shown, and not in an agent's work."""

import json

import pytest

TOKEN = "tok-4f9a8b7c6d"


@pytest.fixture(autouse=True)
def secrets(project):
    project.env |= {"POSTGRES_PASSWORD": "postgres", "SHOP_TOKEN": TOKEN}


def stored_in_home(project):
    return b"".join(file.read_bytes() for file in (project.base / "state").rglob("*") if file.is_file())


def test_a_prd_keeps_a_word_that_is_also_a_password(project):
    story = {"id": "US-1", "title": "Move to postgresql", "acceptanceCriteria": ["postgres starts"]}
    project.agent(f"emit({{'project': 'shop', 'userStories': [{story}]}})")
    assert project.ralph("prd", "A new database").code == 0
    assert story.items() <= json.loads(project.read("prd.json"))["userStories"][0].items()


def test_a_secret_that_is_a_word_of_the_stream_does_not_break_it(project):
    project.prd(1)
    project.env |= {"A_TOKEN": "complete", "B_TOKEN": "is_error"}
    project.fake_claude("""
        write("made")
        emit({"type": "result", "result": json.dumps({"status": "complete", "summary": "s", "evidence": ["e"]})})
    """)
    assert (project.ralph("run").code, project.passes()) == (0, {"S1": True})


def test_a_report_is_masked_wherever_it_goes_but_its_subtasks_keep_their_words(project):
    project.prd(1)
    project.agent("""
        said = os.environ["SHOP_TOKEN"]
        if call == 1:
            carry_on(summary=said, subtasks=[{"title": "Install postgresql"}, {"title": "Use it", "description": said}])
        else:
            write(f"{call}.txt"); complete(summary=said, learnings=[said], concerns=[said], evidence=[said])
    """)
    ran = project.ralph("run", "--json")
    assert (ran.code, "Install postgresql" in project.read("prd.json")) == (0, True)
    assert TOKEN not in ran.out + ran.err + project.git("log", "--patch")
    assert TOKEN.encode() not in stored_in_home(project)


def test_a_plan_keeps_ordinary_words_and_no_token(project):
    project.agent("""
        if phase == "implement":
            work()
        else:
            print(f"Start postgresql with {os.environ['SHOP_TOKEN']}.\\nREADY_FOR_NEXT_TASK")
    """)
    assert project.ralph("do", "A new database", "--full").code == 0
    assert "Start postgresql with [secret:SHOP_TOKEN]." in project.calls()[-1]["prompt"]
    assert TOKEN not in project.git("log", "--patch")


@pytest.mark.parametrize("flags", [[], ["--worktree", "--parallel", 2]], ids=str)
def test_a_secret_in_the_command_of_a_failing_check_is_stored_nowhere(project, flags):
    project.prd(1, 2)
    project.agent("work()")
    assert project.ralph("run", "--max-retries", 1, "--check", f"A={TOKEN} test ! -e S1.txt", *flags).code == 4
    assert TOKEN.encode() not in stored_in_home(project)
