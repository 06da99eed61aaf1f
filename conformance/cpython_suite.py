"""CPython's own asyncio tests, on our loop, task and future. Start it with `conformance/run`."""

import asyncio
import importlib

from loop_witness import OUR_TYPE, note
from scripted_loop import ScriptedLoop
from test.test_asyncio import (
    test_events,
    test_futures,
    test_sendfile,
    test_sock_lowlevel,
    test_subprocess,
    test_tasks,
    utils,
)
from wakeloop.loop.future import AsyncioFuture

import wakeloop


class OnOurLoop(utils.TestCase):
    def create_event_loop(self):
        return asyncio.new_event_loop()  # The guard has switched this.

    def new_test_loop(self, gen=None):
        loop = ScriptedLoop(gen)
        self.set_event_loop(loop)
        return loop


# The loop.


class Events(test_events.EventLoopTestsMixin, test_events.SubprocessTestsMixin, OnOurLoop):
    create_event_loop = OnOurLoop.create_event_loop


class Sock(test_sock_lowlevel.BaseSockTestsMixin, OnOurLoop):
    create_event_loop = OnOurLoop.create_event_loop


class Subprocess(test_subprocess.SubprocessMixin, OnOurLoop):
    def setUp(self):
        super().setUp()
        self.loop = self.create_event_loop()
        self.set_event_loop(self.loop)


class Sendfile(test_sendfile.SendfileTestsBase, OnOurLoop):
    create_event_loop = OnOurLoop.create_event_loop


# Our own types. Many of these tests never run a loop, so they tell the guard what they made.


def noted(future):
    if issubclass(type(future), (wakeloop.Task, AsyncioFuture)):
        note(OUR_TYPE)
    return future


class Tasks(test_tasks.BaseTaskTests, OnOurLoop):
    Task, Future = wakeloop.Task, AsyncioFuture
    all_tasks = staticmethod(asyncio.all_tasks)
    current_task = staticmethod(asyncio.current_task)

    # Not through super(): a test of source tracebacks counts the frames.
    def new_task(self, loop, coro, name="TestTask", context=None, **options):
        return noted(self.Task(coro, loop=loop, name=name, context=context, **options))

    def new_future(self, loop):
        return noted(self.Future(loop=loop))


class Futures(test_futures.BaseFutureTests, OnOurLoop):
    cls = AsyncioFuture

    def setUp(self):
        super().setUp()
        # These look for the class's name in messages, where ours goes by asyncio's.
        if self._testMethodName.startswith(("test_future_repr", "test_future_exception_never")):
            self.cls = type("Future", (AsyncioFuture,), {})

    def _new_future(self, *args, **options):
        return noted(self.cls(*args, **options))


class Callbacks(test_futures.BaseFutureDoneCallbackTests, OnOurLoop):
    def _new_future(self):
        return noted(AsyncioFuture(loop=self.loop))


# What is built on the loop. These make theirs with asyncio.new_event_loop().

BUILT_ON_THE_LOOP = {
    "test_buffered_proto": "BufferedProtocolSelectorTests",
    "test_context": "DecimalContextTest",
    "test_locks": "LockTests EventTests ConditionTests SemaphoreTests BarrierTests",
    "test_queues": "QueueBasicTests QueueGetTests QueuePutTests",
    "test_server": "SelectorStartServerTests TestServer2 UnixServerCleanupTests",
    "test_ssl": "TestSSL",
    "test_sslproto": "SelectorStartTLSTests",
    "test_streams": "StreamTests",
    "test_taskgroups": "TestTaskGroup TestEagerTaskTaskGroup",
    "test_threads": "ToThreadTests",
    "test_timeouts": "TimeoutTests",
    "test_waitfor": "AsyncioWaitForTest WaitForShieldTests",
}

for module_name, names in BUILT_ON_THE_LOOP.items():
    module = importlib.import_module(f"test.test_asyncio.{module_name}")
    for name in names.split():
        if hasattr(module, name):  # Each version adds some.
            overrides = {"new_loop": OnOurLoop.create_event_loop}
            globals()[name] = type(name, (getattr(module, name),), overrides)
