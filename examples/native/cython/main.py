"""Await two Cython futures that take turns, on wakeloop and then on stock asyncio."""

import asyncio

import collatz

import wakeloop as wl


async def search(name: str, limit: int) -> None:
    start, steps = await collatz.longest_chain(limit, lambda done: print(name, "has tried", done))
    print(f"{name}: {start} takes {steps} steps")


async def main() -> None:
    await asyncio.gather(search("A", 30_000), search("B", 20_000))


wl.run(main())
asyncio.run(main())
