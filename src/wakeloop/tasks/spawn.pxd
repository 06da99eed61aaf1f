from wakeloop.loop.task cimport Task
from wakeloop.runtime.runtime cimport Runtime


cdef object future_awaited_by(task)
cdef Task spawn_owned(Runtime runtime, object awaitable, object name, object owner)
cpdef adopt(object future, object owner)
cpdef current_task()
