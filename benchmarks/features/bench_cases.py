"""Times each case with pytest-benchmark. run.py runs this once for each loop."""

import math
import sys
import time
from typing import Any

import pytest
from features.harness import Feature, Repeat

SECONDS_FOR_A_ROUND = 0.006
MOST_ROUNDS, SECONDS_FOR_ALL_ROUNDS = 5, 0.04


def warm_up(repeat: Repeat) -> float:
    """Returns the seconds that a batch takes."""
    times = 1
    while True:
        start = time.perf_counter()
        repeat(times)
        if (seconds := time.perf_counter() - start) > SECONDS_FOR_A_ROUND / 2:
            return seconds / times
        times *= 3


def test_case(benchmark: Any, pytestconfig: pytest.Config, feature: Feature, size: int) -> None:
    def measure(repeat: Repeat) -> None:
        repeat(1)  # It may import a module, or start a thread.
        seconds = warm_up(repeat)
        times = math.ceil(SECONDS_FOR_A_ROUND / seconds)
        rounds = min(MOST_ROUNDS, math.ceil(SECONDS_FOR_ALL_ROUNDS / seconds))
        benchmark.extra_info["operations"] = benchmark.pedantic(repeat, (times,), rounds=rounds)

    options = pytestconfig.option
    benchmark.extra_info.update(kind=feature.kind.value, size=size, beside=feature.beside)
    feature.run(options.loop, size, measure, options.workers, options.context)
    assert options.loop == "wakeloop" or "wakeloop" not in sys.modules
