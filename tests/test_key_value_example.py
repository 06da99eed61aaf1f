"""The key-value server, run as its users would run it."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from support import KILLED, PATIENCE, ROOT


@pytest.fixture(scope="module")
def port():
    command = [sys.executable, "-Werror", ROOT / "examples/key_value.py", "--port=0"]
    # Debug mode would log a step that happens to be slow.
    quiet = {name: value for name, value in os.environ.items() if name != "PYTHONDEVMODE"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=quiet, **pipes) as server:
        try:
            port = int(server.stdout.readline().split()[-1])
            with socket.create_connection(("127.0.0.1", port), PATIENCE):  # It must not hold it up.
                yield port
                server.terminate()
                status = KILLED if os.name == "nt" else 0  # There `terminate` is `kill`.
                assert (server.wait(PATIENCE), server.stderr.read()) == (status, "")
        finally:
            server.kill()


def ask(port, request):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
        client.sendall(request)
        client.shutdown(socket.SHUT_WR)
        with client.makefile("rb") as replies:
            return replies.read()


@pytest.mark.skipif(not shutil.which("redis-cli"), reason="needs redis-cli")
def test_redis_cli_can_drive_it(port):
    script = "ping\nset name 'two words'\nget name\nincr hits\nincr hits\ndel name nobody\n"
    command = ["redis-cli", "-h", "127.0.0.1", "-p", str(port)]
    printed = subprocess.check_output(command, input=script, text=True, timeout=PATIENCE)
    assert printed.splitlines() == ["PONG", "OK", "two words", "1", "2", "1"]


def test_every_pipelined_command_is_answered_before_the_end(port):
    value = b"\r\n" * 50_000
    request = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$100000\r\n%s\r\n" % value + b"GET k\r\n" * 100
    assert ask(port, request) == b"+OK\r\n" + b"$100000\r\n%s\r\n" % value * 100


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        (b"*1\r\n$4\r\na\r\nb\r\n", rb"unknown command b'a\r\nb'"),
        (b"GET\r\n", b"wrong number of arguments"),
        (b"*1\r\n$99999999999\r\n", b"out of range"),
        (b"*many\r\n", b"protocol error"),
    ],
)
def test_a_bad_command_gets_one_line_that_says_why(port, command, reply):
    [line] = ask(port, command).splitlines()
    assert line.startswith(b"-ERR") and reply in line
