"""Wakers as Python objects.

A `Waker` owns one C waker (wakeloop.h), and drops it when it dies. Everything here is safe from
any thread.
"""

cimport cython
from libc.stdint cimport uint64_t

from wakeloop.core.python_vtable cimport (
    FUNCTION_VTABLE,
    NOOP,
    PYTHON,
    RawWaker,
    RawWakerVTable,
    clone_raw_waker,
    same_raw_waker,
)
from wakeloop.core.thread_state cimport call_and_report
from wakeloop.ffi.capi cimport steal
from wakeloop.ffi.csrc cimport (
    WL_DONE,
    WL_NEEDS_WAKER,
    WL_NOTIFIED,
    WL_RUNNING,
    WL_SCHEDULED,
    wl_cell,
    wl_cell_peek,
    wl_waker,
    wl_waker_clone,
    wl_waker_drop,
    wl_waker_vtable,
    wl_waker_wake,
    wl_waker_wake_by_ref,
    wl_waker_will_wake,
    wl_wakers,
)


@cython.freelist(32)
cdef class Waker:
    """A way to have a task polled again, from any thread, any number of times.

    A future gets one as `cx.waker`. To make your own, use `from_fn`, `from_raw` or `noop`.
    """

    def __cinit__(self):
        self.raw.vtable = &NOOP

    def __init__(self, *args, **kwargs):
        raise TypeError("make a Waker with Waker.from_fn(fn), Waker.from_raw(raw) or Waker.noop()")

    def __dealloc__(self):
        wl_waker_drop(&self.raw)

    @staticmethod
    def from_raw(RawWaker raw not None):
        """A waker that owns `raw`, and calls its `drop` slot when it dies."""
        return python_waker(raw)

    @staticmethod
    def from_fn(function):
        """A waker that calls `function()` for each wake, on the waking thread."""
        if not callable(function):
            raise TypeError(f"Waker.from_fn() needs a function to call, not {function!r}")
        return function_waker(function)

    @staticmethod
    def noop():
        """A waker that does nothing."""
        return Waker.__new__(Waker)

    cpdef wake(self):
        """Wake the task, by handing a fresh clone to the `wake` slot. This waker stays usable."""
        cdef wl_waker copy = wl_waker_clone(&self.raw)
        wl_waker_wake(&copy)

    cpdef wake_by_ref(self):
        """Wake the task without making a clone."""
        wl_waker_wake_by_ref(&self.raw)

    cpdef Waker clone(self):
        """Another waker for the same task."""
        return adopt_waker(wl_waker_clone(&self.raw))

    cpdef bint will_wake(self, Waker other) except -1:
        """Whether both wakers have the same data and vtable, and so wake the same task."""
        if other is None:
            raise TypeError("will_wake() compares with another Waker, not None")
        if type(self) is PythonWaker and type(other) is PythonWaker:
            return same_raw_waker((<PythonWaker>self).backing, (<PythonWaker>other).backing)
        return wl_waker_will_wake(&self.raw, &other.raw)

    @property
    def data(self):
        """What the vtable's slots are given."""
        cdef NativeData data = NativeData.__new__(NativeData)
        data.waker = self
        return data

    @property
    def vtable(self):
        """The waker's four slots."""
        return native_vtable(self.raw.vtable)

    def __repr__(self):
        owner = waker_namer(&self.raw) if waker_namer else None
        if owner is None:
            return f"<Waker for {self.data!r}>"
        cdef wl_cell* cell = <wl_cell*>self.raw.data  # This waker keeps the cell alive.
        if not cell.entry.kind:
            owner = "a combinator's child"
        return f"<Waker for {owner}: {describe_state(wl_cell_peek(cell))}>"


cdef dict FLAG_NAMES = {
    WL_SCHEDULED: "SCHEDULED",
    WL_RUNNING: "RUNNING",
    WL_NOTIFIED: "NOTIFIED",
    WL_NEEDS_WAKER: "NEEDS_WAKER",
    WL_DONE: "DONE",
}


cdef str describe_state(uint64_t word):
    """A state word in the terms of task_state.h, as in "RUNNING + NOTIFIED, 2 wakers"."""
    flags = " + ".join([name for flag, name in FLAG_NAMES.items() if word & flag])
    cdef uint64_t count = wl_wakers(word)
    return f"{flags or 'idle'}, {count} {'waker' if count == 1 else 'wakers'}"


