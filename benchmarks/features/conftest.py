"""One run of pytest measures one loop, since importing wakeloop changes parts of asyncio."""

import gc
import platform

import pytest
from features.cases import FEATURES


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--loop", default="wakeloop", help="the package whose loop is measured")
    parser.addoption("--workers", type=int, default=0, help="run our own API on so many workers")
    parser.addoption("--context", action="store_true", help="set context variables first")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    options = metafunc.config.option
    cases = [
        pytest.param(feature, size, id=f"{feature.name}-{label}")
        for feature in FEATURES
        if feature.runs_on(options.loop, options.workers)
        for label, size in zip(("small", "large"), feature.sizes, strict=True)
    ]
    metafunc.parametrize(("feature", "size"), cases)


def pytest_runtest_setup() -> None:
    """The collector stays on, but no case pays for pytest's objects or for another's garbage."""
    gc.collect()
    gc.freeze()


def pytest_benchmark_generate_machine_info() -> dict[str, str]:
    """The default takes over a second to describe the processor."""
    return {"python_version": platform.python_version(), "machine": platform.machine()}
