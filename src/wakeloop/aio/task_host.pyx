"""Who owns a task. An executor holds each of its tasks, in a list, from spawn until done."""

cimport cython
from libc.stdint cimport uint64_t

from wakeloop.aio.private cimport list_task, set_current_task, unlist_task
from wakeloop.ffi.csrc cimport (
    wl_cell,
    wl_cell_finish,
    wl_cell_free_spares,
    wl_cell_new,
    wl_entry_kind,
    wl_scheduler,
    wl_waker,
    wl_waker_vtable,
    wl_waker_wake_by_ref,
)
from wakeloop.core.future cimport thread_budget
from wakeloop.runtime.runtime cimport Runtime, require_runtime
from wakeloop.aio.future cimport Promise
from wakeloop.runtime.ready_queue cimport fork_count, task_vtable, this_thread


cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    _Atomic
    #endif
    static uint64_t wl_task_numbers = 1;
    #define wl_take_task_numbers(count) ((wl_task_numbers += count) - count)
    #define wl_scheduler_refs(scheduler) atomic_load(&(scheduler)->refs)
    """
    uint64_t wl_take_task_numbers(uint64_t count)
    size_t wl_scheduler_refs(wl_scheduler* scheduler)


cdef enum:
    MOST_SPARE_CELLS = 1024

cdef const wl_waker_vtable* TASK_VTABLE = task_vtable()


cdef class OwnedTask(Promise):
    """The part of a task that its runtime deals with: its cell, and its place in the list."""

    cdef void wake(self) noexcept:
        cdef wl_waker waker
        with cython.critical_section(self):
            if self.cell:
                waker = wl_waker(self.cell, TASK_VTABLE)
                wl_waker_wake_by_ref(&waker)

    cdef int retire(self) except -1:
        """Give up the cell, and leave the runtime's list and asyncio's."""
        cdef wl_cell* cell
        with cython.critical_section(self):
            cell, self.cell = self.cell, NULL
            listing, self.listing = self.listing, None
        if cell:
            (<TaskHost>self.runtime).forget(self, cell)
            if listing is not None:
                unlist_task(listing)
        return 0


cdef class TaskHost(Runtime):
    """A runtime that owns tasks, from their spawn until they are done."""

    def __cinit__(self):
        self.spare_cells.room = MOST_SPARE_CELLS

    cdef void* enter(self) noexcept:
        """Become this thread's runtime. Returns what to pass to `leave`."""
        cdef void* outer = this_thread().runtime
        this_thread().runtime = <void*>self
        self.budget = thread_budget()
        return outer

    cdef int leave(self, void* outer) except -1:
        this_thread().runtime = outer
        return 0

    cdef TaskHost spawn_runtime(self):
        """Where `spawn` puts a task."""
        return self

    cdef TaskHost loop_runtime(self):
        """Where `spawn_local` puts a task."""
        return self

    cdef uint64_t take_number(self) noexcept:
        # Workers take numbers in blocks, to keep off a counter that they all share.
        with cython.critical_section(self):
            if not self.numbers_left:
                self.numbers_left = 1024 if self.on_worker else 1
                self.next_number = wl_take_task_numbers(self.numbers_left)
            self.numbers_left -= 1
            self.next_number += 1
            return self.next_number - 1

    cdef wl_cell* adopt(
        self, OwnedTask task, const wl_entry_kind* kind, uint64_t state
    ) except NULL:
        """Give a new task its cell, which the caller must then submit or run."""
        cdef wl_cell* cell
        self.check_usable()
        if not self.on_worker:
            task.listing = list_task(task)
        with cython.critical_section(self):
            if self.closed:  # By another thread, or by a finalizer, just now.
                unlist_task(task.listing)
                self.check_usable()
            cell = task.cell = wl_cell_new(self.scheduler, &self.spare_cells, kind, <void*>task, state)
            if not cell:
                raise MemoryError
            self.adopted += 1
            self.unfinished += 1
            if self.newest is not None:
                self.newest.newer = <void*>task
            task.older, self.newest = self.newest, task
        return cell

    cdef int forget(self, OwnedTask task, wl_cell* cell) except -1:
        with cython.critical_section(self):
            wl_cell_finish(cell, &self.spare_cells)
            self.unfinished -= 1
            older, task.older = task.older, None
            if older is not None:
                older.newer = task.newer
            if task.newer:
                (<OwnedTask>task.newer).older = older
            else:
                self.newest = older
        return 0

    cdef int clear_current_task(self) except -1:
        if self.task_is_current:
            self.task_is_current = False
            if self.forks == fork_count():
                set_current_task(self, None)
        return 0

    cdef list tasks(self):
        """Those that are not done, oldest first."""
        cdef list found = []
        cdef OwnedTask task
        with cython.critical_section(self):
            task = self.newest
            while task is not None:
                found.append(task)
                task = task.older
        found.reverse()
        return found

    cdef size_t count_cells(self) except? 0:
        with cython.critical_section(self):  # One of the holds is this runtime's own.
            return wl_scheduler_refs(self.scheduler) - 1 - self.spare_cells.count

    cdef int abandon_tasks(self) except -1:
        """Close, and let go of the tasks. They stay pending, as on a closed asyncio loop."""
        cdef OwnedTask task
        with cython.critical_section(self):
            self.closed = True
            wl_cell_free_spares(&self.spare_cells)
        for task in self.tasks():
            task.retire()
        return 0


def live_task_cells():
    """How many of this executor's cells are not freed: its tasks', and those that wakers keep."""
    cdef TaskHost runtime = (<TaskHost>require_runtime("live_task_cells()")).loop_runtime()
    cdef TaskHost pool = runtime.spawn_runtime()
    return runtime.count_cells() + (0 if pool is runtime else pool.count_cells())
