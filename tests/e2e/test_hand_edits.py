"""What a person does in Ralph's checkout between runs is saved before Ralph moves or removes it."""

import re
from pathlib import Path

import pytest

from tests.support.combinations import each_value_once


def saved_refs(project):
    return project.git("for-each-ref", "--format=%(refname)", "refs/ralph/saved").split()


def checkout_after_a_run(project, agent="work()"):
    project.prd(1, 2)
    project.agent(agent)
    project.ralph("run", "1", "--worktree", "--check", "touch output")
    return Path(project.calls()[0]["cwd"])


@each_value_once(
    pytest.mark.parametrize("command", [("gc",), ("run", "--worktree")]),
    pytest.mark.parametrize("where", ["file", "commit", "branch", "stash"]),
)
def test_a_fix_is_saved_and_named(project, command, where):
    checkout = checkout_after_a_run(project)
    (checkout / "S1.txt").write_text("By hand")
    steps = {"commit": ["commit -am Mend"], "branch": ["switch -c mine", "commit -am Mend", "checkout -"]}
    for step in (steps | {"stash": ["stash"]}).get(where, []):
        project.git("-C", checkout, *step.split())
    assert project.ralph("merge").code == 0
    project.write("S1.txt", "Later work")
    project.commit()
    ran = project.ralph(*command)

    [ref] = saved_refs(project)
    assert (ran.code, ref in ran.out + ran.err, project.git("show", f"{ref}:S1.txt")) == (0, True, "By hand")
    assert project.git("diff", "--name-only", f"{ref}^", ref) == "S1.txt"


def test_a_commit_on_top_of_unfinished_work_is_saved(project):
    checkout = checkout_after_a_run(project, "write('half', 'Half'); carry_on() if call == 1 else work()")
    (checkout / "README.md").write_text("By hand")
    project.git("-C", checkout, "commit", "-am", "Mend")
    assert project.ralph("run", "--worktree").code == 0

    [ref] = saved_refs(project)
    assert (project.git("show", f"{ref}:README.md"), project.git("show", "ralph/prd:half")) == ("By hand", "Half")


def test_gc_copies_a_private_file_and_keeps_it_out_of_git(project):
    checkout = checkout_after_a_run(project)
    for name in ("my.pem", "notes.md"):
        (checkout / name).write_text("By hand")
    said = project.ralph("gc").out

    [ref] = saved_refs(project)
    assert project.committed(ref) == {"notes.md"}
    assert Path(re.search(r"copy of its my.pem at (.*)\.", said)[1]).read_text() == "By hand"


def test_work_that_landed_and_was_squashed_is_not_taken_for_a_fix(project):
    checkout_after_a_run(project)
    project.git("merge", "--squash", "ralph/prd")
    project.commit()
    project.git("branch", "-D", "ralph/prd")
    assert (project.ralph("run", "--worktree").code, project.ralph("gc").code, saved_refs(project)) == (0, 0, [])
