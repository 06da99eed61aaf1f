"""Finds where a long step spends its time. A step that blocks and then returns leaves no frame.

Once a step has stalled, or while anyone watches, one thread looks now and then at each long step.
It sleeps while every executor does, and takes the GIL only for a long step.

A thread offers the GIL only at certain instructions, which may come well after the slow one. So a
look begins with a *peek*, made without the GIL, at where the thread really is. Time is put down to
a line only where the stack that is then read bears the peek out.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from wakeloop.core.thread_state cimport report_unraisable
from wakeloop.ffi.capi cimport FREE_THREADED, steal
from wakeloop.ffi.csrc cimport wl_monotonic
from wakeloop.ffi.frames cimport calls_in, frames_to, hold_still, let_go
from wakeloop.observe.probe cimport nearest_place, spell
from wakeloop.runtime.meter cimport Meter, hooks, seconds_collecting
from wakeloop.runtime.runtime cimport Runtime, current_runtime
from wakeloop.runtime.sleep cimport to_seconds

import asyncio
import atexit
import sys

from wakeloop.system.forks import register_at_fork


cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState
    PyThreadState* PyThreadState_Get()
    PyObject* PyThreadState_GetFrame "(PyObject*)PyThreadState_GetFrame" (PyThreadState* thread)
    PyObject* PyEval_GetFrame()
    int PyCode_Addr2Line(void* code, int offset)
    unsigned long PyThread_get_thread_ident()
    unsigned long PyThread_get_thread_native_id()
    Py_ssize_t PyList_GET_SIZE(PyObject* items)
    PyObject* PyList_GET_ITEM(PyObject* items, Py_ssize_t index)


cdef extern from "raw_frames.h" nogil:
    ctypedef struct wl_position:
        void* frame
        char* instruction

    int wl_peek(PyThreadState* thread, wl_position* positions, int room)
    wl_position wl_position_of(object frame)
    int wl_this_threads_cpu_clock()
    double wl_cpu_seconds(int clock)
    double wl_process_cpu_seconds()
    bint wl_thread_is_listed(unsigned long native_id)


cdef extern from "sys/threads.h" nogil:
    ctypedef struct wl_mutex:
        pass
    ctypedef struct wl_condition:
        pass

    void wl_mutex_init(wl_mutex* mutex)
    void wl_mutex_lock(wl_mutex* mutex)
    void wl_mutex_unlock(wl_mutex* mutex)
    void wl_condition_init(wl_condition* condition)
    void wl_condition_broadcast(wl_condition* condition)
    void wl_condition_wait(wl_condition* condition, wl_mutex* mutex)
    bint wl_condition_wait_for(wl_condition* condition, wl_mutex* mutex, double seconds)
    int wl_thread_start(void (*body)() noexcept nogil)
    uintptr_t wl_thread_self()
    void wl_thread_join(uintptr_t thread)
    void wl_sleep_a_millisecond()


cdef enum:
    MOST_FRAMES = 256
    LOOKS_TO_DOUBLE = 20  # The older a step is, the less often it is looked at.

cdef double STALL = 0.1, PERIOD = 0.005
cdef double AT_ONCE = 0.0005  # A GIL that comes this soon was free.
cdef double BUSY_SHARE = 0.2  # Threads that use less of a core than this hog no GIL.
# A GIL that comes after more switch intervals than these was held through one instruction.
cdef double LATE_BY_CPU = 1.5, LATE_BY_WALL = 4

cdef dict watchers = {}  # To the seconds from which each wants to hear of a step.
cdef object on_long_step, on_look
cdef bint has_stalled, is_watched


cdef struct Clocks:
    double wall, own_cpu, process_cpu, collecting


@cython.final
cdef class ExecutorThread:
    """A thread for as long as it runs one executor, and what is known of its last long step."""

    cdef readonly unsigned long ident, native_id
    cdef Runtime runtime
    cdef readonly Meter meter
    cdef PyThreadState* state  # NULL once it has stopped.
    cdef size_t outer_frame
    cdef int cpu_clock
    # The last peek. A step is known by the time at which it began.
    cdef double peeked_step  # Zero once the peek has been counted.
    cdef Clocks peeked
    cdef wl_position[<int>MOST_FRAMES] positions
    cdef int depth
    # What the looks at one step have found.
    cdef double step
    cdef Clocks counted
    cdef double gil_seconds
    cdef dict lines  # By place: its seconds, its last stack, and when that was seen.

    def __cinit__(self, Runtime runtime not None):
        self.runtime, self.meter, self.lines = runtime, runtime.meter, {}
        self.ident, self.native_id = PyThread_get_thread_ident(), PyThread_get_thread_native_id()
        self.outer_frame, self.cpu_clock = <size_t>PyEval_GetFrame(), wl_this_threads_cpu_clock()

    def get_loop(self):
        return self.runtime.get_loop()

    def step_so_far(self):
        """When the running step began, the collector's share, its task and its stack. Or None."""
        cdef void* ours
        cdef bint was_collecting = hold_still()
        try:
            if not self.state or not self.meter.is_awake:
                return None
            began, collecting = self.meter.now, seconds_collecting() - self.meter.collecting
            ours, stack = self.runtime.thread.task, tuple(calls_in(self.frames()))
            task = <object>ours if ours else None
        finally:
            let_go(was_collecting)
        if task is None and not self.runtime.on_worker:
            task = asyncio.current_task(self.runtime.get_loop())
            if task is not None and not getattr(task.get_coro(), "cr_running", False):
                task = None
        return (began, collecting, task, stack) if ours or began == self.meter.now else None

    def findings(self, double began):
        """The seconds that the step waited for the GIL, and the lines at which it was found."""
        return (self.gil_seconds, self.lines.copy()) if self.step == began else (0, {})

    cdef list frames(self):
        cdef PyObject* innermost = PyThreadState_GetFrame(self.state) if self.state else NULL
        return frames_to(steal(innermost) if innermost else None, self.outer_frame)

    cdef Clocks read_clocks(self) noexcept nogil:
        cdef double own = wl_cpu_seconds(self.cpu_clock)
        return Clocks(wl_monotonic(), own, wl_process_cpu_seconds(), seconds_collecting())

    cdef bint peek(self) noexcept nogil:
        """False unless a look is due. The caller has the mutex."""
        cdef double began = self.meter.now, now = wl_monotonic()
        if not self.meter.is_awake or now - began < PERIOD:
            return False
        if now - self.peeked.wall < (now - began) / LOOKS_TO_DOUBLE:
            return False
        # With no GIL a look stops every thread, and long steps are what workers are for.
        if FREE_THREADED and self.runtime.on_worker and not is_watched:
            return False
        self.depth = wl_peek(self.state, self.positions, MOST_FRAMES)
        self.peeked, self.peeked_step = self.read_clocks(), began
        return True

    cdef int count_peek(self, double began, list frames) except -1:
        """Put the time since the step's last look down to the GIL, to a line, or to nothing."""
        if self.peeked_step != began:
            return 0
        self.peeked_step = 0
        if self.step != began:
            self.step, self.counted, self.gil_seconds = began, self.peeked, 0
            self.lines.clear()
        cdef Clocks before = self.counted, now = self.read_clocks()
        cdef double seconds = now.wall - before.wall, waited = now.wall - self.peeked.wall
        cdef double own = now.own_cpu - before.own_cpu, ran = now.own_cpu - self.peeked.own_cpu
        cdef double others = now.process_cpu - before.process_cpu - own
        self.counted = now
        # A thread that is blocked in a call uses no CPU at all. One that wants the GIL keeps
        # asking, so beside a busy thread only the time that it ran is surely its line's.
        if not FREE_THREADED and own > 0 and others > BUSY_SHARE * seconds:
            # If the thread ran while the watchdog waited, it may have held the GIL itself.
            if waited > AT_ONCE and ran < BUSY_SHARE * waited:
                self.gil_seconds += max(seconds - own, 0)
            seconds = own
        if stack := self.stack_at_peek(frames, waited, ran):
            place = spell(nearest_place(stack))
            seconds = max(seconds - (now.collecting - before.collecting), 0)
            self.lines[place] = self.lines.get(place, [0])[0] + seconds, stack, self.peeked.wall
        return 0

    cdef list stack_at_peek(self, list frames, double waited, double ran):
        """As much of the stack at the peek as the frames, which were read later, bear out."""
        cdef wl_position now
        cdef list stack = []
        if not self.depth:  # With no peek, only a thread that had let the GIL go has held still.
            return calls_in(frames) if waited < AT_ONCE and not FREE_THREADED else []
        if frames and max(ran / LATE_BY_CPU, waited / LATE_BY_WALL) > sys.getswitchinterval():
            # The long instruction may have begun after the peek, unless the thread is still at it.
            now = wl_position_of(frames[-1])
            return calls_in(frames) if now.instruction == self.positions[0].instruction else []
        peeked = {
            <size_t>position.frame: <size_t>position.instruction
            for position in self.positions[:self.depth]
        }
        for frame in frames:
            now, code = wl_position_of(frame), frame.f_code
            moved = peeked.get(<size_t>now.frame, 0) - <size_t>now.instruction
            if not 0 <= frame.f_lasti + moved < len(code.co_code):
                break
            line = PyCode_Addr2Line(<void*>code, frame.f_lasti + moved)
            if line <= 0:
                return []
            stack.append((code, line))
            if moved:  # So the frames inside this one are of later calls.
                break
        return stack


