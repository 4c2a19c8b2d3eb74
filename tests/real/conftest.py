import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from tests.real import programs
from tests.real.bench import Bench
from tests.real.model import ScriptedModel
from tests.real.network import loopback_only


@pytest.fixture
def own_retries() -> bool:
    """Whether the programs retry a failed request by themselves. Parametrize it to turn that off."""
    return True


@pytest.fixture
def bench(tmp_path: Path, own_retries: bool) -> Iterator[Bench]:
    if missing := programs.missing():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"Not installed: {', '.join(missing)}. With Node present, `make test` installs them.")
    with loopback_only() as network, closing(ScriptedModel(network.listener)) as model:
        yield Bench(tmp_path, network, model, own_retries=own_retries)
    assert not model.faults
