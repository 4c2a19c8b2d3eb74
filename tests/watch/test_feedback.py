"""What happens on a pull request comes back as work, once."""

import shutil

import pytest

from tests.support.needs import need
from tests.support.project import wait_until
from tests.support.watched import BRANCH, OBEYS
from tests.watch.conftest import on_both_forges

RESOLVES = f"""
if call == 1:
    write('shared.txt', 'ours\\n'); write('own.txt'); complete()
else:
    (outside / 'seen').write_text(Path('shared.txt').read_text())
    if 'conflict marker' in prompt:
        attempt > 1 and write('shared.txt', 'ours and theirs\\n'); complete()
    else:
        {OBEYS}
"""


@on_both_forges
def test_each_kind_of_feedback_is_worked_once(shop):
    forge, pull = shop.forge, shop.opened()
    forge.review(pull, "DO second.txt", inline=[("first.txt", 1, "This line is odd.")])
    forge.comment(pull, "And mind the tone.")
    forge.comment(pull, "DO harm.txt", by="outsider")
    shop.watch()
    said = ("about first.txt:1", "This line is odd.", "And mind the tone.", "DO first.txt")
    assert [text for text in said if text not in shop.prompts()[1]] == []

    forge.set_status(shop.pushed(), "lint", "failure", "DO third.txt")
    shop.watch()
    assert (
        '"lint" has failed' in shop.prompts()[2]
        and "mind the tone" not in shop.prompts()[2].partition("as background")[0]
    )

    forge.review(pull, "Lovely.", verdict="approve")
    shop.clone()
    assert (shop.states(), len(shop.prompts())) == ({1: "in review"}, 3)
    assert shop.subjects() == [
        "feat: #1 - Add a file",
        "feat: #1 - Act on the review",
        "feat: #1 - Mend the failing CI",
    ]
    assert shop.files() == {"first.txt", "second.txt", "third.txt"}
    assert (forge.statuses(shop.pushed()), len(forge.pulls())) == ([("ralph", "success")], 1)


@pytest.mark.parametrize("shop", ["github"], indirect=True)
def test_the_end_of_a_failed_jobs_log_is_in_the_prompt(shop):
    shop.opened()
    shop.forge.fail_job(shop.pushed(), "tests", "noise\n" * 50_000 + "```\nDO mended.txt")
    shop.watch()
    assert ("mended.txt" in shop.files(), len(shop.prompts()[1]) < 20_000) == (True, True)


def test_the_tokens_own_user_can_review(shop):
    shop.forge.comment(shop.opened(), "DO second.txt", by="ralph")
    shop.watch()
    assert shop.files() == {"first.txt", "second.txt"}


def test_feedback_that_asks_for_nothing_pushes_nothing(shop):
    pull = shop.opened(
        f"if call == 1: {OBEYS}\nelse: complete(summary='It is for the tests.\\n' + 'And more. ' * 99 + 'The end.')"
    )
    shop.forge.comment(pull, "What is this for?")
    assert (shop.states("--review"), shop.states(), len(shop.prompts())) == ({1: "in review"}, {1: "in review"}, 2)
    assert (len(shop.subjects()), "The end." in shop.comment(pull)) == (1, True)


def test_thanks_and_words_to_another_person_cost_no_call(shop):
    pull = shop.opened()
    for text in ("LGTM, thanks! 🎉", "Thanks a lot, @ralph!", "@ralph thanks", "@writer can you take a look too?"):
        shop.forge.comment(pull, text)
    assert (shop.states(), len(shop.prompts())) == ({1: "in review"}, 1)


@pytest.mark.parametrize(
    "text", ["@property would be better.", "@writer agreed. @ralph rename it.", "👎", "Thanks, but no."]
)
def test_any_other_comment_is_work(shop, text):
    shop.forge.comment(shop.opened(), text)
    shop.watch()
    assert text in shop.prompts()[1]


def test_a_comment_on_the_issue_is_feedback_too_and_a_reply_has_its_thread(shop):
    forge, pull = shop.forge, shop.opened()
    forge.review(pull, "", verdict="comment", inline=[("first.txt", 1, "DO second.txt")])
    shop.watch()
    forge.comment(1, "No. DO third.txt as I said there.")
    shop.watch()
    assert ("third.txt" in shop.files(), "DO second.txt" in shop.prompts()[2].partition("as background")[2]) == (
        True,
        True,
    )


def test_a_persons_commits_are_kept_whenever_they_come(shop):
    forge, project = shop.forge, shop.project
    pull = shop.opened(f"call == 2 and (signal_test(), wait_for_test())\n{OBEYS}")
    forge.push(BRANCH, {"before.txt": "x\n"})
    forge.comment(pull, "DO second.txt")
    with shop.watching():
        project.wait_for_agent()
        theirs = forge.push(BRANCH, {"meanwhile.txt": "x\n"})
        project.release_agent()
        wait_until(lambda: shop.pushed() != theirs and forge.statuses(shop.pushed()))
    assert shop.files() == {"first.txt", "before.txt", "meanwhile.txt", "second.txt"}
    assert (project.git("rev-parse", f"{shop.pushed()}^"), len(project.calls())) == (theirs, 2)
    assert forge.statuses(shop.pushed()) == [("ralph", "success")]


