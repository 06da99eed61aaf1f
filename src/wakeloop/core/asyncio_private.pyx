"""Every private name of asyncio's that the core relies on.

A Python that lacks one fails here, at import, and not later with wrong behaviour.
"""

from cpython.object cimport PyObject
from cpython.version cimport PY_VERSION_HEX
from cpython.weakref cimport PyWeakref_NewRef

from wakeloop.core.capi cimport call_builtin

import pkgutil
import sys


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"wakeloop does not support Python {sys.version.split()[0]}, which has no "
            f"{name.replace(':', '.')}: upgrade wakeloop, or use Python 3.11 to 3.14"
        ) from error


future_repr = find("asyncio.base_futures:_future_repr")
task_repr = find("asyncio.base_tasks:_task_repr")
task_get_stack = find("asyncio.base_tasks:_task_get_stack")
task_print_stack = find("asyncio.base_tasks:_task_print_stack")
running_loop = find("asyncio:_get_running_loop")
loop_of = find("asyncio.futures:_get_loop")

cdef object extract_stack = find("asyncio.format_helpers:extract_stack")
cdef object format_source = find("asyncio.format_helpers:_format_callback_source")


def caller_stack():
    """Where something was made, for debug mode. Cython code has no frames to leave out."""
    return extract_stack()


def format_callback(callback, args, debug):
    # From 3.13 the arguments, which may be secrets, are shown only in debug mode.
    if PY_VERSION_HEX >= 0x030D0000:
        return format_source(callback, args, debug=debug)
    return format_source(callback, args)


# asyncio.current_task()

cdef object swap_current_task
cdef dict current_tasks
if PY_VERSION_HEX >= 0x030E0000:
    swap_current_task = find("_asyncio:_swap_current_task")
else:
    current_tasks = find("_asyncio:_current_tasks")


cdef int set_current_task(loop, task) except -1:
    if PY_VERSION_HEX >= 0x030E0000:
        call_builtin(swap_current_task, loop, <PyObject*>task)
    elif task is None:
        current_tasks.pop(loop, None)
    else:
        current_tasks[loop] = task
    return 0


# asyncio.all_tasks(). Its weak set costs more than all the rest of a spawn. So a task goes in a
# cheaper place that does not clean itself, and moves only if its loop stops before it ends.

cdef object register_weakly = find("_asyncio:_register_task")
cdef object register_briefly, unregister
cdef set weak_references
if PY_VERSION_HEX >= 0x030C0000:
    register_briefly = find("_asyncio:_register_eager_task")
    unregister = find("_asyncio:_unregister_eager_task")
else:
    weak_references = find("_asyncio:_all_tasks.data")


cdef int list_task_briefly(task) except -1:
    if PY_VERSION_HEX >= 0x030C0000:
        call_builtin(register_briefly, task, NULL)
    else:
        weak_references.add(PyWeakref_NewRef(task, None))
    return 0


cdef int unlist_task(task) except -1:
    if PY_VERSION_HEX >= 0x030C0000:
        call_builtin(unregister, task, NULL)
    else:
        weak_references.discard(PyWeakref_NewRef(task, None))
    return 0


cdef int list_task_weakly(task) except -1:
    register_weakly(task)
    return 0
