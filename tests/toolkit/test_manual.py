"""The programs in docs/toolkit.md run, and print what they should."""

import re

from support import ROOT, run_script


def test_the_programs_in_the_manual_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/toolkit.md").read_text(), re.S)
    printed = [run_script(block, "-W", "error") for block in blocks if "wl.run(" in block]
    assert printed == ["0\n1\n2\n", "b'hello'\n", "b'through a pipe'\n"]
