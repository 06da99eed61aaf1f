"""Where a coroutine has stopped. Nothing here runs bytecode, or any of the program's code."""

from cpython.object cimport Py_TYPE, PyObject, visitproc

from wakeloop.ffi.capi cimport start_other_threads, stop_other_threads

from types import AsyncGeneratorType, CoroutineType, GeneratorType

cdef dict LINKS = {
    CoroutineType: ("cr_frame", "cr_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
}
# These stand between two frames of a chain, and show what they wrap only to the collector.
cdef frozenset WRAPPERS = frozenset(
    ["coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable"]
)


cdef list frames_of(link):
    """The frames of a suspended coroutine and of all that it awaits, outermost first."""
    cdef list frames = []
    while link is not None:
        names = LINKS.get(type(link))
        if names is not None:
            frame = getattr(link, names[0])
            if frame is None:
                break
            frames.append(frame)
            link = getattr(link, names[1])
        elif type(link).__name__ in WRAPPERS:
            link = first_referent(link)
        else:
            break
    return frames


cdef object first_referent(wrapper):
    """Not by `gc.get_referents`, which stops other threads, and hangs if they are stopped."""
    cdef PyObject* found = NULL
    if Py_TYPE(wrapper).tp_traverse:
        Py_TYPE(wrapper).tp_traverse(<PyObject*>wrapper, <visitproc>keep_first, &found)
    return <object>found if found else None


cdef int keep_first(PyObject* referent, PyObject** found) noexcept:
    found[0] = referent
    return 1


def places_of(coroutine):
    """Each of those frames with its line, even if another thread is running the coroutine."""
    stop_other_threads()
    try:
        return [
            (frame, frame.f_lineno or frame.f_code.co_firstlineno) for frame in frames_of(coroutine)
        ]
    finally:
        start_other_threads()
