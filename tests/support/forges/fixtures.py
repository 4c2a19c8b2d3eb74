"""Import `gitea`, `github` and `forge` into a conftest.py. Each gives a new repository."""

import contextlib
import functools
import tempfile
from pathlib import Path

import pytest

from tests.support.forges.gitea import GiteaRepository
from tests.support.forges.gitea_server import GiteaServer, gitea_program
from tests.support.forges.github import GitHubRepository
from tests.support.forges.github_description import DESCRIPTION
from tests.support.needs import need


@functools.cache
def _gitea_server(config):
    """One for each process. A session's fixture would start one for each conftest.py that imports it."""
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True))
    return stack.enter_context(GiteaServer(Path(folder)).running())


@pytest.fixture
def gitea(pytestconfig):
    need(gitea_program(), "Gitea, which .ci/run installs")
    return GiteaRepository(_gitea_server(pytestconfig))


@pytest.fixture
def github(tmp_path_factory):
    need(DESCRIPTION.exists(), "GitHub's description of its API, which `make tools` installs")
    with GitHubRepository(tmp_path_factory.mktemp("github")).running() as repository:
        yield repository
    assert not repository.server.violations


@pytest.fixture(params=[pytest.param("gitea", marks=pytest.mark.real), "github"])
def forge(request):
    return request.getfixturevalue(request.param)
