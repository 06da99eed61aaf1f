"""The output in docs/production.md is what the commands print for FastAPI under gunicorn."""

import contextlib
import os
import re
import signal
import socket
import time
import urllib.request

import pytest
from lacks import needs
from support import ROOT

from wakeloop.cli.asking import ask
from wakeloop.system.processes import HAS_PROC, descendants_of

BLOCKS = re.findall(r"```console\n(.*?)```", (ROOT / "docs/production.md").read_text(), re.S)


def outline(line):
    """Without what varies: folders, libraries, and numbers other than our service's lines."""
    line = re.sub(r" \(.*? collecting garbage\)|(?<=waiting), \d+ queued", "", line)
    line = re.sub(r"(?<=frames in ).*|(?<=open, ).*", "", line)
    line = re.sub(r'[^\s"]*/', "", " ".join(line.split()))
    line = re.sub(r"(service\.py\D+)(\d+)", lambda found: found[1] + "|" * int(found[2]), line)
    return re.sub(r"\d[\d,.]*( (µs|ms|s|MB)\b)?", "N", line).replace("N to N", "N")


@needs(HAS_PROC, "/proc, in which to find a master's workers")
def test_each_incident_leads_to_its_line_or_its_peer(shell):
    for package in ("fastapi", "gunicorn", "uvicorn_worker"):
        pytest.importorskip(package)
    # gunicorn makes its control socket under one of these.
    shell.variables |= dict.fromkeys(["HOME", "XDG_RUNTIME_DIR"], str(shell.folder))
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as cleanup:
        address = listener.getsockname()
        master = shell.start(
            *("-m", "gunicorn", "troubled_service:app", "--chdir", ROOT / "examples"),
            *("--worker-class=troubled_service.Worker", f"--bind=fd://{listener.fileno()}"),
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        cleanup.callback(os.killpg, master.pid, signal.SIGKILL)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(path):
            opener.open(f"http://127.0.0.1:{address[1]}/{path}", timeout=30).close()

        def request_until(sign, *paths):
            for path in paths:
                client = cleanup.enter_context(socket.create_connection(address))
                client.sendall(f"GET /{path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
            while sign not in str(ask(*descendants_of(master.pid))):
                time.sleep(0.05)
            return client.getsockname()

        for path in ["prices"] * 20:
            get(path)
        for path in ["search", "search", "login"]:
            get(path)
        request_until("40 threads (", *["invoice"] * 50)
        _, port = request_until("MB unsent", "export")
        request_until("in report", "report")
        output = shell.wakeloop("ps", str(master.pid))[1]

    assert f"MB to 127.0.0.1:{port}\n" in output
    assert len(BLOCKS) == 6
    for block in BLOCKS:
        _, *shown = block.splitlines()
        lines = map(outline, output.splitlines())
        for line in shown:
            assert outline(line) in lines, output  # This consumes them, and so checks the order.
