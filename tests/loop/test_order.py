"""Random programs do the same things, in the same order, on our loop and on asyncio's."""

import asyncio
import contextvars
import random
import sys

import pytest

import wakeloop as wl

variable = contextvars.ContextVar("variable", default=None)


class Program:
    """Its choices come from one generator, so any change of order changes all that follows."""

    def __init__(self, loop, seed):
        self.loop, self.chance = loop, random.Random(seed)
        self.log, self.futures, self.tasks = [], [], []
        self.fuel = 150
        self.actions = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        self.waits = [getattr(self, name) for name in dir(self) if name.startswith("await_")]
        loop.set_exception_handler(lambda loop, details: None)

    def note(self, *event):
        self.log.append((*event, variable.get()))

    def act(self, *_):
        self.note("act")
        if self.fuel > 0:
            self.fuel -= 1
            action = self.chance.choice(self.actions)
            self.note(action.__name__, action())

    def any_future(self):
        return self.chance.choice(self.futures)

    def anything(self):
        return self.chance.choice(self.futures + self.tasks)

    def later_than_me(self):
        """No task awaits an older one: cancelling a ring overflows asyncio's stack."""
        me = asyncio.current_task()
        later = self.tasks[self.tasks.index(me) + 1 :] if me in self.tasks else []
        return self.chance.choice(self.futures + later)

    async def body(self, name):
        for _ in range(self.chance.randrange(1, 7)):
            self.act()
            wait = self.chance.choice(self.waits)
            try:
                self.note(name, wait.__name__, await wait())
            except (Exception, asyncio.CancelledError) as error:
                self.note(name, type(error), error.args, asyncio.current_task().cancelling())
                if self.chance.random() < 0.3:
                    raise
        self.act()
        return name

    def do_create_task(self):
        self.tasks.append(self.loop.create_task(self.body(self.fuel)))

    def do_create_stock_task(self):
        self.tasks.append(asyncio.Task(self.body(self.fuel), loop=self.loop))

    def do_create_eager_task(self):
        if sys.version_info >= (3, 12):
            kind = wl.Task if isinstance(self.loop, wl.EventLoop) else asyncio.Task
            self.tasks.append(kind(self.body(self.fuel), loop=self.loop, eager_start=True))

    def do_create_future(self):
        self.futures.append(self.loop.create_future())

    def do_create_stock_future(self):
        self.futures.append(asyncio.Future(loop=self.loop))

    def do_settle(self):
        if not (future := self.any_future()).done():
            if self.chance.random() < 0.7:
                future.set_result(self.fuel)
            else:
                future.set_exception(KeyError(self.fuel))

    def do_cancel(self):
        return self.anything().cancel(self.chance.choice([None, self.fuel]))

    def do_uncancel(self):
        return self.chance.choice(self.tasks).uncancel() if self.tasks else None

    def do_add_callback(self):
        self.anything().add_done_callback(self.act)

    def do_remove_callback(self):
        return self.anything().remove_done_callback(self.act)

    def do_call_soon(self):
        handle = self.chance.choice([self.loop.call_soon, self.loop.call_soon_threadsafe])(self.act)
        if self.chance.random() < 0.2:
            handle.cancel()

    def do_call_at(self):
        self.loop.call_at(self.chance.random() - 1, self.act)

    def do_set_variable(self):
        variable.set(self.fuel)

    def do_count_tasks(self):
        return len(asyncio.all_tasks(self.loop)), asyncio.current_task() is None

    async def await_a_turn(self):
        await asyncio.sleep(0)

    async def await_directly(self):
        return await self.later_than_me()

    async def await_shielded(self):
        return await asyncio.shield(self.later_than_me())

    async def await_gathered(self):
        return await asyncio.gather(self.later_than_me(), asyncio.sleep(0))

    async def await_under_a_timeout(self):
        async with asyncio.timeout(0):
            return await self.later_than_me()

    def run(self):
        async def main():
            for _ in range(3):
                self.do_create_future()
            for _ in range(4):
                self.do_create_task()
            while self.fuel > 0:
                self.act()
                await asyncio.sleep(0)
            while unfinished := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in self.tasks:
                    task.cancel()
                self.note("unfinished", len(unfinished))
                await asyncio.sleep(0)

        self.loop.run_until_complete(main())
        self.loop.close()
        return self.log


@pytest.mark.parametrize("first_seed", range(0, 300, 50))
def test_random_programs_run_in_asyncios_order(first_seed):
    for seed in range(first_seed, first_seed + 50):
        expected = Program(asyncio.new_event_loop(), seed).run()
        assert Program(wl.new_event_loop(), seed).run() == expected, f"seed {seed}"
