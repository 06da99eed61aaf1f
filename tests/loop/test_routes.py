"""The routes under "Switching" in docs/asyncio.md, read from that page and run as they stand."""

import contextlib
import http.client
import importlib.util
import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig

import pytest
from lacks import needs_shell
from support import ROOT, run_script

SECTION = (ROOT / "docs/asyncio.md").read_text().split("\n## Switching\n")[1].split("\n## ")[0]

PROBE = """
import asyncio, os

def whereabouts():
    return f"{type(asyncio.get_running_loop()).__module__} {os.getpid()}"
"""

ASGI = """
async def app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": whereabouts().encode()})
"""

AIOHTTP = """
from aiohttp import web

async def index(request):
    return web.Response(text=whereabouts())

app = web.Application()
app.router.add_get("/", index)
"""

SANIC = """
import sanic

app = sanic.Sanic("app")

@app.get("/")
async def index(request):
    return sanic.text(whereabouts())
"""

DJANGO = """
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpResponse
from django.urls import path

async def index(request):
    return HttpResponse(whereabouts())

urlpatterns = [path("", index)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])
application = get_asgi_application()
"""

HOST_AND_PORT = "--host 127.0.0.1 --port {}"
BIND = "--bind 127.0.0.1:{}"

# For each row of the table: the packages that it needs, its application, and its address options.
SERVERS = {
    "uvicorn, so FastAPI and Starlette": (["uvicorn"], ASGI, HOST_AND_PORT),
    "gunicorn with uvicorn's worker": (["gunicorn", "uvicorn_worker"], ASGI, BIND),
    "gunicorn with aiohttp's worker": (["gunicorn", "aiohttp"], AIOHTTP, BIND),
    "granian": (["granian"], ASGI, HOST_AND_PORT),
    "hypercorn": (["hypercorn"], ASGI, BIND),
    "Sanic": (["sanic"], SANIC, HOST_AND_PORT),
    "Django": (["uvicorn", "django"], DJANGO, HOST_AND_PORT),
}


def require(*packages):
    for package in packages:
        if not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")


def row(label):
    """The code in the second column of the row whose first has this label."""
    return re.search(rf"^\| [^|]*{re.escape(label)}[^|]* \| `(.+)` \|$", SECTION, re.M)[1]


def snippet(word):
    [block] = [
        block for block in re.findall(r"```python\n(.*?)```", SECTION, re.S) if word in block
    ]
    return block


def ask(server, port):
    """The module of the loop that serves a request, and the id of its process."""
    while server.poll() is None:
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        ) as client:
            try:
                client.request("GET", "/")
            except ConnectionRefusedError:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    server.wait(0.05)
            else:
                module, pid = client.getresponse().read().decode().split()
                return module, int(pid)
    pytest.fail(server.stdout.read())


@contextlib.contextmanager
def serving(command, folder, **variables):
    """Run a shell command whose `{}` is a free port. Gives the process and what `ask` does."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    # gunicorn makes its control socket under one of these.
    homes = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    with subprocess.Popen(
        f"exec env {command.format(port)}",
        shell=True,
        cwd=folder,
        env=os.environ | {"PATH": path} | homes | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as server:
        try:
            yield server, *ask(server, port)
        finally:
            # A server that is killed outright leaves its named semaphores behind.
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=2)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(server.pid, signal.SIGKILL)


def prepare(label, folder):
    """Write the files that a server's route needs, and return its command."""
    packages, application, address = SERVERS[label]
    require(*packages)
    module = folder / ("mysite/asgi.py" if label == "Django" else "app.py")
    module.parent.mkdir(exist_ok=True)
    module.write_text(PROBE + application)
    (folder / "worker.py").write_text(snippet("UvicornWorker"))
    return f"{row(label)} {address}"


@needs_shell
@pytest.mark.parametrize("label", SERVERS)
def test_a_server_answers_from_wakeloop(label, tmp_path):
    with serving(prepare(label, tmp_path), tmp_path) as (_, module, _):
        assert module == "wakeloop.loop.event_loop"


@needs_shell
@pytest.mark.parametrize("label", [label for label in SERVERS if "gunicorn" in label])
def test_a_gunicorn_worker_prints_the_dump_on_the_documented_signal(label, tmp_path):
    name = re.search(r"Under gunicorn choose `(\w+)`", (ROOT / "docs/production.md").read_text())[1]
    with serving(prepare(label, tmp_path), tmp_path, WAKELOOP_DUMP_SIGNAL=name) as (server, _, pid):
        assert pid != server.pid
        os.kill(pid, signal.Signals[f"SIG{name}"])
        assert f"Process {pid} has 1 wakeloop executor.\n" in server.stdout


@needs_shell
def test_aiohttp_answers_from_wakeloop(tmp_path):
    require("aiohttp")
    call = row("web.run_app").removesuffix(")") + ", host='127.0.0.1', port=int(sys.argv[1]))"
    (tmp_path / "app.py").write_text(f"import sys, wakeloop{PROBE}{AIOHTTP}{call}")
    with serving("python app.py {}", tmp_path) as (_, module, _):
        assert module == "wakeloop.loop.event_loop"


@pytest.mark.parametrize(
    ("label", "usage"),
    [
        ("uvloop.run", "{}"),
        ("uvloop.install", "{}; asyncio.run(main())"),
        ("uvloop.EventLoopPolicy", "asyncio.set_event_loop_policy({}); asyncio.run(main())"),
        ("uvloop.new_event_loop", "loop = {}; loop.run_until_complete(main()); loop.close()"),
        ("asyncio.Runner", "with {} as runner: runner.run(main())"),
        ("anyio.run", "import anyio; {}"),
    ],
)
def test_a_program_runs_on_wakeloop(label, usage):
    if "anyio" in label:
        require("anyio")
    main = "async def main(): print(whereabouts())"
    output = run_script(f"import wakeloop{PROBE}{main}\n{usage.format(row(label))}")
    assert output.split()[0] == "wakeloop.loop.event_loop"


@pytest.mark.parametrize(("plugin", "mark"), [("pytest_asyncio", "asyncio"), ("anyio", "anyio")])
def test_only_a_marked_test_gets_the_virtual_clock(plugin, mark, tmp_path):
    require(plugin)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = virtual_clock")
    (tmp_path / "conftest.py").write_text(snippet(f"def {plugin}_"))
    (tmp_path / "test_hour.py").write_text(f"""
import asyncio, time, pytest, wakeloop

@pytest.mark.{mark}
async def test_the_real_clock():
    assert isinstance(asyncio.get_running_loop(), wakeloop.EventLoop)
    assert time.monotonic() <= wakeloop.now() <= time.monotonic()

@pytest.mark.virtual_clock
@pytest.mark.{mark}
async def test_an_hour():
    loop = asyncio.get_running_loop()
    assert isinstance(loop, wakeloop.EventLoop)
    start = loop.time()
    await asyncio.sleep(3600)
    assert loop.time() - start == pytest.approx(3600)
""")
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert result.returncode == 0 and "2 passed" in result.stdout, result.stdout
