"""What get_include() holds, and the version check."""

import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from building import build_extension
from lacks import needs_c_compiler
from support import ROOT

import wakeloop as wl

INCLUDE = Path(wl.get_include())


def test_the_installed_waker_header_is_the_one_that_the_core_is_built_with():
    assert (INCLUDE / "wakeloop.h").read_text() == (ROOT / "csrc/wakeloop.h").read_text()


@needs_c_compiler
def test_the_waker_header_is_standard_c_that_needs_no_python():
    compiler = shlex.split(sysconfig.get_config_var("CC"))
    options = ["-std=c99", "-pedantic-errors", "-fsyntax-only", "-I", INCLUDE, "-xc", "-"]
    source = "#include <wakeloop.h>\nvoid finish(wl_waker waker) { wl_waker_wake(&waker); }\n"
    result = subprocess.run([*compiler, *options], input=source, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@needs_c_compiler
def test_a_module_built_for_another_version_fails_to_import_naming_both(tmp_path):
    include = shutil.copytree(INCLUDE, tmp_path / "include")
    header = include / "wakeloop_api.h"
    ours = re.search(r"#define WL_API_VERSION (\d+)", header.read_text())
    header.write_text(header.read_text().replace(ours[0], "#define WL_API_VERSION 977"))
    with pytest.raises(ImportError, match=rf"built for version 977 .* has version {ours[1]}:"):
        build_extension(Path(__file__).with_name("probe.c"), tmp_path, include)
