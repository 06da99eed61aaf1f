"""The reader of stacks, of coroutines and of threads. A stack is of (code, line), outermost first.

Nothing here runs bytecode, or any of the program's code.
"""

from cpython.object cimport Py_TYPE, PyObject, visitproc

from wakeloop.ffi.capi cimport start_other_threads, stop_other_threads

from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType


cdef extern from "Python.h":
    bint PyGC_Disable()
    bint PyGC_Enable()


cdef extern from "raw_frames.h":
    ctypedef struct wl_call:
        void* code
        int line

    void* wl_generator_frame(object generator)
    bint wl_generator_is_running(object generator)
    bint wl_read_frame(void* frame, wl_call* call)


cdef dict LINKS = {
    CoroutineType: ("cr_frame", "cr_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
}
# These stand between two frames of a chain, and show what they wrap only to the collector.
cdef frozenset WRAPPERS = frozenset(
    ["coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable"]
)


cdef bint hold_still() noexcept:
    """Stop the other threads, and the collector, whose finalizers could let one run.

    Returns what `let_go` needs. Python must not reach either, since an unpaired call would crash.
    """
    stop_other_threads()
    return PyGC_Disable()


cdef void let_go(bint was_collecting) noexcept:
    if was_collecting:
        PyGC_Enable()
    start_other_threads()


cdef list chain_of(link):
    """A coroutine, and each coroutine or generator that it awaits, outermost first."""
    cdef list chain = []
    while link is not None:
        names = LINKS.get(type(link))
        if names is not None:
            chain.append(link)
            # On 3.11, `cr_await` of a running coroutine can return garbage, and so crash.
            link = None if wl_generator_is_running(link) else getattr(link, names[1])
        elif type(link).__name__ in WRAPPERS:
            link = first_referent(link)
        else:
            break
    return chain


cdef list calls_of(coroutine):
    """The (code, line) of each link of the chain. No other thread may be running meanwhile."""
    cdef list calls = []
    cdef wl_call call
    cdef void* raw
    for link in chain_of(coroutine):
        raw = wl_generator_frame(link)
        if raw and wl_read_frame(raw, &call):
            code = <object>call.code
            calls.append((code, call.line))
        elif (frame := frame_of(link)) is not None:
            calls += calls_in([frame])
    return calls


cdef list frames_to(innermost, size_t outer_frame):
    """A thread's frames, from inside `outer_frame`. In a greenlet they start at the greenlet's."""
    cdef list frames = []
    while innermost is not None and <size_t><void*>innermost != outer_frame:
        frames.append(innermost)
        innermost = innermost.f_back
    return frames[::-1]


cdef list calls_in(list frames):
    return [(frame.f_code, line_of(frame)) for frame in frames]


cdef object frame_of(link):
    """The link keeps this object from now on, so it is not for a walk over every task."""
    return getattr(link, LINKS[type(link)][0])


cdef int line_of(frame) except -1:
    return frame.f_lineno or frame.f_code.co_firstlineno


cdef object first_referent(wrapper):
    """Not by `gc.get_referents`, which stops other threads, and hangs if they are stopped."""
    cdef PyObject* found = NULL
    if Py_TYPE(wrapper).tp_traverse:
        Py_TYPE(wrapper).tp_traverse(<PyObject*>wrapper, <visitproc>keep_first, &found)
    return <object>found if found else None


cdef int keep_first(PyObject* referent, PyObject** found) noexcept:
    found[0] = referent
    return 1


def stacks_of(list subjects):
    """The stack of each coroutine, or of each thread whose innermost frame is given."""
    cdef bint was_collecting = hold_still()
    try:
        return [
            tuple(calls_in(frames_to(each, 0)) if type(each) is FrameType else calls_of(each))
            for each in subjects
        ]
    finally:
        let_go(was_collecting)


def places_of(coroutine):
    """Each frame of the chain with its line, even if another thread is running the coroutine."""
    cdef bint was_collecting = hold_still()
    try:
        frames = [frame_of(link) for link in chain_of(coroutine)]
        return [(frame, line_of(frame)) for frame in frames if frame is not None]
    finally:
        let_go(was_collecting)
