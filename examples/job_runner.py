"""Runs shell commands a few at a time, each with a time limit, and shows their output as it comes.

python examples/job_runner.py --limit 2 --timeout 5 "echo one" "sleep 60" "exit 3"

A timeout, Ctrl-C or SIGTERM ends a job together with every process that it has started.
"""

import argparse
import signal
import subprocess
import sys

import wakeloop as wl


async def run_job(number: int, command: str, seconds: float) -> bool:
    def show(line: bytes) -> None:
        print(f"[{number}]", line.decode(errors="replace").rstrip(), flush=True)

    job = wl.run_process(command, shell=True, on_line=show, stderr=subprocess.STDOUT, grace=2)
    try:
        status = (await wl.timeout(seconds, job)).returncode
        outcome = f"failed with status {status}" if status else "done"
    except TimeoutError:
        outcome = "timed out"
    print(f"job {number} {outcome}: {command}", flush=True)
    return outcome == "done"


async def run_all(commands: list[str], limit: int, seconds: float) -> int:
    jobs = (run_job(number, command, seconds) for number, command in enumerate(commands, 1))
    async with wl.Unordered(jobs, limit=limit) as results:
        return 0 if all([succeeded async for succeeded in results]) else 1


async def main(commands: list[str], limit: int, timeout: float) -> int:
    async with wl.signals(signal.SIGINT, signal.SIGTERM) as stop:
        match await wl.select(stop.recv(), run_all(commands, limit, timeout)):
            case 0, number:
                print("stopped by", number.name)
                return 128 + number
            case _, status:
                return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run shell commands, a few at a time.")
    parser.add_argument("commands", nargs="+")
    parser.add_argument("--limit", type=int, default=4, help="jobs at a time")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each job")
    sys.exit(wl.run(main(**vars(parser.parse_args()))))
