from libc.stdint cimport uint64_t

from wakeloop.ffi.csrc cimport wl_cell, wl_entry_kind, wl_scheduler, wl_queue, wl_spare_cells
from wakeloop.core.future cimport Budget
from wakeloop.runtime.runtime cimport Runtime
from wakeloop.aio.future cimport Promise


cdef class OwnedTask(Promise):
    cdef wl_cell* cell  # NULL once it is done.
    cdef object listing  # Its entry in asyncio.all_tasks().
    cdef OwnedTask older
    cdef void* newer

    cdef void wake(self) noexcept
    cdef int retire(self) except -1


cdef class TaskHost(Runtime):
    cdef wl_scheduler* scheduler
    cdef wl_spare_cells spare_cells
    cdef OwnedTask newest
    cdef size_t adopted
    cdef size_t unfinished
    cdef uint64_t next_number
    cdef uint64_t numbers_left
    cdef Budget* budget  # That of the thread which is running this runtime.
    cdef bint task_is_current
    cdef wl_queue* batch  # Set while entries run back to back, with nothing between.

    cdef void* enter(self) noexcept
    cdef int leave(self, void* outer) except -1
    cdef TaskHost spawn_runtime(self)
    cdef TaskHost loop_runtime(self)
    cdef uint64_t take_number(self) noexcept
    cdef wl_cell* adopt(
        self, OwnedTask task, const wl_entry_kind* kind, uint64_t state
    ) except NULL
    cdef int forget(self, OwnedTask task, wl_cell* cell) except -1
    cdef int clear_current_task(self) except -1
    cdef list tasks(self)
    cdef size_t count_cells(self) except? 0
    cdef int abandon_tasks(self) except -1
