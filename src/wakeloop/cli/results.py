"""What `wakeloop compare` measured, as data and as a table."""

import math
import platform
import statistics
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wakeloop.observe.words import count, printable

# Student's t, two-sided at 95%, for 1, 2, 3... degrees of freedom. The last serves for any more.
T_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13)

Data = dict[str, Any]


class Run(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int


@dataclass
class Trial:
    """One loop's runs."""

    loop: str
    runs: list[Run] = field(default_factory=list)
    failure: str | None = None
    output_digest: bytes = b""


def within_noise(these: list[float], those: list[float]) -> bool:
    """Whether chance could explain the difference of the means: Welch's test, on its safe side."""
    freedom = min(len(these), len(those)) - 1
    if freedom < 1:
        return True
    error = math.sqrt(sum(statistics.variance(times) / len(times) for times in (these, those)))
    difference = abs(statistics.fmean(these) - statistics.fmean(those))
    return difference <= T_95[min(freedom, len(T_95)) - 1] * error


def as_data(program: list[str], trials: list[Trial]) -> Data:
    """The first loop that did not fail is the baseline."""
    baseline = next((trial for trial in trials if not trial.failure), None)
    loops = []
    for trial in trials:
        entry: Data = {"loop": trial.loop, "failed": bool(trial.failure), "error": trial.failure}
        if baseline and not trial.failure:
            for measure, values in zip(Run._fields, zip(*trial.runs, strict=True), strict=True):
                entry[measure] = {
                    "mean": statistics.fmean(values),
                    "stdev": statistics.stdev(values) if len(values) > 1 else None,
                    "runs": list(values),
                }
            ours, theirs = ([run.wall_seconds for run in each.runs] for each in (trial, baseline))
            entry["ratio"] = statistics.fmean(ours) / statistics.fmean(theirs)
            entry["within_noise"] = None if trial is baseline else within_noise(ours, theirs)
            entry["same_output"] = trial.output_digest == baseline.output_digest
        loops.append(entry)
    return {
        "program": program,
        "python": platform.python_version(),
        "baseline": baseline and baseline.loop,
        "loops": loops,
    }


def as_table(data: Data) -> str:
    timed = [entry for entry in data["loops"] if not entry["failed"]]
    header = ["wall time (s)", "CPU time (s)", "peak memory (MiB)", "ratio"]
    cells = {entry["loop"]: figures(entry) for entry in timed}
    widths = [max(map(len, column)) for column in zip(header, *cells.values(), strict=True)]
    name_width = max(len("loop"), *(len(entry["loop"]) for entry in data["loops"]))

    def row(name: str, columns: list[str], remark: str) -> str:
        padded = map(str.rjust, columns, widths)
        return "   ".join([name.ljust(name_width), *padded, printable(remark)]).rstrip()

    lines = [row("loop", header, "")] if timed else []
    lines += [
        row(each["loop"], cells.get(each["loop"], []), verdict(each)) for each in data["loops"]
    ]
    if timed:
        runs = count(len(timed[0]["wall_seconds"]["runs"]), "run")
        lines += [
            "",
            f"Mean and standard deviation of {runs} on Python {data['python']}, start-up included.",
            f"The ratio is wall time over {data['baseline']}'s.",
        ]
    return "\n".join(lines)


def figures(entry: Data) -> list[str]:
    def spread(measure: str, unit: float, digits: int) -> str:
        values = (entry[measure]["mean"], entry[measure]["stdev"])
        return " +/- ".join(f"{value / unit:.{digits}f}" for value in values if value is not None)

    times = [spread(measure, 1, 3) for measure in ("wall_seconds", "cpu_seconds")]
    return [*times, spread("peak_bytes", 2**20, 1), f"{entry['ratio']:.2f}"]


def verdict(entry: Data) -> str:
    if entry["failed"]:
        return f"failed: {entry['error']}"
    if entry["within_noise"] is None:
        return "baseline"
    if entry["wall_seconds"]["stdev"] is None:
        return "one run cannot tell"
    if entry["within_noise"]:
        return "within the noise"
    return "faster" if entry["ratio"] < 1 else "slower"
