"""`metrics()`, and the same numbers through OpenTelemetry."""

import asyncio
import concurrent.futures
import math
import socket
import threading
import time

import pytest
from certificates import CLIENT, SERVER
from support import pass_turns, settle

import wakeloop as wl
from wakeloop.observe.report import turns_of

LOOPBACK = ("127.0.0.1", 0)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("tasks", ["wakeloop", "asyncio"])
def test_it_counts_every_kind_of_task_and_their_timers(workers, tasks, monkeypatch):
    async def sleep(has_begun):
        has_begun.release()
        await wl.sleep(60)

    async def main():
        before, has_begun = wl.metrics(), wl.Semaphore(0)
        started = [start(sleep(has_begun)) for start in (asyncio.create_task, wl.spawn) * 50]
        for _ in started:
            await has_begun.acquire()
        while wl.metrics().timers < 100:
            await wl.yield_now()
        after = await asyncio.to_thread(wl.metrics, asyncio.get_running_loop())
        assert after.tasks_alive - before.tasks_alive == 100
        assert after.tasks_spawned - before.tasks_spawned == 100
        assert after.timers == 100 and after.polls - before.polls >= 98
        with pytest.raises(AttributeError):
            after.timers = 0

    monkeypatch.setenv("WAKELOOP_TASKS", tasks)
    wl.run(main(), workers=workers)


def test_it_counts_what_waits_in_each_queue():
    async def main():
        loop, before, go_on = asyncio.get_running_loop(), wl.metrics(), threading.Event()
        loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(1))
        has_begun = threading.Event()
        loop.run_in_executor(None, lambda: (has_begun.set(), go_on.wait(30)))
        has_begun.wait(30)
        loop.run_in_executor(None, int)
        for _ in range(3):
            loop.call_soon(int)
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            loop.add_reader(sock, int)
            after = wl.metrics()
            loop.remove_reader(sock)
        go_on.set()
        return after.queued, after.descriptors - before.descriptors, after.blocking_queued

    assert wl.run(main()) == (3, 1, 1)


def test_time_is_busy_or_idle_and_a_long_turn_shows_in_the_lag():
    async def main():
        start, before = time.monotonic(), wl.metrics()
        await asyncio.sleep(0.1)
        time.sleep(0.05)
        await settle()
        return before, wl.metrics(), time.monotonic() - start

    before, after, elapsed = wl.run(main())
    busy, idle = after.busy_seconds - before.busy_seconds, after.idle_seconds - before.idle_seconds
    assert busy >= 0.05 and idle >= 0.01 and busy + idle <= elapsed
    assert after.lag.quantile(0) < 0.05 <= after.lag.quantile(1) < math.inf
    assert before.lag.quantile(1) == 0
    with pytest.raises(ValueError, match="from 0 to 1"):
        after.lag.quantile(99)


def test_it_needs_one_of_our_loops_which_may_be_closed():
    async def main():
        with pytest.raises(RuntimeError, match=r"metrics\(\) needs a wakeloop executor"):
            wl.metrics()
        with pytest.raises(TypeError, match="needs a wakeloop loop"):
            wl.metrics(asyncio.get_running_loop())

    asyncio.run(main())
    loop = wl.new_event_loop()
    loop.run_until_complete(pass_turns(10))
    loop.close()
    assert wl.metrics(loop) == wl.metrics(loop) and wl.metrics(loop).polls > 10


def test_opentelemetry_reads_executors_that_are_made_later():
    sdk = pytest.importorskip("opentelemetry.sdk.metrics")
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    from wakeloop import otel

    reader = InMemoryMetricReader()
    provider = sdk.MeterProvider([reader])
    otel.instrument(provider)

    async def main():
        _kept = [wl.spawn(wl.sleep(60)) for _ in range(76)]
        await pass_turns(10)
        return reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics

    points = {metric.name: metric.data.data_points for metric in wl.run(main())}
    provider.shutdown()
    assert len(points) == 13
    assert (points["wakeloop.tasks.alive"][-1].value, points["wakeloop.timers"][-1].value) == (
        77,
        76,
    )
    assert points["wakeloop.turns"][-1].attributes["wakeloop.bucket"] == "+Inf"
    assert points["wakeloop.turns"][-1].value == 0
    assert 10 <= sum(point.value for point in points["wakeloop.turns"]) <= 15


