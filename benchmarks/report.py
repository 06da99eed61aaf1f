"""Keeps the results, and rewrites the tables and the chart of docs/performance.md from them.

run.py does that when it ends. Run this file to publish the rows of a run that was interrupted.
A table stands between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from features import suite
from rows import (
    IN_EVERY_API,
    KEY_VALUE,
    NATIVE_WAKES,
    ON_A_LOOP,
    ON_WORKERS,
    PROGRAMS,
    ROWS,
    SHARING_THE_GIL,
    Row,
)
from runtimes import CORKED, NATIVE, PROMPT_PEERS, PYTHON_PEERS, TOKIO, WATCHED
from services import BUILD, HERE
from trial import Figures

RESULTS = BUILD / "results.json"
PAGE = HERE.parent / "docs/performance.md"
CHART = HERE.parent / "docs/images/performance.png"

Rounds = dict[str, list[Figures]]  # Each runtime's, in one row.
# "rows" by their titles, a line for each of "machines", and any cases of the "features".
Results = dict[str, dict[str, Any]]
Column = Callable[[Row, Rounds], str]


def load() -> Results:
    return json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {"rows": {}, "machines": {}}


def save(results: Results) -> None:
    draft = RESULTS.with_suffix(".draft")
    draft.write_text(json.dumps(results), encoding="utf-8")
    draft.replace(RESULTS)


def is_complete(results: Results, title: str) -> bool:
    return title in results["rows"] and all(results["rows"][title].values())


def median(rounds: Rounds, runtime: str, key: str = "figure") -> float:
    return statistics.median(figures[key] for figures in rounds[runtime])


def fastest(rounds: Rounds, runtimes: Sequence[str]) -> str | None:
    return min(filter(rounds.get, runtimes), key=partial(median, rounds), default=None)


def lead(rounds: Rounds, runtime: str, rivals: Sequence[str], key: str = "figure") -> float | None:
    """How many times better `runtime` does than the fastest of `rivals`, if both have figures."""
    if (rival := fastest(rounds, rivals)) and rounds.get(runtime):
        return median(rounds, rival, key) / median(rounds, runtime, key)
    return None


def figure_of(runtime: str) -> Column:
    def cell(row: Row, rounds: Rounds) -> str:
        if not rounds.get(runtime):
            return "failed" if runtime in rounds else ""
        figure = float(f"{median(rounds, runtime):.3g}")
        if row.is_size:
            return f"{figure:,.0f} B"
        unit, size = ("ms", 1e6) if figure >= 1e6 else ("µs", 1e3) if figure >= 1e3 else ("ns", 1)
        return f"{figure / size:#.3g}".rstrip(".") + f" {unit}"

    return cell


def lead_of(runtime: str, rivals: Sequence[str], key: str = "figure") -> Column:
    def cell(row: Row, rounds: Rounds) -> str:
        ratio = lead(rounds, runtime, rivals, key)
        return "" if ratio is None else f"{ratio:.{2 if ratio < 10 else 0}f}x"

    return cell


def figure_and_lead_of(runtime: str, rivals: Sequence[str] = PYTHON_PEERS) -> Column:
    def cell(row: Row, rounds: Rounds) -> str:
        figure, ratio = figure_of(runtime)(row, rounds), lead_of(runtime, rivals)(row, rounds)
        return f"{figure} (**{ratio}**)" if ratio else figure

    return cell


def fastest_peer(row: Row, rounds: Rounds) -> str:
    peer = fastest(rounds, PYTHON_PEERS)
    return f"{figure_of(peer)(row, rounds)} ({peer})" if peer else ""


def cost_of(runtime: str) -> Column:
    def cell(row: Row, rounds: Rounds) -> str:
        ratio = lead(rounds, "wakeloop", [runtime])
        return "" if ratio is None else f"{ratio - 1:+.0%}"

    return cell


def spread_of(*runtimes: str) -> Column:
    def deviation(rounds: Rounds, runtime: str) -> float:
        middle = median(rounds, runtime)
        return statistics.median(abs(each["figure"] / middle - 1) for each in rounds[runtime])

    def cell(row: Row, rounds: Rounds) -> str:
        deviations = [deviation(rounds, runtime) for runtime in filter(rounds.get, runtimes)]
        return f"{max(deviations):.0%}" if deviations else ""

    return cell


def side_by_side(ours: str, peers: Sequence[str], with_cpu: bool = False) -> dict[str, Column]:
    columns = {peer: figure_of(peer) for peer in peers} | {ours: figure_and_lead_of(ours, peers)}
    if with_cpu:
        columns["by CPU time"] = lead_of(ours, peers, "cpu")
    return columns | {"spread": spread_of(ours, *peers)}


HEADLINES = [
    "uvicorn",
    "FastAPI",
    "uvicorn, one client",
    "key-value server",
    "new HTTPS connection",
    "redis-py GET",
    "asyncpg query",
    "download over TLS, each MiB",
    "call on a thread",
]

TABLES: dict[str, tuple[list[Row], dict[str, Column]]] = {
    "switch": (
        [ROWS[title] for title in HEADLINES],
        {
            f"from {peer}": lead_of("wakeloop", [peer])
            for peer in ("asyncio", "uvloop", "aiofastnet", "zuvloop")
        },
    ),
    "default": (PROGRAMS, side_by_side("wakeloop", PROMPT_PEERS, with_cpu=True)),
    "corked": (PROGRAMS, side_by_side(CORKED, ["zuvloop"], with_cpu=True)),
    "model": (
        IN_EVERY_API + KEY_VALUE,
        {
            "asyncio": figure_of("asyncio"),
            "trio": figure_of("trio"),
            "fastest Python peer": fastest_peer,
            "wakeloop": figure_and_lead_of("wakeloop"),
            NATIVE: figure_and_lead_of(NATIVE),
            TOKIO: figure_of(TOKIO),
            "cost of Python": lead_of(TOKIO, [NATIVE]),
            "spread": spread_of(*PYTHON_PEERS, "wakeloop", NATIVE, TOKIO),
        },
    ),
    "loop": (ON_A_LOOP, side_by_side("wakeloop", ["asyncio", "uvloop", "rloop", "zuvloop"])),
    "gil": (SHARING_THE_GIL, side_by_side("wakeloop", ["asyncio", "uvloop", "zuvloop"])),
    "wakers": (NATIVE_WAKES, side_by_side("wakeloop", ["uvloop", "zuvloop"])),
    "workers": (ON_WORKERS, side_by_side("wakeloop", ["tonio"])),
    "watching": (
        [row for row in ROWS.values() if WATCHED[0] in row.runtimes],
        {"wakeloop": figure_of("wakeloop")}
        | {runtime.removeprefix("wakeloop "): cost_of(runtime) for runtime in WATCHED}
        | {"spread": spread_of("wakeloop", *WATCHED)},
    ),
}


def markdown(name: str, results: Results, old_table: str) -> str:
    """A row that has no results keeps its line of `old_table`."""
    rows, columns = TABLES[name]
    old_lines = {line.split("|")[1].strip(): line for line in old_table.splitlines()}
    lines = [f"|  | {' | '.join(columns)} |", "| --- |" + " ---: |" * len(columns)]
    for row in rows:
        if rounds := results["rows"].get(row.title):
            cells = [column(row, rounds) for column in columns.values()]
            lines.append(f"| {row.title} | {' | '.join(cells)} |")
        elif row.title in old_lines:
            lines.append(old_lines[row.title])
    return "\n".join(lines)


def features_markdown(cases: suite.Cases) -> str:
    """A line has a feature's small case and its large one. A feature with no peer has no line."""
    cells: dict[str, list[str]] = {}
    for name, case in cases.items():
        if peer := suite.fastest_peer(case):
            cell = f"{suite.ratio(case):.2f}x ({peer})"
            cells.setdefault(name.partition("-")[0], []).append(cell)
    lines = ["|  | small | large |", "| --- | ---: | ---: |"]
    lines += [f"| `{name}` | {' | '.join(each)} |" for name, each in cells.items()]
    means = [f"| {kind} | **{mean:.2f}x** |" for kind, mean in suite.means(cases).items()]
    return "\n".join(["|  | geometric mean |", "| --- | ---: |", *means, "", *lines])


