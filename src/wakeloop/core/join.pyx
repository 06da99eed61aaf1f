"""Waiting for a task with a waker, which is how it is done across threads."""

cimport cython

from wakeloop.core.csrc cimport wl_waker, wl_waker_clone, wl_waker_will_wake
from wakeloop.core.future cimport NativeFuture
from wakeloop.core.poll cimport NotReady
from wakeloop.core.promise cimport UNSETTLED, Promise
from wakeloop.core.waker cimport Context, adopt_waker


@cython.final
cdef class Join(NativeFuture):
    """A promise's outcome as a `Future`, which needs no loop and works on any thread."""

    def __cinit__(self, Promise promise not None):
        promise.check_bound()
        self.promise = promise

    cdef object shortcut(self):
        return NotReady if self.promise.state == UNSETTLED else self.promise.result()

    cdef object step(self, const wl_waker* waker, Context cx):
        if self.promise.state == UNSETTLED:
            if self.waker is not None and wl_waker_will_wake(&self.waker.raw, waker):
                return NotReady
            self.release()
            self.waker = adopt_waker(wl_waker_clone(waker))
            if self.promise.listen(self.waker, None):
                return NotReady
        self.waker = None
        return self.promise.result()

    cdef int release(self) except -1:
        waker, self.waker = self.waker, None
        if waker is not None:
            self.promise.unlisten([waker])
        return 0

    cdef object cancels_through(self):
        return self.promise

    def __repr__(self):
        name = getattr(self.promise, "get_name", None)
        return f"<join of {'a future' if name is None else name()}>"
