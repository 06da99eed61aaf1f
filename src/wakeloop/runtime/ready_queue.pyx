# distutils: sources = csrc/task_cell.c csrc/wake_set.c
"""The ready queue as a Python object, and the hooks by which a tracer watches it.

The queue holds entries in order, and does not know what a task is. Any thread may push; the rest is
for the thread that runs the loop.
"""

cimport cython
from cpython.object cimport PyObject, traverseproc, visitproc
from cpython.ref cimport Py_DECREF, Py_INCREF, _Py_REFCNT

from wakeloop.core.awaiter cimport Awaiter
from wakeloop.core.thread_state cimport fork_count
from wakeloop.ffi.capi cimport FREE_THREADED, install_traverse, steal
from wakeloop.ffi.csrc cimport (
    wl_cell,
    wl_cell_observe,
    wl_entry,
    wl_entry_kind,
    wl_list_pop,
    wl_list_push,
    wl_queue,
    wl_queue_close,
    wl_queue_collect,
    wl_queue_new,
    wl_queue_peek_inbox,
    wl_queue_push,
    wl_queue_replace_bell,
    wl_queue_set_running,
    wl_queue_silence,
    wl_scheduler_release,
    wl_slot,
    wl_task_vtable,
    wl_wake_set,
    wl_wake_set_new,
    wl_waker_vtable,
)
from wakeloop.runtime.meter cimport Meter, Metered


cdef extern from "Python.h":
    bint PyObject_GC_IsTracked(PyObject* instance)
    void PyObject_GC_Track(void* instance)


cdef const wl_waker_vtable* task_vtable() noexcept nogil:
    return &wl_task_vtable


cdef wl_wake_set* new_wake_set() except NULL:
    cdef wl_wake_set* woken = wl_wake_set_new()
    if not woken:
        raise MemoryError
    return woken


cdef class Observer:
    """How a tracer hears of each event, on the thread where it happens."""

    cdef int spawned(self, task) except -1:
        return 0

    cdef int cancelled(self, task) except -1:
        """The task may be running on another thread."""
        return 0

    cdef int step_began(self, task) except -1:
        return 0

    cdef int wait_ended(self, task, Awaiter awaiter) except -1:
        """The awaiter's future has given a value or an error, and the step goes on."""
        return 0

    cdef int step_ended(self, task) except -1:
        return 0

    cdef void waker_used(self, wl_cell* cell, wl_slot slot) noexcept nogil:
        """The thread may be one that Python has never seen."""

    cdef void callback_queued(self, void* runnable) noexcept nogil:
        """The caller may be inside a critical section."""

    cdef int run_callback(self, runnable) except -1:
        """Called in place of `runnable.run()`."""
        raise NotImplementedError


cdef void set_observer(Observer new) noexcept:
    """Turn every hook on, or with None off. An observer is never freed: a thread may be in it."""
    global observer
    if new is not None:
        Py_INCREF(new)
    observer = NULL if new is None else <void*>new  # no-cython-lint
    wl_cell_observe(NULL if new is None else &waker_used)


cdef void waker_used(wl_cell* cell, wl_slot slot) noexcept nogil:
    cdef void* watcher = observer
    if watcher:
        (<Observer>watcher).waker_used(cell, slot)


cdef class Runnable:
    """An object that can stand in the ready queue, once at a time."""

    cdef int run(self) except -1:
        return 0


cdef void gc_track(void* runnable) noexcept:
    """Have the collector track a runnable that may now be garbage. Handles start untracked."""
    if not FREE_THREADED and not PyObject_GC_IsTracked(<PyObject*>runnable):
        PyObject_GC_Track(runnable)


cdef inline int take_and_run(wl_entry* entry, Meter meter, void* watcher) except -1:
    cdef Runnable runnable = <Runnable>steal(entry.owner)
    runnable.queued = False
    try:
        (<Observer>watcher).run_callback(runnable) if watcher else runnable.run()
        return meter.end_step(runnable)
    finally:
        if _Py_REFCNT(<PyObject*>runnable) > 1:
            gc_track(<void*>runnable)


cdef int run_runnable(wl_entry* entry, void* current_runtime) except -1:
    return take_and_run(entry, (<Metered>current_runtime).meter, NULL)


cdef void discard_runnable(wl_entry* entry) noexcept:
    (<Runnable>entry.owner).queued = False
    Py_DECREF(<object>entry.owner)


cdef int run_observed(wl_entry* entry, void* current_runtime) except -1:
    return take_and_run(entry, (<Metered>current_runtime).meter, observer)


cdef wl_entry_kind RUNNABLE = wl_entry_kind(run_runnable, discard_runnable, False)
cdef wl_entry_kind OBSERVED = wl_entry_kind(run_observed, discard_runnable, False)