cdef WakerNamer waker_namer = NULL


cdef void set_waker_namer(WakerNamer namer) noexcept:
    """A higher layer knows the tasks. Its `namer` gives None unless a waker's data is a cell."""
    global waker_namer
    waker_namer = namer


@cython.final
cdef class PythonWaker(Waker):
    """A waker whose vtable is in Python. What a slot raises reaches the method's caller."""

    cdef RawWaker backing  # The reference that raw.data stands for, where the collector sees it.

    def __del__(self):
        # Not in __dealloc__, which in a garbage cycle finds `backing` already cleared.
        if self.raw.vtable == &PYTHON:
            self.raw.vtable = &NOOP
            call_and_report(self.backing.vtable.drop, (self.backing.data,))

    def __dealloc__(self):
        self.raw.vtable = &NOOP

    cpdef wake(self):
        cdef RawWaker copy = clone_raw_waker(self.backing)
        copy.vtable.wake(copy.data)

    cpdef wake_by_ref(self):
        self.backing.vtable.wake_by_ref(self.backing.data)

    cpdef Waker clone(self):
        return python_waker(clone_raw_waker(self.backing))

    @property
    def data(self):
        return self.backing.data

    @property
    def vtable(self):
        return self.backing.vtable


cdef bint is_hand_made(const wl_waker* waker) noexcept:
    return waker.vtable == &PYTHON or waker.vtable == &NOOP


cdef Waker python_waker(RawWaker raw):
    cdef PythonWaker waker = PythonWaker.__new__(PythonWaker)
    waker.backing = raw
    waker.raw = wl_waker(<void*>raw, &PYTHON)
    return waker


cdef Waker adopt_waker(wl_waker raw):
    """Wrap a C waker that the caller owns, and owns no longer."""
    if raw.vtable == &PYTHON:
        return python_waker(<RawWaker>steal(raw.data))
    cdef Waker waker = Waker.__new__(Waker)
    waker.raw = raw
    return waker


cdef Waker function_waker(function):
    return python_waker(RawWaker(function, FUNCTION_VTABLE))


# A C waker's data and vtable, as Python may safely see them.

@cython.final
cdef class NativeData:
    """A C waker's data pointer. It keeps the waker alive, so it can never dangle."""

    cdef Waker waker

    def __int__(self):
        return <size_t>self.waker.raw.data

    def __hash__(self):
        return hash(int(self))

    def __eq__(self, other):
        return type(other) is NativeData and int(self) == int(other)

    def __repr__(self):
        return f"<C data at {int(self):#x}>"


def _clone_native(NativeData data not None):
    return RawWaker(data, data.waker.vtable)


def _wake_native(NativeData data not None):
    data.waker.wake()


def _wake_native_by_ref(NativeData data not None):
    data.waker.wake_by_ref()


cdef dict native_vtables = {}


cdef RawWakerVTable native_vtable(const wl_waker_vtable* vtable):
    mirror = RawWakerVTable(_clone_native, _wake_native, _wake_native_by_ref, FUNCTION_VTABLE.drop)
    return native_vtables.setdefault(<size_t>vtable, mirror)


@cython.final
@cython.freelist(32)
cdef class Context:
    """What `poll` is given: the waker of whoever is polling."""

    def __cinit__(self, Waker waker not None):
        self.waker = waker

    def __repr__(self):
        return f"Context({self.waker!r})"


cdef Context context_for(const wl_waker* waker):
    """A context with a clone of its own, because Python code may keep it."""
    return Context.__new__(Context, adopt_waker(wl_waker_clone(waker)))


@cython.final
cdef class AtomicWaker:
    """One slot for the newest waker, shared between a future and whatever completes it.

    In `poll`, register first and look at the state second, or a wake can slip between the two.
    """

    cdef Waker waker

    def register(self, Waker waker not None):
        """Keep `waker`, in place of any earlier one."""
        self.swap(waker)

    def take(self):
        """Empty the slot, and return its waker or None."""
        return self.swap(None)

    def wake(self):
        """Empty the slot, and wake its waker if it had one."""
        cdef Waker waker = self.swap(None)
        if waker is not None:
            waker.wake()

    cdef Waker swap(self, Waker new):
        # The old waker leaves before it is woken or dropped, since either can run any code.
        with cython.critical_section(self):
            old = self.waker
            self.waker = new
        return old
