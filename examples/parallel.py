"""A FastAPI handler that hands its computing to workers, timed with one worker and with all.

Needs `pip install fastapi uvicorn httpx`. The workers run in parallel on free-threaded Python.
"""

import asyncio
import os
import sys
import time

import httpx
import uvicorn
from fastapi import FastAPI

import wakeloop as wl

app = FastAPI()


async def crunch(limit: int) -> int:
    """Count the primes below `limit`, slowly, and let other tasks in now and then."""
    primes = 0
    for number in range(2, limit):
        divisor = 2
        while divisor * divisor <= number and number % divisor:
            divisor += 1
        primes += divisor * divisor > number
        if number % 1000 == 0:
            await wl.yield_now()
    return primes


@app.get("/primes/{limit}")
async def count_primes(limit: int) -> int:
    return await wl.spawn(crunch(limit))  # The handler stays on the loop; this goes to a worker.


async def serve_and_ask() -> tuple[set[int], float]:
    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, log_level="warning"))
    serving = asyncio.create_task(server.serve())
    while not server.started:
        await wl.sleep(0.01)
    url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as client:
        start = time.perf_counter()
        replies = await asyncio.gather(*[client.get("/primes/50000") for _ in range(8)])
        seconds = time.perf_counter() - start
    server.should_exit = True
    await serving
    return {reply.json() for reply in replies}, seconds


if __name__ == "__main__":
    for workers in (1, os.cpu_count() or 1):
        answers, seconds = wl.run(serve_and_ask(), workers=workers)
        print(f"workers={workers}: 8 requests answered {answers} in {seconds:.2f} s")
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        print("This Python has a GIL, so more workers are no faster. Try python3.14t.")