@cython.final
cdef class ReadyQueue:
    cdef bint push(self, Runnable runnable) noexcept:
        """Queue the runnable, unless it is queued already. False if the queue has closed."""
        cdef void* watcher = observer
        if runnable.queued:
            return True
        runnable.queued = True
        runnable.entry.kind = &RUNNABLE
        runnable.entry.owner = <void*>runnable
        if watcher:
            runnable.entry.kind = &OBSERVED
            (<Observer>watcher).callback_queued(<void*>runnable)
        Py_INCREF(runnable)
        if wl_queue_push(self.raw, &runnable.entry):
            return True
        discard_runnable(&runnable.entry)
        return False

    cdef void set_running(self, bint running) noexcept:
        cdef wl_entry* entry
        if not running and self.hides_handles:
            self.hides_handles = False
            wl_queue_collect(self.raw)
            entry = self.raw.local.head
            while entry:
                if not entry.kind.is_task:
                    gc_track(entry.owner)
                entry = entry.next
        wl_queue_set_running(self.raw, running)
        self.is_running = running  # Last, since another thread may then run or close the loop.

    cdef bint has_entries(self) noexcept:
        return self.raw.local.head != NULL or wl_queue_peek_inbox(self.raw) != NULL

    cdef size_t length(self) noexcept:
        """Another thread may call this only with the GIL, or with the loop's thread stopped."""
        return count_from(self.raw.local.head) + count_from(wl_queue_peek_inbox(self.raw))

    cdef bint has_task(self) noexcept:
        wl_queue_collect(self.raw)
        cdef wl_entry* entry = self.raw.local.head
        while entry and not entry.kind.is_task:
            entry = entry.next
        return entry != NULL

    cdef int shuffle_tasks(self, shuffle) except -1:
        """Let the tasks of this batch trade places. Callbacks keep theirs."""
        cdef wl_entry* entry = self.raw.local.head
        cdef wl_entry* last = self.raw.batch_end
        if not last:
            return 0
        batch = [<size_t>entry]
        while entry != last:
            entry = entry.next
            batch.append(<size_t>entry)
        tasks = [address for address in batch if (<wl_entry*><size_t>address).kind.is_task]
        shuffle(tasks)
        # Nothing below runs Python code, which could push while the list is in pieces.
        cdef wl_entry* rest = last.next
        cdef wl_entry* tail = self.raw.local.tail
        cdef Py_ssize_t used = 0
        self.raw.local.head = NULL
        for address in batch:
            entry = <wl_entry*><size_t>address
            if entry.kind.is_task:
                entry = <wl_entry*><size_t>tasks[used]
                used += 1
            wl_list_push(&self.raw.local, entry)
        self.raw.batch_end = entry
        if rest:
            entry.next = rest
            self.raw.local.tail = tail
        return 0

    cdef void replace_bell(self, int bell, owner) noexcept:
        """For a forked child, in which no other thread can be ringing."""
        wl_queue_replace_bell(self.raw, bell)
        self.owner = owner
        self.forks = fork_count()

    cdef void close(self) noexcept:
        """Discard what is queued. After this nobody rings the bell."""
        wl_queue_close(self.raw)
        # In a forked child, the threads that were ringing are gone.
        if self.forks == fork_count():
            with nogil:
                wl_queue_silence(self.raw)
        cdef wl_entry* entry = wl_list_pop(&self.raw.local)
        while entry:
            entry.kind.discard(entry)
            entry = wl_list_pop(&self.raw.local)

    def __dealloc__(self):
        if self.raw:
            self.close()
            wl_scheduler_release(&self.raw.scheduler)


cdef size_t count_from(wl_entry* entry) noexcept:
    cdef size_t count = 0
    while entry:
        count, entry = count + 1, entry.next
    return count


cdef ReadyQueue new_ready_queue(int bell, owner):
    """`owner` is what keeps the descriptor `bell` open."""
    cdef ReadyQueue ready_queue = ReadyQueue.__new__(ReadyQueue)
    ready_queue.raw = wl_queue_new(bell)
    if not ready_queue.raw:
        raise MemoryError
    ready_queue.owner = owner
    ready_queue.forks = fork_count()
    return ready_queue


cdef int visit_runnables(wl_entry* entry, visitproc visit, void* argument) noexcept:
    cdef int stop = 0
    while entry and not stop:
        if entry.kind == &RUNNABLE or entry.kind == &OBSERVED:
            stop = visit(<PyObject*>entry.owner, argument)
        entry = entry.next
    return stop


cdef int traverse(PyObject* ready_queue, visitproc visit, void* argument) noexcept:
    # Queued callbacks refer to their loop, which once stopped could else never be collected.
    cdef wl_queue* queue = (<ReadyQueue>ready_queue).raw
    cdef int stop = traverse_fields(ready_queue, visit, argument)
    if stop or not queue or (<ReadyQueue>ready_queue).is_running:
        return stop
    return (
        visit_runnables(queue.local.head, visit, argument)
        or visit_runnables(wl_queue_peek_inbox(queue), visit, argument)
    )


cdef traverseproc traverse_fields = install_traverse(ReadyQueue, <traverseproc>traverse)
