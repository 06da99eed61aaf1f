"""Starting a runtime, ending it, and looking into it."""

import asyncio
import io
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from functools import partial

import task_jobs
from apis import Api, api_of
from features.scope_jobs import Sleepers, cancel_and_wait, join, same
from runtimes import loop_factory, package_of
from trial import Figures, Trial

PROGRAM = """
import asyncio, {package}
async def main():
    print(len(await asyncio.gather(*[asyncio.sleep(0) for _ in range({tasks})])))
with asyncio.Runner(loop_factory={package}.new_event_loop) as runner:
    runner.run(main())
"""

# These are run while no loop is running, and never wait.


async def whole_program(trial: Trial, tasks: int) -> Figures:
    """The start of Python and the import of asyncio are in every runtime's figure."""
    program = PROGRAM.format(package=package_of(trial.runtime), tasks=tasks)
    # Without cached bytecode, a checkout would be compiled at each import and a peer would not.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

    async def batch() -> int:
        output = subprocess.check_output([sys.executable, "-c", program], env=environment)
        assert int(output) == tasks
        return 1

    return await trial.time(batch)


async def run(trial: Trial, tasks: int) -> Figures:
    api, factory = api_of(trial.runtime), loop_factory(trial.runtime)

    async def main() -> int:
        return await join(api, tasks)

    async def batch() -> int:
        if api.wl:
            assert api.wl.run(main()) == tasks
        else:
            with asyncio.Runner(loop_factory=factory) as runner:
                assert runner.run(main()) == tasks
        return 1

    return await trial.time(batch)


async def shut_down(trial: Trial, generators: int) -> Figures:
    """A new loop is closed, with a thread in its pool and generators that have not finished."""

    async def generate(ended: list[bool]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            ended.append(True)

    async def begin(unfinished: list[AsyncIterator[None]]) -> None:
        await asyncio.to_thread(int)
        for generator in unfinished:
            await anext(generator)

    async def batch() -> int:
        ended = []
        unfinished = [generate(ended) for _ in range(generators)]
        with asyncio.Runner(loop_factory=loop_factory(trial.runtime)) as runner:
            runner.run(begin(unfinished))
        assert len(ended) == generators
        return 1

    return await trial.time(batch)


async def drive(trial: Trial, tasks: int, method: str) -> Figures:
    """Plain code starts tasks, and runs them with that method of the executor."""
    wl = api_of(trial.runtime).wl
    driver = wl.Executor() if wl else loop_factory(trial.runtime)()

    async def batch() -> int:
        spawn = driver.spawn if wl else driver.create_task
        handles = [spawn(same(number)) for number in range(tasks)]
        if not wl:
            driver.run_until_complete(handles[-1])
        elif method == "block_on":
            driver.block_on(handles[-1])
        elif method == "run":
            driver.run()
        else:
            while driver.tick():
                pass
        assert [task.result() for task in handles] == list(range(tasks))
        return tasks

    figures = await trial.time(batch)
    driver.close()
    return figures


# These look into a running loop.


async def among_sleepers(trial: Trial, tasks: int, look: Callable[[Api, int], None]) -> Figures:
    async def batch() -> int:
        look(api, tasks)
        return 1

    api = api_of(trial.runtime)
    sleepers = Sleepers(api, tasks)
    handles = [api.spawn(sleepers.sleep()) for _ in range(tasks)]
    await sleepers.wait()
    figures = await trial.time(batch)
    await cancel_and_wait(handles)
    return figures


def all_tasks(api: Api, tasks: int) -> None:
    assert len(asyncio.all_tasks()) > tasks


def stacks(api: Api, tasks: int) -> None:
    text = io.StringIO()
    for task in asyncio.all_tasks():
        assert task.get_stack()
        task.print_stack(file=text)
    assert text.getvalue().count("in sleep") >= tasks


def dump(api: Api, tasks: int) -> None:
    assert f"{tasks} tasks" in api.wl.dump()


def metrics(api: Api, tasks: int) -> None:
    assert api.wl.metrics().tasks_alive > tasks


async def watched(trial: Trial, tasks: int, watcher: str) -> Figures:
    """Tasks take turns while every step is timed."""
    api, stalls = api_of(trial.runtime), []
    watching = getattr(api.wl, watcher)(10, stalls.append)
    figures = await trial.time(partial(task_jobs.switch, api, tasks, 10))
    watching.close()
    assert not stalls
    return figures


async def recorded(api: Api, tasks: int) -> int:
    with api.wl.trace.record() as recording:
        switches = await task_jobs.switch(api, tasks, 10)
    assert len(recording.events) >= switches
    return switches
