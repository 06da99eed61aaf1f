"""What the trials need beside Python: programs, compiled helpers, databases and waking cores."""

import contextlib
import glob
import os
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from runtimes import HOST

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build/benchmarks"
TOKIO_PROGRAM = BUILD / "tokio/target/release/tokio-jobs"
DEBIAN_CRATES = Path("/usr/share/cargo/registry")

# Each of Debian's packages, and a program that shows that it is installed.
PACKAGES = {"wrk": "wrk", "redis-server": "redis-server", "postgresql": "initdb", "cargo": "cargo"}


def find(program: str) -> str | None:
    folders = [os.environ["PATH"], str(Path.home() / ".cargo/bin")]
    folders += glob.glob("/usr/lib/postgresql/*/bin")
    return shutil.which(program, path=os.pathsep.join(folders))


def missing_packages() -> list[str]:
    missing = [package for package, program in PACKAGES.items() if not find(program)]
    return missing if any(DEBIAN_CRATES.glob("tokio-1.*")) else [*missing, "librust-tokio-dev"]


def build_tokio_program() -> None:
    """Builds in a copy, so that no lock file ties the source to one release of Debian."""
    folder = shutil.copytree(HERE / "tokio", BUILD / "tokio", dirs_exist_ok=True)
    (folder / "Cargo.lock").unlink(missing_ok=True)
    command = [find("cargo"), "build", "--quiet", "--release", "--offline", "--target-dir=target"]
    command += ["--config", 'source.crates-io.replace-with="debian"']
    command += ["--config", f'source.debian.directory="{DEBIAN_CRATES}"']
    subprocess.run(command, cwd=folder, check=True)


def tokio_version() -> str:
    crate = max(DEBIAN_CRATES.glob("tokio-1.*"))
    compiler = subprocess.check_output([find("rustc"), "--version"], text=True).split()[1]
    return f"Tokio {crate.name.removeprefix('tokio-')} (Rust {compiler})"


def build_native_wake() -> None:
    build_extension = runpy.run_path(HERE.parent / "tests/helpers/building.py")["build_extension"]
    build_extension(HERE / "native_wake.c", BUILD)


@contextlib.contextmanager
def cores_kept_awake() -> Iterator[None]:
    """A virtual core that goes idle is lent to other machines, and is slow to come back."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(99_999))"
    with contextlib.ExitStack() as spinners:
        for core in {min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))}:
            spinner = spinners.enter_context(subprocess.Popen([sys.executable, "-c", spin]))
            spinners.callback(spinner.kill)
            os.sched_setaffinity(spinner.pid, [core])
            os.sched_setscheduler(spinner.pid, os.SCHED_IDLE, os.sched_param(0))
        yield


@contextlib.contextmanager
def database(kind: str) -> Iterator[int]:
    """Runs "redis" or "postgres" on loopback, and gives its port."""
    with socket.create_server((HOST, 0)) as unused:
        port = str(unused.getsockname()[1])
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if kind == "redis":
            command = [find("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
            ask_if_ready = [find("redis-cli"), "-h", HOST, "-p", port, "ping"]
        else:
            if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
                shutil.chown(folder, "nobody")
                options["user"] = "nobody"
            subprocess.run([find("initdb"), "-U", "bench", "-N", "data"], check=True, **options)
            command = [find("postgres"), "-D", "data", "-h", HOST, "-p", port, "-k", folder]
            ask_if_ready = [find("pg_isready"), "-h", HOST, "-p", port, "-U", "bench"]
        with subprocess.Popen(command, **options) as server:
            try:
                while server.poll() is None and subprocess.call(ask_if_ready, **options):
                    time.sleep(0.05)
                yield int(port)
            finally:
                server.terminate()
