import gc
import os
import shutil
from unittest import mock

import pytest
from hypothesis import settings

from ralph.store.database import Database
from ralph.store.tree_store import TreeStore
from tests.support.inherited import reset_inherited_state
from tests.support.project import Project

reset_inherited_state()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # The collected tests live to the end, so looking through them for garbage only takes time.


def pytest_xdist_auto_num_workers():
    """Two more than there are cores, since many tests spend their time waiting."""
    return len(os.sched_getaffinity(0)) + 2 if hasattr(os, "sched_getaffinity") else None


@pytest.fixture
def folder(tmp_path):
    """A project that is no git repository."""
    made = Project(tmp_path.resolve())
    made.configure()
    yield made
    made.end_processes()


@pytest.fixture(scope="session")
def first_commit(tmp_path_factory):
    """A repository to copy, which is quicker than making each with git."""
    made = Project(tmp_path_factory.mktemp("repository"))
    made.git("init", "-q", "-b", "trunk", "--template=")
    for name in ("hooks", "info"):
        (made.path / ".git" / name).mkdir()
    made.write("README.md", "A project.\n")
    made.commit("Start")
    return made.path


@pytest.fixture
def project(folder, first_commit):
    """A git repository with one commit."""
    shutil.copytree(first_commit, folder.path, dirs_exist_ok=True)
    return folder


@pytest.fixture
def state(project):
    """The project's stored state, with this process in the project's environment, for tests that call Ralph directly."""
    with mock.patch.dict(os.environ, project.env, clear=True), Database() as database:
        yield TreeStore(database, project.path)
