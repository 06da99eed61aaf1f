"""Who waits on which descriptor, and waking them when the poller finds it ready.

It is level-triggered. A descriptor has a `Watch`, which in each direction holds any number of
wakers and at most one callback. All of it is guarded by the reactor's critical section.

A descriptor with an owner stays in the poller until an event finds nobody waiting, which saves
two system calls for each wait. Anyone else's leaves at once: it could be closed at any moment, and
epoll can neither report that nor be told afterwards.
"""

cimport cython
from posix.stat cimport fstat, struct_stat

from wakeloop.core.capi cimport FREE_THREADED
from wakeloop.core.csrc cimport (
    WL_ONCE,
    WL_READABLE,
    WL_WRITABLE,
    wl_monotonic,
    wl_waker,
    wl_waker_clone,
    wl_waker_drop,
    wl_waker_wake,
)
from wakeloop.core.poller cimport Poller
from wakeloop.core.scheduler cimport (
    DISPATCHING_EVENT,
    OTHER,
    Runnable,
    Scheduler,
    ThisThread,
    this_thread,
)

import os

# How often to look for a descriptor that was closed behind a waiter's back.
cdef double AUDIT_PERIOD = 0.25
# Without the GIL, an object dropped by another thread is freed only when its maker runs bytecode.
# That object may be a task's last waker.
LONGEST_FREE_THREADED_WAIT = 0.1


cdef inline void unlink(WaitNode* node) noexcept:
    node.previous.next = node.next
    node.next.previous = node.previous
    node.next = NULL


cdef inline void link_before(WaitNode* head, WaitNode* node) noexcept:
    node.next = head
    node.previous = head.previous
    head.previous.next = node
    head.previous = node


cdef inline bint is_empty(WaitNode* head) noexcept:
    return head.next == head


cdef tuple identity_of(int fd):
    """What tells an open file from the next one with its number. None if it is closed."""
    cdef struct_stat status
    return None if fstat(fd, &status) < 0 else (status.st_dev, status.st_ino)


@cython.final
@cython.no_gc_clear
cdef class Watch:
    def __cinit__(self):
        for direction in range(2):
            self.waiting[direction].next = &self.waiting[direction]
            self.waiting[direction].previous = &self.waiting[direction]

    cdef int wanted(self) noexcept:
        cdef bint read = self.reader is not None or not is_empty(&self.waiting[<int>READ])
        cdef bint write = self.writer is not None or not is_empty(&self.waiting[<int>WRITE])
        return (WL_READABLE if read else 0) | (WL_WRITABLE if write else 0)

    cdef int sync(self, bint adding) except -1:
        """Tell the poller what is wanted now. Only adding can fail."""
        cdef Reactor reactor = self.reactor
        cdef int before = self.interest
        cdef int after = self.wanted()
        if reactor.closed:
            return 0
        if adding and self.owner:
            after |= before & ~WL_ONCE
        # Closed while a duplicate lives, it could not be removed, and would fire for ever.
        elif after and not self.owner and self.reader is None and self.writer is None:
            after |= WL_ONCE
        # A borrowed number may be another file by now, so the poller is told even so.
        if after == before and (self.owner or not adding):
            return 0
        try:
            reactor.poller.watch(self.fd, before, after)
        except OSError:
            after = 0
            if adding:
                raise
        finally:
            reactor.watched += (after != 0) - (self.interest != 0)
            self.interest = after
        return 0

    cdef Runnable get_runnable(self, Direction direction):
        with cython.critical_section(self.reactor):
            return self.reader if direction == READ else self.writer

    cdef Runnable set_runnable(self, Direction direction, Runnable runnable):
        """Queue `runnable` in each turn that finds this direction ready. Returns the one before."""
        with cython.critical_section(self.reactor):
            if direction == READ:
                old, self.reader = self.reader, runnable
            else:
                old, self.writer = self.writer, runnable
            try:
                if runnable is not None or not self.owner:
                    self.sync(runnable is not None)
            except OSError:
                self.set_runnable(direction, None)
                raise
        return old

    cdef int own(self, owner) except -1:
        with cython.critical_section(self.reactor):
            # Whatever the poller was told may have been about an earlier file with this number.
            self.reactor.watched -= self.interest != 0
            self.interest = 0
            self.owner = <void*>owner
            self.sync(False)
        return 0

    cdef int disown(self, owner) except -1:
        """The descriptor is about to close: take it from the poller, and wake whoever waits."""
        with cython.critical_section(self.reactor):
            if self.owner != <void*>owner:
                return 0
            self.owner = NULL
            self.reader = self.writer = None
        self.wake_all(READ)
        self.wake_all(WRITE)
        with cython.critical_section(self.reactor):
            return self.sync(False)

    cdef int dispatch(self, int ready) except -1:
        cdef Reactor reactor = self.reactor
        cdef bint unwanted
        with cython.critical_section(reactor):
            ready &= self.interest
            unwanted = ready & ~self.wanted()
            if ready & WL_READABLE and self.reader is not None:
                reactor.scheduler.push(self.reader)
            if ready & WL_WRITABLE and self.writer is not None:
                reactor.scheduler.push(self.writer)
        if ready & WL_READABLE:
            self.wake_all(READ)
        if ready & WL_WRITABLE:
            self.wake_all(WRITE)
        if unwanted or not self.owner:
            with cython.critical_section(reactor):
                self.sync(False)
        return 0

    cdef void wake_all(self, Direction direction) noexcept:
        cdef WaitNode* head = &self.waiting[<int>direction]
        cdef wl_waker waker
        cdef unsigned long now
        with cython.critical_section(self.reactor):
            now = self.times_ready[<int>direction] = self.times_ready[<int>direction] + 1
        while True:
            with cython.critical_section(self.reactor):
                # A waker may wait again before its wake returns. That wait is for the next event.
                if is_empty(head) or head.next.since >= now:
                    return
                waker = head.next.waker
                unlink(head.next)
            wl_waker_wake(&waker)


