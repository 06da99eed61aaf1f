"""Await a C future, on wakeloop and then on stock asyncio."""

import asyncio

import primes

import wakeloop as wl


async def main() -> None:
    print("primes below 100,000:", await primes.count_below(100_000))
    try:
        async with asyncio.timeout(0.01):
            await primes.count_below(10**15)
    except TimeoutError:
        print("gave up on 10**15")


wl.run(main())
asyncio.run(main())
