"""A wake takes the path that the architecture page gives, and every link leads somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from lacks import EMULATOR
from support import ROOT

DOCS = ROOT / "docs"
PAGE = (DOCS / "architecture.md").read_text(encoding="utf-8")
PROGRAM = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]


class Step(NamedTuple):
    number: str
    path: str
    function: str
    text: str
    state: str


STEP = r"^\| (\d+) \| \[.*?\]\((.*?)\) \| `([\w.]+)` \| ([^|]*) \| ([A-Z_]+, \d) \|$"
STEPS = [Step(*row) for row in re.findall(STEP, PAGE, re.M)]


def test_the_steps_of_a_wake_are_numbered_in_order():
    assert [int(step.number) for step in STEPS] == list(range(1, 17))


def test_each_step_links_to_the_file_that_defines_its_function():
    for step in STEPS:
        source = (DOCS / step.path).read_text(encoding="utf-8")
        owner, _, name = step.function.rpartition(".")
        if owner:
            source = re.search(rf"^cdef class {owner}\b.*\n(?:    .*\n|\n)+", source, re.M)[0]
        assert re.search(rf"^ *(cdef|static) [\w ]+ {name}\(", source, re.M), step


def test_each_vtable_has_its_slot_and_the_function_of_its_step_fills_it():
    rows = re.findall(r"^\| (\d+) \| \[`(wl_\w+)`\]\((.*?)\) \| `(\w+)` \|", PAGE, re.M)
    assert [row[0] for row in rows] == [step.number for step in STEPS if "vtable.**" in step.text]
    assert len(rows) == 3
    for number, vtable, header, slot in rows:
        declarations = (DOCS / header).read_text(encoding="utf-8")
        assert f"(*{slot})(" in re.search(rf"struct {vtable} {{[^}}]*", declarations)[0]
        step = STEPS[int(number) - 1]
        source = (DOCS / step.path).read_text(encoding="utf-8")
        assert re.search(rf"({vtable} .*|\.{slot} )= .*\b{step.function}\b", source), step


def test_the_trace_is_what_the_command_prints(tmp_path):
    def events(trace):
        trace = re.sub(r"descriptor \d+", "descriptor", trace)
        trace = re.sub(r" \(busy .*\)", "", trace)  # Only a slow machine's polls have this.
        return [line.split() for line in re.findall(r"^ +\d+\.\d+ (.*)", trace, re.M)]

    (tmp_path / "one_wake.py").write_text(PROGRAM, encoding="utf-8")
    command = [sys.executable, "-m", *re.search(r"`(wakeloop trace .*?)`", PAGE)[1].split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stdout) == (0, "b'hello'\n"), result.stderr
    shown = events(PAGE)
    assert shown[-1] == ["Task-1", "done", "Ready"]
    assert events(result.stderr)[: len(shown)] == shown


def symbol_of(step):
    """The C name of a step's function."""
    if not step.path.endswith(".pyx"):
        return step.function
    *scopes, name = [
        *Path(step.path.removeprefix("../src/")).with_suffix("").parts,
        *step.function.split("."),
    ]
    return "__pyx_f_" + "".join(f"{len(scope)}{scope}_" for scope in scopes) + name


def describe(word):
    header = (ROOT / "csrc/task_state.h").read_text(encoding="utf-8")
    bits = {name: 1 << int(shift) for name, shift in re.findall(r"WL_(\w+) = 1 << (\d)", header)}
    wakers, flags = divmod(word, bits.pop("ONE_WAKER"))
    return f"{' + '.join(name for name, bit in bits.items() if flags & bit)}, {wakers}"


# What takes the place of the program's `await`. gdb follows it from the one signal to the other.
MARKED_AWAIT = """
        import pathlib, signal
        cell = await wl.poll_fn(lambda cx: wl.Ready(int(cx.waker.data)))
        pathlib.Path("cell").write_text(str(cell))
        signal.raise_signal(signal.SIGTRAP)
        await stream.read(1024)
        signal.raise_signal(signal.SIGTRAP)
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gdb"), reason="needs gdb on Linux")
@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="gdb cannot run under a sanitizer")
@pytest.mark.skipif(bool(EMULATOR), reason="qemu lacks ptrace, which gdb needs")
def test_a_wake_takes_each_step_in_order_and_leaves_the_state_word_that_is_shown(tmp_path):
    program = PROGRAM.replace("        print(await stream.read(1024))\n", MARKED_AWAIT)
    functions = {symbol_of(step): step.function for step in STEPS}
    (tmp_path / "symbols").write_text(json.dumps(list(functions)))
    gdb = ["gdb", "-batch", "-nx", "-x", ROOT / "tests/scripts/follow_wake.py", "--args"]
    command = [*gdb, sys.executable, "-c", program]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert (tmp_path / "visits").exists(), result.stdout + result.stderr
    visits = json.loads((tmp_path / "visits").read_text())
    # gdb reads the word as a step begins, and the page gives it as the step before ends.
    names = [*(step.function for step in STEPS), None]
    expected = list(zip(names, ["RUNNING, 0", *(step.state for step in STEPS)], strict=True))
    seen = []
    for symbol, word, is_inlined in visits:
        visit = functions.get(symbol), describe(word)
        # The loop sleeps for the timer too. Inlined lines are mixed with the caller's.
        may_be_extra = is_inlined or visit[0] == "CurrentThread.sleep"
        if not may_be_extra or visit == expected[len(seen)]:
            seen.append(visit)
    assert seen == expected


PAGES = [*ROOT.glob("*.md"), *DOCS.glob("*.md"), ROOT / "exercises/README.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_each_link_of_a_page_leads_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path
