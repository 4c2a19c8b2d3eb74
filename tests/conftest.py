import pytest
from hypothesis import settings

from tests.support.inherited import reset_inherited_state
from tests.support.project import Project

reset_inherited_state()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def folder(tmp_path):
    """A project that is no git repository."""
    made = Project(tmp_path.resolve())
    made.configure()
    yield made
    made.end_processes()


@pytest.fixture
def project(folder):
    """A git repository with one commit."""
    folder.git("init", "-q", "-b", "trunk")
    folder.write("README.md", "A project.\n")
    folder.commit("Start")
    return folder
