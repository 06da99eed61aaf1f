# cython: language_level=3, freethreading_compatible=True
"""A future in Cython: a long search that works in slices, and lets other tasks run between them."""

cimport cython
from cpython.object cimport PyObject, visitproc
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uint64_t
from wakeloop_api cimport (
    WL_POLL_ERROR,
    WL_POLL_PENDING,
    WL_POLL_READY,
    wl_api,
    wl_future_vtable,
    wl_import,
    wl_poll,
    wl_waker,
    wl_waker_wake_by_ref,
)


cdef const wl_api* wakeloop = wl_import()


cdef class Search:
    cdef uint64_t limit, start, best, best_steps
    cdef object on_progress


@cython.overflowcheck(True)
cdef uint64_t steps_to_one(uint64_t number) except? 0:
    cdef uint64_t steps = 0
    while number > 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


cdef wl_poll poll(void* data, const wl_waker* waker, PyObject** result) except WL_POLL_ERROR:
    search = <Search>data
    cdef uint64_t end = search.start + 10_000
    while search.start < min(end, search.limit):
        search.start += 1
        steps = steps_to_one(search.start)
        if steps > search.best_steps:
            search.best, search.best_steps = search.start, steps
    search.on_progress(search.start)  # What this raises is raised at the await.
    if search.start < search.limit:
        wl_waker_wake_by_ref(waker)  # To the back of the queue.
        return WL_POLL_PENDING
    answer = (search.best, search.best_steps)
    Py_INCREF(answer)
    result[0] = <PyObject*>answer
    return WL_POLL_READY


# The future's data is one reference to a Search.

cdef void drop(void* data) noexcept:
    Py_DECREF(<object>data)


cdef int traverse(void* data, visitproc visit, void* arg) noexcept:
    return visit(<PyObject*>data, arg)


cdef wl_future_vtable VTABLE = wl_future_vtable(b"LongestChain", poll, drop, traverse)


def longest_chain(uint64_t limit, on_progress):
    """A future of the number up to `limit` that takes the most steps to reach 1, and how many."""
    search = Search()
    search.limit, search.best, search.on_progress = limit, 1, on_progress
    Py_INCREF(search)
    return wakeloop.future_new(<void*>search, &VTABLE)
