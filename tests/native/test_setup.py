import subprocess
import sys

import pytest
from support import ROOT


def test_building_on_windows_before_python_3_13_stops_with_a_plain_message():
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    # The build tools are imported first, since they would look for Windows's own modules.
    source = (
        "import runpy, sys, setuptools.command.build_ext; from Cython.Build import cythonize; "
        "import sysconfig; sysconfig.get_config_vars(); "
        "sys.platform, sys.version_info = 'win32', (3, 12); "
        "runpy.run_path('setup.py', run_name='__main__')"
    )
    command = [sys.executable, "-c", source]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("wakeloop needs Python 3.13 or later on Windows")
