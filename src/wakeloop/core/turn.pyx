"""The turn of the thread that runs the loop.

It is asyncio's: look for I/O, add the timers that are due, then run what is queued at that moment.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from wakeloop.core.capi cimport FREE_THREADED
from wakeloop.core.csrc cimport (
    wl_entry,
    wl_monotonic,
    wl_queue,
    wl_queue_begin_batch,
    wl_queue_fall_asleep,
    wl_queue_holds_only_batch,
    wl_queue_next_in_batch,
    wl_queue_wake_up,
)
from wakeloop.core.handle cimport Handle
from wakeloop.core.host cimport let_python_run
from wakeloop.core.poller cimport Poller, new_poller
from wakeloop.core.reactor cimport new_reactor
from wakeloop.core.scheduler cimport fork_count, new_scheduler
from wakeloop.core.task_host cimport TaskHost
from wakeloop.core.timers cimport new_timers

import asyncio
import logging
from threading import RLock

cdef enum:
    # A loop of C callbacks with no descriptors would else never let another thread have the GIL.
    TURNS_BETWEEN_BREATHS = 64

# The load is the number of I/O events so far, where those of each earlier turn count for less.
# So two a turn, kept up, make the loop busy, and it calms down within six turns.
cdef double LOAD_KEPT_EACH_TURN = 0.875
cdef double BUSY_LOAD = 16
cdef double LONGEST_POSTPONEMENT = 0.002

cdef object logger = logging.getLogger("asyncio")


cdef class Postponer:
    """Something that can put work off until later in the turn."""

    cdef int catch_up(self) except -1:
        return 0


@cython.final
cdef class LoopHost(TaskHost):
    """The host of the thread that runs the event loop."""

    def __cinit__(self):
        cdef Poller poller = new_poller()
        self.scheduler = new_scheduler(poller.bell, poller)
        self.timers = new_timers(poller, self.scheduler)
        self.reactor = new_reactor(poller, self.scheduler)
        self.home = &self.scheduler.queue.home
        self.forks = fork_count()
        self.door = RLock()
        self.children = []
        self.postponed = []

    def __del__(self):
        # C structures point into the tasks and timers, so this must come before any is freed.
        if self.home:
            self.close()

    cdef TaskHost spawn_host(self):
        return self if self.workers is None else self.workers

    cdef int begin_turn(self, bint may_sleep) except -1:
        cdef int events = 0
        self.check_usable()
        self.turns += 1
        if self.turns % TURNS_BETWEEN_BREATHS == 0:
            let_python_run()
        PyErr_CheckSignals()
        if may_sleep and not self.scheduler.has_entries():
            events = self.sleep()
        elif self.reactor.watched:
            events = self.reactor.wait(0)
        if events or self.reactor.watched:
            self.reactor.dispatch(events)
        self.load = min(self.load * LOAD_KEPT_EACH_TURN + events, 2 * BUSY_LOAD)
        self.timers_have_fired = self.timers.fire_due()
        wl_queue_begin_batch(self.scheduler.queue)
        if self.shuffle is not None:
            self.scheduler.shuffle_tasks(self.shuffle)
        return 0

    cdef int sleep(self) except -1:
        """Wait for I/O, a timer or a wake. Returns the number of I/O events."""
        cdef wl_queue* queue = self.scheduler.queue
        cdef int events
        if FREE_THREADED:  # What other threads have dropped may be a task's last waker.
            let_python_run()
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
        if self.jobs_out or deadline == INFINITY or self.scheduler.has_entries():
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
            self.batch = NULL if self.debug else self.scheduler.queue
            if self.batch and self.reactor.watched:
                self.run_batch_with_sends()
            elif self.batch:
                self.scheduler.run_batch(<void*>self)
            else:
                while self.scheduler.queue.batch_end:
                    self.run_one()
            if self.stopping:
                return 0

    cdef int run_batch_with_sends(self) except -1:
        """Run the batch, and let transports put work off: to the step's end, or if busy the turn's.

        Sends made back to back cost the kernel far less than sends between Python calls, and two
        to one peer become one packet.
        """
        cdef wl_entry* entry
        cdef bint is_busy = self.load >= BUSY_LOAD
        cdef double waited = 0
        try:
            while self.batch.batch_end:
                self.steps += 1
                self.patience = UNTIL_TURN_ENDS if is_busy else UNTIL_STEP_ENDS
                entry = wl_queue_next_in_batch(self.batch)
                entry.kind.run(entry, <void*>self)
                if not self.postponed:
                    continue
                if is_busy:
                    waited = wl_monotonic() - self.postponed_since
                if not is_busy or waited > LONGEST_POSTPONEMENT:
                    self.catch_up()
                    # Beside slow steps there is little to gain, and each would delay a reply.
                    is_busy &= waited < 2 * LONGEST_POSTPONEMENT
        finally:
            self.catch_up()
        return 0

    cdef int put_off(self, Postponer postponer) except -1:
        """Have it catch up within this turn's `patience`, whatever happens."""
        if self.patience == UNTIL_TURN_ENDS and not self.postponed:
            self.postponed_since = wl_monotonic()
        self.postponed.append(postponer)
        return 0

    cdef int catch_up(self) except -1:
        self.patience = NO_PATIENCE
        if not self.postponed:
            return 0
        self.clear_current_task()
        cdef Py_ssize_t done = 0
        try:
            while done < len(self.postponed):
                done += 1
                (<Postponer>self.postponed[done - 1]).catch_up()
        finally:
            del self.postponed[:done]
            self.catch_up()  # Ctrl-C in one must not strand the rest.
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
        cdef wl_entry* entry = wl_queue_next_in_batch(self.scheduler.queue)
        cdef bint is_task = entry.kind.is_task
        if not self.debug:
            entry.kind.run(entry, <void*>self)
            return is_task
        culprit = <object>entry.owner
        cdef double start = wl_monotonic()
        self.loop._current_handle = culprit if isinstance(culprit, Handle) else None
        try:
            entry.kind.run(entry, <void*>self)
        finally:
            self.loop._current_handle = None
        cdef double seconds = wl_monotonic() - start
        if seconds >= self.loop.slow_callback_duration:
            stepped = getattr(getattr(culprit, "_callback", None), "__self__", None)
            culprit = stepped if isinstance(stepped, asyncio.Task) else culprit
            logger.warning("Executing %s took %.3f seconds", repr(culprit), seconds)
        return is_task

    cdef bint tick(self) except -1:
        """Run the queue up to and including its first task, without ever sleeping."""
        cdef bint turned = False
        self.batch = NULL
        while True:
            if not self.scheduler.queue.batch_end:
                self.begin_turn(False)
                turned = True
            if self.timers.is_virtual and self.jump_clock():
                self.begin_turn(False)
            while self.scheduler.queue.batch_end:
                if self.run_one():
                    return True
            if turned and not self.scheduler.has_task():
                return False

    cdef int close(self) except -1:
        self.abandon_tasks()
        self.scheduler.close()
        self.timers.close()
        return self.reactor.close()
