"""Who owns a task. An executor holds each of its tasks, in a list, from spawn until done."""

cimport cython
from libc.stdint cimport uint64_t

from wakeloop.core.asyncio_private cimport list_task, set_current_task, unlist_task
from wakeloop.core.csrc cimport (
    wl_cell,
    wl_cell_finish,
    wl_cell_free_spares,
    wl_cell_new,
    wl_entry_kind,
    wl_home,
    wl_waker,
    wl_waker_vtable,
    wl_waker_wake_by_ref,
)
from wakeloop.core.future cimport thread_budget
from wakeloop.core.host cimport Host, require_host
from wakeloop.core.promise cimport Promise
from wakeloop.core.scheduler cimport fork_count, task_vtable, this_thread


cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    _Atomic
    #endif
    static uint64_t wl_task_numbers = 1;
    #define wl_take_task_numbers(count) ((wl_task_numbers += count) - count)
    #define wl_home_holds(home) atomic_load(&(home)->holds)
    """
    uint64_t wl_take_task_numbers(uint64_t count)
    size_t wl_home_holds(wl_home* home)


cdef enum:
    MOST_SPARE_CELLS = 1024

cdef const wl_waker_vtable* TASK_VTABLE = task_vtable()


cdef class OwnedTask(Promise):
    """The part of a task that its host deals with: its cell, and its place in the list."""

    cdef void wake(self) noexcept:
        cdef wl_waker waker
        with cython.critical_section(self):
            if self.cell:
                waker = wl_waker(self.cell, TASK_VTABLE)
                wl_waker_wake_by_ref(&waker)

    cdef int retire(self) except -1:
        """Give up the cell, and leave the host's list and asyncio's."""
        cdef wl_cell* cell
        with cython.critical_section(self):
            cell, self.cell = self.cell, NULL
            listing, self.listing = self.listing, None
        if cell:
            (<TaskHost>self.host).forget(self, cell)
            if listing is not None:
                unlist_task(listing)
        return 0


cdef class TaskHost(Host):
    """A host that owns tasks, from their spawn until they are done."""

    def __cinit__(self):
        self.spare_cells.room = MOST_SPARE_CELLS

    cdef void* enter(self) noexcept:
        """Become this thread's host. Returns what to pass to `leave`."""
        cdef void* outer = this_thread().host
        this_thread().host = <void*>self
        self.budget = thread_budget()
        return outer

    cdef int leave(self, void* outer) except -1:
        this_thread().host = outer
        return 0

    cdef TaskHost spawn_host(self):
        """Where `spawn` puts a task."""
        return self

    cdef TaskHost loop_host(self):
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
            cell = task.cell = wl_cell_new(self.home, &self.spare_cells, kind, <void*>task, state)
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
        with cython.critical_section(self):  # One of the holds is this host's own.
            return wl_home_holds(self.home) - 1 - self.spare_cells.count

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
    cdef TaskHost host = (<TaskHost>require_host("live_task_cells()")).loop_host()
    cdef TaskHost pool = host.spawn_host()
    return host.count_cells() + (0 if pool is host else pool.count_cells())
