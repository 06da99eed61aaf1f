"""Rewrites the tables and the chart of docs/performance.md from pytest-benchmark's JSON.

Usage: python report.py RESULTS.json

A table stands between `<!-- table: NAME -->` and `<!-- end -->`. One that has no results in this
run, such as the workers' on a Python with a GIL, is left as it is.
"""

import importlib.metadata
import json
import os
import re
import statistics
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path

from runtimes import NATIVE, installed

DOCS = Path(__file__).parent.parent / "docs"
# More is better. Every other table holds times, or sizes.
RATES = {"requests", "wake rate", "delivery rate"}
SIZES = {"memory"}
BY_MEDIAN = {"requests", "latency", "longest wake"}
CHARTED = ["tasks", "toolkit", "io", "requests"]
PEERS = ["asyncio", "trio", "uvloop", "rloop", "zuvloop", "tonio"]


def read_tables(results):
    """Table, row and runtime, to the figure of each round."""
    tables = defaultdict(lambda: defaultdict(dict))
    for benchmark in results["benchmarks"]:
        for cell in benchmark["extra_info"].get("cells", []):
            tables[cell["table"]][cell["row"]][cell["runtime"]] = cell["figures"]
    return tables


def summary(table, figures):
    if table in BY_MEDIAN:
        return statistics.median(figures)
    return max(figures) if table in RATES else min(figures)


def lead(table, row, runtime):
    """How many times better `runtime` is than the best peer, or None if either is missing."""
    peers = [summary(table, row[name]) for name in row if name.split()[0] in PEERS]
    if runtime not in row or not peers:
        return None
    ours = summary(table, row[runtime])
    return ours / max(peers) if table in RATES else min(peers) / ours


def show(table, figure):
    if table in RATES or table in SIZES:
        return f"{figure:,.0f}"
    for unit, size in (("ms", 1e6), ("µs", 1e3), ("ns", 1)):
        if figure >= size or unit == "ns":
            return f"{figure / size:.{max(0, 3 - len(str(int(figure / size))))}f} {unit}"


def spread(figures):
    middle = statistics.median(figures)
    return statistics.median(abs(figure - middle) for figure in figures) / (middle or 1)


def markdown(table, rows):
    found = list(dict.fromkeys(runtime for row in rows.values() for runtime in row))
    columns = [name for name in PEERS if name in found] + [n for n in found if n not in PEERS]
    lines = [["", *columns, "spread"], ["---"] + ["---:"] * (len(columns) + 1)]
    for title, row in rows.items():
        cells = [show(table, summary(table, row[name])) if name in row else "" for name in columns]
        for index, name in enumerate(columns):
            if name.startswith("wakeloop") and (ratio := lead(table, row, name)):
                digits = 0 if ratio >= 10 else 2 if ratio >= 0.1 else 3
                cells[index] += f" (**{ratio:,.{digits}f}x**)"
        lines.append([title, *cells, f"{max(map(spread, row.values())):.0%}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def machine(results):
    info = results["machine_info"]
    python = info["python_version"] + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    packages = installed(*PEERS[1:], "uvicorn", "httptools", "aiohttp")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return (
        f"CPython {python} on {info['system']} {info['machine']}, {os.cpu_count()} cores "
        f"({info['cpu'].get('brand_raw') or 'unknown processor'}), with {versions}."
    )


def draw(tables, path):
    from matplotlib import pyplot

    rows = [(table, title, row) for table in CHARTED for title, row in tables[table].items()]
    figure, axes = pyplot.subplots(figsize=(8, 1 + 0.33 * len(rows)), layout="constrained")
    series = [
        ("wakeloop", "unchanged asyncio code", "#7aa6d6", -0.2),
        (NATIVE, "wakeloop's own API", "#e0782f", 0.2),
    ]
    for runtime, label, colour, offset in series:
        leads = {place: lead(table, row, runtime) for place, (table, _, row) in enumerate(rows)}
        leads = {place + offset: ratio for place, ratio in leads.items() if ratio}
        bars = axes.barh(list(leads), list(leads.values()), 0.4, color=colour, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), [title for _, title, _ in rows], fontsize=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("speed, as a multiple of the fastest peer on that job")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def main(results_path):
    results = json.loads(Path(results_path).read_text())
    tables = read_tables(results)
    blocks = {name: markdown(name, rows) for name, rows in tables.items()}
    if "tasks" in tables:
        blocks["machine"] = machine(results)
        draw(tables, DOCS / "images" / "performance.png")
    page = DOCS / "performance.md"
    text = re.sub(
        r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)",
        lambda old: f"{old[1]}{blocks[old[2]]}\n{old[3]}" if old[2] in blocks else old[0],
        page.read_text(encoding="utf-8"),
        flags=re.S,
    )
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