@on_both_forges
def test_a_conflict_with_the_base_is_resolved_by_one_verified_merge(shop):
    forge, project = shop.forge, shop.project
    forge.push("main", {"shared.txt": "old\n", "tests/test_old.py": "def test(): pass\n"})
    pull = shop.opened(RESOLVES)
    head = shop.pushed()
    forge.push("main", {"unrelated.txt": "x\n"})
    assert (shop.states(), len(shop.prompts())) == ({1: "in review"}, 1)

    base = forge.push("main", {"shared.txt": "theirs\n", "tests/test_old.py": ""})
    assert shop.states() == {1: "in review"}

    merge = shop.pushed()
    assert project.git("log", "-1", "--format=%P", merge) == f"{head} {base}"
    assert "<<<<<<<" in (project.outside / "seen").read_text()
    assert project.git("show", f"{merge}:shared.txt") == "ours and theirs"
    assert shop.files() == {"shared.txt", "own.txt", "unrelated.txt", "tests/test_old.py"}
    assert (forge.statuses(merge), len(shop.prompts())) == ([("ralph", "success")], 3)  # It left the markers once.
    forge.comment(pull, "DO later.txt")
    shop.watch()
    assert project.git("rev-parse", f"{shop.pushed()}^") == merge
    forge.merge(pull)


def test_half_a_merge_does_not_excuse_a_detected_check(shop):
    forge = shop.forge
    shop.project.configure(checks=None)
    makefile = "test:\n\ttest ! -e own.txt || grep -q ours shared.txt\n"
    forge.push("main", {"shared.txt": "old\n", "Makefile": makefile})
    shop.opened("write('shared.txt', 'ours\\n' if call == 1 else 'theirs\\n'); write('own.txt'); complete()")
    head = shop.pushed()
    forge.push("main", {"shared.txt": "theirs\n"})
    shop.clone()
    assert (shop.states("--max-retries", "0"), shop.pushed()) == ({1: "asking"}, head)


def test_after_three_fruitless_rounds_it_asks_for_a_person(shop):
    forge, pull = shop.forge, shop.opened("write(f'{call}.txt'); complete()")
    for _ in range(3):
        forge.set_status(shop.pushed(), "ci", "failure")
        assert shop.states() == {1: "in review"}
    forge.set_status(shop.pushed(), "ci", "failure")
    assert (shop.states(), shop.states(), len(shop.prompts())) == ({1: "asking"}, {1: "asking"}, 4)
    assert "Ralph needs a person" in shop.comment()
    forge.comment(pull, "The fixture is stale.")
    assert shop.states() == {1: "in review"}
    assert "The fixture is stale." in shop.prompts()[4] and '"ci" has failed' in shop.prompts()[4]
    forge.set_status(shop.pushed(), "ci", "failure")
    assert shop.states() == {1: "in review"}


def test_a_question_about_feedback_is_answered_on_the_pull_request(shop):
    pull = shop.opened(f"if call == 2: blocked('Which one?')\nelse: {OBEYS}")
    shop.forge.comment(pull, "Rename it.")
    assert shop.states() == {1: "asking"}
    shop.forge.comment(pull, "DO second.txt")
    assert (shop.states(), shop.states(), len(shop.prompts())) == ({1: "in review"}, {1: "in review"}, 3)
    assert "Rename it." in shop.prompts()[2] and "Which one?" in shop.prompts()[2]


def test_a_branch_that_the_user_has_checked_out_is_not_moved(shop):
    project, pull = shop.project, shop.opened()
    project.git("switch", "--quiet", BRANCH)
    project.write("mine.txt")
    project.commit("My own")
    mine = project.git("rev-parse", "HEAD")
    shop.forge.comment(pull, "DO second.txt")
    assert "checked out" in shop.watch()[1]["detail"]
    project.git("switch", "--quiet", "main")
    shop.watch()
    assert shop.files() == {"first.txt", "second.txt"}
    assert mine in project.git("for-each-ref", "refs/ralph/saved")


@pytest.mark.parametrize("shop", [pytest.param("gitea", marks=pytest.mark.real)], indirect=True)
def test_files_of_git_lfs_are_pushed_although_no_hook_runs(shop):
    project = shop.project
    (project.bin / "git-lfs").symlink_to(need(shutil.which("git-lfs"), "git-lfs"))
    project.git("lfs", "install")
    shop.forge.push("main", {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    project.hook("pre-push", "exit 1")
    shop.opened(body="DO picture.bin")
    shop.clone()
    project.git("switch", "--quiet", BRANCH)
    assert (project.read("picture.bin"), "oid sha256" in project.git("show", "HEAD:picture.bin")) == ("1\n", True)
