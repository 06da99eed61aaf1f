from pathlib import Path

import pytest
from building import build_extension, import_extension
from lacks import EMULATOR, needs_c_compiler
from support import ROOT


@pytest.fixture(scope="session")
def probe(tmp_path_factory):
    if EMULATOR == "wine":  # No compiler runs there, so platforms/windows.sh has built it.
        return import_extension(ROOT / "build/for-windows/probe.pyd")
    if needs_c_compiler.args[0]:
        pytest.skip(needs_c_compiler.kwargs["reason"])
    return build_extension(Path(__file__).with_name("probe.c"), tmp_path_factory.mktemp("probe"))
