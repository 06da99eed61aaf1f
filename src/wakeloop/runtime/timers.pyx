"""An executor's clock, and the timers that wait on it.

A timer is a C struct inside its owner, who must cancel it before it goes. Any thread may set or
cancel one. Wakers and callbacks are taken out under the lock and used after it, since they can run
any code.
"""

cimport cython
from cpython.object cimport PyObject, traverseproc, visitproc
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport INFINITY
from libc.stdlib cimport free

from wakeloop.core.thread_state cimport (
    FIRING_TIMERS,
    OTHER,
    ThreadState,
    report_unraisable,
    this_thread,
)
from wakeloop.ffi.capi cimport install_traverse, steal
from wakeloop.ffi.csrc cimport (
    wl_heap,
    wl_heap_earliest,
    wl_heap_push,
    wl_heap_remove,
    wl_monotonic,
    wl_timer,
    wl_waker,
    wl_waker_clone,
    wl_waker_drop,
    wl_waker_wake,
    wl_waker_will_wake,
)
from wakeloop.runtime.poller cimport Poller
from wakeloop.runtime.ready_queue cimport ReadyQueue, Runnable

# A signal that lands just before a wait begins does not end it, and nor does `sys.remote_exec`.
# This bounds the delay of that Ctrl-C, and of `wakeloop ps` on Windows.
cdef double LONGEST_SLEEP = 1
# Linux lets a wait run over by a thousandth of its length. So stop a long one short, and go again.
cdef double LONG_SLEEP = 0.02
cdef double SHORT_OF_IT = 0.99


@cython.final
cdef class Clock:
    """The system's monotonic clock, or a virtual one that jumps to each timer."""

    def __cinit__(self):
        self.children = []

    cdef double now(self) noexcept:
        return self.virtual_now if self.is_virtual else wl_monotonic()

    cdef double real_time_until(self, double deadline) except -1:
        """How long an idle executor must sleep for `deadline`. A virtual clock jumps, if it may.

        It stands still while a job is out on a thread. While a child process runs, a jump waits
        for as much real time as it skips: to stand still would hang a program that times out and
        then kills its child.
        """
        cdef double seconds = max(0.0, deadline - self.now())
        if not self.is_virtual or not seconds:
            return seconds
        if self.is_held or deadline == INFINITY:
            return INFINITY
        self.children = [child for child in self.children if child.get_returncode() is None]
        cdef double real_now = wl_monotonic()
        if self.children and self.last_jump + seconds > real_now:
            return self.last_jump + seconds - real_now
        self.virtual_now, self.last_jump = deadline, real_now
        return 0

    cdef int pace(self, child) except -1:
        """Keep a virtual clock no faster than the real one while this child process runs."""
        if self.is_virtual:
            self.children.append(child)
            self.last_jump = wl_monotonic()
        return 0


