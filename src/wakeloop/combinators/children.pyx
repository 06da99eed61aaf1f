# distutils: sources = csrc/wake_set.c
"""Futures that are polled in place, each with a waker of its own.

This is an executor in miniature: it polls only the children that were woken, in that order, and
notices one that has lost its last waker.
"""

cimport cython

from wakeloop.ffi.capi cimport Py_EnterRecursiveCall, Py_LeaveRecursiveCall
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_wake_by_ref
from wakeloop.core.future cimport (
    FAILED,
    READY,
    WAITING,
    Awaiter,
    Budget,
    Future,
    awaiter_for,
    thread_budget,
)
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context


cdef extern from "wake_set.h" nogil:
    ctypedef struct wl_wake_set
    ctypedef struct wl_child

    wl_wake_set* wl_wake_set_new()
    void wl_wake_set_close(wl_wake_set* woken)
    size_t wl_wake_set_count(wl_wake_set* woken)
    wl_child* wl_wake_set_next(wl_wake_set* woken)
    void wl_wake_set_watch(wl_wake_set* woken, const wl_waker* parent)
    wl_child* wl_child_new(wl_wake_set* woken, size_t number)
    size_t wl_child_number(const wl_child* cell)
    wl_waker wl_child_waker(wl_child* cell)
    bint wl_child_park(wl_child* cell)
    void wl_child_finish(wl_child* cell)


@cython.final
@cython.trashcan(True)
cdef class Child:
    """One future of a `Children`, and in the end its outcome."""

    cdef readonly size_t index  # How many were added before it.
    cdef readonly Future future
    cdef readonly object value
    cdef readonly object error
    cdef wl_child* cell  # NULL during its poll, when the poller has it, and once it has left.
    cdef bint has_left
    cdef bint poll_again

    def __dealloc__(self):
        if self.cell:
            wl_child_finish(self.cell)

    def result(self):
        """Return its value, or raise its error, which it then holds no longer."""
        error, self.error = self.error, None
        if error is not None:
            raise error
        return self.value

    def answer(self, Awaiter awaiter not None):
        """Hand its outcome to a coroutine's `await`, for when the coroutine resumes."""
        error, self.error = self.error, None
        with cython.critical_section(awaiter):
            if awaiter.stage == WAITING:
                awaiter.stage = READY if error is None else FAILED
                awaiter.outcome = self.value if error is None else error


@cython.final
cdef class Children:
    """A set of unfinished futures. Iterating gives each one's `Child`, oldest first.

    Polling goes in rounds. A round is for those that were woken when it began, and ends early if
    the task's budget does. So a child that keeps waking itself starves nobody.
    """

    cdef wl_wake_set* woken
    cdef dict unfinished  # By index.
    cdef size_t added
    cdef size_t left_in_round
    cdef bint round_is_open
    cdef bint has_polled  # Since it last gave way.
    cdef bint urgent  # This round ignores the budget.

    def __cinit__(self):
        self.unfinished = {}
        self.woken = wl_wake_set_new()
        if not self.woken:
            raise MemoryError

    def __dealloc__(self):
        if self.woken:
            wl_wake_set_close(self.woken)

    def __len__(self):
        return len(self.unfinished)

    def __iter__(self):
        return iter(list(self.unfinished.values()))

    def add(self, Future future not None):
        """Add a future, to be polled in the next round. Returns its `Child`."""
        cdef Child child = Child.__new__(Child)
        child.future = future
        with cython.critical_section(self):
            child.index = self.added
            self.added += 1
            child.cell = wl_child_new(self.woken, child.index)
            if not child.cell:
                raise MemoryError
            self.unfinished[child.index] = child
        self.wake(child)
        return child

    def hurry(self, Child child not None):
        """Have a child polled in this very round, whether or not it was woken."""
        self.wake(child)
        with cython.critical_section(self):
            self.round_is_open = False
            self.urgent = True

    def remove(self, Child child not None):
        """Stop polling a child. Closing its future is up to the caller."""
        cdef wl_child* cell
        with cython.critical_section(self):
            if self.unfinished.get(child.index) is not child:
                return
            del self.unfinished[child.index]
            child.has_left = True
            cell, child.cell = child.cell, NULL
            if cell:
                wl_child_finish(cell)
            if not self.unfinished:
                self.round_is_open = False

    def clear(self):
        """Remove every child, forget the waker, and return the futures."""
        cdef Child child
        futures = []
        for child in self:
            self.remove(child)
            futures.append(child.future)
        self.forget_waker()
        return futures

    def forget_waker(self):
        """Drop the waker that the last `poll` kept."""
        wl_wake_set_watch(self.woken, NULL)

    def poll(self, Context cx not None):
        """Poll woken children until one finishes, and return it.

        None means that the round is over. If any are left, `cx.waker` is woken when one of them is.
        """
        cdef Child child
        cdef wl_child* cell = NULL
        wl_wake_set_watch(self.woken, NULL)
        while (child := self.start_next(&cell)) is not None:
            if self.poll_child(child, cell):
                return child
        if self.unfinished:
            wl_wake_set_watch(self.woken, &cx.waker.raw)
        return None

    cdef int wake(self, Child child) except -1:
        cdef wl_waker waker
        with cython.critical_section(self):
            if self.unfinished.get(child.index) is not child:
                return 0
            if child.cell:
                waker = wl_child_waker(child.cell)
                wl_waker_wake_by_ref(&waker)
            else:
                child.poll_again = True
        return 0

    cdef Child start_next(self, wl_child** cell):
        """The next child of this round, whose cell the caller now has, or None."""
        cdef Budget* budget = thread_budget()
        cdef Child child
        with cython.critical_section(self):
            if not self.round_is_open:
                self.round_is_open = True
                self.left_in_round = wl_wake_set_count(self.woken)
            if budget.enforced and budget.left <= 0 and self.has_polled and not self.urgent:
                self.left_in_round = 0
            cell[0] = wl_wake_set_next(self.woken) if self.left_in_round else NULL
            if not cell[0]:
                self.round_is_open = self.has_polled = self.urgent = False
                return None
            self.left_in_round -= 1
            self.has_polled = True
            budget.left -= budget.enforced
            child = self.unfinished[wl_child_number(cell[0])]
            child.cell = NULL
        return child

    cdef bint poll_child(self, Child child, wl_child* cell) except -1:
        """Poll it, and say whether it has finished."""
        cdef wl_waker waker = wl_child_waker(cell)
        value = error = None
        try:
            value = advance_nested(child.future, &waker)
        except BaseException as failure:
            error = failure
        with cython.critical_section(self):
            if child.has_left:  # Its own poll removed it.
                wl_child_finish(cell)
                return False
            if value is RawPending and child.poll_again:
                child.poll_again = False
                wl_waker_wake_by_ref(&waker)
            child.cell = cell
            if value is RawPending and wl_child_park(cell):
                return False
        self.remove(child)
        if value is RawPending or error is not None:
            child.error = give_up_on(child.future, error)
        else:
            child.value = value
        return True


cdef object advance_nested(Future future, const wl_waker* waker):
    Py_EnterRecursiveCall(" while polling nested futures")
    try:
        return future.raw_poll(waker, None)
    finally:
        Py_LeaveRecursiveCall()


cdef object give_up_on(Future future, error):
    """Close a future that raised `error`, or lost its waker. Returns what its `await` raises."""
    cdef Awaiter awaiter = awaiter_for(future)
    if error is None:
        awaiter.report_lost_wake()
    else:
        awaiter.fail(error)
    return awaiter.outcome
