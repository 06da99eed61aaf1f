"""What a thread has while it runs an executor: a ready queue, timers, a reactor and its tasks.

Futures find the runtime by thread, and not through their `Context`. So they work the same inside
one of asyncio's own tasks on our loop, and a `Context` needs nothing but a waker.
"""

cimport cython
from libc.stdint cimport uint64_t

from wakeloop.core.thread_state cimport call_and_report, fork_count, raise_held_exit, this_thread
from wakeloop.ffi.lazy_context cimport made
from wakeloop.runtime.meter cimport Meter, Metered

import logging

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.errors import no_executor
from wakeloop.system.forks import register_at_fork

cdef enum:
    MOST_SPARE_CELLS = 1024


cdef class Runtime(Metered):
    def __cinit__(self):
        self.forks = fork_count()
        self.after_turn, self.failed_tasks = [], set()
        self.spare_cells.room = MOST_SPARE_CELLS

    cdef void* enter(self) noexcept:
        """Become this thread's runtime. Returns the one to put back afterwards."""
        self.thread = this_thread()
        cdef void* outer = self.thread.runtime
        self.thread.runtime = <void*>self
        self.meter.start()
        return outer

    cdef int leave(self, void* outer) except -1:
        self.run_after_turn()
        self.meter.stop()
        self.thread.runtime = outer
        return raise_held_exit()

    cdef void run_after_turn(self) noexcept:
        while self.after_turn:
            functions, self.after_turn = self.after_turn, []
            for function in functions:
                call_and_report(function, ())

    cdef object get_loop(self):
        """A loop is the runtime of its own thread, so that neither holds the other in a cycle."""
        return self

    cdef Runtime spawn_runtime(self):
        """Where `spawn` puts a task."""
        return self

    cdef int call_back(self, callback, argument, context) except -1:
        """Have the loop run `callback(argument)` soon."""
        raise NotImplementedError

    cdef int check_usable(self) except -1:
        if self.closed:
            raise RuntimeError("Event loop is closed")
        if self.forks != fork_count():
            raise RuntimeError(
                "this executor was in use before fork(), and belongs to the parent process: "
                "make a new one in the child"
            )
        return 0

    cdef int check_thread(self) except -1:
        """Debug mode's check that a call came from the loop's own thread. A fork leaves none."""
        cdef bint is_elsewhere = not self.on_worker and this_thread().runtime != <void*>self
        if is_elsewhere and self.ready_queue.is_running and self.forks == fork_count():
            raise RuntimeError(
                "Non-thread-safe operation invoked on an event loop other than the current one"
            )
        return 0

    cdef bint keep_stopped(self) except -1:
        """Take `start_lock`, unless the loop is running or about to. The caller must release it."""
        cdef bint stopped = False
        if self.start_lock.acquire(False):
            try:
                stopped = not self.get_loop().is_running()
            finally:
                if not stopped:
                    self.start_lock.release()
        return stopped


@cython.final
cdef class StandInRuntime(Runtime):
    """Lets a task run where no executor of ours does: on another project's loop, or by hand.

    It has no queue, timers or reactor, and its loop may be None.
    """

    cdef object get_loop(self):
        return self.loop

    cdef int call_back(self, callback, argument, context) except -1:
        self.loop.call_soon(callback, argument, context=made(context))
        return 0


cdef Meter STAND_IN_METER = Meter()
STAND_IN_METER.read_clocks()


cdef Runtime current_runtime():
    cdef void* runtime = this_thread().runtime
    return <Runtime>runtime if runtime else None


cdef Runtime runtime_here():
    """This thread's runtime, or a stand-in."""
    cdef Runtime runtime = current_runtime()
    if runtime is None:
        runtime = StandInRuntime.__new__(StandInRuntime)
        (<StandInRuntime>runtime).loop, runtime.thread = running_loop(), this_thread()
        runtime.meter = STAND_IN_METER
    return runtime


cdef bint has_closed(Runtime runtime) except -1:
    if type(runtime) is not StandInRuntime:
        return runtime.closed
    return runtime.get_loop() is not None and runtime.get_loop().is_closed()


cpdef report(str message, error=None):
    """Tell the loop's exception handler of something that no `await` will see."""
    loop = runtime_here().get_loop()
    if loop is None:
        logging.getLogger("asyncio").error("%s", message, exc_info=error)
    elif isinstance(error, (SystemExit, KeyboardInterrupt)):
        loop.call_soon_threadsafe(_exit, error)
    else:
        details = {} if error is None else {"exception": error}
        loop.call_exception_handler({"message": message} | details)


def _exit(request):
    raise request


def _forked():
    """A child forked inside a task finishes that step, and runs nothing else of its parent's."""
    cdef Runtime runtime = current_runtime()
    if runtime is not None:
        runtime.ready_queue.raw.batch_end = NULL
        this_thread().runtime = NULL


register_at_fork(after_in_child=_forked)


cdef Runtime require_runtime(str caller):
    cdef void* runtime = this_thread().runtime
    if not runtime:
        raise no_executor(caller, running_loop())
    return <Runtime>runtime


def require_executor(str caller):
    """The loop of this thread's executor, or a RuntimeError that names `caller`."""
    return require_runtime(caller).get_loop()


def executor_is_running():
    """Whether this thread is running an executor, and so must not block."""
    return this_thread().runtime != NULL


cdef uint64_t random_state_without_runtime = 0


cdef size_t random_below(size_t limit) noexcept:
    """Each executor draws the same numbers, or those of its seed, so that runs are repeatable."""
    cdef void* runtime = this_thread().runtime
    cdef uint64_t* state = &random_state_without_runtime
    if runtime:
        state = &(<Runtime>runtime).random_state
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's MMIX.
    return (state[0] >> 32) * limit >> 32


cdef object nothing_in_bytecode = eval("lambda: None", {})


cdef int run_eval_breaker() except -1:
    """Let the interpreter do what it does only between bytecodes.

    That is to run signal handlers, hand over the GIL, and free what other threads have dropped.
    """
    nothing_in_bytecode()
    return 0
