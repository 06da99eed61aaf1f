"""Remembering the steps that took too long, and telling those who watch for them."""

cimport cython

from wakeloop.ffi.capi cimport start_other_threads, stop_other_threads
from wakeloop.ffi.collector cimport seconds_collecting
from wakeloop.ffi.csrc cimport wl_monotonic
from wakeloop.ffi.frames cimport calls_of
from wakeloop.loop.handle cimport Handle, call_soon, new_handle
from wakeloop.loop.task cimport Task
from wakeloop.observe.probe cimport (
    asyncio_task_running_on,
    asyncio_task_stepped_by,
    name_of_code,
    nearest_place,
    unwrapped,
)
from wakeloop.observe.sampler cimport Sample, busiest_of_step, keep_sampling
from wakeloop.runtime.meter cimport Meter, set_step_hook
from wakeloop.runtime.runtime cimport Runtime, current_runtime
from wakeloop.runtime.sleep cimport to_seconds

import contextvars
import inspect
from types import CoroutineType, FunctionType

from wakeloop.observe.sampler import subscribe, unsubscribe
from wakeloop.observe.stall import Stall

STALLS_KEPT = 16
cdef double LONG = 0.1
cdef double SHORTEST_PERIOD = 0.001, LONGEST_PERIOD = 0.025

cdef dict watchers = {}


@cython.final
cdef class on_stall:
    """Call `callback(stall)` on the loop's thread after each step of at least `seconds`.

    It watches every executor, from now until it is closed or its `with` block ends. A thread looks
    at the long steps meanwhile, so that `stall.place` is the very line that blocked.
    """

    cdef double seconds
    cdef object callback
    cdef object context
    cdef Meter last_step  # Set by a close() during a stall, which must still be reported.

    def __cinit__(self, seconds, callback):
        self.seconds = check_arguments(seconds, callback, "on_stall")
        self.callback, self.context = callback, contextvars.copy_context()
        watchers[self] = None
        subscribe(self, period_for(self.seconds), None)

    def close(self):
        """Stop watching."""
        cdef Runtime runtime = current_runtime()
        if runtime is not None and wl_monotonic() - runtime.meter.now >= self.seconds:
            self.last_step, runtime.meter.tick = runtime.meter, 0
        else:
            watchers.pop(self, None)
        unsubscribe(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


@cython.final
cdef class on_hang:
    """Call `callback(stall)` once for each step that has run for `seconds` and is still running.

    The call is made on the watching thread, since the loop's own is stuck. It watches every
    executor, from now until it is closed or its `with` block ends.
    """

    cdef double seconds
    cdef object callback
    cdef object context
    cdef dict reported  # When each hung step began, by the meter of its thread.

    def __cinit__(self, seconds, callback):
        self.seconds = check_arguments(seconds, callback, "on_hang")
        self.callback, self.context, self.reported = callback, contextvars.copy_context(), {}
        subscribe(self, period_for(self.seconds), self._check)

    def _check(self, Sample sample not None):
        cdef Meter meter = sample.runtime.meter
        cdef double seconds = wl_monotonic() - sample.began
        if seconds < self.seconds or meter.now != sample.began:
            return
        with cython.critical_section(self):
            if self.reported.get(meter) == sample.began:
                return
            for other, began in self.reported.copy().items():
                if (<Meter>other).now != began:
                    del self.reported[other]
            self.reported[meter] = sample.began
        try:
            self.context.copy().run(self.callback, describe_hang(sample, seconds))
        except BaseException as error:  # Even SystemExit would end only the watching thread.
            report_error(sample.runtime.get_loop(), error)

    def close(self):
        """Stop watching."""
        unsubscribe(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


cdef double check_arguments(seconds, callback, str caller) except -1:
    """Returns the seconds."""
    cdef double checked = to_seconds(seconds, caller)
    if checked <= 0:
        raise ValueError(f"{caller}() needs a time above zero, not {seconds!r}")
    if not callable(callback) or inspect.iscoroutinefunction(callback):
        raise TypeError(f"{caller}() needs a plain function to call, not {callback!r}")
    return checked


cdef double period_for(double seconds) noexcept:
    return min(max(seconds / 4, SHORTEST_PERIOD), LONGEST_PERIOD)


cdef int report_error(loop, error) except -1:
    details = {"message": "Exception in the callback of on_hang()", "exception": error}
    try:
        loop.call_soon_threadsafe(loop.call_exception_handler, details)
    except RuntimeError:  # The loop has closed.
        loop.default_exception_handler(details)
    return 0


cdef int step_ended(Meter meter, stepped, double began, double collecting) except -1:
    cdef double seconds = meter.now - began
    cdef Runtime runtime = current_runtime()
    cdef on_stall watcher
    cdef list interested = []
    keep_sampling()
    for watcher in watchers.copy() if watchers else ():
        if watcher.last_step is meter:
            watchers.pop(watcher, None)
        if seconds >= watcher.seconds and watcher.last_step in (None, meter):
            interested.append(watcher)
    if runtime is None or (seconds < LONG and not interested):  # A forked child has no runtime.
        return 0

    stall = describe(stepped, seconds, min(collecting, seconds), busiest_of_step(meter, began))
    if seconds >= LONG:
        meter.stall_count += 1
        meter.stalls.append((meter.now, stall))
        del meter.stalls[:-STALLS_KEPT]
    for watcher in interested:
        if not runtime.on_worker:
            new_handle(runtime, watcher.callback, (stall,), watcher.context.copy()).run()
        elif not runtime.get_loop().is_closed():
            call_soon(runtime.get_loop(), watcher.callback, (stall,), watcher.context.copy())
    meter.read_clocks()  # Or the next step would be charged for the callbacks.
    return 0


set_step_hook(step_ended)


cdef object describe(stepped, double seconds, double collecting, tuple busiest):
    code = (<Handle>stepped)._callback if isinstance(stepped, Handle) else stepped
    task = stepped if type(stepped) is Task else asyncio_task_stepped_by(code)
    if task is not None:
        code = task.get_coro()
    place, stack = busiest or resting_place(code, task)
    name = "a cancelled callback" if code is None else name_of_code(code)
    return new_stall(task, name, seconds, collecting, place, stack)


cdef object describe_hang(Sample sample, double seconds):
    task = asyncio_task_running_on(sample.runtime) if sample.task is None else sample.task
    name = sample.stack[0][0].co_qualname if task is None else name_of_code(task.get_coro())
    collecting = min(seconds_collecting() - sample.runtime.meter.collecting, seconds)
    return new_stall(task, name, seconds, collecting, sample.place, sample.stack)


cdef object new_stall(task, str name, double seconds, double collecting, tuple place, stack):
    return Stall(
        "" if task is None else task.get_name(),
        name,
        seconds,
        collecting,
        f"{place[0].co_filename}:{place[1]}" if place else "",
        tuple([f"{call.co_filename}:{line} in {call.co_qualname}" for call, line in stack]),
    )


cdef tuple resting_place(code, task):
    """Where a coroutine has stopped, or else where it or a callback is defined. With the stack."""
    stop_other_threads()  # Another worker may have begun the task's next step.
    try:
        stack = calls_of(code) if task is not None else []
    finally:
        start_other_threads()
    if stack:
        return nearest_place(stack), stack
    code = unwrapped(code)
    if type(code) is not CoroutineType and type(code) is not FunctionType:
        return None, ()
    code = code.cr_code if type(code) is CoroutineType else code.__code__
    return (code, code.co_firstlineno), [(code, code.co_firstlineno)]
