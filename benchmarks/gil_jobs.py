"""How a loop shares the GIL with the other threads of its process."""

import asyncio
import contextlib
import itertools
import queue
import threading
import time

from server_jobs import fastapi_app, uvicorn_server
from socket_jobs import Echo, listen
from trial import Batch, Figures, Trial

SECONDS_OF_CALLS = 0.5
SECONDS_BETWEEN_CALLS = 0.002


def compute(steps: int) -> None:
    total = 0
    for number in range(steps):
        total ^= number


class BesideAThread(Trial):
    """The thread starts to compute only when the server has its clients."""

    async def time(self, batch: Batch) -> Figures:
        def compute_for_ever() -> None:
            for _ in slices:
                compute(1000)

        slices = itertools.count()
        threading.Thread(target=compute_for_ever, daemon=True).start()
        figures = await super().time(batch)
        assert next(slices) > 1, "the thread never ran"
        return figures


async def server_beside_a_thread(trial: Trial) -> Figures:
    return await uvicorn_server(BesideAThread(trial.runtime, trial.seconds), make_app=fastapi_app)


async def time_calls_on_a_thread() -> Figures:
    """The mean wait for a library's own thread, which answers with `call_soon_threadsafe`.

    A call that is still unanswered at the end counts for as long as it has waited.
    """

    def answer() -> None:
        while True:
            loop.call_soon_threadsafe(calls.get().set)

    loop, calls, waits = asyncio.get_running_loop(), queue.SimpleQueue(), []
    threading.Thread(target=answer, daemon=True).start()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(SECONDS_OF_CALLS):
            while True:
                start = time.perf_counter_ns()
                calls.put(answered := asyncio.Event())
                try:
                    await answered.wait()
                finally:
                    waits.append(time.perf_counter_ns() - start)
                await asyncio.sleep(SECONDS_BETWEEN_CALLS)
    return {"figure": sum(waits) / len(waits), "operations": len(waits)}


async def call_beside_traffic(trial: Trial) -> Figures:
    echo, (listener, address) = Echo(is_secure=False), listen()
    async with echo.serving(listener):
        streams = [await echo.connect(address) for _ in range(8)]
        talkers = [asyncio.create_task(echo.talk(stream, 10**9)) for stream in streams]
        figures = await time_calls_on_a_thread()
        for talker, (_, writer) in zip(talkers, streams, strict=True):
            assert talker.cancel(), "the traffic stopped"
            writer.write_eof()
    return figures


async def call_beside_a_task(trial: Trial) -> Figures:
    async def compute_in_slices() -> None:
        while True:
            compute(2000)
            await asyncio.sleep(0)

    task = asyncio.create_task(compute_in_slices())
    figures = await time_calls_on_a_thread()
    assert task.cancel(), "the task stopped"
    return figures
