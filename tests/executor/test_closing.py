"""A close cancels the outermost tasks, so each of the others gets one request, from its owner."""

import asyncio
import contextlib
import gc
import socket
import sys
import threading

import pytest
from probes import OWNERS, in_a_group, started
from support import Gate, pass_turns, settle

import wakeloop as wl
from wakeloop.core.errors import wait_for
from wakeloop.sync import parking


class Child:
    """Its cleanup takes many turns, so a second request would cut it short."""

    def __init__(self):
        self.waits, self.has_cleaned_up = Gate(), False

    async def run(self):
        try:
            self.waits.open()
            await wl.pending()
        finally:
            for _ in range(30):
                await wl.yield_now()
            self.has_cleaned_up = True


async def gather(work):
    await asyncio.gather(work)


async def gather_with_a_quicker_one(work):
    await asyncio.gather(wl.pending(), work)


async def read_all(work):
    async for _ in wl.Unordered([work]):
        pass


async def read_and_aclose(work):
    async with contextlib.aclosing(wl.Unordered([work])) as results:
        await anext(results)


async def in_asyncios_group(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(work)
        await wl.pending()


async def spawn_and(wrap, work):
    await wrap(wl.spawn(work))


async def nested(outer, inner, work):
    await outer(inner(work))


PARENTS = OWNERS | {
    "timeout of a task": lambda work: spawn_and(lambda task: wl.timeout(100, task), work),
    "timeout of its waiter": lambda work: wl.timeout(100, spawn_and(wait_for, work)),
    "join of a task": lambda work: spawn_and(wl.join, work),
    "group of a task": lambda work: spawn_and(in_a_group, work),
    "join in a group": lambda work: nested(in_a_group, wl.join, work),
    "waiter in a group": lambda work: in_a_group(spawn_and(wait_for, work)),
    "dropped Unordered": read_all,
    "aclose": read_and_aclose,
}
ON_THE_LOOP = {"gather in a select": lambda work: wl.select(gather(work))}


async def start_families(parent, spawn):
    children = [Child() for _ in range(8)]  # Many, since a set's order decides who is first.
    for child in children:
        spawn(wait_for(parent(child.run())))
    await wl.join(*[child.waits for child in children])
    await wl.sleep(0.01)
    return children


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", PARENTS)
def test_a_close_leaves_a_childs_cleanup_alone(name, workers):
    children = wl.run(start_families(PARENTS[name], wl.spawn), workers=workers)
    assert all(child.has_cleaned_up for child in children)


@pytest.mark.parametrize("spawn", [wl.spawn_local, asyncio.Task], ids=["ours", "stock"])
@pytest.mark.parametrize(
    "parent", [gather, gather_with_a_quicker_one, in_asyncios_group, *ON_THE_LOOP.values()]
)
def test_a_close_leaves_alone_the_cleanup_of_a_child_of_asyncios(parent, spawn):
    assert all(child.has_cleaned_up for child in wl.run(start_families(parent, spawn)))


@pytest.mark.parametrize("who", ["Runner", "the program"])
@pytest.mark.parametrize(
    ("name", "spawn"),
    [(name, wl.spawn) for name in PARENTS if "waiter" not in name]
    + [(name, asyncio.Task) for name in OWNERS],
)
def test_cancelling_all_tasks_reaches_an_owned_task_once(name, spawn, who):
    async def main():
        children = await start_families(PARENTS[name], spawn)
        if who == "the program":
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.wait(others)
        return children

    with asyncio.Runner(loop_factory=wl.new_event_loop) as runner:
        children = runner.run(main())
    assert all(child.has_cleaned_up for child in children)


@pytest.mark.parametrize("spawn", [wl.spawn, asyncio.Task])
def test_an_owned_task_is_in_the_dump_and_the_metrics_but_not_in_all_tasks(spawn):
    async def parent():
        async with wl.TaskGroup() as group:
            child = group.spawn(wl.pending(), "child")
            seen = child in asyncio.all_tasks(), wl.metrics().tasks_alive, "child" in wl.dump()
            group.cancel()
        return seen

    async def main():
        return await spawn(parent())

    assert wl.run(main()) == (False, 3, True)


def test_a_blocks_cleanup_can_still_use_its_children():
    sender, receiver = wl.channel(1)
    got = []

    async def collect():
        async for word in receiver:
            got.append(word)

    async def service():
        async with wl.TaskGroup() as group:
            group.spawn(collect())
            try:
                await wl.pending()
            finally:
                for word in ("last", "words", "."):
                    await sender.send(word)
                await settle()

    wl.run(started(service()))
    assert got == ["last", "words", "."]


def test_the_children_of_an_unordered_that_outlives_its_reader_are_cancelled():
    child, kept = Child(), wl.Unordered()

    lock = wl.Lock()

    async def hold():
        async with lock:
            await in_a_group(child.run())

    async def need_the_lock():
        try:
            await wl.pending()
        finally:
            await lock.acquire()

    async def main():
        kept.push(hold())
        await started(anext(kept))
        await started(need_the_lock())

    wl.run(main(), clock="virtual")
    assert child.has_cleaned_up


def test_a_runner_ends_the_children_of_an_unordered_that_is_still_held():
    child, kept = Child(), wl.Unordered()

    async def main():
        kept.push(child.run())
        await child.waits

    with asyncio.Runner(loop_factory=wl.new_event_loop) as runner:
        runner.run(main())
    assert child.has_cleaned_up


# Plain asyncio programs that end only because `asyncio.run` cancels every task, and no later one.


async def for_ever():
    await asyncio.Event().wait()


async def stubborn():
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await for_ever()


async def wait_in_cleanup_for_a_child():
    async with asyncio.TaskGroup() as group:
        child = group.create_task(for_ever())
        try:
            await for_ever()
        finally:
            await asyncio.wait([child])


async def nest_of_waiting_cleanups(depth=6):
    async with asyncio.TaskGroup() as group:
        child = group.create_task(nest_of_waiting_cleanups(depth - 1) if depth else for_ever())
        try:
            await for_ever()
        finally:
            await asyncio.wait([child])


async def need_a_second_request():
    async def child():
        try:
            await for_ever()
        finally:
            await for_ever()

    async with asyncio.TaskGroup() as group:
        group.create_task(child())
        try:
            await for_ever()
        finally:
            await asyncio.sleep(0)


async def pages():
    try:
        yield
    finally:
        await for_ever()


async def drop_a_generator():
    async for _ in pages():
        break


async def drop_a_generator_when_cancelled():
    async for _ in pages():
        await for_ever()


async def start_in_cleanup(work):
    try:
        await for_ever()
    finally:
        kept.append(asyncio.create_task(work()))


kept = []
PROGRAMS = {
    "a cleanup waits for its child": wait_in_cleanup_for_a_child,
    "so does that child's, and so on": nest_of_waiting_cleanups,
    "a child needs its group's request too": need_a_second_request,
    "a generator's cleanup waits": drop_a_generator,
    "the close drops that generator": drop_a_generator_when_cancelled,
    "a cleanup starts a stubborn task": lambda: start_in_cleanup(stubborn),
    "it starts one that waits for its child": lambda: start_in_cleanup(wait_in_cleanup_for_a_child),
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("run", [asyncio.run, lambda main: wl.run(main, clock="virtual")])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_that_ends_under_asyncio_run_ends(program, run, reports):
    async def main():
        kept.append(task := asyncio.create_task(program()))
        await pass_turns(10)
        return task

    assert run(main()).done()
    kept.clear()
    gc.collect()
    assert all("destroyed but it is pending" in report.getMessage() for report in reports)
    reports.clear()


@pytest.mark.parametrize("start", [wait_for, asyncio.gather, asyncio.shield])
def test_a_close_waits_for_a_long_cleanup_and_the_tasks_that_it_starts(start):
    async def service():
        try:
            await wl.pending()
        finally:
            ends.append(await start(asyncio.sleep(9.5, "saved")) and wl.now())

    ends = []
    wl.run(started(service()), clock="virtual")
    assert ends == [9.5]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_task_that_always_restarts_is_given_up_in_time(reports):
    async def connect():
        try:
            await for_ever()
        finally:
            await asyncio.sleep(2)
            ends.append(wl.now())

    def restart(_=None):
        asyncio.get_running_loop().create_task(connect()).add_done_callback(restart)

    async def main():
        restart()
        await settle()

    ends = []
    wl.run(main(), clock="virtual")
    assert 2 < ends[-1] < 15
    gc.collect()
    reports.clear()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_late_task_that_waits_on_in_sock_recv_is_given_up(reports):
    async def goodbye():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.get_running_loop().sock_recv(near, 1)
        steps.append("waits again")
        await asyncio.get_running_loop().sock_recv(near, 1)

    async def service():
        try:
            await for_ever()
        finally:
            asyncio.get_running_loop().create_task(goodbye())

    async def main():
        wl.spawn(service())
        await settle()

    steps, (near, far) = [], socket.socketpair()
    with near, far:
        near.setblocking(False)
        wl.run(main(), clock="virtual")
    assert steps == ["waits again"]
    gc.collect()
    reports.clear()


def test_a_group_that_was_entered_under_a_timeout_is_left_to_the_task_inside_it():
    async def client():
        async with wl.TaskGroup() as group:
            group.spawn(child.run())
            yield
            await wl.pending()

    async def user():
        await wl.timeout(5, anext(generator := client()))
        await anext(generator)

    child = Child()
    wl.run(started(user()))
    assert child.has_cleaned_up


def test_a_child_that_pushes_does_not_become_its_own_parent():
    async def save():
        await wl.sleep(1)
        ends.append(wl.now())

    async def job():
        await pass_turns(5)
        jobs.push(wl.pending())
        await wl.uncancellable(wl.join(save()))

    async def push():
        jobs.push(job())

    jobs, ends = wl.Unordered(), []
    wl.run(started(push()), clock="virtual")
    assert ends == [1]


def test_a_long_cleanup_can_use_its_children_to_the_end():
    async def service():
        async with wl.TaskGroup() as group:
            child = group.spawn(spawn_and(wait_for, wl.pending()))
            try:
                await wl.pending()
            finally:
                await wl.sleep(9)
                running.append(not child.done())

    running = []
    wl.run(started(service()), clock="virtual")
    assert running == [True]


def test_a_task_takes_no_step_after_main_but_to_be_cancelled():
    async def spin():
        while True:
            await wl.yield_now()
            steps.append(None)

    async def main():
        wl.spawn(spin()).add_done_callback(id)
        wl.spawn(Child().run())
        await pass_turns(3)
        asyncio.current_task().add_done_callback(lambda _: steps.clear())

    steps = []
    wl.run(main())
    assert steps == []


@pytest.mark.parametrize("workers", [0, 2])
def test_blocking_calls_that_nobody_awaits_are_run(workers):
    async def main():
        return [wl.spawn_blocking(abs, -number) for number in range(200)]

    assert [task.result() for task in wl.run(main(), workers=workers)] == list(range(200))


def test_a_deadline_still_cuts_a_cleanup_short():
    ends = []

    async def work():
        try:
            await wl.pending()
        finally:
            try:
                await wl.sleep(100)
            finally:
                ends.append(wl.now())

    wl.run(started(wl.timeout(1, wl.join(work()))), clock="virtual")
    assert ends == [1]


def test_a_close_reaches_a_child_that_asyncios_group_has_cancelled_already():
    async def catch_one():
        with contextlib.suppress(asyncio.CancelledError):
            await wl.pending()
        await wl.pending()

    async def main():
        parent = await started(in_asyncios_group(catch_one()))
        parent.cancel()
        await settle()
        return parent

    assert wl.run(main()).cancelled()


def test_a_slow_close_prints_the_dump_once(capsys):
    async def dawdle(seconds):
        try:
            await wl.pending()
        finally:
            await wl.sleep(seconds)

    for seconds, dumps in [(9, 0), (100, 1)]:
        wl.run(started(dawdle(seconds)), clock="virtual")
        printed = capsys.readouterr().err
        assert printed.count("closing has waited") == printed.count("in test_a_slow") == dumps


@pytest.mark.parametrize("start", [wl.spawn_local, asyncio.Task], ids=["ours", "stock"])
@pytest.mark.parametrize("wrap", [lambda task: task, asyncio.gather], ids=["await", "gather"])
def test_a_workers_task_that_the_loop_awaits_gets_one_request(start, wrap):
    async def main():
        tasks = [wl.spawn(wl.pending())]
        start(wait_for(wrap(tasks[0])))
        await settle()
        return tasks

    (task,) = wl.run(main(), workers=2)
    assert (task.cancelled(), task.cancelling()) == (True, 1)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", OWNERS)
def test_an_exit_in_a_child_lets_its_sibling_clean_up(name, workers):
    child = Child()

    async def leave():
        await child.waits
        sys.exit(3)

    async def main():
        wl.spawn(OWNERS[name](child.run(), leave())).call_when_done(wl.Task.exception)
        await wl.pending()

    with pytest.raises(SystemExit):
        wl.run(main(), workers=workers)
    assert child.has_cleaned_up


@pytest.mark.parametrize("wait", ["send_blocking", "recv_blocking"])
def test_a_close_ends_a_pool_threads_wait_on_a_channel(wait):
    sender, receiver = wl.channel(1)
    has_begun = threading.Event()

    def pump():
        has_begun.set()
        while True:
            sender.send_blocking(0) if wait == "send_blocking" else receiver.recv_blocking()

    async def main():
        wl.spawn_blocking(pump)
        has_begun.wait()
        raise KeyError

    with pytest.raises(KeyError):
        wl.run(main())


def test_a_close_lets_two_pool_threads_finish_their_exchange():
    (sender, receiver), got = wl.channel(1), []
    have_begun = threading.Barrier(3)

    def produce():
        have_begun.wait()
        threading.Event().wait(0.25)  # Longer than a parked thread sleeps before it looks around.
        sender.send_blocking("late")

    def consume():
        have_begun.wait()
        got.append(receiver.recv_blocking())

    async def main():
        wl.spawn_blocking(produce)
        wl.spawn_blocking(consume)
        have_begun.wait()

    wl.run(main())
    assert got == ["late"]


def test_a_close_waits_for_a_job_that_a_slow_thread_is_serving(monkeypatch):
    def consume():
        while sum(timeouts) < 3:  # The job has been found parked in a closing pool.
            looked.wait()
            looked.clear()
        with contextlib.suppress(wl.ChannelClosed):
            while True:
                received.append(receiver.recv_blocking())

    def produce():
        with sender:
            started.set()
            for number in range(4):
                sender.send_blocking(number)

    def seconds_close_waits_for(thread):
        timeouts.append((patience := real(thread)) is not None)
        looked.set()
        return patience

    async def main():
        asyncio.get_running_loop().run_in_executor(None, produce)
        await started.wait()

    real, timeouts, received = parking.seconds_close_waits_for, [], []
    monkeypatch.setattr(parking, "seconds_close_waits_for", seconds_close_waits_for)
    (sender, receiver), started, looked = wl.channel(1), wl.Event(), threading.Event()
    consumer = threading.Thread(target=consume, daemon=True)
    consumer.start()
    wl.run(main())
    looked.set()
    consumer.join(30)
    assert received == [0, 1, 2, 3]