@cython.final
@cython.no_gc_clear
@cython.freelist(32)
cdef class Waiter:
    """One future's place among those that wait on a descriptor."""

    cdef int wait(self, Watch watch, Direction direction, const wl_waker* waker) except -1:
        """Wake `waker` once, when the descriptor is found ready or is closed."""
        self.cancel()
        cdef wl_waker copy = wl_waker_clone(waker)
        try:
            with cython.critical_section(watch.reactor):
                if self.node.next:  # The clone slot polled this same future.
                    wl_waker_drop(&copy)
                    return 0
                self.watch = watch
                self.node.waker = copy
                self.node.since = watch.times_ready[<int>direction]
                link_before(&watch.waiting[<int>direction], &self.node)
                watch.sync(True)
                if not watch.owner:
                    watch.identity = identity_of(watch.fd)
                    if not watch.reactor.borrowed:
                        watch.reactor.poller.ring()  # Its sleep may have no end.
                    watch.reactor.borrowed.add(watch)
        except BaseException:
            self.cancel()
            raise
        return 0

    cdef int cancel(self) except -1:
        cdef Watch watch = self.watch
        cdef wl_waker waker
        if watch is None:
            return 0
        with cython.critical_section(watch.reactor):
            if not self.node.next:
                return 0
            waker = self.node.waker
            unlink(&self.node)
            if not watch.owner:
                watch.sync(False)
        wl_waker_drop(&waker)
        return 0

    def __dealloc__(self):
        self.cancel()


@cython.final
cdef class Reactor:
    cdef Watch find(self, int fd):
        """The descriptor's watch, or None if it never had one."""
        with cython.critical_section(self):
            return <Watch>self.watches[fd] if 0 <= fd < len(self.watches) else None

    cdef Watch watch(self, int fd):
        cdef Watch watch = self.find(fd)
        if watch is not None:
            return watch
        if self.closed:
            raise RuntimeError("Event loop is closed")
        if fd < 0:
            raise ValueError(f"Invalid file descriptor: {fd}")
        watch = Watch.__new__(Watch)
        watch.reactor = self
        watch.fd = fd
        if fd >= len(self.watches):
            os.fstat(fd)  # A made-up number must not size the table.
        with cython.critical_section(self):
            self.watches.extend([None] * (fd + 1 - len(self.watches)))
            if self.watches[fd] is None:
                self.watches[fd] = watch
            return self.watches[fd]

    cdef int wait(self, double seconds) except -1:
        """Sleep in the kernel for at most this long. Returns the count to pass to `dispatch`."""
        if seconds > 0:
            if FREE_THREADED:
                seconds = min(seconds, LONGEST_FREE_THREADED_WAIT)
            if self.borrowed:
                seconds = min(seconds, AUDIT_PERIOD)
        # Room for all and the bell, or a timeout could overtake the data that would cancel it.
        self.poller.make_room(self.watched + 1)
        return self.poller.wait(seconds)

    cdef int dispatch(self, int count) except -1:
        cdef ThisThread* thread = this_thread()
        cdef Watch watch
        cdef int index
        thread.activity = DISPATCHING_EVENT
        try:
            for index in range(count):
                thread.fd = self.poller.events[index].fd
                watch = self.find(thread.fd)
                if watch is not None:
                    watch.dispatch(self.poller.events[index].ready)
            if self.borrowed and wl_monotonic() >= self.next_audit:
                self.audit()
        finally:
            thread.activity = OTHER
        return 0

    cdef int replace_poller(self, Poller poller) except -1:
        cdef Watch watch
        self.poller, self.watched = poller, 0
        for watch in self.watches:
            if watch is not None:
                watch.interest = 0
                watch.sync(False)
        return 0

    cdef int audit(self) except -1:
        """Wake whoever waits on a descriptor that is no longer the file it was."""
        cdef Watch watch
        self.next_audit = wl_monotonic() + AUDIT_PERIOD
        for watch in list(self.borrowed):
            with cython.critical_section(self):
                if is_empty(&watch.waiting[<int>READ]) and is_empty(&watch.waiting[<int>WRITE]):
                    self.borrowed.discard(watch)
                    continue
                identity = watch.identity
            if identity_of(watch.fd) != identity:
                self.borrowed.discard(watch)
                this_thread().fd = watch.fd
                watch.wake_all(READ)
                watch.wake_all(WRITE)
                with cython.critical_section(self):
                    watch.sync(False)
        return 0

    cdef int close(self) except -1:
        """Drop the callbacks. Wake the wakers, whose futures may find another executor."""
        cdef Watch watch
        with cython.critical_section(self):
            self.closed = True
            watches, self.watches = self.watches, []
            self.borrowed.clear()
        for watch in watches:
            if watch is not None:
                watch.set_runnable(READ, None)
                watch.set_runnable(WRITE, None)
                watch.wake_all(READ)
                watch.wake_all(WRITE)
        return self.poller.close()


cdef Reactor new_reactor(Poller poller, Scheduler scheduler):
    cdef Reactor reactor = Reactor.__new__(Reactor)
    reactor.poller = poller
    reactor.scheduler = scheduler
    reactor.watches = []
    reactor.borrowed = set()
    return reactor
