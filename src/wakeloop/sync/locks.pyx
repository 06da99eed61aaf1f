"""`Event`, `Lock` and `Semaphore`: asyncio's methods, first come first served, on any thread.

Each is a `WaitQueue`, which is its own guard. The public classes are Python classes over compiled
ones, so that programs can set attributes on them and patch them.
"""

cimport cython
from cpython.object cimport PyObject

from wakeloop.core.await_iterator cimport finished
from wakeloop.core.poll cimport RawPending
from wakeloop.ffi.csrc cimport wl_waker_wake_by_ref
from wakeloop.ffi.recycle cimport keep_spare, take_spare
from wakeloop.sync.wait_queue cimport DISMISSED, Place, Queued, WaitQueue, place_in, wake_all


cdef class Waitable:
    cdef WaitQueue queue

    def __cinit__(self):
        self.queue = WaitQueue()


cdef class Flag(Waitable):
    def is_set(self):
        return self.queue.is_open

    def set(self):
        """Raise the flag. All who are waiting go on, even if it is cleared before they run."""
        wakers = []
        with cython.critical_section(self.queue):
            self.queue.dismiss_all(wakers)
        wake_all(wakers)

    def clear(self):
        with cython.critical_section(self.queue):
            self.queue.is_open = False

    def wait(self):
        """A future that is ready once the flag is set. Cancelling it changes nothing."""
        return new_acquire(self, True)


cdef class Permits(Waitable):
    """What a lock and a semaphore share."""

    cdef bint is_lock

    def __cinit__(self):  # Not in `__init__`, which a subclass may never call.
        self.is_lock, self.queue.free = isinstance(self, lock_type), 1

    def locked(self):
        """Whether `acquire` would have to wait."""
        return not self.queue.free

    def acquire(self):
        """A future that takes a permit. If it is cancelled, its turn goes to the next in line."""
        return new_acquire(self, True)

    def try_acquire(self):
        """Take a permit if one is free, and say whether one was. Any thread may call this."""
        with cython.critical_section(self.queue):
            return self.queue.take(None)

    def release(self):
        """Add a permit, from any thread. It goes to whoever has waited longest."""
        self.release_or_raise()

    def __aenter__(self):
        return self.acquire() if is_subclassed(self) else new_acquire(self, None)

    def __aexit__(self, kind, error, traceback, /):
        if is_subclassed(self):
            self.release()
        else:
            self.release_or_raise()
        return finished(None)

    cdef int release_or_raise(self) except -1:
        if not add_permit(self.queue, self.is_lock):
            raise RuntimeError("Lock is not acquired: each release() must follow an acquire()")
        return 0


cdef bint add_permit(WaitQueue queue, bint is_lock) except -1:
    """False if it is a lock that nobody holds."""
    with cython.critical_section(queue):
        if is_lock and (queue.free or queue.promised):
            return False
        waker = queue.give()
    if waker is not None:
        wl_waker_wake_by_ref(&waker.raw)
    return True


@cython.final
cdef class Acquire(Queued):
    """Takes a permit, or passes because the queue is open."""

    cdef WaitQueue queue
    cdef object kind  # The class of the lock or the event, which a spare must not keep alive.
    cdef object value
    cdef bint has_permit

    cdef object do_poll_now(self):
        cdef WaitQueue queue = self.queue
        cdef Place place = self.place
        with cython.critical_section(queue):
            self.has_permit = not queue.is_open and queue.take(place)
            if not self.has_permit and not queue.is_open:
                if place is None or place.ticket.standing != DISMISSED:
                    return RawPending
        if place is not None:
            self.give_up_place()
        keep_spare(&spare_acquire, self)
        return self.value

    cdef bint do_put_back(self, value) except -1:
        return self.has_permit and add_permit(self.queue, issubclass(self.kind, Lock))

    cdef Place new_place(self):
        return place_in(self.queue, self.queue)

    def __repr__(self):
        if issubclass(self.kind, Flag):
            return "Event.wait()"
        return f"{self.kind.__name__}.acquire()"


cdef PyObject* spare_acquire = NULL


cdef Acquire new_acquire(Waitable source, value):
    cdef Acquire future = <Acquire>take_spare(&spare_acquire)
    if future is None:
        future = Acquire.__new__(Acquire)
    future.finished = future.was_polled = future.has_value_out = False
    future.queue, future.kind, future.value = source.queue, type(source), value
    return future


class Event(Flag):
    """A flag that tasks can wait for, and that any thread can set."""

    def __repr__(self):
        return f"<Event {'set' if self.is_set() else 'unset'}>"


class Lock(Permits):
    """One holder at a time. It is not re-entrant, and any task or thread may release it."""

    def __init__(self):
        """It takes no arguments."""

    def __repr__(self):
        return f"<Lock {'locked' if self.locked() else 'unlocked'}>"


class Semaphore(Permits):
    """A count of permits. As in asyncio, `release` may take it above the `value` it began with."""

    def __init__(self, value=1):
        if not isinstance(value, int):
            raise TypeError(f"a Semaphore's initial value is a whole number, not {value!r}")
        if value < 0:
            raise ValueError(f"a Semaphore's initial value must be >= 0, not {value}")
        (<Permits?>self).queue.free = value

    def __repr__(self):
        return f"<Semaphore with {(<Permits?>self).queue.free} free>"


cdef object lock_type = Lock, semaphore_type = Semaphore


cdef inline bint is_subclassed(Permits permits) noexcept:
    """If so, `async with` must call its `acquire` and `release`, which may be the program's."""
    return type(permits) is not lock_type and type(permits) is not semaphore_type
