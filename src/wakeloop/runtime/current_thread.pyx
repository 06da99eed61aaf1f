"""The turn of the thread that runs the loop.

It is asyncio's: look for I/O, add the timers that are due, then run what is queued at that moment.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.csrc cimport (
    wl_entry,
    wl_monotonic,
    wl_queue,
    wl_queue_begin_batch,
    wl_queue_fall_asleep,
    wl_queue_holds_only_batch,
    wl_queue_next_in_batch,
    wl_queue_wake_up,
)
from wakeloop.aio.handle cimport Handle
from wakeloop.runtime.runtime cimport run_eval_breaker
from wakeloop.runtime.poller cimport Poller, new_poller
from wakeloop.runtime.reactor cimport new_reactor
from wakeloop.runtime.ready_queue cimport fork_count, new_ready_queue
from wakeloop.aio.task_host cimport TaskHost
from wakeloop.runtime.timers cimport new_timers

import asyncio
import logging
from threading import RLock

cdef enum:
    # Pending calls, and freeing what other threads have dropped, need bytecode to run.
    TURNS_BETWEEN_EVAL_BREAKS = 64

cdef object logger = logging.getLogger("asyncio")


cdef class IdleWork:
    """Work for the loop to do whenever it finds no I/O, and when it stops. This one has none."""

    cdef bint is_waiting(self) noexcept:
        return False

    cdef void run(self) noexcept:
        pass


cdef class CurrentThread(TaskHost):
    """The runtime of the thread that runs the event loop."""

    def __cinit__(self):
        cdef Poller poller = new_poller()
        self.ready_queue = new_ready_queue(poller.bell, poller)
        self.timers = new_timers(poller, self.ready_queue)
        self.reactor = new_reactor(poller, self.ready_queue)
        self.scheduler = &self.ready_queue.raw.scheduler
        self.forks = fork_count()
        self.start_lock = RLock()
        self.children = []
        self.idle_work = IdleWork()
        self.follows_forks = True
        self.finalizer = finalizer_for(self)

    cdef TaskHost spawn_runtime(self):
        with cython.critical_section(self):
            return self if self.workers is None else self.workers

    cdef int begin_turn(self, bint may_sleep) except -1:
        self.check_usable()
        self.turns += 1
        if self.turns % TURNS_BETWEEN_EVAL_BREAKS == 0:
            run_eval_breaker()
        PyErr_CheckSignals()
        self.reactor.dispatch(self.wait_for_io(may_sleep))
        self.timers_have_fired = self.timers.fire_due()
        wl_queue_begin_batch(self.ready_queue.raw)
        if self.shuffle is not None:
            self.ready_queue.shuffle_tasks(self.shuffle)
        return 0

    cdef int wait_for_io(self, bint may_sleep) except -1:
        """Returns the number of I/O events. Each wait releases the GIL, so other threads run."""
        cdef int events
        if self.idle_work.is_waiting():
            if events := self.reactor.wait(0):
                return events
            self.idle_work.run()
        if may_sleep and not self.ready_queue.has_entries():
            return self.sleep()
        return self.reactor.wait(0)

    cdef int sleep(self) except -1:
        """Wait for I/O, a timer or a wake. Returns the number of I/O events."""
        cdef wl_queue* queue = self.ready_queue.raw
        cdef int events
        if FREE_THREADED:  # What other threads have dropped may be a task's last waker.
            run_eval_breaker()
        if self.timers.is_virtual:
            events = self.reactor.wait(0)
            if events or self.jump_clock():
                return events
        cdef double seconds = self.timers.begin_sleep()
        if self.children and not self.jobs_out:
            seconds = min(seconds, self.seconds_to_jump())
        cdef bint asleep = seconds > 0 and not self.stopping and wl_queue_fall_asleep(queue)
        try:
            return self.reactor.wait(seconds if asleep else 0)
        finally:
            if asleep:
                wl_queue_wake_up(queue)
            self.timers.end_sleep()

    cdef bint jump_clock(self) except -1:
        cdef double deadline = self.timers.next_deadline()
        if self.jobs_out or deadline == INFINITY or self.ready_queue.has_entries():
            return False
        if self.children:
            self.children = [child for child in self.children if child.get_returncode() is None]
            if self.children and self.seconds_to_jump() > 0:
                return False
            self.last_jump = wl_monotonic()
        self.timers.virtual_now = max(self.timers.virtual_now, deadline)
        return True

    cdef double seconds_to_jump(self) except -1:
        """While a child process runs, a jump waits for as much real time as it will skip.

        To stand still would hang a program that sleeps, or times out, and then kills its child.
        """
        cdef double skipped = self.timers.next_deadline() - self.timers.virtual_now
        return max(0.0, self.last_jump + skipped - wl_monotonic())

    cdef int run(self) except -1:
        while True:
            self.begin_turn(not self.stopping)
            self.batch = NULL if self.debug else self.ready_queue.raw
            if self.batch:
                self.ready_queue.run_batch(<void*>self)
            else:
                while self.ready_queue.raw.batch_end:
                    self.run_one()
            if self.stopping:
                return 0

    cdef bint has_only_io_until(self, double end) except -1:
        """Whether it is not yet `end`, and no timer, task or callback awaits the next turn.

        A reader may then read again at once, since nobody could tell that from a new turn.
        """
        if not self.batch or self.stopping or self.timers_have_fired or self.timers.is_virtual:
            return False
        if self.forks != fork_count() or not wl_queue_holds_only_batch(self.batch):
            return False
        return wl_monotonic() < min(end, self.timers.next_deadline())

    cdef bint run_one(self) except -1:
        """Run the batch's next entry, timing it in debug mode. True if it polled a task."""
        cdef wl_entry* entry = wl_queue_next_in_batch(self.ready_queue.raw)
        cdef bint is_task = entry.kind.is_task
        if not self.debug:
            entry.kind.run(entry, <void*>self)
            return is_task
        culprit = <object>entry.owner
        cdef double start = wl_monotonic()
        self.get_loop()._current_handle = culprit if isinstance(culprit, Handle) else None
        try:
            entry.kind.run(entry, <void*>self)
        finally:
            self.get_loop()._current_handle = None
        cdef double seconds = wl_monotonic() - start
        if seconds >= self.get_loop().slow_callback_duration:
            stepped = getattr(getattr(culprit, "_callback", None), "__self__", None)
            culprit = stepped if isinstance(stepped, asyncio.Task) else culprit
            logger.warning("Executing %s took %.3f seconds", repr(culprit), seconds)
        return is_task

    cdef bint tick(self) except -1:
        """Run the queue up to and including its first task, without ever sleeping."""
        cdef bint turned = False
        self.batch = NULL
        while True:
            if not self.ready_queue.raw.batch_end:
                self.begin_turn(False)
                turned = True
            if self.timers.is_virtual and self.jump_clock():
                self.begin_turn(False)
            while self.ready_queue.raw.batch_end:
                if self.run_one():
                    return True
            if turned and not self.ready_queue.has_task():
                return False

    cdef int follow_fork(self) except -1:
        """In a forked child, swap the epoll table and the bell, which the parent has too."""
        self.reactor.poller.close()
        cdef Poller poller = new_poller()
        self.timers.poller = poller
        self.ready_queue.replace_bell(poller.bell, poller)
        self.reactor.replace_poller(poller)
        self.start_lock = RLock()
        self.jobs_out = 0
        self.children = []
        self.forks = fork_count()
        return 0

    cdef bint close(self) except -1:
        """False if it is running, and so cannot be closed."""
        with cython.critical_section(self):
            if self.ready_queue.is_running:
                return False
            self.closed = True
            _freed_after_the_lock, _so_is_this = self.workers, self.finalizer
            self.workers = self.finalizer = None
        self.abandon_tasks()
        self.ready_queue.close()
        self.timers.close()
        self.reactor.close()
        return True


cdef class Finalizer:
    """Closes a runtime that has become garbage, before the collector frees what C code points at.

    Another finalizer may have started the loop on a thread. An object is finalized only once, so
    a new `Finalizer` then waits for the next time.
    """

    def __del__(self):
        if self.runtime is not None and not self.runtime.closed and not self.runtime.close():
            self.runtime.finalizer = finalizer_for(self.runtime)


cdef Finalizer finalizer_for(CurrentThread runtime):
    cdef Finalizer finalizer = Finalizer.__new__(Finalizer)
    finalizer.runtime = runtime
    return finalizer
