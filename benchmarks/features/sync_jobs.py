"""Locks and channels. asyncio's way is built from its queues, events and futures."""

import asyncio
import contextlib
import queue
from functools import partial
from typing import Any

from apis import Api, AsyncFunction

ROUNDS = 10


async def free_lock(api: Api, count: int, kind: str) -> int:
    lock = getattr(api.toolkit, kind)()
    for _ in range(count):
        async with lock:
            pass
    await lock.acquire()
    assert lock.locked()
    lock.release()
    return count + 1


async def try_acquire(api: Api, count: int, kind: str) -> int:
    lock = getattr(api.toolkit, kind)()
    if api.wl:
        for _ in range(count):
            assert lock.try_acquire() and not lock.try_acquire()
            lock.release()
    else:
        for _ in range(count):
            assert not lock.locked() and await lock.acquire() and lock.locked()
            lock.release()
    return count


async def event(api: Api, tasks: int) -> int:
    """Each task in a ring waits for its own event, and sets the next one's."""

    async def relay(own: Any, following: Any) -> None:
        for _ in range(ROUNDS):
            await own.wait()
            own.clear()
            following.set()

    events = [api.toolkit.Event() for _ in range(tasks)]
    events[0].set()
    await api.join(*map(relay, events, events[1:] + events[:1]))
    assert events[0].is_set() and not events[1].is_set()
    return tasks * ROUNDS


async def without_waiting(api: Api, capacity: int) -> int:
    """Fills a channel until it refuses, and then empties it until it refuses."""
    if api.wl:
        sender, receiver = api.wl.channel(capacity)
        send, receive = sender.try_send, receiver.try_recv
    else:
        sender = receiver = asyncio.Queue(capacity)
        send, receive = sender.put_nowait, receiver.get_nowait
    with contextlib.suppress(asyncio.QueueFull):
        for number in range(capacity + 1):
            send(number)
    assert sender.qsize() == capacity
    with contextlib.suppress(asyncio.QueueEmpty):
        for number in range(capacity + 1):
            assert receive() == number
    assert receiver.qsize() == 0
    return capacity


async def recv_many(api: Api, limit: int, messages: int = 1000) -> int:
    found = []
    if api.wl:
        sender, receiver = api.wl.channel(None)
        for number in range(messages):
            sender.try_send(number)
        while len(found) < messages:
            found += await receiver.recv_many(limit)
    else:
        shared = asyncio.Queue()
        for number in range(messages):
            shared.put_nowait(number)
        while len(found) < messages:
            found.append(await shared.get())
            found += [shared.get_nowait() for _ in range(min(limit - 1, shared.qsize()))]
    assert found == list(range(messages))
    return messages


async def many_senders(api: Api, senders: int) -> int:
    """The reader goes on until the last sender has finished. asyncio's each end with a None."""

    async def send_and_close(sender: Any) -> None:
        for number in range(ROUNDS):
            await sender.send(number)
        sender.close()

    async def put_and_mark(shared: asyncio.Queue[int | None]) -> None:
        for number in [*range(ROUNDS), None]:
            await shared.put(number)

    if api.wl:
        sender, receiver = api.wl.channel(16)
        tasks = [api.spawn(send_and_close(sender.clone())) for _ in range(senders)]
        sender.close()
        found = [number async for number in receiver]
        receiver.close()
    else:
        shared, found = asyncio.Queue(16), []
        tasks = [api.spawn(put_and_mark(shared)) for _ in range(senders)]
        for _ in tasks:
            while (number := await shared.get()) is not None:
                found.append(number)
    assert len(found) == len(tasks) * ROUNDS
    return len(found)


async def from_a_thread(api: Api, messages: int) -> int:
    if api.wl:
        sender, receiver = api.wl.channel(None)
        send, receive = sender.send_blocking, receiver.recv
    else:
        loop, shared = asyncio.get_running_loop(), asyncio.Queue()
        send, receive = partial(loop.call_soon_threadsafe, shared.put_nowait), shared.get

    async def read() -> list[int]:
        return [await receive() for _ in range(messages)]

    found, _ = await api.join(read(), api.in_thread(list, map(send, range(messages))))
    assert found == list(range(messages))
    return messages


