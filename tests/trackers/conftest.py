import pytest

from tests.support.forges.fixtures import forge, gitea, github  # noqa: F401


@pytest.fixture
def tracker(forge):  # noqa: F811
    with forge.tracker() as opened:
        yield opened
