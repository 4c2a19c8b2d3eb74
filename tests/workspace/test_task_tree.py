"""The task's tree, state by state: whose each change is, and what the next process finds."""

import contextlib
import math

import pytest

from ralph.errors import Halt
from ralph.log import NO_LOG
from ralph.process.commands import CommandRunner
from ralph.process.runner import Runner
from ralph.report import Report
from ralph.store.keys import Committing
from ralph.task import Task
from ralph.workspace.around_agent import agent_running
from ralph.workspace.around_checks import checks_running
from ralph.workspace.checkpoint import HandedOver, ReadOnly, Suspended, Working
from ralph.workspace.commit import Committer, NotCommitted
from ralph.workspace.git import Git
from ralph.workspace.recovery import recover_task
from ralph.workspace.saved_work import reapply_work, set_aside
from ralph.workspace.task_tree import TaskTree

FIRST, SECOND = Task("S1", "key-1", "First"), Task("S2", "key-2", "Second")
DONE = Report("complete", "Done.", ("looked",))


@pytest.fixture
def open_tree(project, state):
    """Opens the tree as a new process would, knowing only what is stored."""
    return lambda: TaskTree(Git(project.path, "run"), project.path, state)


@pytest.fixture
def tree(project, open_tree):
    """A tree in which the user has a staged and an untracked file, and the first task has written `work`."""
    project.write("staged", "mine\n")
    project.git("add", "staged")
    project.write("untracked", "mine\n")
    opened = open_tree()
    opened.begin_task(FIRST, NO_LOG)
    with agent(opened):
        project.write("work")
    return opened


def agent(tree, *, read_only=False):
    return agent_running(tree, dict, NO_LOG.warn, NO_LOG, read_only=read_only)


def commit(tree):
    with contextlib.closing(Runner("run")) as runner:
        return Committer(tree, CommandRunner(runner, 60, {}, None), "feat: S1", NO_LOG, hooks=True).commit([])


def test_the_work_is_what_changed_since_the_task_began(tree):
    assert (set(tree.candidate.changes), set(tree.checkpoint.user_changes)) == ({"work"}, {"staged", "untracked"})


def test_what_changes_in_a_pause_is_the_users_except_in_the_tasks_files(project, tree, open_tree):
    tree.suspend_task()
    project.write("later")
    project.write("work", "x\nimproved\n")
    tree = open_tree()
    tree.begin_task(FIRST, NO_LOG)
    assert set(tree.candidate.changes) == {"work"}
    assert project.git("cat-file", "blob", tree.candidate.changes["work"].new.split()[1]) == "x\nimproved"


def test_a_commit_in_a_pause_becomes_the_base(project, tree):
    tree.suspend_task()
    project.git("commit", "-m", "Mine")
    tree.begin_task(FIRST, NO_LOG)
    assert (tree.candidate.base, set(tree.candidate.changes)) == (project.git("rev-parse", "HEAD"), {"work"})


def test_what_checks_write_is_not_work(project, tree):
    with checks_running(tree, NO_LOG):
        project.write("coverage.xml")
    assert set(tree.candidate.changes) == {"work"}


def test_an_agents_commit_is_folded_and_the_users_index_is_given_back(project, tree):
    with agent(tree):
        project.commit("The agent's own")
    assert set(tree.candidate.changes) == {"work"}
    assert project.dirty() == {"A  staged", "?? untracked", "?? work"}


def test_files_of_the_user_that_an_agent_discards_come_back(project, tree):
    with agent(tree):
        project.git("stash", "--include-untracked", "--", "staged", "untracked")
    assert (project.read("staged"), project.read("untracked")) == ("mine\n", "mine\n")
    assert set(tree.candidate.changes) == {"work"}


def test_what_a_read_only_agent_changes_is_undone(project, tree):
    with agent(tree, read_only=True):
        assert isinstance(tree.checkpoint.state, ReadOnly)
        project.write("work", "spoiled\n")
    assert (project.read("work"), tree.checkpoint.state) == ("x\n", Working())


def test_a_commit_holds_just_the_work_and_ends_the_task(project, tree, open_tree):
    assert commit(tree).commit == project.git("rev-parse", "HEAD")
    assert (project.committed(), project.dirty()) == ({"work"}, {"A  staged", "?? untracked"})
    assert (tree.task_key, open_tree().task_key) == (None, None)


def test_a_rejected_commit_leaves_the_task_working(project, tree):
    project.hook("pre-commit", "echo no; exit 1")
    assert commit(tree) == NotCommitted("no\n", rewritten=False, approved_message=None)
    assert (tree.checkpoint.state, project.dirty()) == (Working(), {"A  staged", "?? untracked", "?? work"})


def test_another_task_cannot_begin_until_the_first_is_set_aside(project, tree, state):
    with pytest.raises(Halt, match="could not be put away"):
        tree.begin_task(SECOND, NO_LOG)
    tree.set_done_report(DONE)
    assert set_aside(tree, state, NO_LOG, reapply_later=True)
    assert not project.has("work")
    tree.begin_task(FIRST, NO_LOG)
    assert reapply_work(tree, state, NO_LOG) is None
    assert (set(tree.candidate.changes), tree.candidate.done_report) == ({"work"}, DONE)


@pytest.mark.parametrize("entered", [Working(), Suspended({}), ReadOnly({}), Committing("feat: S1", hooked=True)])
def test_each_state_is_stored(tree, open_tree, entered):
    tree.set_state(entered)
    assert open_tree().checkpoint == tree.checkpoint


def test_work_that_is_handed_over_is_stored_only_by_its_new_holder(tree, open_tree):
    tree.set_state(HandedOver())
    assert open_tree().task_key is None


@pytest.mark.parametrize("last_alive", [0, math.inf], ids=["git finished after Ralph died", "git died with Ralph"])
def test_recovery_stages_again_what_was_unstaged_for_the_commit(project, tree, open_tree, last_alive):
    tree.set_state(Committing("feat: S1", hooked=False))
    project.git("reset", "--quiet")
    recover_task(tree := open_tree(), last_alive, NO_LOG)
    assert (type(tree.checkpoint.state), project.dirty()) == (Suspended, {"A  staged", "?? untracked", "?? work"})


def test_recovery_ends_a_task_whose_commit_was_made(project, tree, open_tree):
    tree.set_state(Committing("feat: S1", hooked=False))
    project.git("reset", "--quiet")
    project.git("add", "work")
    project.git("commit", "-m", "feat: S1")
    recover_task(tree := open_tree(), math.inf, NO_LOG)
    assert (tree.task_key, project.dirty()) == (None, {"A  staged", "?? untracked"})


@pytest.mark.parametrize(("autocrlf", "copied"), [("off", False), ("yes", True)])
def test_files_are_copied_only_where_git_would_write_them_differently(project, open_tree, autocrlf, copied):
    project.git("config", "core.autocrlf", autocrlf)
    (opened := open_tree()).begin_task(FIRST, NO_LOG)
    with agent(opened):
        assert any((project.base / "state").glob("trees/*/copies/*")) == copied
