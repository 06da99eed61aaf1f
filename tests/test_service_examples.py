"""The chat server and the crawler, run as their users would run them."""

import contextlib
import http.server
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
from collections import Counter

import pytest
import trustme
from lacks import needs_signals
from support import PATIENCE, ROOT

COMMAND = [sys.executable, "-Werror"]
# Debug mode would log a step that happens to be slow.
QUIET = {name: value for name, value in os.environ.items() if name != "PYTHONDEVMODE"}


@contextlib.contextmanager
def chat_server(*options):
    command = [*COMMAND, ROOT / "examples/chat.py", "--port=0", *map(str, options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": QUIET}
    with subprocess.Popen(command, **pipes) as server, contextlib.ExitStack() as clients:
        clients.callback(server.kill)
        port = int(server.stdout.readline().split()[-1])

        def connect(tls=None):
            sock = socket.create_connection(("127.0.0.1", port), PATIENCE)
            if tls:
                sock = tls.wrap_socket(
                    sock, server_hostname="localhost", suppress_ragged_eofs=False
                )
            with sock:
                client = clients.enter_context(sock.makefile("rwb"))
            assert client.readline() == b"welcome\n"
            return client

        yield server, connect
        assert (server.wait(PATIENCE), server.stderr.read()) == (0, "")


def say(client, line):
    client.write(line)
    client.flush()


@needs_signals
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("is_secure", [False, True])
def test_every_line_reaches_every_client_and_sigterm_ends_it_cleanly(workers, is_secure, tmp_path):
    options, tls = ["--workers", workers], None
    if is_secure:
        authority, tls = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(tls)
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
            tmp_path / "server.pem"
        )
        options += ["--certificate", tmp_path / "server.pem"]
    with chat_server(*options) as (server, connect):
        clients = [connect(tls) for _ in range(4)]
        lines = [b"%d-%d\n" % (who, number) for who in range(4) for number in range(100)]
        for number, line in enumerate(lines):
            say(clients[number // 100], line)
        for client in clients:
            assert sorted(client.readline().split(b": ")[1] for _ in lines) == sorted(lines)
        server.send_signal(signal.SIGTERM)
        assert [client.read() for client in clients] == [b"goodbye\n"] * 4
        assert server.stdout.read() == "stopped\n"


@needs_signals
def test_a_slow_client_and_one_with_an_endless_line_are_dropped_and_the_rest_go_on():
    with chat_server("--patience", 0.5) as (server, connect):
        _slow, rude, talker = connect(), connect(), connect()
        say(rude, b"x" * 5000)
        assert server.stdout.readline().endswith("LimitOverrunError\n")
        for _ in range(4000):
            say(talker, b"x" * 4000 + b"\n")
            assert talker.readline().endswith(b"x\n")
        assert server.stdout.readline().endswith(("TimeoutError\n", "Lagged\n"))
        server.send_signal(signal.SIGINT)
        assert talker.read() == b"goodbye\n"


def test_the_crawler_keeps_to_its_limit_retries_and_gives_up():
    visits, together, finished = Counter(), threading.Barrier(3), threading.Event()
    answering, peaks = set(), []
    pages = [f"/page{number}" for number in range(6)]
    links = {"/": pages, "/page5": ["/", "flaky", "/silent#top", "/missing", "mailto:nobody"]}

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            visits[self.path] += 1
            if self.path == "/silent":
                return finished.wait(PATIENCE)
            if self.path in pages:
                answering.add(self.path)
                peaks.append(len(answering))
                together.wait(PATIENCE)
                answering.remove(self.path)
            fails = self.path == "/flaky" and visits[self.path] < 3
            self.send_response(503 if fails else 404 if self.path == "/missing" else 200)
            self.end_headers()
            for link in links.get(self.path, []):
                self.wfile.write(f'<a href="{link}">'.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{site.server_port}"
        try:
            command = [
                *COMMAND,
                ROOT / "examples/crawler.py",
                "--limit=3",
                "--timeout=1",
                url + "/",
            ]
            done = subprocess.run(command, capture_output=True, text=True, timeout=60, env=QUIET)
        finally:
            finished.set()
            site.shutdown()
    assert (done.returncode, done.stderr) == (0, "")
    found = {line.split(url)[1]: line.split()[0] for line in done.stdout.splitlines()}
    failures = {"/silent": "TimeoutError", "/missing": "404"}
    assert found == dict.fromkeys(["/", *pages, "/flaky"], "200") | failures
    assert (visits["/"], visits["/flaky"], visits["/silent"], max(peaks)) == (1, 3, 3, 3)
