import asyncio
import gc
import threading
import weakref

import pytest
from lacks import needs_signals
from probes import NOBODY, Sleeper, drain, recorder, start, started
from support import pass_turns, run_script, settle

import wakeloop as wl


async def collect(receiver):
    return [message async for message in receiver]


async def produce(sender, messages):
    for message in messages:
        await sender.send(message)


@pytest.mark.parametrize("capacity", [1, 3, 16, None])
def test_messages_arrive_in_order_and_end_when_the_sender_is_dropped(capacity, run_anywhere):
    async def main():
        sender, receiver = wl.channel(capacity)
        producer = start(produce(sender, range(500)))
        del sender
        return await wl.join(collect(receiver), producer)

    assert run_anywhere(main()) == (list(range(500)), None)


def test_order_holds_as_the_buffer_wraps_grows_and_shrinks():
    sender, receiver = wl.channel()
    for size in (3, 5, 5000, 7):
        sender.try_send("ahead")
        for number in range(size):
            sender.try_send(number)
            if not number:
                assert receiver.try_recv() == "ahead"
        assert drain(receiver) == list(range(size))


def test_the_try_methods_raise_where_the_others_would_wait():
    sender, receiver = wl.channel(1)
    with pytest.raises(wl.ChannelEmpty):
        receiver.try_recv()
    sender.try_send(None)
    with pytest.raises(wl.ChannelFull, match="1 of 1 queued"):
        sender.try_send("extra")
    assert drain(receiver) == [None]


def test_send_and_recv_do_nothing_until_polled_and_are_good_once():
    sender, receiver = wl.channel()
    send, recv = sender.send("a"), receiver.recv()
    assert drain(receiver) == []
    assert (send.poll(NOBODY), recv.poll(NOBODY)) == (wl.Ready(None), wl.Ready("a"))
    for another in (sender.send("b"), receiver.recv()):
        assert another not in (send, recv)
        another.close()
    for future in (send, recv):
        with pytest.raises(RuntimeError, match="good for one await"):
            future.poll(NOBODY)


@pytest.mark.parametrize("end", [0, 1])
def test_after_a_close_what_was_queued_still_comes_out(end, run_anywhere):
    async def main():
        sender, receiver = ends = wl.channel(1)
        await sender.send("queued")
        blocked = await started(sender.send("refused"))
        with ends[end]:
            assert not sender.closed
        assert sender.closed and receiver.closed
        for refused in (blocked, sender.send("late")):
            with pytest.raises(wl.ChannelClosed, match="not sent"):
                await refused
        assert await receiver.recv() == "queued"
        with pytest.raises(wl.ChannelClosed, match="no more"):
            await receiver.recv()

    run_anywhere(main())


def test_no_receiver_hears_of_the_close_while_a_message_could_still_be_passed_on():
    (sender, receiver), (cx, wakes) = wl.channel(), recorder()
    first, second, third = (receiver.recv() for _ in range(3))
    assert [each.poll(cx) for each in (first, second, third)] == [wl.PENDING] * 3
    sender.try_send("last")
    sender.close()
    assert (len(wakes), second.poll(cx)) == (1, wl.PENDING)
    first.close()
    assert (len(wakes), second.poll(cx), len(wakes)) == (2, wl.Ready("last"), 3)
    with pytest.raises(wl.ChannelClosed):
        third.poll(cx)


def test_a_wait_that_is_dropped_passes_its_turn_on():
    sender, receiver = wl.channel()
    first, second = receiver.recv(), receiver.recv()
    assert first.poll(NOBODY) is second.poll(NOBODY) is wl.PENDING
    sender.try_send("a")
    del first
    assert second.poll(NOBODY) == wl.Ready("a")


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_an_end_that_is_dropped_on_another_thread_closes_its_side(in_a_cycle, run):
    def drop(box):
        ring = [box.pop()]
        if in_a_cycle:
            ring.append(ring)
        del ring
        gc.collect()

    async def main():
        *senders, receiver = wl.channel()
        sender, *receivers = wl.channel(1)
        sender.try_send("fills it")
        for wait, box in ((receiver.recv(), senders), (sender.send(1), receivers)):
            task = await started(wait)
            await wl.spawn_blocking(drop, box)
            with pytest.raises(wl.ChannelClosed):
                await task

    run(main())


def test_dropping_the_receiver_drops_the_messages_and_so_the_replies_they_promise():
    (sender, receiver), (reply, answer) = wl.channel(), wl.oneshot()
    sender.try_send(reply)
    del reply, receiver
    with pytest.raises(wl.ChannelClosed):
        answer.poll(NOBODY)


