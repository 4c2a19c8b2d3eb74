import pytest

from tests.jobs.support import Jobs


@pytest.fixture
def jobs(folder):
    return Jobs(folder)