# The thread. The mutex guards all of these.

cdef wl_mutex mutex
cdef wl_condition changed
cdef list running = []  # Each ExecutorThread.
cdef bint has_thread, is_parked
cdef int pauses
cdef uintptr_t unjoined
cdef unsigned long native_id


cdef void keep_watch() noexcept nogil:
    global has_thread, is_parked, unjoined, native_id
    cdef PyObject* thread
    cdef bint is_any_awake, has_peeked
    wl_mutex_lock(&mutex)
    while not pauses:
        is_any_awake = has_peeked = False
        for index in range(PyList_GET_SIZE(<PyObject*>running) if has_stalled or is_watched else 0):
            thread = PyList_GET_ITEM(<PyObject*>running, index)
            is_any_awake |= (<ExecutorThread>thread).meter.is_awake
            has_peeked |= (<ExecutorThread>thread).peek()
        if has_peeked:
            wl_mutex_unlock(&mutex)
            look()
            wl_mutex_lock(&mutex)
        elif not is_any_awake:
            is_parked = True
            wl_condition_wait(&changed, &mutex)
        if not pauses:  # The clock's last digits vary the wait, or peeks keep time with a loop.
            wl_condition_wait_for(&changed, &mutex, PERIOD * (0.5 + wl_monotonic() * 1e5 % 1))
    has_thread = is_parked = False
    unjoined, native_id = wl_thread_self(), PyThread_get_thread_native_id()
    wl_condition_broadcast(&changed)
    wl_mutex_unlock(&mutex)


