"""Vtables written in Python, and the one C vtable through which C code calls them all.

Any thread may call a slot, with or without the GIL.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF

from wakeloop.core.thread_state cimport report_unraisable
from wakeloop.ffi.capi cimport python_is_ending
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_vtable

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


NOOP = wl_waker_vtable(noop_clone, noop, noop, noop)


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
    """Turns Python vtables off as it is freed, after the exit handlers that may need wakers."""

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
        report_unraisable(error, raw)
    return wl_waker(NULL, &NOOP)


cdef wl_waker python_clone(void* data) noexcept nogil:
    return call_python_slot(data, CLONE)


cdef void python_wake(void* data) noexcept nogil:
    call_python_slot(data, WAKE)


cdef void python_wake_by_ref(void* data) noexcept nogil:
    call_python_slot(data, WAKE_BY_REF)


cdef void python_drop(void* data) noexcept nogil:
    call_python_slot(data, DROP)


PYTHON = wl_waker_vtable(python_clone, python_wake, python_wake_by_ref, python_drop)


# Waker.from_fn is a vtable like any other, whose data is the function.

def _clone_function(function):
    return RawWaker(function, FUNCTION_VTABLE)


def _call_function(function):
    function()


def _drop_nothing(data):
    pass


FUNCTION_VTABLE = RawWakerVTable(_clone_function, _call_function, _call_function, _drop_nothing)
