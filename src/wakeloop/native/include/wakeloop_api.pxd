# wakeloop.h and wakeloop_api.h, for Cython. The headers say what each name means.

from cpython.object cimport PyObject, visitproc


cdef extern from "wakeloop.h" nogil:
    ctypedef struct wl_waker_vtable

    ctypedef struct wl_waker:
        void* data
        const wl_waker_vtable* vtable

    ctypedef struct wl_waker_vtable:
        wl_waker (*clone)(void* data) noexcept nogil
        void (*wake)(void* data) noexcept nogil
        void (*wake_by_ref)(void* data) noexcept nogil
        void (*drop)(void* data) noexcept nogil

    wl_waker wl_waker_clone(const wl_waker* waker)
    void wl_waker_wake(const wl_waker* waker)
    void wl_waker_wake_by_ref(const wl_waker* waker)
    void wl_waker_drop(const wl_waker* waker)
    bint wl_waker_will_wake(const wl_waker* waker, const wl_waker* other)


cdef extern from "wakeloop_api.h":
    const int WL_API_VERSION

    ctypedef enum wl_poll:
        WL_POLL_ERROR
        WL_POLL_PENDING
        WL_POLL_READY

    ctypedef struct wl_future_vtable:
        const char* name
        wl_poll (*poll)(void* data, const wl_waker* waker, PyObject** result) except WL_POLL_ERROR
        void (*drop)(void* data) noexcept
        int (*traverse)(void* data, visitproc visit, void* arg) noexcept

    ctypedef struct wl_api:
        object (*future_new)(void* data, const wl_future_vtable* vtable)

    const wl_api* wl_import() except NULL
