"""A Python that wakeloop cannot be built for is refused in one line."""

import sys
import sysconfig

import pytest
from support import ROOT


def refusal(monkeypatch, platform, version, free_threaded):
    with monkeypatch.context() as patch:
        patch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": free_threaded}.get)
        patch.setattr(sys, "platform", platform)
        patch.setattr(sys, "version_info", version)
        try:
            exec((ROOT / "platforms/check_python.py").read_text("utf-8"), {})
        except SystemExit as error:
            return error.code
    return None


@pytest.mark.parametrize(
    ("platform", "refused", "oldest", "free_threaded"),
    [("darwin", 10, 11, False), ("win32", 12, 13, False), ("linux", 13, 14, True)],
)
def test_the_refusal_names_the_oldest_python_and_how_to_choose_it(
    monkeypatch, platform, refused, oldest, free_threaded
):
    (line,) = refusal(monkeypatch, platform, (3, refused), free_threaded).splitlines()
    assert f"needs Python 3.{oldest} or later" in line
    assert "make PYTHON=" in line
    assert refusal(monkeypatch, platform, (3, oldest), free_threaded) is None