def test_opentelemetry_keeps_an_executors_index_while_it_is_open():
    sdk = pytest.importorskip("opentelemetry.sdk.metrics")
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    from wakeloop import otel

    reader = InMemoryMetricReader()
    provider = sdk.MeterProvider([reader])
    otel.instrument(provider)

    def loop_with(timers):
        loop = wl.new_event_loop()
        for _ in range(timers):
            loop.call_later(60, print)
        return loop

    def index_by_timers():
        found = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        (points,) = (each.data.data_points for each in found if each.name == "wakeloop.timers")
        return {point.value: point.attributes["wakeloop.executor"] for point in points}

    first, second = loop_with(71), loop_with(72)
    before = index_by_timers()
    first.close()
    third = loop_with(73)
    after = index_by_timers()
    second.close()
    third.close()
    provider.shutdown()
    assert (after[72], after[73]) == (before[72], before[71])


def test_opentelemetrys_totals_go_on_when_one_executor_follows_another():
    sdk = pytest.importorskip("opentelemetry.sdk.metrics")
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    from wakeloop import otel

    reader = InMemoryMetricReader()
    provider = sdk.MeterProvider([reader])
    otel.instrument(provider)

    async def spawn_and_read(count):
        await asyncio.gather(*(asyncio.sleep(0) for _ in range(count)))
        found = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        (points,) = (each.data.data_points for each in found if each.name.endswith("spawned"))
        return points[-1].value

    totals = [wl.run(spawn_and_read(count)) for count in (99, 9, 199)]
    provider.shutdown()
    assert totals == [100, 110, 310]


def test_recent_turns_leave_out_older_periods_and_include_the_running_turn():
    async def main():
        loop = asyncio.get_running_loop()
        time.sleep(0.07)
        running = turns_of(loop, time.monotonic())["max"]
        await asyncio.sleep(0.001)
        return running, turns_of(loop, time.monotonic() - 60), turns_of(loop, time.monotonic() + 11)

    running, recent, later = wl.run(main())
    assert 0.07 <= running <= recent["max"] != 0.128
    assert later["p99"] == 0


@pytest.mark.parametrize("uses_tls", [False, True])
def test_a_peer_that_does_not_read_shows_until_its_connection_is_gone(uses_tls):
    server_context = SERVER if uses_tls else None

    class Deaf(asyncio.Protocol):
        def connection_made(self, transport):
            transport.pause_reading()
            accepted.set_result(transport)

    async def main():
        nonlocal accepted
        loop = asyncio.get_running_loop()
        accepted = loop.create_future()
        datagrams, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, LOOPBACK)
        async with await loop.create_server(Deaf, *LOOPBACK, ssl=server_context) as server:
            port = server.sockets[0].getsockname()[1]
            options = {"ssl": CLIENT, "server_hostname": "localhost"} if uses_tls else {}
            client, _ = await loop.create_connection(asyncio.Protocol, "127.0.0.1", port, **options)
            await accepted
            for _ in range(40):
                client.write(bytes(1_000_000))
            client.close()
            behind, text = wl.metrics(), wl.dump()
            for transport in (client, accepted.result(), datagrams):
                transport.abort()
            await settle()
        assert behind.connections == 2 and 25e6 < behind.write_buffer_bytes < 41e6
        assert f" MB to 127.0.0.1:{port}\n" in text
        assert (wl.metrics().connections, wl.metrics().write_buffer_bytes) == (0, 0)

    accepted = None
    wl.run(main())


@pytest.mark.parametrize("uses_tls", [False, True])
def test_our_own_streams_are_counted_once_each_with_their_unsent_bytes(uses_tls):
    async def main():
        with await wl.net.TcpListener.bind(*LOOPBACK) as listener:
            far = await wl.net.TcpStream.connect(*listener.local_address)
            near, _ = await listener.accept()
        if uses_tls:
            near, far = await wl.join(near.start_tls(SERVER), far.start_tls(CLIENT, "localhost"))
        with pytest.raises(OSError), far, near:
            await near.write_buffered(bytes(30_000_000))
            behind = wl.metrics()
        assert behind.connections == 2 and 15e6 < behind.write_buffer_bytes < 31e6
        assert wl.metrics().connections == 0

    wl.run(main())
