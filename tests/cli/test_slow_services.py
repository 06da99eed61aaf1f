"""A FastAPI service whose slow line is known. Each report names that line, or names none."""

import json
import re
import socket
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from lacks import needs_signals
from peeks import HAS_GIL, needs_peeks

from wakeloop.cli.asking import ask
from wakeloop.trace.text import ranking

pytestmark = needs_signals

SERVICE = """\
import asyncio, os, socket, sys, threading, time
import fastapi, uvicorn, wakeloop

app = fastapi.FastAPI()
banned = [0.5] * 15_000_000
few = banned[:50_000]

@app.get("/operation")
async def operation():
    found = -1 in banned  # operation
    await asyncio.sleep(0)
    return found

@app.get("/operation_then_call")
async def operation_then_call():
    found = -1 in banned  # operation_then_call
    time.sleep(0.001)
    return found

@app.get("/last_operation")
async def last_operation():
    return -1 in banned  # last_operation

@app.get("/short_operations")
async def short_operations():
    for number in range(400):
        found = -1 in few  # short_operations
        text = str(abs(number))
    return found, text

@app.get("/c_call")
async def c_call():
    total = sum(range(20_000_000))  # c_call
    await asyncio.sleep(0)
    return total

@app.get("/blocking_call")
async def blocking_call():
    time.sleep(0.3)  # blocking_call

@app.get("/on_a_thread")
def on_a_thread():
    sys.stdin.readline()  # on_a_thread

def hog(done):
    while not done.is_set():
        pass

def beside_a_hog(work):
    done = threading.Event()
    threading.Thread(target=hog, args=[done]).start()
    work()
    done.set()

def nap_for(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(0.0001)

@app.get("/victim")
async def victim():
    beside_a_hog(lambda: nap_for(0.5))

@app.get("/victim_of_a_call")
async def victim_of_a_call():
    threading.Timer(0.01, sum, [range(20_000_000)]).start()
    time.sleep(0.05)

@app.get("/blocking_beside_a_hog")
async def blocking_beside_a_hog():
    beside_a_hog(lambda: time.sleep(0.5))  # blocking_beside_a_hog

@app.get("/recorded")
async def recorded():
    return wakeloop.observe.watchdog.watchers_of(1) != []

config = uvicorn.Config(app, log_level="error")
wakeloop.run(uvicorn.Server(config).serve([socket.socket(fileno=int(sys.argv[1]))]), debug=False)
"""


class Service:
    def __init__(self, process, port):
        self.process, self.port = process, port

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}/{path}", timeout=60) as response:
            return json.load(response)

    def second_stall(self, path):
        """Nobody is watching, so the first stall only starts the watchdog."""
        self.get("blocking_call")
        self.get(path)
        self.get("recorded")  # By now the slow step has ended.
        (executor,) = ask(self.process.pid)["report"]["executors"]
        return executor["stalls"][-1]

    def longest_poll(self, path):
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(ask, self.process.pid, 1.5, 10_000)
            while not self.get("recorded"):
                time.sleep(0.01)
            self.get(path)
            return ranking(answer.result()["trace"]).splitlines()[1]


@pytest.fixture
def service(shell):
    pytest.importorskip("fastapi")
    shell.write("service.py", SERVICE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = shell.start("service.py", str(listener.fileno()), pass_fds=[listener.fileno()])
        return Service(process, listener.getsockname()[1])


def slow_line(path):
    lines = [line.rpartition("# ")[2] for line in SERVICE.splitlines()]
    return lines.index(path) + 1


def blamed_lines(service, path):
    """The line that a past stall names, and the one that a recording does. None for no line."""
    stall, poll = service.second_stall(path), service.longest_poll(path)
    assert stall["seconds"] >= 0.1
    places = [stall["place"], *(re.findall(r"busy at (\S+),", poll) or [""])]
    assert all(not place or "service.py:" in place for place in places)
    return [int(place.rpartition(":")[2]) if place else None for place in places]


@pytest.mark.parametrize("path", ["operation", "operation_then_call", "last_operation"])
def test_one_long_operation_is_never_blamed_on_what_follows_it(service, path):
    assert set(blamed_lines(service, path)) <= {slow_line(path), None}


def test_a_blocking_call_is_named(service):
    assert blamed_lines(service, "blocking_call") == [slow_line("blocking_call")] * 2


@needs_peeks
@pytest.mark.parametrize("path", ["c_call", "short_operations", "blocking_beside_a_hog"])
def test_a_line_that_keeps_the_gil_or_shares_it_is_named(service, path):
    assert set(blamed_lines(service, path)) - {None} == {slow_line(path)}


@pytest.mark.skipif(not HAS_GIL, reason="needs the GIL")
@pytest.mark.parametrize("path", ["victim", "victim_of_a_call"])
def test_a_thread_that_hogs_the_gil_gets_no_victim_blamed(service, path):
    def is_put_down_to_the_gil():
        stall, poll = service.second_stall(path), service.longest_poll(path)
        assert not stall["place"] and "busy at" not in poll
        return stall["gil_seconds"] > stall["seconds"] / 2 and "waiting for the GIL" in poll

    # Under load, most of a step can be a wait for a core.
    assert any(is_put_down_to_the_gil() or sys.platform != "linux" for _ in range(5))


def test_a_def_handler_is_named_among_the_threads_and_is_no_stall(service):
    wanted = f"line {slow_line('on_a_thread')}, in on_a_thread"
    service.get("recorded")
    with ThreadPoolExecutor() as pool:
        request = pool.submit(service.get, "on_a_thread")
        while wanted not in (report := ask(service.process.pid)["report"])["threads"]:
            time.sleep(0.01)
        print(file=service.process.stdin, flush=True)
        request.result()
    assert "service.py" not in str([stall["place"] for stall in report["executors"][0]["stalls"]])
