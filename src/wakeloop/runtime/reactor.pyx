"""Who waits on which descriptor, and waking them when the poller finds it ready.

It is level-triggered. A descriptor has a `Registration`, which in each direction holds any number
of wakers and at most one callback. All of it is guarded by the reactor's critical section.

A descriptor with an owner stays in the poller until two events in a row find nobody waiting.
That saves two system calls for each wait, and for each short pause in reading. Anyone else's leaves
at once: it could be closed at any moment, and epoll can neither report that nor be told afterwards.
"""

cimport cython

from wakeloop.core.thread_state cimport DISPATCHING_EVENT, OTHER, ThreadState, this_thread
from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.csrc cimport (
    WL_ONCE,
    WL_READABLE,
    WL_WRITABLE,
    wl_monotonic,
    wl_waker,
    wl_waker_clone,
    wl_waker_drop,
    wl_waker_wake,
)
from wakeloop.ffi.socket_calls cimport Identity, identify, last_os_error
from wakeloop.runtime.poller cimport Poller
from wakeloop.runtime.ready_queue cimport ReadyQueue, Runnable

import _socket
import weakref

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


cdef tuple identity_of(int fd, file):
    """What tells an open file from the next one with its number. None if it is closed."""
    cdef Identity found
    if not identify(fd, &found):
        return None
    # On macOS and Windows a socket has no inode, so only its object knows that it was closed.
    if not found.inode and isinstance(file, _socket.socket) and _socket.socket.fileno(file) != fd:
        return None
    return found.device, found.inode


@cython.final
@cython.no_gc_clear
cdef class Registration:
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
        lock = self.reactor.poller.lock
        if lock is None:
            return self.sync_locked(adding)
        with lock:
            return self.sync_locked(adding)

    cdef int sync_locked(self, bint adding) except -1:
        cdef Reactor reactor = self.reactor
        cdef int before = self.interest
        cdef int after = self.wanted()
        if reactor.closed:
            return 0
        if adding and self.owner:
            after |= before & ~WL_ONCE
        # A descriptor closed while a duplicate lives cannot leave epoll, and fires for ever.
        elif after and not self.owner and self.reader is None and self.writer is None:
            after |= WL_ONCE
        # A borrowed number may be another file by now, so the poller is told even so.
        if after == before and (self.owner or not adding):
            return 0
        try:
            reactor.poller.watch(self.fd, WL_ONCE if self.is_dormant else before, after)
        except OSError:
            after = 0
            if adding:
                raise
        finally:
            reactor.watched += (after != 0) - (self.interest != 0)
            self.interest, self.is_dormant = after, False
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
            self.interest, self.is_dormant = 0, False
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
        self.wake(READ)
        self.wake(WRITE)
        with cython.critical_section(self.reactor):
            return self.sync(False)

    cdef int dispatch(self, int ready) except -1:
        cdef Reactor reactor = self.reactor
        cdef bint unwanted
        with cython.critical_section(reactor):
            ready &= self.interest
            unwanted = ready & ~self.wanted()
            # Waking a dormant entry costs the kernel far less than removing it and adding it again.
            if self.interest & WL_ONCE and reactor.poller.obeys_once:
                self.interest, self.is_dormant = 0, True
                reactor.watched -= 1
            if ready & WL_READABLE and self.reader is not None:
                reactor.ready_queue.push(self.reader)
            if ready & WL_WRITABLE and self.writer is not None:
                reactor.ready_queue.push(self.writer)
        # Wake one waiter of an owned descriptor at a time: epoll reports what is left again.
        if ready & WL_READABLE:
            self.wake(READ, self.owner != NULL)
        if ready & WL_WRITABLE:
            self.wake(WRITE, self.owner != NULL)
        unwanted, self.was_unwanted = unwanted and self.was_unwanted, unwanted
        if unwanted or not self.owner:
            with cython.critical_section(reactor):
                self.sync(False)
        return 0

    cdef bint has_waiters(self, Direction direction) noexcept:
        with cython.critical_section(self.reactor):
            return not is_empty(&self.waiting[<int>direction])

    cdef void wake(self, Direction direction, bint only_first=False) noexcept:
        cdef WaitNode* head = &self.waiting[<int>direction]
        cdef wl_waker waker
        cdef unsigned long long now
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
            if only_first:
                return


