"""Wakers as Python objects, and vtables written in Python.

A `Waker` owns one C waker (wakeloop.h), and drops it when it dies. Everything here is safe from
any thread.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF

from wakeloop.ffi.capi cimport PyErr_WriteUnraisable, python_is_ending, set_error, steal
from wakeloop.ffi.csrc cimport (
    wl_waker,
    wl_waker_clone,
    wl_waker_drop,
    wl_waker_vtable,
    wl_waker_wake,
    wl_waker_wake_by_ref,
    wl_waker_will_wake,
)

import atexit


cdef extern from "finalization.h" nogil:
    bint wl_guard_enter()
    void wl_guard_leave()
    void wl_guard_close()


@cython.final
cdef class RawWakerVTable:
    """The four things a waker can do, each a callable that takes the waker's data.

    `clone` returns a `RawWaker`. `wake` and `drop` each end one waker's life; `wake_by_ref` does
    not.
    """

    def __cinit__(self, clone, wake, wake_by_ref, drop):
        slots = {"clone": clone, "wake": wake, "wake_by_ref": wake_by_ref, "drop": drop}
        for name, slot in slots.items():
            if not callable(slot):
                raise TypeError(
                    f"RawWakerVTable's {name} slot must be a function that takes the waker's "
                    f"data, not {slot!r}"
                )
        self.clone, self.wake, self.wake_by_ref, self.drop = clone, wake, wake_by_ref, drop


@cython.final
@cython.trashcan(True)
cdef class RawWaker:
    """Any data, and the vtable that knows what to do with it. `Waker.from_raw` puts it to use."""

    def __cinit__(self, data, RawWakerVTable vtable not None):
        self.data = data
        self.vtable = vtable

    def __repr__(self):
        return f"RawWaker({self.data!r}, {self.vtable!r})"


cdef bint same_raw_waker(RawWaker one, RawWaker other) except -1:
    return one.data is other.data and one.vtable is other.vtable


cdef RawWaker clone_raw_waker(RawWaker raw):
    if raw.vtable is FUNCTION_VTABLE:
        return raw
    copy = raw.vtable.clone(raw.data)
    if type(copy) is not RawWaker:
        raise TypeError(
            f"the vtable's clone slot {raw.vtable.clone!r} returned {copy!r}: "
            "it must return a RawWaker(data, vtable)"
        )
    # C compares wakers by address, so an equal clone keeps the original's.
    return raw if same_raw_waker(raw, copy) else copy


# The vtable that does nothing.

cdef wl_waker noop_clone(void* data) noexcept nogil:
    return wl_waker(NULL, &NOOP)


cdef void noop(void* data) noexcept nogil:
    pass


cdef wl_waker_vtable NOOP = wl_waker_vtable(noop_clone, noop, noop, noop)


# The C vtable that stands for every Python one. Its data is a counted reference to a RawWaker.

cdef enum PythonSlot:
    CLONE
    WAKE
    WAKE_BY_REF
    DROP


cdef wl_waker call_python_slot(void* data, PythonSlot slot) noexcept nogil:
    cdef wl_waker copy = wl_waker(NULL, &NOOP)
    if not python_is_ending() and wl_guard_enter():
        with gil:
            copy = call_python_slot_attached(data, slot)
        wl_guard_leave()
    return copy


@cython.final
cdef class FinalizationGuard:
    """An exit handler that acts as it is freed: after all the others, which may need wakers."""

    cdef bint exiting  # multiprocessing frees a child's handlers without calling them.

    def __call__(self):
        self.exiting = True

    def __dealloc__(self):
        if self.exiting:
            with nogil:
                wl_guard_close()


atexit.register(FinalizationGuard())


cdef wl_waker call_python_slot_attached(void* data, PythonSlot slot) noexcept:
    cdef RawWaker raw = <RawWaker>data
    if slot == WAKE or slot == DROP:
        Py_DECREF(raw)
    try:
        if slot == CLONE:
            raw = clone_raw_waker(raw)
            Py_INCREF(raw)
            return wl_waker(<void*>raw, &PYTHON)
        elif slot == WAKE:
            raw.vtable.wake(raw.data)
        elif slot == WAKE_BY_REF:
            raw.vtable.wake_by_ref(raw.data)
        else:
            raw.vtable.drop(raw.data)
    except BaseException as error:
        set_error(error)
        PyErr_WriteUnraisable(raw)
    return wl_waker(NULL, &NOOP)


cdef wl_waker python_clone(void* data) noexcept nogil:
    return call_python_slot(data, CLONE)


cdef void python_wake(void* data) noexcept nogil:
    call_python_slot(data, WAKE)


cdef void python_wake_by_ref(void* data) noexcept nogil:
    call_python_slot(data, WAKE_BY_REF)


cdef void python_drop(void* data) noexcept nogil:
    call_python_slot(data, DROP)


cdef wl_waker_vtable PYTHON = wl_waker_vtable(
    python_clone, python_wake, python_wake_by_ref, python_drop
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
        return f"<Waker for {self.data!r}>"


@cython.final
cdef class PythonWaker(Waker):
    """A waker whose vtable is in Python. What a slot raises reaches the method's caller."""

    cdef RawWaker backing  # The reference that raw.data stands for, where the collector sees it.

    def __del__(self):
        # Not in __dealloc__, which in a garbage cycle finds `backing` already cleared.
        if self.raw.vtable == &PYTHON:
            self.raw.vtable = &NOOP
            self.backing.vtable.drop(self.backing.data)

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


# Waker.from_fn is a vtable like any other, whose data is the function.

def _clone_function(function):
    return RawWaker(function, FUNCTION_VTABLE)


def _call_function(function):
    function()


def _drop_nothing(data):
    pass


cdef RawWakerVTable FUNCTION_VTABLE = RawWakerVTable(
    _clone_function, _call_function, _call_function, _drop_nothing
)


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
    mirror = RawWakerVTable(_clone_native, _wake_native, _wake_native_by_ref, _drop_nothing)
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
