import shutil
import subprocess
import sys

import pytest
from support import ROOT


def test_building_on_windows_stops_with_a_plain_message(tmp_path):
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    shutil.copy(ROOT / "setup.py", tmp_path)
    # The build tools are imported first, since they would look for Windows's own modules.
    source = (
        "import runpy, sys, setuptools.command.build_ext; from Cython.Build import cythonize; "
        "sys.platform = 'win32'; runpy.run_path('setup.py')"
    )
    command = [sys.executable, "-c", source]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == "wakeloop does not support Windows. Use Linux, macOS or WSL.\n"
