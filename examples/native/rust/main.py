"""Await a Rust `async fn`, on wakeloop and then on stock asyncio."""

import asyncio
import ctypes
from pathlib import Path

import wakeloop as wl

# PyDLL keeps the GIL for the call, and raises any exception that the function has set.
library = ctypes.PyDLL(Path(__file__).parent.absolute() / "target/release/libcountdown.so")
countdown = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_uint32, ctypes.c_double)(
    ("countdown", library)
)


async def main() -> None:
    print("python:", await countdown(3, 0.01), flush=True)
    try:
        async with asyncio.timeout(0.1):
            await countdown(10, 3600)
    except TimeoutError:
        print("python: gave up", flush=True)


if __name__ == "__main__":
    wl.run(main())
    asyncio.run(main())
