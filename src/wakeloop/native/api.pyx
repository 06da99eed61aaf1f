"""The capsule behind wakeloop_api.h, and the `Future` that it makes of a C poll and drop."""

from cpython.exc cimport PyErr_Occurred
from cpython.object cimport PyObject, traverseproc, visitproc
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_XDECREF

from wakeloop.core.future cimport BuiltinFuture
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport PyErr_WriteUnraisable, install_traverse, steal, take_error
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.ffi.nesting cimport wl_enter_level, wl_leave_level


# From this side the slots are all `noexcept`: what they leave behind is checked, not trusted.
cdef extern from "include/wakeloop_api.h":
    const int WL_API_VERSION
    const char* WL_API_CAPSULE

    enum:
        WL_POLL_PENDING
        WL_POLL_READY

    ctypedef struct wl_future_vtable:
        const char* name
        int (*poll)(void* data, const wl_waker* waker, PyObject** result) noexcept
        void (*drop)(void* data) noexcept
        int (*traverse)(void* data, visitproc visit, void* argument) noexcept

    ctypedef struct wl_api:
        object (*future_new)(void* data, const wl_future_vtable* vtable)


cdef class ForeignFuture(BuiltinFuture):
    """A future that another extension module polls. Each name gets a subclass of its own."""

    cdef void* data
    cdef const wl_future_vtable* vtable  # NULL once `data` has been dropped.

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        if not self.vtable:
            raise TypeError(f"{self!r} is empty: get one from the module that defines it")
        cdef PyObject* result = NULL
        wl_enter_level(" while polling nested futures")
        cdef int answer = self.vtable.poll(self.data, waker, &result)
        wl_leave_level()

        error = take_error() if PyErr_Occurred() else None
        cdef bint pending = answer == WL_POLL_PENDING and not result and error is None
        if not pending:
            self.finished = True
            self.do_close()
        if pending:
            return RawPending
        if answer == WL_POLL_READY and result and error is None:
            return steal(result)
        Py_XDECREF(result)
        if error is not None:
            raise error
        raise SystemError(
            f"{type(self).__name__}'s poll returned {answer} with {'a' if result else 'no'} result "
            "and no exception: it must return WL_POLL_PENDING, WL_POLL_READY with a result, or "
            "WL_POLL_ERROR with an exception"
        )

    cdef int do_close(self) except -1:
        cdef const wl_future_vtable* vtable = self.vtable
        if vtable:
            self.vtable = NULL
            drop(self.data, vtable, type(self))
        return 0

    def __del__(self):
        self.raw_close()


cdef void drop(void* data, const wl_future_vtable* vtable, culprit) noexcept:
    vtable.drop(data)
    if PyErr_Occurred():
        PyErr_WriteUnraisable(culprit)


cdef int traverse(PyObject* future, visitproc visit, void* argument) noexcept:
    cdef const wl_future_vtable* vtable = (<ForeignFuture>future).vtable
    # Halfway through a poll `data` may be in pieces, and the poller keeps the future alive anyway.
    if not vtable or not vtable.traverse or (<ForeignFuture>future).polling:
        return 0
    return vtable.traverse((<ForeignFuture>future).data, visit, argument)


# Only the subclasses are ever collected. Their traversal ends in this one.
install_traverse(ForeignFuture, <traverseproc>traverse)

cdef dict classes = {}


cdef ForeignFuture empty_future(const wl_future_vtable* vtable):
    if not vtable or not vtable.name or not vtable.poll or not vtable.drop:
        raise SystemError("future_new() needs a wl_future_vtable with a name, a poll and a drop")
    name = vtable.name.decode()
    cls = classes.get(name)
    if cls is None:
        namespace = {"__slots__": (), "__module__": "wakeloop.native"}
        cls = classes.setdefault(name, type(name, (ForeignFuture,), namespace))
    return ForeignFuture.__new__(cls)


cdef object future_new(void* data, const wl_future_vtable* vtable):
    cdef ForeignFuture future
    try:
        future = empty_future(vtable)
    except BaseException:
        if vtable and vtable.drop:
            drop(data, vtable, ForeignFuture)
        raise
    future.data = data
    future.vtable = vtable
    return future


cdef wl_api API = wl_api(future_new)


def capsule(version):
    """The `wl_api` for a module that was built with this `WL_API_VERSION`."""
    if version != WL_API_VERSION:
        raise ImportError(
            f"this module was built for version {version!r} of wakeloop's C interface, and the "
            f"installed wakeloop has version {WL_API_VERSION}: rebuild the module against it"
        )
    return PyCapsule_New(&API, WL_API_CAPSULE, NULL)
