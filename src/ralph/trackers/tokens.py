"""Keeping trackers' tokens from agents and checks."""

import os
from collections.abc import Iterable

from ralph.util.masking import withhold

_USUAL_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITEA_TOKEN")


def withhold_tokens(further_variables: Iterable[str] = ()) -> None:
    for name in (*_USUAL_VARIABLES, *further_variables):
        if name in os.environ:
            withhold(name, os.environ[name])
