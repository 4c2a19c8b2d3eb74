import os

import pytest


def need(present, what):
    """CI installs everything, so there a missing program is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs {what}.")
    return present
