"""What users of uvloop type, and the options of `new_event_loop`."""

import asyncio
import importlib.metadata
import sys

import pytest
from support import run_script

import wakeloop as wl


@pytest.mark.parametrize(
    "switch", ["wakeloop.install()", "quietly(asyncio.set_event_loop_policy, policy)"]
)
def test_asyncio_run_gives_our_loop_with_no_warning(switch):
    source = f"""
        import asyncio, warnings, wakeloop

        def quietly(function, argument):
            with warnings.catch_warnings(action="ignore"):
                function(argument)

        async def main():
            child = await asyncio.create_subprocess_shell("exit 0")
            print(type(asyncio.get_running_loop()) is wakeloop.EventLoop, await child.wait())

        policy = wakeloop.EventLoopPolicy()
        {switch}
        asyncio.run(main())
    """
    assert run_script(source, "-Werror") == "True 0\n"


def test_the_version_and_debug_mode():
    async def debugging():
        return asyncio.get_running_loop().get_debug()

    assert wl.__version__ == importlib.metadata.version("wakeloop")
    assert [wl.run(debugging(), debug=wanted) for wanted in (True, False)] == [True, False]


def test_a_loop_can_have_a_virtual_clock_and_a_seed():
    async def main():
        order = []

        async def note(number):
            order.append(number)

        await asyncio.gather(*map(note, range(10)), asyncio.sleep(86_400))
        return order

    def run(seed):
        factory = lambda: wl.new_event_loop(clock="virtual", seed=seed)  # noqa: E731
        with asyncio.Runner(loop_factory=factory) as runner:
            return runner.run(main())

    assert run(1) == run(1) != run(None) == list(range(10))


@pytest.mark.parametrize(("variable", "option"), [("asyncio", None), ("wakeloop", "asyncio")])
def test_tasks_and_futures_can_be_cpythons_own(variable, option, monkeypatch):
    async def main():
        await wl.timeout(60, wl.sleep(0))
        return type(asyncio.current_task()), type(asyncio.get_running_loop().create_future())

    monkeypatch.setenv("WAKELOOP_TASKS", variable)
    with asyncio.Runner(loop_factory=lambda: wl.new_event_loop(tasks=option)) as runner:
        assert runner.run(main()) == (asyncio.Task, asyncio.Future)


@pytest.mark.parametrize("option", ["clock", "seed", "tasks"])
def test_a_bad_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=f"^{option}.*'fast'"):
        wl.new_event_loop(**{option: "fast"})


@pytest.mark.skipif(sys.version_info < (3, 12), reason="has no eager tasks")
@pytest.mark.parametrize(("run", "kind"), [(asyncio.run, asyncio.Task), (wl.run, wl.Task)])
def test_asyncios_eager_factory_starts_our_own_tasks_eagerly(run, kind):
    async def child(turns):
        events.append(("began", asyncio.current_task() is not parent[0]))
        for _ in range(turns):
            await asyncio.sleep(0)
        return turns

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_task_factory(asyncio.eager_task_factory)
        parent.append(asyncio.current_task())
        tasks = [loop.create_task(child(0)), loop.create_task(coro=child(1), name="named")]
        events.append([task.done() for task in tasks])
        assert loop.get_task_factory() is asyncio.eager_task_factory
        return await asyncio.gather(*tasks), {type(task) for task in tasks}, tasks[1].get_name()

    events, parent = [], []
    assert run(main()) == ([0, 1], {kind}, "named")
    assert events == [("began", True), ("began", True), [True, False]]
