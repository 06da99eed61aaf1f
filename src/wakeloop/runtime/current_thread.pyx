"""The run loop of the thread that runs the event loop, as in Tokio's current-thread runtime.

A turn is asyncio's: look for I/O, add the timers that are due, then run what is queued just then.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from wakeloop.core.thread_state cimport fork_count, raise_held_exit
from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.csrc cimport (
    wl_entry,
    wl_queue,
    wl_queue_begin_batch,
    wl_queue_fall_asleep,
    wl_queue_next_in_batch,
    wl_queue_wake_up,
)
from wakeloop.runtime.meter cimport Meter
from wakeloop.runtime.poller cimport Poller, new_poller
from wakeloop.runtime.prefetch cimport prefetch
from wakeloop.runtime.raw_task cimport abandon_tasks
from wakeloop.runtime.reactor cimport new_reactor
from wakeloop.runtime.ready_queue cimport new_ready_queue
from wakeloop.runtime.runtime cimport Runtime, run_eval_breaker
from wakeloop.runtime.timers cimport new_timers

from threading import RLock

cdef enum:
    # Pending calls, and freeing what other threads have dropped, need bytecode to run.
    TURNS_BETWEEN_EVAL_BREAKS = 64


cdef class CurrentThread(Runtime):
    cdef int run(self) except -1:
        """The run loop. An entry is a task to step or a callback to call."""
        cdef wl_queue* queue = self.ready_queue.raw
        cdef wl_entry* entry
        while True:
            self.begin_turn(not self._stopping)
            while entry := wl_queue_next_in_batch(queue):
                prefetch(queue.local.head)
                if self.debug:
                    self.run_in_debug_mode(entry)
                else:
                    entry.kind.run(entry, <void*>self)
            if self._stopping:
                return 0

    cdef int begin_turn(self, bint may_sleep) except -1:
        self.check_usable()
        self.turns += 1
        if self.turns % TURNS_BETWEEN_EVAL_BREAKS == 0:
            run_eval_breaker()
        PyErr_CheckSignals()
        if self.after_turn:
            self.run_after_turn()
        if self.thread.held_exit:
            raise_held_exit()
        cdef int events = self.wait_for_io(may_sleep)
        self.meter.begin_turn(events)
        self.reactor.dispatch(events)
        self.timers_have_fired = self.timers.fire_due()
        wl_queue_begin_batch(self.ready_queue.raw)
        if self.shuffle is not None:
            self.ready_queue.shuffle_tasks(self.shuffle)
        return 0

    cdef int wait_for_io(self, bint may_sleep) except -1:
        """Returns the number of I/O events. It looks before it sleeps, since a look costs less."""
        cdef int events = self.reactor.wait(0)
        if events:
            return events
        if self.idle_work.is_waiting():
            self.idle_work.run()
            if not may_sleep or self.ready_queue.has_entries():
                return self.reactor.wait(0)
        return self.sleep() if may_sleep and not self.ready_queue.has_entries() else 0

    cdef int sleep(self) except -1:
        """Wait for I/O, a timer or a wake. Returns the number of I/O events."""
        cdef wl_queue* queue = self.ready_queue.raw
        cdef int events
        cdef double seconds
        cdef bint asleep = False
        if FREE_THREADED:  # What other threads have dropped may be a task's last waker.
            run_eval_breaker()
        if self.timers.clock.is_virtual:  # The clock must not jump while there is work to do.
            events = self.reactor.wait(0)
            self.timers.clock.is_held = self.timers.clock.jobs_out > 0
            if events or self.ready_queue.has_entries():
                return events
        try:
            seconds = self.timers.begin_sleep()
            asleep = seconds > 0 and not self._stopping and wl_queue_fall_asleep(queue)
            if asleep:
                self.meter.fall_asleep()
            return self.reactor.wait(seconds if asleep else 0)
        finally:
            if asleep:
                self.meter.wake_up()
                wl_queue_wake_up(queue)
            self.timers.end_sleep()

    cdef int run_in_debug_mode(self, wl_entry* entry) except -1:
        return entry.kind.run(entry, <void*>self)

    cdef bint tick(self) except -1:
        """Run the queue up to and including its first task, without ever sleeping."""
        cdef wl_entry* entry
        cdef bint is_task, turned = False
        while True:
            if not self.ready_queue.raw.batch_end:
                self.begin_turn(False)
                turned = True
            self.timers.clock.is_held = self.timers.clock.jobs_out > 0
            if self.timers.clock.is_virtual and not self.ready_queue.has_entries():
                if not self.timers.clock.real_time_until(self.timers.next_deadline()):
                    self.begin_turn(False)
            while entry := wl_queue_next_in_batch(self.ready_queue.raw):
                is_task = entry.kind.is_task
                self.run_in_debug_mode(entry) if self.debug else entry.kind.run(entry, <void*>self)
                if is_task:
                    return True
            if turned and not self.ready_queue.has_task():
                return False

    # Making, forking and closing.

    def __cinit__(self):
        cdef Poller poller = new_poller()
        self.ready_queue = new_ready_queue(poller.bell, poller)
        self.timers = new_timers(poller, self.ready_queue)
        self.reactor = new_reactor(poller, self.ready_queue)
        self.scheduler = &self.ready_queue.raw.scheduler
        self.start_lock, self.meter = RLock(), Meter()
        self.idle_work = IdleWork()
        self.finalizer = finalizer_for(self)

    cdef Runtime spawn_runtime(self):
        with cython.critical_section(self):
            return self if self.workers is None else self.workers

    cdef int follow_fork(self) except -1:
        """In a forked child, swap the epoll table and the bell, which the parent has too."""
        self.reactor.poller.close()
        cdef Poller poller = new_poller()
        self.timers.poller = poller
        self.ready_queue.replace_bell(poller.bell, poller)
        self.reactor.replace_poller(poller)
        self.start_lock = RLock()
        self.forks = fork_count()
        return 0

    cdef bint close(self) except -1:
        """Returns False, and closes nothing, if the loop is running."""
        with cython.critical_section(self):
            if self.ready_queue.is_running:
                return False
            self.closed = True
            _freed_after_the_lock = self.workers, self.finalizer
            self.workers = self.finalizer = None
        abandon_tasks(self)
        self.ready_queue.close()
        self.timers.close()
        self.reactor.close()
        return True


@cython.internal
cdef class Finalizer:
    """Closes a runtime that has become garbage, before the collector frees what C code points at.

    Another finalizer may have started the loop on a thread. An object is finalized only once, so
    a new `Finalizer` then waits for the next time.
    """

    cdef CurrentThread runtime

    def __del__(self):
        if self.runtime is not None and not self.runtime.closed and not self.runtime.close():
            self.runtime.finalizer = finalizer_for(self.runtime)


cdef Finalizer finalizer_for(CurrentThread runtime):
    cdef Finalizer finalizer = Finalizer.__new__(Finalizer)
    finalizer.runtime = runtime
    return finalizer


cdef class IdleWork:
    """Work for the loop to do whenever it finds no I/O, and when it stops. The base has none."""

    cdef bint is_waiting(self) noexcept:
        return False

    cdef void run(self) noexcept:
        pass