def test_a_waiter_in_a_garbage_cycle_is_collected():
    owner = Sleeper()
    owner.sender, owner.receiver = wl.channel()
    owner.wait = owner.receiver.recv()
    owner.wait.poll(wl.Context(wl.Waker.from_fn(owner.__repr__)))
    owner = weakref.ref(owner)
    gc.collect()
    assert owner() is None


def test_a_message_that_holds_its_own_channel_is_collected():
    message = Sleeper()
    message.ends = wl.channel()
    message.ends[0].try_send(message)
    message = weakref.ref(message)
    gc.collect()
    assert message() is None


def test_a_waker_may_use_the_channel_that_wakes_it():
    sender, receiver = wl.channel(1)
    wait, got = receiver.recv(), []
    wait.poll(wl.Context(wl.Waker.from_fn(lambda: got.append(wait.poll(NOBODY)))))
    sender.try_send("a")
    assert got == [wl.Ready("a")]


def test_a_consumer_that_always_has_messages_lets_others_run(run_anywhere):
    async def main():
        sender, receiver = wl.channel()
        for number in range(10_000):
            sender.try_send(number)
        sender.close()
        consumer = start(collect(receiver))
        await pass_turns(10)
        return consumer.done(), len(await consumer)

    assert run_anywhere(main()) == (False, 10_000)


def test_threads_executors_and_loops_share_both_ends(run_in_parallel):
    sender, receiver = wl.channel(4)
    batches = [range(first, 4000, 4) for first in range(4)]

    def send_blocking(batch):
        for number in batch:
            sender.send_blocking(number)

    async def main():
        consumers = wl.spawn(
            wl.join(
                collect(receiver),
                collect(receiver),
                wl.spawn_blocking(wl.run, collect(receiver)),
                wl.spawn_blocking(asyncio.run, collect(receiver)),
            )
        )
        with sender:
            await wl.join(
                produce(sender, batches[0]),
                wl.spawn_blocking(send_blocking, batches[1]),
                wl.spawn_blocking(wl.run, produce(sender, batches[2])),
                wl.spawn_blocking(asyncio.run, produce(sender, batches[3])),
            )
        return await consumers

    shares = run_in_parallel(main())
    assert sorted(number for share in shares for number in share) == list(range(4000))
    for share in shares:
        for batch in batches:
            in_order = [number for number in share if number in batch]
            assert in_order == sorted(in_order)


def test_send_blocking_is_refused_on_a_thread_that_runs_tasks(run_anywhere):
    async def main():
        sender, receiver = wl.channel()
        with pytest.raises(RuntimeError, match="would block the executor"):
            sender.send_blocking("a")
        return drain(receiver)

    assert run_anywhere(main()) == []


def test_send_blocking_ends_when_the_receiver_goes():
    sender, *box = wl.channel(1)
    sender.send_blocking("fills it")
    threading.Thread(target=box.clear).start()
    with pytest.raises(wl.ChannelClosed):
        sender.send_blocking("waits")


@needs_signals
def test_ctrl_c_interrupts_send_blocking_which_gives_up_its_turn():
    output = run_script("""
        import signal
        import wakeloop as wl

        sender, receiver = wl.channel(1)
        sender.send_blocking("first")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            sender.send_blocking("never")
        except KeyboardInterrupt:
            print(receiver.try_recv())
            sender.try_send("second")
            print(receiver.try_recv())
    """)
    assert output.split() == ["first", "second"]


@pytest.mark.parametrize(
    ("capacity", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)]
)
def test_a_bad_capacity_is_refused(capacity, error):
    with pytest.raises(error, match="capacity"):
        wl.channel(capacity)


def test_a_oneshot_carries_one_value_from_a_thread(run_anywhere):
    async def main():
        sender, receiver = wl.oneshot()
        waiter = await started(receiver)
        threading.Thread(target=sender.send, args=["value"]).start()
        assert await waiter == "value"
        with pytest.raises(wl.ChannelClosed, match="only once"):
            sender.send("another")
        with pytest.raises(RuntimeError, match="received already"):
            await receiver

    run_anywhere(main())


def test_a_oneshot_that_loses_a_race_can_be_awaited_again(run_anywhere):
    async def main():
        sender, receiver = wl.oneshot()
        assert await wl.select(receiver, settle()) == (1, None)
        waiter = await started(receiver)
        sender.send("value")
        waiter.cancel()
        await settle()
        return await receiver

    assert run_anywhere(main()) == "value"


