# distutils: sources = csrc/workers/pool.c
# distutils: depends = csrc/workers/pool.h
"""The runtimes of worker threads. They step the same tasks as the loop does, from queues in pool.c.

The workers share one set of timers and one reactor, apart from the loop's. So theirs are served
whether or not the loop is running.
"""

cimport cython

from wakeloop.core.thread_state cimport fork_count, raise_held_exit
from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.csrc cimport wl_entry, wl_scheduler, wl_scheduler_refs, wl_scheduler_release
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.meter cimport Meter
from wakeloop.runtime.poller cimport Poller, new_poller
from wakeloop.runtime.raw_task cimport abandon_tasks, tasks_of
from wakeloop.runtime.reactor cimport LONGEST_FREE_THREADED_WAIT, new_reactor
from wakeloop.runtime.runtime cimport Runtime, require_runtime, run_eval_breaker
from wakeloop.runtime.timers cimport new_timers


cdef extern from "workers/pool.h" nogil:
    ctypedef struct wl_pool
    ctypedef struct wl_worker

    void wl_pool_init()
    wl_pool* wl_pool_new(size_t workers, int bell)
    wl_worker* wl_pool_worker(wl_pool* pool, size_t index)
    wl_scheduler* wl_worker_scheduler(wl_worker* worker)
    size_t wl_pool_queued(wl_pool* pool)
    void wl_pool_stop(wl_pool* pool)
    bint wl_pool_is_stopping(wl_pool* pool)
    void wl_pool_close(wl_pool* pool)
    void wl_worker_enter(wl_worker* worker)
    wl_entry* wl_worker_next(wl_worker* worker)
    bint wl_worker_chores_are_due(wl_worker* worker)
    bint wl_worker_try_to_drive(wl_worker* worker)
    void wl_worker_stop_driving(wl_worker* worker)
    bint wl_worker_sleep(wl_worker* worker, double seconds)
    void wl_worker_wake_up(wl_worker* worker)


cdef extern from "Python.h":
    """
    #if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    #define wl_share(object) PyUnstable_Object_EnableDeferredRefcount(object)
    #else
    #define wl_share(object) 0
    #endif
    """
    int wl_share(object shared)


wl_pool_init()


def share_between_threads(shared):
    """Stop the interpreter counting references to an object that every worker uses at once."""
    wl_share(shared)


cdef class WorkerRuntime(Runtime):
    """Owns the tasks that one thread spawns into a pool, wherever they then run."""

    cdef wl_pool* pool
    cdef wl_worker* worker
    cdef Runtime of_loop

    cdef int join_pool(self, wl_pool* pool, size_t index, Runtime of_loop) except -1:
        self.pool = pool
        self.worker = wl_pool_worker(pool, index)
        self.scheduler = wl_worker_scheduler(self.worker)
        self.of_loop = of_loop
        self.ready_queue = of_loop.ready_queue
        self.forks = of_loop.forks
        self.on_worker, self.meter = True, Meter()
        return 0

    def __dealloc__(self):
        if self.scheduler:
            wl_scheduler_release(self.scheduler)

    cdef object get_loop(self):
        return self.of_loop

    cdef int call_back(self, callback, argument, context) except -1:
        return self.of_loop.call_back(callback, argument, context)


@cython.final
cdef class Worker(WorkerRuntime):
    cdef bint is_running

    cdef int run(self) except -1:
        cdef wl_entry* entry
        while not wl_pool_is_stopping(self.pool):
            if self.after_turn:
                self.run_after_turn()
            if self.thread.held_exit:
                raise_held_exit()
            entry = wl_worker_next(self.worker)
            if not entry:
                self.sleep()
                continue
            entry.kind.run(entry, <void*>self)
            self.check_usable()  # The step may have forked.
            if wl_worker_chores_are_due(self.worker):
                run_eval_breaker()
                if wl_worker_try_to_drive(self.worker):
                    self.drive(False)
        return 0

    cdef int sleep(self) except -1:
        cdef bint is_driver
        cdef double longest = LONGEST_FREE_THREADED_WAIT if FREE_THREADED else 0
        run_eval_breaker()
        self.meter.fall_asleep()
        try:
            with nogil:
                is_driver = wl_worker_sleep(self.worker, longest)
            return self.drive(True) if is_driver else 0
        finally:
            self.meter.wake_up()

    cdef int drive(self, bint asleep) except -1:
        """Serve the pool's I/O and timers, as its one driver."""
        cdef int events = 0
        try:
            if asleep:
                try:
                    events = self.reactor.wait(self.timers.begin_sleep())
                finally:
                    wl_worker_wake_up(self.worker)
                    self.timers.end_sleep()
            elif self.reactor.watched:
                events = self.reactor.wait(0)
            self.reactor.dispatch(events)
            self.timers.fire_due()
        finally:
            wl_worker_stop_driving(self.worker)
        return 0


