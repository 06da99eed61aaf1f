"""A web service with three faults, for the page "In production".

uvicorn troubled_service:app --loop wakeloop:new_event_loop --lifespan off
"""

import asyncio
import time

accounts, ledger = asyncio.Lock(), asyncio.Lock()
refreshers = set()


async def report():
    await asyncio.sleep(0)
    time.sleep(0.4)  # A database driver that is not async.


async def refresh_prices():
    await asyncio.sleep(3600)


async def prices():
    refreshers.add(asyncio.create_task(refresh_prices()))


async def transfer():
    async with accounts:
        await asyncio.sleep(0.5)
        async with ledger:
            pass


async def audit():
    async with ledger:
        await asyncio.sleep(0.5)
        async with accounts:
            pass


HANDLERS = {f"/{handler.__name__}": handler for handler in (report, prices, transfer, audit)}


async def app(scope, receive, send):
    if handler := HANDLERS.get(scope["path"]):
        await handler()
    await send({"type": "http.response.start", "status": 200 if handler else 404})
    await send({"type": "http.response.body"})
