import os

import pytest

from tests.support.forges.fixtures import gitea, github  # noqa: F401
from tests.support.watched import Shop

on_both_forges = pytest.mark.parametrize(
    "shop", [pytest.param("gitea", marks=pytest.mark.real), "github"], indirect=True
)


@pytest.fixture
def shop(folder, request):
    """On the stand-in for GitHub, which is quicker, unless the test or WATCH_FORGE names Gitea."""
    return Shop(folder, request.getfixturevalue(getattr(request, "param", os.environ.get("WATCH_FORGE", "github"))))
