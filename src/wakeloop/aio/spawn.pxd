from wakeloop.aio.task cimport Task
from wakeloop.runtime.runtime cimport Runtime


cdef Task spawn_on(Runtime runtime, object awaitable, object name, str caller)
cdef object future_awaited_by(task)
