cdef enum:
    FULL_BUDGET = 128


cdef enum Activity:
    OTHER
    FIRING_TIMERS
    DISPATCHING_EVENT


cdef extern from *:
    """
    typedef struct { int left, enforced, skip_poll_now; } wl_budget;
    typedef struct {
        void *runtime, *task, *resuming_awaiter, *held_exit;
        wl_budget budget;
        int activity, fd;
    } wl_thread;
    """
    # How many more ready futures the code on this thread may await before it lets others run.
    ctypedef struct Budget "wl_budget":
        int left
        bint enforced  # Only inside a task's step. Whoever polls by hand is never held up.
        bint skip_poll_now  # A tracer wants to see every poll.

    ctypedef struct ThreadState "wl_thread":
        void* runtime  # The Runtime that this thread is running, if any.
        void* task  # The RawTask that this thread is stepping, if any.
        void* resuming_awaiter  # The Awaiter that is about to be resumed. See awaiter.pyx.
        void* held_exit  # A SystemExit or KeyboardInterrupt for the run loop to raise.
        Budget budget
        int activity  # An Activity, by which a tracer tells who made a wake.
        int fd  # The descriptor whose event is being dispatched.


cdef ThreadState* this_thread() noexcept nogil
cdef void report_unraisable(object error, object culprit) noexcept
cdef void call_and_report(object function, tuple args) noexcept
cdef int raise_held_exit() except -1
cdef unsigned forks


cdef inline unsigned fork_count() noexcept nogil:
    """Goes up in each forked child. An object that saved another count is the parent's."""
    return forks
