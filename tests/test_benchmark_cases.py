"""The suite in benchmarks/features covers every public name, and its cases run, untimed."""

import inspect
import operator
import os
import sys
import threading
from pathlib import Path

import pytest
from lacks import needs

import wakeloop

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))

from features.cases import FEATURES, NO_CASE
from features.harness import VARIABLES, Feature, Kind
from runtimes import NATIVE

PUBLIC = {name: getattr(wakeloop, name) for name in wakeloop.__all__} | {
    f"net.{name}": getattr(wakeloop.net, name) for name in wakeloop.net.__all__
}
BORROWED_ON_WINDOWS = {"EventLoop.create_pipe_connection", "EventLoop.start_serving_pipe"}


def own_methods(kind):
    """Those that wakeloop implements, and that `kind` does not inherit from a public class."""
    public_bases = [base for base in kind.__mro__[1:] if base in PUBLIC.values()]
    inherited = {each for base in public_bases for each in base.__mro__}
    return {
        name
        for base in kind.__mro__
        if base.__module__.startswith("wakeloop.") and base not in inherited
        for name in vars(base)
        if not name.startswith("_") and callable(getattr(kind, name))
    }


def public_names():
    classes = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}
    methods = {f"{name}.{each}" for name, kind in classes.items() for each in own_methods(kind)}
    return (set(PUBLIC) | methods) - BORROWED_ON_WINDOWS


def spelled_out(texts):
    names = set()
    for word in " ".join(texts).split():
        if not word.startswith("."):
            owner = word
        names.add(owner + word if word.startswith(".") else word)
    return names


COVERED = spelled_out(feature.covers for feature in FEATURES)
EXCUSED = spelled_out(NO_CASE.values())


def test_the_public_names_include_methods_of_the_toolkit_and_those_that_the_loop_implements():
    names = public_names()
    assert {"net.serve", "Lock.try_acquire", "net.Stream.read", "EventLoop.call_soon"} <= names
    assert not {"EventLoop.set_debug", "net.TcpStream.read"} & names


def test_every_public_name_has_a_case_or_a_stated_reason():
    assert public_names() - COVERED - EXCUSED == set(), "add these to benchmarks/features/cases.py"


def test_no_name_has_both_a_case_and_a_reason_or_has_gone():
    assert not COVERED & EXCUSED
    for name in COVERED | EXCUSED:
        if not name.startswith("EventLoopPolicy"):  # Python 3.16 has no policies.
            operator.attrgetter(name)(wakeloop)


def test_every_feature_has_a_name_of_its_own_and_two_sizes():
    names = [feature.name for feature in FEATURES]
    assert len(set(names)) == len(names)
    for feature in FEATURES:
        small, large = feature.sizes
        assert small < large and feature.beside in ["", *names]


@needs(os.name == "posix", "signals, Unix-domain sockets and echo program")
@pytest.mark.parametrize(
    ("feature", "loop", "workers"),
    [
        pytest.param(feature, loop, workers, id=f"{feature.name}-{loop}-{workers}")
        for feature in FEATURES
        for loop, workers in [("asyncio", 0), ("wakeloop", 0), ("wakeloop", 2)]
        if feature.runs_on(loop, workers)
    ],
)
def test_a_small_case_does_its_work(feature, loop, workers):
    operations = []
    feature.run(loop, feature.sizes[0], lambda repeat: operations.append(repeat(1)), workers)
    assert len(operations) == 1 and operations[0] > 0


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_runs_with_the_variables_and_on_the_workers_that_were_asked_for(workers):
    seen = []

    async def batch():
        seen.append((VARIABLES[0].get(None), threading.current_thread() is caller))
        return 1

    async def job(trial, size):
        assert trial.runtime == NATIVE
        return await trial.time(batch)

    caller, feature = threading.current_thread(), Feature("probe", Kind.NATIVE, job, (1, 2), "")
    feature.run("wakeloop", 1, lambda repeat: repeat(2), workers, with_variables=True)
    assert seen == [("variable_0", workers == 0)] * 2