@pytest.mark.parametrize("go", [lambda box: box.clear(), lambda box: box[0].close()])
def test_each_end_of_a_oneshot_hears_that_the_other_has_gone(go):
    *senders, receiver = wl.oneshot()
    cx, wakes = recorder()
    assert receiver.poll(cx) is wl.PENDING
    go(senders)
    assert wakes == ["woken"]
    with pytest.raises(wl.ChannelClosed):
        receiver.poll(cx)
    sender, *receivers = wl.oneshot()
    go(receivers)
    with pytest.raises(wl.ChannelClosed):
        sender.send("value")


def test_a_channel_closes_with_its_last_sender_and_a_closed_clone_sends_nothing(run_anywhere):
    async def main():
        first, receiver = wl.channel[str](1)
        second, third = first.clone(), first.clone()
        first.try_send("first")
        refused, kept = await started(first.send("refused")), await started(second.send("second"))
        first.close()
        first.close()
        del third
        with pytest.raises(wl.ChannelClosed):
            await refused
        assert [end.closed for end in (first, first.clone(), second)] == [True, True, False]
        assert (receiver.qsize(), await receiver.recv(), await kept) == (1, "first", None)
        second.close()
        return [message async for message in receiver]

    assert run_anywhere(main()) == ["second"]


def test_a_send_is_refused_if_its_sender_closes_just_before_it_joins_the_line():
    def clone(data):  # Another thread's close can come at this same point.
        sender.close()
        return wl.RawWaker(data, vtable)

    other, receiver = wl.channel(1)
    sender = other.clone()
    other.try_send("first")
    vtable = wl.RawWakerVTable(clone, id, id, id)
    cx = wl.Context(wl.Waker.from_raw(wl.RawWaker(None, vtable)))
    with pytest.raises(wl.ChannelClosed):
        sender.send("refused").poll(cx)
    assert drain(receiver) == ["first"]


@pytest.mark.parametrize("start", [wl.spawn_local, asyncio.create_task])
def test_a_fan_in_ends_though_a_producer_is_cancelled_before_it_starts(start):
    async def produce(sender):
        with sender:
            await sender.send("one")

    async def main():
        sender, receiver = wl.channel()
        with sender:
            producers = [start(produce(sender.clone())) for _ in range(3)]
        producers[1].cancel()
        return await wl.timeout(60, collect(receiver))

    assert wl.run(main(), clock="virtual") == ["one", "one"]


def test_a_send_that_is_never_awaited_is_warned_of():
    sender, _receiver = wl.channel()
    with pytest.warns(RuntimeWarning, match=r"send\(\) was never awaited"):
        sender.send("lost")
    sender.send("given up").close()


@pytest.mark.parametrize("wrap", [lambda future: future, wl.select, wl.join])
def test_a_second_await_of_one_future_is_refused_and_the_first_goes_on(wrap, run_anywhere):
    async def main():
        sender, receiver = wl.oneshot[int]()
        first = await started(wrap(receiver))
        for second in (receiver, wl.select(receiver)):
            with pytest.raises(RuntimeError, match="being awaited already"):
                await second
        sender.send(7)
        return await first

    assert run_anywhere(main()) in (7, (7,), (0, 7))


def test_recv_many_waits_for_one_message_and_takes_what_is_there(run_anywhere):
    async def main():
        sender, receiver = wl.channel(3)
        waiting = await started(receiver.recv_many(2))
        await sender.send(0)
        assert await waiting == [0]
        for number in 1, 2, 3:
            await sender.send(number)
        blocked = await started(sender.send(4))
        assert await receiver.recv_many(2) == [1, 2]
        await blocked
        sender.close()
        assert await receiver.recv_many(100) == [3, 4]
        with pytest.raises(wl.ChannelClosed):
            await receiver.recv_many(1)
        with pytest.raises(ValueError, match="limit must be at least 1"):
            receiver.recv_many(0)

    run_anywhere(main())


def test_batches_that_are_put_back_in_any_order_come_out_in_order():
    async def main():
        sender, receiver = wl.channel(None)
        for number in range(8):
            sender.try_send(number)
        taken = [(receive := receiver.recv_many(2), await receive) for _ in range(3)]
        for index in 1, 0, 2:
            assert taken[index][0].put_back(taken[index][1])
        assert receiver.qsize() == 8
        assert (await receiver.recv(), await receiver.recv_many(9)) == (0, [1, 2, 3, 4, 5, 6, 7])

    wl.run(main())
