from wakeloop.core.task cimport Task
from wakeloop.core.task_host cimport TaskHost


cdef Task spawn_on(TaskHost host, object awaitable, object name, str caller)
