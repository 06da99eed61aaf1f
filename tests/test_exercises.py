"""Each exercise fails for the reason that it is about, and passes with its solution."""

import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT

EXERCISES = ROOT / "exercises"
README = (EXERCISES / "README.md").read_text(encoding="utf-8")
FIRST_FAILURES = {
    "ex1_latch.py": "open() must wake the task that was told PENDING",
    "ex2_lost_wakeup.py": "lost if send() runs just before `self.waker.register(cx.waker)`",
    "ex3_driver.py": "NotImplementedError: write Awaitable.__await__",
    "ex4_join.py": "only the child that was woken needs a poll",
    "ex5_state_word.py": "NotImplementedError: write wake_by_ref",
    "ex6_uncancellable.py": "a request must not end the work\n    got:      'cancelled at 1'",
}


@pytest.fixture
def folder(tmp_path):
    """The exercises, with no solution that a test could import by mistake."""
    ignore = shutil.ignore_patterns("solutions", "__pycache__")
    copy = shutil.copyfile  # The default calls CopyFile2, which Wine lacks.
    return shutil.copytree(EXERCISES, tmp_path / "exercises", ignore=ignore, copy_function=copy)


def command_for(name):
    return re.search(r"Test it with: (.*)", (EXERCISES / name).read_text(encoding="utf-8"))[1]


def run_test_of(name, folder):
    command = [sys.executable, "-X", "dev", "-W", "error", *command_for(name).split()[1:]]
    return subprocess.run(command, cwd=folder.parent, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize("name", FIRST_FAILURES)
def test_an_unsolved_exercise_fails_for_its_own_reason(name, folder):
    result = run_test_of(name, folder)
    assert result.returncode == 1
    assert FIRST_FAILURES[name] in result.stderr


@pytest.mark.parametrize("name", FIRST_FAILURES)
def test_a_solution_passes_without_a_warning(name, folder):
    shutil.copy(EXERCISES / "solutions" / name, folder)
    result = run_test_of(name, folder)
    assert re.fullmatch(r"\.+\n-+\nRan \d+ tests in \S+\n\nOK\n", result.stderr), result.stderr


def test_the_second_lost_wakeup_is_found_once_the_first_is_fixed(folder):
    name = "ex2_lost_wakeup.py"
    exercise, solution = (
        (each / name).read_text(encoding="utf-8") for each in (EXERCISES, EXERCISES / "solutions")
    )
    half = exercise.partition("def poll")[0] + "def poll" + solution.partition("def poll")[2]
    (folder / name).write_text(half, encoding="utf-8")
    assert "poll() runs just before `self.value = value`" in run_test_of(name, folder).stderr


def test_every_exercise_is_listed_here_in_the_readme_and_in_the_tutorial():
    names = sorted(path.name for path in EXERCISES.glob("ex*.py"))
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    assert names == list(FIRST_FAILURES) == re.findall(r"^\| \[`(.*?)`", README, re.M)
    assert command_for(names[0]) in README
    for name, section in re.findall(r"^\| \[`(.*?)`.*? \| (\d+) \|", README, re.M):
        before_link = tutorial[: tutorial.index(f"../exercises/{name}")]
        assert re.findall(r"^## (\d+)\.", before_link, re.M)[-1] == section
