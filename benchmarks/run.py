"""Races the runtimes, and rewrites docs/performance.md. `make bench` runs this.

In each round of a row, each runtime in turn does the job in a new process. A row is saved as soon
as it ends. A free-threaded Python runs the rows of the workers, and any other Python the rest.
The word "features" stands for the table of the suite in features/.
"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import platform
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time

import report
import services
from features import suite
from rows import PROGRAMS, ROWS, SHARING_THE_GIL, Row
from runtimes import PYTHON_PEERS, TOKIO, environment_for, is_installed
from trial import Figures

ROUNDS = 5
SECONDS_FOR_A_PROGRAM = 0.3
SECONDS_FOR_A_SMALL_JOB = 0.1
SECONDS_TO_GIVE_UP = 15

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
LIBRARIES = ("uvicorn", "httptools", "fastapi", "aiohttp", "websockets", "redis", "asyncpg")


class TrialFailed(Exception):
    pass


def run_trial(row: Row, runtime: str, seconds: float, database_port: int) -> Figures:
    if runtime == TOKIO:
        command = [services.TOKIO_PROGRAM, str(seconds), *row.in_rust]
    else:
        arguments = [row.title, runtime, str(seconds), str(database_port)]
        command = [sys.executable, services.HERE / "run_trial.py", *arguments]
    environment = environment_for(runtime) | {"PYTHONPATH": str(services.BUILD)}
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
        subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=log, process_group=0
        ) as process,
    ):
        try:
            return json.loads(process.communicate(timeout=SECONDS_TO_GIVE_UP)[0])
        except (subprocess.TimeoutExpired, json.JSONDecodeError) as error:
            log.seek(0)
            cause = "it hung" if process.returncode is None else f"status {process.returncode}"
            raise TrialFailed(f"{cause}\n{log.read()[-2000:]}") from error
        finally:
            with contextlib.suppress(ProcessLookupError):  # A client must not load the next trial.
                os.killpg(process.pid, signal.SIGKILL)


def race(row: Row, is_smoke: bool) -> report.Rounds:
    """A runtime that fails has no rounds at all."""
    rounds = {runtime: [] for runtime in row.runtimes if is_installed(runtime)}
    is_program = row in PROGRAMS + SHARING_THE_GIL
    seconds = SECONDS_FOR_A_PROGRAM if is_program else SECONDS_FOR_A_SMALL_JOB
    racing = list(rounds)
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(services.database(row.database)) if row.database else 0
        if is_program:
            stack.enter_context(services.cores_kept_awake())
        for _ in range(1 if is_smoke else ROUNDS):
            for runtime in list(racing):
                try:
                    rounds[runtime].append(
                        run_trial(row, runtime, 0 if is_smoke else seconds, port)
                    )
                except TrialFailed as failure:
                    print(f"{row.title} failed on {runtime}: {failure}", file=sys.stderr)
                    rounds[runtime].clear()
                    racing.remove(runtime)
            racing.reverse()  # So that a drift in the machine's speed favours nobody.
    return rounds


def describe_machine(packages: list[str], *others: str) -> str:
    about = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    processor = re.search(r"Model name: *(.+)|$", about)[1] or "an unknown processor"
    versions = [f"{n} {importlib.metadata.version(n)}" for n in filter(is_installed, packages)]
    versions += others
    return (
        f"CPython {platform.python_version()}{'t' * IS_FREE_THREADED} on {platform.system()} "
        f"{platform.machine()}, {os.cpu_count()} cores ({processor}), with {', '.join(versions)}."
    )


def choose_rows(parser: argparse.ArgumentParser, names: list[str]) -> list[Row]:
    rows = [row for row in ROWS.values() if bool(row.workers) == IS_FREE_THREADED]
    chosen = set()
    for name in names:
        titles = [row.title for row in rows if name.lower() in row.title.lower()]
        if not titles and (name != "features" or IS_FREE_THREADED):
            parser.error(f"no row has {name!r} in its title: {'; '.join(r.title for r in rows)}")
        chosen.update([name] if name in titles else titles)
    return [row for row in rows if row.title in chosen or not names]


def prepare(rows: list[Row]) -> dict[str, str]:
    """Builds what the rows need, and gives the line that describes their machine."""
    services.BUILD.mkdir(parents=True, exist_ok=True)
    if IS_FREE_THREADED:
        return {"workers machine": describe_machine(["tonio"])}
    if all(row in SHARING_THE_GIL for row in rows):
        if rows and not services.find("wrk"):
            sys.exit("The benchmarks need more of Debian: apt-get install wrk")
        return {}
    if missing := services.missing_packages():
        sys.exit(f"The benchmarks need more of Debian: apt-get install {' '.join(missing)}")
    services.build_tokio_program()
    services.build_native_wake()
    return {"machine": describe_machine([*PYTHON_PEERS[1:], *LIBRARIES], services.tokio_version())}


def race_features(results: report.Results) -> list[str]:
    """Returns what failed. Then nothing is saved, since a missing peer would flatter wakeloop."""
    cases, failed = suite.measure()
    if not failed:
        results["features"] = cases
        results["machines"]["features machine"] = describe_machine(list(suite.PEERS[1:]))
        report.save(results)
    return [f"features on {loop}" for loop in failed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="a row's whole title, or a part of several")
    parser.add_argument("--resume", action="store_true", help="skip rows saved with no failure")
    parser.add_argument("--smoke", action="store_true", help="do each job once, and save nothing")
    options = parser.parse_args()
    rows, results, failed = choose_rows(parser, options.rows), report.load(), []
    results["machines"] |= prepare(rows)
    with_features = "features" in options.rows or not (options.rows or IS_FREE_THREADED)
    if options.resume:
        with_features = with_features and "features" not in results
        rows = [row for row in rows if not report.is_complete(results, row.title)]
    elif not options.smoke:  # Or --resume would take an older run's rows for this one's.
        for row in rows:
            results["rows"].pop(row.title, None)
        if with_features:
            results.pop("features", None)

    start = time.monotonic()
    for number, row in enumerate(rows, 1):
        results["rows"][row.title] = rounds = race(row, options.smoke)
        failed += [f"{row.title} on {runtime}" for runtime in rounds if not rounds[runtime]]
        if options.smoke:
            line = ", ".join(f"{n} {r[0]['operations']}" for n, r in rounds.items() if r)
        else:
            report.save(results)
            line = ", ".join(f"{n} {report.figure_of(n)(row, rounds)}" for n in rounds)
        elapsed = time.monotonic() - start
        print(f"[{number}/{len(rows)}, {elapsed:.0f} s] {row.title}: {line}", flush=True)
    if not options.smoke:
        failed += race_features(results) if with_features else []
        report.publish(results, with_chart=not IS_FREE_THREADED)
    if failed:
        sys.exit(f"These failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
