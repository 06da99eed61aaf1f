import gc

import pytest
from runtimes import running

ROUNDS = 7


def pytest_collection_modifyitems(items):
    for item in items:  # A peer's leaks and deprecations are no reason to stop the race.
        item.add_marker(pytest.mark.filterwarnings("ignore"))


@pytest.fixture
def record(benchmark):
    """Keeps one cell of a table in docs/performance.md: a figure from each round."""

    def record(table, row, runtime, figures):
        benchmark.group = benchmark.group or f"{table}: {row}"
        cell = {"table": table, "row": row, "runtime": runtime, "figures": list(figures)}
        benchmark.extra_info.setdefault("cells", []).append(cell)

    return record


@pytest.fixture
def race(benchmark, record):
    """Times an async function, which returns how many operations it did."""

    def race(table, row, runtime, job, rounds=ROUNDS):
        def collect():
            gc.collect()

        with running(runtime) as run:
            operations = benchmark.pedantic(
                run, [job], setup=collect, rounds=rounds, warmup_rounds=1
            )
        if benchmark.stats:
            seconds = benchmark.stats.stats.data
            record(table, row, runtime, [each / operations * 1e9 for each in seconds])

    return race
