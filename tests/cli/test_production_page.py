"""The output in docs/production.md is what the commands print for a real uvicorn service."""

import contextlib
import re
import socket
import sys
import threading
import urllib.request

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs sys.remote_exec")

BLOCKS = re.findall(r"```console\n(.*?)```", (ROOT / "docs/production.md").read_text(), re.S)


def outline(line):
    """Without what varies: folders, spacing, and numbers other than the lines of our service."""
    line = re.sub(r" \(.*? collecting garbage\)|(?<=waiting), \d+ queued", "", line)
    line = re.sub(r'[^\s"]*/', "", " ".join(line.split()))
    line = re.sub(r"(service\.py\D+)(\d+)", lambda found: found[1] + "|" * int(found[2]), line)
    return re.sub(r"\d[\d,.]*( to [\d,]+)?( (µs|ms|s)\b)?", "N", line)


def test_each_incident_leads_to_its_line(shell):
    pytest.importorskip("uvicorn")
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as cleanup:
        address = listener.getsockname()
        service = shell.start(
            *("-m", "uvicorn", "troubled_service:app", "--app-dir", ROOT / "examples"),
            *("--loop=wakeloop:new_event_loop", "--lifespan=off", "--http=h11"),
            *("--log-level=error", f"--fd={listener.fileno()}"),
            pass_fds=[listener.fileno()],
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(path):
            opener.open(f"http://127.0.0.1:{address[1]}/{path}", timeout=30).close()

        for path in ["report", *["prices"] * 20]:
            get(path)
        for path in ("transfer", "audit"):
            client = cleanup.enter_context(socket.create_connection(address))
            client.sendall(f"GET /{path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())

        has_traced = threading.Event()
        load = threading.Thread(
            target=lambda: [get("report") for _ in iter(has_traced.is_set, True)]
        )
        load.start()
        trace = shell.wakeloop("trace", "--pid", str(service.pid), "--seconds=2")[2]
        has_traced.set()
        load.join()
        printed = {"trace": trace, "ps": shell.wakeloop("ps", str(service.pid))[1]}

    assert len(BLOCKS) == 4
    for block in BLOCKS:
        command, *shown = block.splitlines()
        output = printed[command.split()[2]]
        lines = map(outline, output.splitlines())
        for line in shown:
            assert outline(line) in lines, output  # This consumes them, and so checks the order.