async def to_a_thread(api: Api, messages: int, is_broadcast: bool = False) -> int:
    if not api.wl:
        shared = queue.SimpleQueue()
        send, receive = shared.put, shared.get
    elif is_broadcast:
        news = api.wl.broadcast(messages)
        send, receive = news.send, news.subscribe().recv_blocking
    else:
        sender, receiver = api.wl.channel(None)
        send, receive = sender.try_send, receiver.recv_blocking

    async def write() -> None:
        for number in range(messages):
            send(number)

    found, _ = await api.join(api.in_thread(lambda: [receive() for _ in range(messages)]), write())
    assert found == list(range(messages))
    return messages


async def oneshot(api: Api, clients: int) -> int:
    """Each request to a server carries the way to reply to it."""
    send, receive = api.channel(clients)
    new_future = None if api.wl else asyncio.get_running_loop().create_future

    async def answer() -> None:
        for _ in range(clients * ROUNDS):
            number, reply = await receive()
            reply(-number)

    async def ask() -> None:
        for number in range(ROUNDS):
            if new_future:
                await send((number, (receiver := new_future()).set_result))
            else:
                sender, receiver = api.wl.oneshot()
                await send((number, sender.send))
            assert await receiver == -number

    await api.join(answer(), *[ask() for _ in range(clients)])
    return clients * ROUNDS


async def oneshot_closed(api: Api, count: int) -> int:
    refusals, refusal = 0, api.wl.ChannelClosed if api.wl else EOFError
    for _ in range(count):
        if api.wl:
            sender, receiver = api.wl.oneshot()
            sender.close()
        else:
            receiver = asyncio.get_running_loop().create_future()
            receiver.set_exception(EOFError())
        try:
            await receiver
        except refusal:
            refusals += 1
    assert refusals == count
    return count


async def broadcast(api: Api, readers: int) -> int:
    async def read(receive: AsyncFunction) -> None:
        for number in range(ROUNDS):
            assert await receive() == number

    async def write() -> None:
        for number in range(ROUNDS):
            for send in sends:
                send(number)
            await api.pause()

    if api.wl:
        news = api.wl.broadcast(ROUNDS)
        sends, receives = [news.send], [news.subscribe().recv for _ in range(readers)]
    else:
        queues = [asyncio.Queue() for _ in range(readers)]
        sends, receives = [each.put_nowait for each in queues], [each.get for each in queues]
    await api.join(*map(read, receives), write())
    return readers * ROUNDS


async def broadcast_lags(api: Api, capacity: int) -> int:
    """Twice as much is sent as is kept, and the reader gets the newer half."""
    if api.wl:
        news = api.wl.broadcast(capacity)
        receive = news.subscribe().try_recv
        for number in range(2 * capacity):
            news.send(number)
        assert news.receiver_count() == 1
        news.close()
        with contextlib.suppress(api.wl.Lagged):
            receive()
    else:
        shared = asyncio.Queue(capacity)
        receive = shared.get_nowait
        for number in range(2 * capacity):
            if shared.full():
                receive()
            shared.put_nowait(number)
    assert [receive() for _ in range(capacity)] == list(range(capacity, 2 * capacity))
    return 2 * capacity


class Setting:
    """asyncio's way to watch a value."""

    def __init__(self) -> None:
        self.value, self.event = 0, asyncio.Event()

    def set(self, value: int) -> None:
        self.value = value
        self.event.set()
        self.event.clear()


async def watch(api: Api, readers: int) -> int:
    async def follow_changes(receiver: Any) -> int:
        while (value := await receiver.changed()) < ROUNDS:
            pass
        return value

    async def follow_event() -> int:
        while setting.value < ROUNDS:
            await setting.event.wait()
        return setting.value

    async def write() -> int:
        for number in range(1, ROUNDS + 1):
            await api.pause()
            setting.set(number)
        if api.wl:
            setting.close()
        return ROUNDS

    setting = api.wl.watch(0) if api.wl else Setting()
    followers = [
        follow_changes(setting.subscribe()) if api.wl else follow_event() for _ in range(readers)
    ]
    assert set(await api.join(*followers, write())) == {ROUNDS}
    return readers * ROUNDS
