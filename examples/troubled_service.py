"""A FastAPI service with six faults, for the page "In production".

gunicorn troubled_service:app --workers 2 --worker-class troubled_service.Worker
"""

import asyncio
import time

from fastapi import FastAPI, Response
from uvicorn_worker import UvicornWorker

app = FastAPI()
refreshers = set()


class Worker(UvicornWorker):
    CONFIG_KWARGS = UvicornWorker.CONFIG_KWARGS | {"loop": "wakeloop:new_event_loop"}


@app.get("/invoice")
def invoice():
    time.sleep(600)  # A call to a server that has stopped answering.


@app.get("/export")
async def export():
    return Response(bytes(90_000_000))


@app.get("/search")
async def search():
    time.sleep(0.3)  # A cache whose client is not async.


@app.get("/report")
async def report():
    time.sleep(600)  # A database driver that is not async.


async def refresh_prices():
    await asyncio.sleep(3600)


@app.get("/prices")
async def prices():
    refreshers.add(asyncio.create_task(refresh_prices()))


async def refresh_token():
    raise PermissionError("the token has expired")


@app.get("/login")
async def login():
    refreshers.add(asyncio.create_task(refresh_token()))
