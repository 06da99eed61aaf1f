from wakeloop.aio.task cimport Task
from wakeloop.aio.task_host cimport TaskHost


cdef Task spawn_on(TaskHost runtime, object awaitable, object name, str caller)