cdef void look() noexcept with gil:
    cdef ExecutorThread thread
    cdef bint was_collecting = hold_still()
    try:
        try:
            for thread in running:
                if thread.peeked_step:
                    thread.count_peek(thread.meter.now, thread.frames())
        finally:
            let_go(was_collecting)
        if watchers:
            on_look()
    except BaseException as error:
        report_unraisable(error, on_look)


cdef void rouse() noexcept:
    """Have the thread keep watch, if that is wanted. If it cannot start, no line is found."""
    global is_watched, has_thread, is_parked
    is_watched = len(watchers) > 0
    if not has_stalled and not is_watched:
        return
    wl_mutex_lock(&mutex)
    if is_parked:
        is_parked = False
        wl_condition_broadcast(&changed)
    elif not has_thread and not pauses:
        join_ended_thread()
        has_thread = wl_thread_start(keep_watch) == 0
    wl_mutex_unlock(&mutex)


cdef void join_ended_thread() noexcept nogil:
    global unjoined
    if unjoined:
        wl_thread_join(unjoined)
        unjoined = 0
        for _ in range(100):  # The kernel counts a thread for a moment after its join.
            if wl_thread_is_listed(native_id):
                wl_sleep_a_millisecond()


def _pause():
    """End the thread, since Python warns of a fork beside one, and hangs one at its own end."""
    global pauses
    with nogil:
        wl_mutex_lock(&mutex)
        pauses += 1
        wl_condition_broadcast(&changed)
        # With a limit, since a callback of on_hang may be blocking.
        while has_thread and wl_condition_wait_for(&changed, &mutex, 1):
            pass
        join_ended_thread()
        wl_mutex_unlock(&mutex)


