"""Every row of docs/performance.md: its job, and the runtimes that race in it."""

import dataclasses
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import client_jobs as clients
import gil_jobs
import loop_jobs
import server_jobs as servers
import socket_jobs
import task_jobs
import wake_jobs
import worker_jobs
from runtimes import CORKED, NATIVE, PROMPT_PEERS, TOKIO, WATCHED
from trial import Figures, Trial

Job = Callable[[Trial], Awaitable[Figures]]


@dataclasses.dataclass(frozen=True)
class Row:
    title: str
    job: Job
    runtimes: Sequence[str]
    in_rust: Sequence[str] = ()  # The arguments that make the program in tokio/ do the same job.
    database: str = ""
    workers: int = 0
    is_size: bool = False  # The figure is in bytes.


LOOPS = ("asyncio", "uvloop", "rloop", "zuvloop", "wakeloop")
ON_STREAMS = (*PROMPT_PEERS, "zuvloop", "wakeloop", CORKED)
EVERY_API = (*LOOPS, "trio", NATIVE, TOKIO)
# rloop has no TLS.
WITH_TLS = tuple(runtime for runtime in ON_STREAMS if runtime != "rloop")


def key_value_row(title: str, depth: int) -> Row:
    job, runtimes = partial(servers.key_value_server, depth=depth), (*ON_STREAMS, NATIVE, TOKIO)
    return Row(title, job, runtimes, ["key_value", *servers.redis_benchmark(depth)])


def task_row(title: str, batch: Callable, runtimes: Sequence[str] = EVERY_API) -> Row:
    return Row(title, partial(task_jobs.time_in_api, batch), runtimes, [batch.__name__])


def loop_row(title: str, batch: Callable) -> Row:
    return Row(title, partial(loop_jobs.time_batch, batch), LOOPS)


KEY_VALUE = [key_value_row("key-value server", 1), key_value_row("key-value, 16 at a time", 16)]

PROGRAMS = [
    Row("uvicorn", servers.uvicorn_server, (*ON_STREAMS, *WATCHED)),
    Row("uvicorn, one client", partial(servers.uvicorn_server, clients=1), ON_STREAMS),
    Row("uvicorn over TLS", partial(servers.uvicorn_server, scheme="https"), WITH_TLS),
    Row("FastAPI", partial(servers.uvicorn_server, make_app=servers.fastapi_app), ON_STREAMS),
    Row("aiohttp server", servers.aiohttp_server, ON_STREAMS),
    Row("bare Protocol server", servers.protocol_server, ON_STREAMS),
    *KEY_VALUE,
    Row("HTTPS request", partial(clients.aiohttp_client, keep_alive=True), WITH_TLS),
    Row("new HTTPS connection", partial(clients.aiohttp_client, keep_alive=False), WITH_TLS),
    Row("websockets echo", clients.websocket_echo, ON_STREAMS),
    Row("redis-py GET", clients.redis_client, ON_STREAMS, database="redis"),
    Row("asyncpg query", clients.postgres_client, ON_STREAMS, database="postgres"),
    Row("download, each MiB", partial(clients.download, is_secure=False), ON_STREAMS),
    Row("download over TLS, each MiB", partial(clients.download, is_secure=True), WITH_TLS),
    Row("stream of 80-byte writes", clients.tiny_writes, ON_STREAMS),
]

IN_EVERY_API = [
    Row("`wake_by_ref`", wake_jobs.wake_by_ref, (NATIVE, TOKIO), ["wake_by_ref"]),
    task_row("switch tasks", task_jobs.switch, (*EVERY_API, *WATCHED)),
    task_row("spawn and join", task_jobs.spawn, (*EVERY_API, *WATCHED)),
    task_row("child of a task group", task_jobs.group_child),
    task_row("channel message", task_jobs.channel),
    task_row("select of two channels", task_jobs.select),
    task_row("wait under a timeout", task_jobs.timeout),
    task_row("contended lock", task_jobs.lock),
    task_row("call on a thread", task_jobs.thread_call),
    Row("echo 1 KiB", socket_jobs.round_trips, (*EVERY_API, "aiofastnet"), ["round_trips"]),
    Row(
        "echo 1 KiB over TLS",
        partial(socket_jobs.round_trips, is_secure=True),
        ("asyncio", "uvloop", "aiofastnet", "zuvloop", "wakeloop", "trio", NATIVE),
    ),
    Row("connect and echo", socket_jobs.connections, (*EVERY_API, "aiofastnet"), ["connections"]),
]

ON_A_LOOP = [
    loop_row("`call_soon`", loop_jobs.callbacks),
    loop_row("`call_soon_threadsafe`", loop_jobs.callbacks_from_a_thread),
    task_row("sleep, among thousands", task_jobs.sleep, LOOPS),
    Row(
        "group of 10 eager tasks",
        loop_jobs.eager_tasks,
        LOOPS if sys.version_info >= (3, 12) else (),
    ),
    Row("UDP echo", loop_jobs.datagram_echo, LOOPS),
    loop_row("`getaddrinfo` of localhost", loop_jobs.name_lookups),
    loop_row("child process", loop_jobs.child_processes),
    Row("error of a short sleep", loop_jobs.sleep_error, LOOPS),
    Row("memory of a parked task", loop_jobs.parked_task_size, LOOPS, is_size=True),
]

NATIVE_WAKES = [
    Row(
        f"wake of {load} executor",
        partial(wake_jobs.from_a_native_thread, is_busy=load == "a busy"),
        ("uvloop", "zuvloop", "wakeloop"),
    )
    for load in ("an idle", "a busy")
]

ON_WORKERS = [
    Row(
        f"{title}, {threads}",
        partial(worker_jobs.time_on_workers, batch),
        ("tonio", "wakeloop"),
        workers=workers,
    )
    for title, batch in [
        ("compute slice", worker_jobs.compute),
        ("spawn in a tree", worker_jobs.fan_out),
    ]
    for workers, threads in [(1, "1 thread"), (2, "2 threads")]
]

SHARING_THE_GIL = [
    Row(title, job, ("asyncio", "uvloop", "zuvloop", "wakeloop"))
    for title, job in [
        ("request, beside a thread that computes", gil_jobs.server_beside_a_thread),
        ("call on a thread, beside traffic", gil_jobs.call_beside_traffic),
        ("call on a thread, beside a task that computes", gil_jobs.call_beside_a_task),
    ]
]

ROWS = {
    row.title: row
    for row in PROGRAMS + IN_EVERY_API + ON_A_LOOP + SHARING_THE_GIL + NATIVE_WAKES + ON_WORKERS
}
