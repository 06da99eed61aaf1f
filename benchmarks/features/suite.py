"""Runs the cases on each loop, and works out the ratios."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runtimes import environment_for, is_installed

HERE = Path(__file__).resolve().parent
PEERS = ("asyncio", "uvloop", "rloop", "zuvloop")
PASSES = 2

# Its "kind", its "size", the feature that it is "beside", and the nanoseconds on each of "loops".
Case = dict[str, Any]
Cases = dict[str, Case]  # By names such as "join-small".


def run_pytest(loop: str, arguments: Sequence[str]) -> tuple[list[dict[str, Any]], bool]:
    """Gives pytest-benchmark's records, and whether every case passed."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "benchmarks.json")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--benchmark-quiet"]
        command += [f"--benchmark-json={output}", f"--loop={loop}", *arguments]
        pytest = subprocess.run(
            command, cwd=HERE, env=environment_for(loop), capture_output=True, text=True
        )
        records = json.loads(output.read_bytes() or "{}") if output.exists() else {}
    has_passed = pytest.returncode in (0, 5)  # With 5, this loop has none of the chosen cases.
    if not has_passed:
        print(f"--- {loop} failed\n{pytest.stdout}{pytest.stderr}", file=sys.stderr)
    return records.get("benchmarks", []), has_passed


def measure(arguments: Sequence[str] = (), passes: int = PASSES) -> tuple[Cases, list[str]]:
    """Gives the cases, and the loops that failed. A figure is that of the best pass.

    One whole pass is enough of a peer, but wakeloop must never fail.
    """
    loops, cases, failed = ["wakeloop", *filter(is_installed, PEERS)], {}, []
    for number in range(1, passes + 1):
        for loop in loops:
            print(f"Pass {number} of {passes}: {loop}", file=sys.stderr)
            records, has_passed = run_pytest(loop, arguments)
            if not has_passed:
                failed.append(loop)
            for record in records:
                about = record["extra_info"]
                figure = record["stats"]["median"] / about.pop("operations") * 1e9
                figures = cases.setdefault(record["param"], about | {"loops": {}})["loops"]
                figures[loop] = min(figure, figures.get(loop, figure))
        loops.reverse()  # So that a drift in the machine's speed favours nobody.
    ours = {name: case for name, case in cases.items() if "wakeloop" in case["loops"]}
    return ours, [loop for loop in loops if failed.count(loop) >= (passes if loop in PEERS else 1)]


def fastest_peer(case: Case) -> str | None:
    return min(filter(case["loops"].get, PEERS), key=case["loops"].get, default=None)


def ratio(case: Case) -> float | None:
    """How many times as fast wakeloop is as the fastest peer."""
    peer = fastest_peer(case)
    return case["loops"][peer] / case["loops"]["wakeloop"] if peer else None


def means(cases: Cases) -> dict[str, float]:
    """The geometric mean of the ratios for each kind of case, and for all of them."""
    ratios = {}
    for case in filter(ratio, cases.values()):
        ratios.setdefault(case["kind"], []).append(ratio(case))
    if len(ratios) > 1:
        ratios["all"] = [each for of_a_kind in ratios.values() for each in of_a_kind]
    return {kind: statistics.geometric_mean(each) for kind, each in ratios.items()}