@cython.final
cdef class MultiThread(WorkerRuntime):
    """A loop's workers, less their threads, and the tasks that are spawned from outside."""

    cdef tuple workers
    cdef bint is_closing

    def __cinit__(self, CurrentThread loop not None, size_t count):
        cdef Poller poller = new_poller()
        cdef Worker worker
        cdef size_t index
        if not count or loop.workers is not None:
            raise ValueError("a loop has at most one pool, of at least one worker")
        self.workers = tuple([Worker() for _ in range(count)])
        self.timers = new_timers(poller, None)
        self.reactor = new_reactor(poller, loop.ready_queue)
        cdef wl_pool* pool = wl_pool_new(count, poller.bell)
        if not pool:
            raise MemoryError
        self.join_pool(pool, count, loop)
        for index, worker in enumerate(self.workers):
            worker.join_pool(pool, index, loop)
            worker.timers, worker.reactor = self.timers, self.reactor
        loop.workers = self

    def __del__(self):
        if self.pool:
            self.close()

    def work(self, Py_ssize_t index):
        """Be that worker, on this thread, until the pool is stopped or a task raises SystemExit."""
        cdef Worker worker = self.workers[index]
        with cython.critical_section(self):
            self.check_usable()
            if worker.is_running:
                raise RuntimeError(f"worker {index} is already running")
            worker.is_running = True
        cdef void* outer = worker.enter()
        wl_worker_enter(worker.worker)
        try:
            worker.run()
        finally:
            wl_worker_enter(NULL)
            try:
                worker.leave(outer)
            finally:
                with cython.critical_section(self):
                    worker.is_running = False
                if self.is_closing:
                    self.close()

    def stop(self):
        """Have each worker return once its step is over."""
        wl_pool_stop(self.pool)

    def close(self):
        """Give up the tasks that are left, and free the rest, once no worker is running."""
        cdef Worker worker
        # A forked child has no workers, and may have copied their queues in mid-change.
        cdef bint in_parent = self.forks == fork_count()
        with cython.critical_section(self):
            self.is_closing = True
            for worker in self.workers:
                if worker.is_running and in_parent:
                    return
            if self.closed:
                return
            self.closed = True
        abandon_tasks(self)
        for worker in self.workers:
            abandon_tasks(worker)
        if in_parent:
            wl_pool_close(self.pool)
            self.timers.close()
            self.reactor.close()
        else:
            self.reactor.poller.close()

    def runtimes(self):
        return [self, *self.workers]

    def queued(self):
        return wl_pool_queued(self.pool)

    def tasks(self):
        # A task can spawn into a list that has been read, and then leave one that has not. That
        # matters only if it would make a busy pool look empty.
        while True:
            before = self.count_spawns()
            found = [task for runtime in (self, *self.workers) for task in tasks_of(runtime)]
            found = [task for task in found if not task.done()]  # A task ends, then is unlisted.
            if found or self.count_spawns() == before:
                return found

    cdef size_t count_spawns(self) except? 0:
        cdef size_t total = 0
        cdef Runtime runtime
        for runtime in (self, *self.workers):
            with cython.critical_section(runtime):
                total += runtime.tasks_spawned
        return total


def live_task_cells():
    """How many of this executor's cells are not freed: its tasks', and those that wakers keep."""
    cdef Runtime runtime = require_runtime("live_task_cells()").get_loop()
    cdef size_t total = 0
    pool = runtime.spawn_runtime()
    for runtime in [runtime] if pool is runtime else [runtime, pool, *(<MultiThread>pool).workers]:
        with cython.critical_section(runtime):  # One of the references is the runtime's own.
            total += wl_scheduler_refs(runtime.scheduler) - 1 - runtime.spare_cells.count
    return total