def _resume():
    """Python counts its threads after this, so the thread starts again only as the step ends."""
    global pauses
    wl_mutex_lock(&mutex)
    pauses -= 1
    wl_mutex_unlock(&mutex)
    if (thread := this_executor_thread()) is not None:
        (<ExecutorThread>thread).meter.tick = 0


def _reset():
    global has_thread, is_parked, pauses, unjoined
    wl_mutex_init(&mutex)
    wl_condition_init(&changed)
    has_thread, is_parked, pauses, unjoined = False, False, 0, 0
    running.clear()


# The meters' hooks.

cdef void meter_changed(Meter meter) noexcept:
    if meter.is_running != (meter.thread is not None):
        try:
            list_or_unlist(meter)
        except BaseException as error:
            report_unraisable(error, meter)
    rouse()


cdef int list_or_unlist(Meter meter) except -1:
    cdef ExecutorThread thread = meter.thread or ExecutorThread(current_runtime())
    wl_mutex_lock(&mutex)
    try:
        if meter.is_running:
            running.append(thread)
            meter.thread, thread.state = thread, PyThreadState_Get()
        else:
            meter.thread, thread.state = None, NULL
            if thread in running:  # A forked child lists none of its parent's.
                running.remove(thread)
    finally:
        wl_mutex_unlock(&mutex)
    return 0


cdef void step_ended(Meter meter, stepped, double began, double collecting) noexcept:
    global has_stalled
    cdef double seconds = meter.now - began
    cdef ExecutorThread thread = this_executor_thread()
    cdef bint is_stall = seconds >= STALL
    has_stalled |= is_stall
    rouse()
    try:
        if thread is None or not (is_stall or is_watched and watchers_of(seconds)):
            return
        thread.count_peek(began, [])  # The watchdog may still be waiting for the GIL.
        meter.stall_count += is_stall
        on_long_step(thread, stepped, began, seconds, collecting, is_stall)
    except BaseException as error:
        report_unraisable(error, on_long_step)
    meter.read_clocks()  # Or the next step would be charged for the watchers.


# For stalls.py and the dump.

cpdef this_executor_thread():
    cdef Runtime runtime = current_runtime()
    return None if runtime is None else runtime.meter.thread


def executor_threads():
    return running.copy()


def set_listeners(long_step_ended, has_looked):
    global on_long_step, on_look
    on_long_step, on_look = long_step_ended, has_looked


def add_watcher(watcher, seconds, str caller):
    """Keep watch until `watcher` is removed."""
    cdef double checked = to_seconds(seconds, caller)
    if checked <= 0:
        raise ValueError(f"{caller}() needs a time above zero, not {seconds!r}")
    watchers[watcher] = checked
    rouse()


def remove_watcher(watcher):
    watchers.pop(watcher, None)


cpdef list watchers_of(double seconds):
    """Those that want to hear of a step of that length."""
    return [watcher for watcher, least in watchers.copy().items() if seconds >= least]


_reset()
register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_reset)
atexit.register(_pause)
hooks.changed, hooks.step_ended = meter_changed, step_ended
