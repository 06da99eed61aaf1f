"""Races every feature against the fastest peer. `make bench-features` runs this.

Each run is saved under the name of its commit, with "-dirty" if files have changed. To compare two
commits, run the suite on one, and then on the other with --compare and the same options.
"""

import argparse
import json
import platform
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from features import suite
from features.suite import Cases
from services import BUILD


def commit_of(*arguments: str) -> str:
    command = ["git", "describe", "--always", "--abbrev=12", "--exclude=*", *arguments]
    return subprocess.check_output(command, cwd=suite.HERE, text=True).strip()


def saved_run(commit: str, options: argparse.Namespace) -> Path:
    python = platform.python_version() + sys.abiflags
    context = "-context" if options.context else ""
    return BUILD / f"features/{commit}-{python}-workers{options.workers}{context}.json"


def save(cases: Cases, path: Path) -> None:
    """The cases that were not chosen keep their earlier figures."""
    earlier = json.loads(path.read_bytes()) if path.exists() else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(earlier | cases), encoding="utf-8")


def show_ratios(cases: Cases) -> None:
    print(f"{'ns each':33}{'size':>8}{'wakeloop':>13}{'fastest peer':>14}{'ratio':>16}")
    for name, case in sorted(cases.items(), key=lambda each: suite.ratio(each[1]) or float("inf")):
        ours = case["loops"]["wakeloop"]
        line = f"{name:33}{case['size']:8}{ours:13,.0f}"
        if peer := suite.fastest_peer(case):
            line += f"{case['loops'][peer]:14,.0f} {peer:8}{suite.ratio(case):7.2f}"
        if other := cases.get(f"{case['beside']}-{name.partition('-')[2]}"):
            line += f"  ({other['loops']['wakeloop'] / ours:.2f} beside our {case['beside']})"
        print(line)
    for kind, mean in suite.means(cases).items():
        print(f"Geometric mean, {kind}: {mean:.2f}")


def show_changes(before: Cases, after: Cases) -> None:
    """asyncio's code is the same in both runs, so its change is the machine's, or the job's."""

    def gain(name: str, loop: str) -> float | None:
        old, new = before[name]["loops"].get(loop), after[name]["loops"].get(loop)
        return old / new if old and new else None

    names = [
        name for name, case in after.items() if before.get(name, {}).get("size") == case["size"]
    ]
    if not names:
        sys.exit("The two runs have no case in common.")
    print(f"\n{'times as fast as before':33}{'wakeloop':>10}{'asyncio':>10}")
    for name in sorted(names, key=lambda name: gain(name, "wakeloop")):
        control = f"{gain(name, 'asyncio'):10.2f}" if gain(name, "asyncio") else ""
        print(f"{name:33}{gain(name, 'wakeloop'):10.2f}{control}")
    for loop in ("wakeloop", "asyncio"):
        if gains := [gain(name, loop) for name in names if gain(name, loop)]:
            print(f"Geometric mean, {loop}: {statistics.geometric_mean(gains):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases with any of these in their names")
    parser.add_argument("-k", metavar="EXPRESSION", help="choose cases as pytest's -k does")
    parser.add_argument("--quick", action="store_true", help="make one pass, and not two")
    parser.add_argument("--workers", type=int, default=0, help="run our own API on so many workers")
    parser.add_argument("--context", action="store_true", help="set ten context variables first")
    parser.add_argument("--compare", metavar="COMMIT", help="compare with that commit's saved run")
    options = parser.parse_args()

    before = None
    if options.compare:
        if not (path := saved_run(commit_of(options.compare), options)).exists():
            parser.error(f"there is no {path}: run the suite on that commit, with these options")
        before = json.loads(path.read_bytes())
    choice = " and ".join(f"({part})" for part in (" or ".join(options.words), options.k) if part)
    arguments = [f"--workers={options.workers}", "-k", choice]
    arguments += ["--context"] if options.context else []
    destination = saved_run(commit_of("--dirty"), options)

    cases, failed = suite.measure(arguments, 1 if options.quick else suite.PASSES)
    if not cases:
        sys.exit("No case was measured. Their names are in benchmarks/features/cases.py.")
    save(cases, destination)
    show_ratios(cases)
    if before is not None:
        show_changes(before, cases)
    if failed:
        sys.exit(f"Cases failed on {', '.join(failed)}, so these figures are incomplete.")


if __name__ == "__main__":
    main()