def draw(rows: dict[str, Rounds]) -> None:
    from matplotlib import pyplot

    figure, (default, corked, model) = pyplot.subplots(1, 3, figsize=(15, 6), layout="constrained")
    for axes, runtime, peers, label, colour, offset in [
        (default, "wakeloop", ["uvloop"], "uvloop", "#7aa6d6", -0.2),
        (default, "wakeloop", PROMPT_PEERS, "the fastest that sends at once", "#e0782f", 0.2),
        (corked, CORKED, ["zuvloop"], "zuvloop", "#8a8a8a", 0),
    ]:
        leads = [lead(rows[row.title], runtime, peers) or float("nan") for row in PROGRAMS]
        places = [place + offset for place in range(len(leads))]
        bars = axes.barh(places, leads, 0.4, color=colour, label=f"against {label}")
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="#b5b5b5", linewidth=1, zorder=0)
    model_rows = TABLES["model"][0]
    for runtimes, label, colour, marker in [
        ([TOKIO], TOKIO, "black", "s"),
        (PYTHON_PEERS, "the fastest Python peer", "#7aa6d6", "D"),
        ([NATIVE], "wakeloop", "#e0782f", "o"),
    ]:
        dots = [
            (median(rows[row.title], runtime), place)
            for place, row in enumerate(model_rows)
            if (runtime := fastest(rows[row.title], runtimes))
        ]
        size = 25 if runtimes == [NATIVE] else 55  # So that a tie hides neither mark.
        model.scatter(*zip(*dots, strict=True), size, colour, marker=marker, label=label)
    model.set_xscale("log")
    model.grid(axis="y", color="#e5e5e5")
    for axes, shown, heading, unit in [
        (default, PROGRAMS, "Real programs, default settings", "times as fast"),
        (corked, PROGRAMS, "The same, with WAKELOOP_FLUSHER=all", "times as fast"),
        (model, model_rows, "wakeloop's own API", "nanoseconds each (less is better)"),
    ]:
        axes.set_yticks(range(len(shown)), [row.title.strip("`") for row in shown], fontsize=9)
        axes.set(title=heading, xlabel=unit, ylim=(len(shown) - 0.4, -0.6), axisbelow=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), frameon=False)
    figure.savefig(CHART, dpi=100)


def publish(results: Results, with_chart: bool = True) -> None:
    def rewrite(block: re.Match[str]) -> str:
        opening, name, old_text, closing = block.groups()
        if name == "features" and name in results:
            return f"{opening}{features_markdown(results[name])}\n{closing}"
        if name in TABLES:
            return f"{opening}{markdown(name, results, old_text)}\n{closing}"
        if name in results["machines"]:
            return f"{opening}{results['machines'][name]}\n{closing}"
        return block[0]

    blocks = re.compile(r"(<!-- table: (.+?) -->\n)(.*?)(<!-- end -->)", re.S)
    PAGE.write_text(blocks.sub(rewrite, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    if unmeasured := [title for title in ROWS if title not in results["rows"]]:
        print(f"These rows have no results, and stay as they were: {'; '.join(unmeasured)}")
    if with_chart and all(row.title not in unmeasured for row in PROGRAMS + IN_EVERY_API):
        draw(results["rows"])


if __name__ == "__main__":
    publish(load())
