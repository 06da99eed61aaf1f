cimport cython

from wakeloop.core.awaiter cimport Awaiter
from wakeloop.ffi.csrc cimport wl_cell, wl_entry, wl_queue, wl_slot, wl_wake_set, wl_waker_vtable


cdef class Observer:
    cdef int spawned(self, object task) except -1
    cdef int cancelled(self, object task) except -1
    cdef int step_began(self, object task) except -1
    cdef int wait_ended(self, object task, Awaiter awaiter) except -1
    cdef int step_ended(self, object task) except -1
    cdef void waker_used(self, wl_cell* cell, wl_slot slot) noexcept nogil
    cdef void callback_queued(self, void* runnable) noexcept nogil
    cdef int run_callback(self, object runnable) except -1


cdef void* observer  # The Observer, or NULL. Read it once, since any thread may clear it.


cdef inline int note_spawn(task) except -1:
    cdef void* watcher = observer
    return (<Observer>watcher).spawned(task) if watcher else 0


cdef inline int note_cancel(task) except -1:
    cdef void* watcher = observer
    return (<Observer>watcher).cancelled(task) if watcher else 0


cdef const wl_waker_vtable* task_vtable() noexcept nogil
cdef wl_wake_set* new_wake_set() except NULL
cdef void set_observer(Observer new) noexcept


cdef class Runnable:
    cdef wl_entry entry
    cdef bint queued

    cdef int run(self) except -1


@cython.final
cdef class ReadyQueue:
    cdef wl_queue* raw
    cdef object owner
    cdef unsigned forks
    cdef bint is_running
    cdef bint hides_handles  # From the collector, while they are queued.

    cdef bint push(self, Runnable runnable) noexcept
    cdef void set_running(self, bint running) noexcept
    cdef bint has_entries(self) noexcept
    cdef size_t length(self) noexcept
    cdef bint has_task(self) noexcept
    cdef int shuffle_tasks(self, object shuffle) except -1
    cdef void replace_bell(self, int bell, object owner) noexcept
    cdef void close(self) noexcept


cdef ReadyQueue new_ready_queue(int bell, object owner)
cdef void gc_track(void* runnable) noexcept
