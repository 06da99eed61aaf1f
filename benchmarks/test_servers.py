"""Real web servers, loaded over loopback by wrk in a second process."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runtimes import LOOPS

pytestmark = pytest.mark.skipif(not shutil.which("wrk"), reason="needs wrk")

ROUNDS = 5
NANOSECONDS = {"us": 1e3, "ms": 1e6, "s": 1e9}


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    certificate = pytest.importorskip("trustme").CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(path)
    return path


def on_core(choose):
    """Left alone, the kernel sometimes runs the server and wrk on one core, at half the speed."""
    if not shutil.which("taskset"):
        return []
    return ["taskset", "--cpu-list", str(choose(os.sched_getaffinity(0)))]


@contextlib.contextmanager
def serving(*arguments):
    command = [*on_core(min), sys.executable, Path(__file__).with_name("server.py"), *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


@pytest.fixture
def cores_kept_awake():
    """A virtual core that goes idle is lent to other machines, and is slow to come back."""
    spin = "import os, time\nos.nice(19)\nwhile time.process_time() < 300: pass"
    if hasattr(os, "SCHED_IDLE"):
        spin = "import os\nos.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))\n" + spin
    spinners = [subprocess.Popen([*on_core(end), sys.executable, "-c", spin]) for end in (min, max)]
    yield
    for spinner in spinners:
        spinner.kill()
        spinner.wait()


def load(url, connections):
    """Requests a second and the 99th percentile of latency, or None if requests failed."""
    options = ["--threads=1", f"--connections={connections}", "--duration=1s", "--latency"]
    command = ["wrk", *options, url]
    report = subprocess.run(
        on_core(max) + command, capture_output=True, text=True, timeout=30
    ).stdout
    rate = re.search(r"Requests/sec: +([\d.]+)", report)
    if not rate or not float(rate[1]) or "Non-2xx" in report:
        return None
    number, unit = re.search(r"99% +([\d.]+)(\w+)", report).groups()
    return float(rate[1]), float(number) * NANOSECONDS[unit]


@pytest.mark.parametrize(
    ("kind", "scheme", "connections"),
    [
        ("uvicorn", "http", 4),
        ("uvicorn", "http", 50),
        ("uvicorn", "http", 500),
        ("uvicorn", "https", 50),
        ("aiohttp", "http", 50),
        ("aiohttp", "https", 50),
    ],
)
def test_server(benchmark, record, pem, cores_kept_awake, kind, scheme, connections):
    pytest.importorskip(kind)
    rounds = {loop: [] for loop in LOOPS}

    def load_each_in_turn():
        for loop in LOOPS:
            # A new process each time, since where its memory happens to lie is worth 3%.
            with serving(kind, loop, *[pem] * (scheme == "https")) as port:
                url = f"{scheme}://127.0.0.1:{port}/"
                load(url, connections)  # To warm up.
                rounds[loop].append(load(url, connections))

    benchmark.pedantic(load_each_in_turn, rounds=ROUNDS)

    assert None not in rounds["wakeloop"]
    for loop, results in rounds.items():
        if None not in results:
            rates, latencies = zip(*results, strict=True)
            row = f"{kind}, {scheme}, {connections} clients"
            record("requests", row, loop, rates)
            record("latency", row, loop, latencies)