@cython.final
cdef class Timers:
    def __dealloc__(self):
        free(self.heap.slots)

    cdef int wake_at(self, wl_timer* timer, double deadline, const wl_waker* waker) except -1:
        """Set a timer to wake `waker`. If the timer is set already, only the waker changes."""
        cdef wl_waker spare
        with cython.critical_section(self):
            if timer.place and wl_waker_will_wake(&timer.waker, waker):
                return 0
        spare = wl_waker_clone(waker)
        try:
            with cython.critical_section(self):
                if not timer.place:
                    self.insert(timer, deadline)
                    timer.waker.vtable = NULL
                timer.waker, spare = spare, timer.waker
        finally:
            if spare.vtable:
                wl_waker_drop(&spare)
        return 0

    cdef int run_at(self, wl_timer* timer, double deadline, Runnable callback) except -1:
        """Set a timer to queue `callback`, unless another thread has just set it."""
        with cython.critical_section(self):
            if timer.place:
                return 0
            self.insert(timer, deadline)
            Py_INCREF(callback)
            timer.callback = <void*>callback
        return 0

    cdef int insert(self, wl_timer* timer, double deadline) except -1:
        if self.closed:
            raise RuntimeError("Event loop is closed")
        if not wl_heap_push(&self.heap, timer, deadline):
            raise MemoryError
        if deadline < self.asleep_until:
            self.asleep_until = -INFINITY
            self.poller.ring()
        return 0

    cdef void cancel(self, wl_timer* timer) noexcept:
        cdef wl_timer taken
        with cython.critical_section(self):
            if not timer.place:
                return
            taken = timer[0]
            wl_heap_remove(&self.heap, timer)
        if taken.callback:
            Py_DECREF(<object>taken.callback)
        else:
            wl_waker_drop(&taken.waker)

    cdef bint pop_due(self, double now, wl_timer* taken) noexcept:
        with cython.critical_section(self):
            if not self.heap.count or wl_heap_earliest(&self.heap) > now:
                return False
            taken[0] = self.heap.slots[0].timer[0]
            wl_heap_remove(&self.heap, self.heap.slots[0].timer)
            return True

    cdef bint fire(self, double now) noexcept:
        """Fire the timers that are due at `now`, and say whether there were any."""
        cdef bint has_fired = False
        cdef wl_timer taken
        cdef ThreadState* thread = this_thread()
        thread.activity = FIRING_TIMERS
        while self.pop_due(now, &taken):
            has_fired = True
            if not taken.callback:
                wl_waker_wake(&taken.waker)
            elif self.closed:
                Py_DECREF(<object>taken.callback)
            elif self.ready_queue is None:
                run_and_report(<Runnable>steal(taken.callback))
            else:
                self.ready_queue.push(<Runnable>steal(taken.callback))
        thread.activity = OTHER
        return has_fired

    cdef bint fire_due(self) noexcept:
        return self.heap.count != 0 and self.fire(self.clock.now())

    cdef double next_deadline(self) noexcept:
        with cython.critical_section(self):
            return wl_heap_earliest(&self.heap)

    cdef double begin_sleep(self) except -1:
        """How long the poller may wait. Until `end_sleep`, an earlier timer rings its bell."""
        cdef double deadline
        with cython.critical_section(self):
            deadline = self.asleep_until = wl_heap_earliest(&self.heap)
        cdef double seconds = min(self.clock.real_time_until(deadline), LONGEST_SLEEP)
        return seconds * SHORT_OF_IT if seconds > LONG_SLEEP else seconds

    cdef void end_sleep(self) noexcept:
        with cython.critical_section(self):
            self.asleep_until = -INFINITY

    cdef void close(self) noexcept:
        """Drop the callbacks. Wake the wakers, whose futures may find another executor."""
        with cython.critical_section(self):
            self.closed = True
        self.fire(INFINITY)


cdef void run_and_report(Runnable callback) noexcept:
    try:
        callback.run()
    except BaseException as error:
        report_unraisable(error, callback)


cdef Timers new_timers(Poller poller, ReadyQueue ready_queue):
    """Workers have no ready queue for callbacks. With None, a callback runs as its timer fires."""
    cdef Timers timers = Timers.__new__(Timers)
    timers.clock = Clock()
    timers.poller = poller
    timers.ready_queue = ready_queue
    timers.asleep_until = -INFINITY
    return timers


cdef int traverse(PyObject* timers, visitproc visit, void* argument) noexcept:
    # Waiting callbacks refer to their loop, which could else never be collected.
    cdef wl_heap* heap = &(<Timers>timers).heap
    cdef int stop = traverse_fields(timers, visit, argument)
    cdef size_t index = 0
    while index < heap.count and not stop:
        if heap.slots[index].timer.callback:
            stop = visit(<PyObject*>heap.slots[index].timer.callback, argument)
        index += 1
    return stop


cdef traverseproc traverse_fields = install_traverse(Timers, <traverseproc>traverse)