@cython.final
@cython.no_gc_clear
@cython.freelist(32)
cdef class Waiter:
    """One future's place among those that wait on a descriptor."""

    cdef int wait(
        self, Registration registration, Direction direction, const wl_waker* waker, file=None
    ) except -1:
        """Wake `waker` once, when the descriptor is found ready or its owner closes it.

        One with no owner can be given as `file`, and is then audited in case it is closed.
        """
        self.cancel()
        file_reference = None
        if file is not None and type(file).__weakrefoffset__:
            file_reference = weakref.ref(file)
        cdef wl_waker copy = wl_waker_clone(waker)
        try:
            with cython.critical_section(registration.reactor):
                if self.node.next:  # The clone slot polled this same future.
                    wl_waker_drop(&copy)
                    return 0
                self.registration = registration
                self.node.waker = copy
                self.node.since = registration.times_ready[<int>direction]
                link_before(&registration.waiting[<int>direction], &self.node)
                registration.sync(True)
                if file is not None and not registration.owner:
                    registration.identity = identity_of(registration.fd, file)
                    registration.file_reference = file_reference
                    if not registration.reactor.borrowed:
                        registration.reactor.poller.ring()  # The poller may sleep for ever.
                    registration.reactor.borrowed.add(registration)
        except BaseException:
            self.cancel()
            raise
        return 0

    cdef int cancel(self) except -1:
        cdef Registration registration = self.registration
        cdef wl_waker waker
        if registration is None:
            return 0
        with cython.critical_section(registration.reactor):
            if not self.node.next:
                return 0
            waker = self.node.waker
            unlink(&self.node)
            if not registration.owner:
                registration.sync(False)
        wl_waker_drop(&waker)
        return 0

    def __dealloc__(self):
        self.cancel()


@cython.final
cdef class Reactor:
    cdef Registration find(self, int fd):
        """The descriptor's registration, or None if it never had one."""
        with cython.critical_section(self):
            if 0 <= fd < len(self.registrations):
                return <Registration>self.registrations[fd]

    cdef Registration register(self, int fd):
        cdef Identity unused
        cdef Registration registration = self.find(fd)
        if registration is not None:
            return registration
        if self.closed:
            raise RuntimeError("Event loop is closed")
        if fd < 0:
            raise ValueError(f"Invalid file descriptor: {fd}")
        registration = Registration.__new__(Registration)
        registration.reactor = self
        registration.fd = fd
        # A made-up number must not size the table.
        if fd >= len(self.registrations) and not identify(fd, &unused):
            raise last_os_error()
        with cython.critical_section(self):
            self.registrations.extend([None] * (fd + 1 - len(self.registrations)))
            if self.registrations[fd] is None:
                self.registrations[fd] = registration
            return self.registrations[fd]

    cdef int wait(self, double seconds) except -1:
        """Sleep in the kernel for at most this long. Returns the count to pass to `dispatch`."""
        if seconds > 0:
            if FREE_THREADED:
                seconds = min(seconds, LONGEST_FREE_THREADED_WAIT)
            if self.borrowed:
                seconds = min(seconds, AUDIT_PERIOD)
        else:
            self.poller.offer_gil()
        # Room for all and the bell, or a timeout could overtake the data that would cancel it.
        self.poller.make_room(self.watched + 1)
        return self.poller.wait(seconds)

    cdef int dispatch(self, int count) except -1:
        cdef ThreadState* thread = this_thread()
        cdef Registration registration
        cdef int index
        thread.activity = DISPATCHING_EVENT
        try:
            for index in range(count):
                thread.fd = self.poller.events[index].fd
                registration = self.find(thread.fd)
                if registration is not None:
                    registration.dispatch(self.poller.events[index].ready)
            if self.borrowed and wl_monotonic() >= self.next_audit:
                self.audit()
        finally:
            thread.activity = OTHER
        return 0

    cdef int replace_poller(self, Poller poller) except -1:
        cdef Registration registration
        self.poller, self.watched = poller, 0
        for registration in self.registrations:
            if registration is not None:
                registration.interest, registration.is_dormant = 0, False
                registration.sync(False)
        return 0

    cdef int audit(self) except -1:
        """Wake whoever waits on a descriptor that is no longer the file it was."""
        cdef Registration registration
        self.next_audit = wl_monotonic() + AUDIT_PERIOD
        for registration in list(self.borrowed):
            with cython.critical_section(self):
                if is_empty(&registration.waiting[0]) and is_empty(&registration.waiting[1]):
                    self.borrowed.discard(registration)
                    continue
                identity, reference = registration.identity, registration.file_reference
            if identity_of(registration.fd, reference and reference()) != identity:
                self.borrowed.discard(registration)
                this_thread().fd = registration.fd
                registration.wake(READ)
                registration.wake(WRITE)
                with cython.critical_section(self):
                    registration.sync(False)
        return 0

    cdef int close(self) except -1:
        """Drop the callbacks. Wake the wakers, whose futures may find another executor."""
        cdef Registration registration
        with cython.critical_section(self):
            self.closed = True
            registrations, self.registrations = self.registrations, []
            self.borrowed.clear()
        for registration in registrations:
            if registration is not None:
                registration.set_runnable(READ, None)
                registration.set_runnable(WRITE, None)
                registration.wake(READ)
                registration.wake(WRITE)
        return self.poller.close()


cdef Reactor new_reactor(Poller poller, ReadyQueue ready_queue):
    cdef Reactor reactor = Reactor.__new__(Reactor)
    reactor.poller = poller
    reactor.ready_queue = ready_queue
    reactor.registrations = []
    reactor.borrowed = set()
    return reactor
