from pathlib import Path

import pytest
from native.building import build_extension


@pytest.fixture(scope="session")
def probe(tmp_path_factory):
    return build_extension(Path(__file__).with_name("probe.c"), tmp_path_factory.mktemp("probe"))
