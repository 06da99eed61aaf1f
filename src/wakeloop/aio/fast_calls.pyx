"""Shortcuts into the hottest methods, past Cython's argument parsing and the interpreter's checks.

`*args` would make a tuple for each call, and `**options` a dictionary. Each function here takes the
usual shape of a call, and leaves any other to the method in loop.pyx that it replaces.
"""

from cpython.object cimport PyObject
from cpython.type cimport PyType_Check, PyType_IsSubtype

from wakeloop.ffi.capi cimport (
    METH_FASTCALL,
    METH_KEYWORDS,
    PyCFunction,
    adopt_method,
    call_vector,
    install_method,
)
from wakeloop.aio.handle cimport queue_callback, set_timer
from wakeloop.aio.loop_core cimport LoopCore
from wakeloop.aio.future cimport Promise
from wakeloop.runtime.ready_queue cimport fork_count
from wakeloop.aio.task cimport Task, Wakeup, start_task

from types import MethodDescriptorType

cdef dict general_methods = {}


cdef object call_generally(
    str name, LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords
):
    return call_vector(general_methods[name].__get__(loop), args, count, keywords)


cdef inline bint is_usual(LoopCore loop, PyObject* keywords) except -1:
    """Whether there is nothing to check, and no keyword but perhaps `context`."""
    if loop.debug or loop.closed or loop.forks != fork_count():
        return False
    return not keywords or (len(<tuple>keywords) == 1 and <str>(<tuple>keywords)[0] == "context")


cdef object call_soon(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if count < 1 or not is_usual(loop, keywords):
        return call_generally("call_soon", loop, args, count, keywords)
    if type(<object>args[0]) is Wakeup:
        (<Wakeup>args[0]).task.unblock()
        return None
    context = <object>args[count] if keywords else None
    return queue_callback(loop, <object>args[0], args + 1, count - 1, context)


cdef object call_soon_threadsafe(
    LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords
):
    if count < 1 or not is_usual(loop, keywords):
        return call_generally("call_soon_threadsafe", loop, args, count, keywords)
    context = <object>args[count] if keywords else None
    return queue_callback(loop, <object>args[0], args + 1, count - 1, context)


cdef inline bint is_usual_timer(
    LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords
) except -1:
    if count < 2 or loop._timers_are_overridden or not is_usual(loop, keywords):
        return False
    return type(<object>args[0]) is float or type(<object>args[0]) is int


cdef object call_later(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if not is_usual_timer(loop, args, count, keywords):
        return call_generally("call_later", loop, args, count, keywords)
    cdef double delay = <object>args[0]
    cdef double when = loop.timers.now() + delay
    context = <object>args[count] if keywords else None
    return set_timer(loop, when, <object>args[1], args + 2, count - 2, context)


cdef object call_at(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if not is_usual_timer(loop, args, count, keywords):
        return call_generally("call_at", loop, args, count, keywords)
    context = <object>args[count] if keywords else None
    return set_timer(loop, <object>args[0], <object>args[1], args + 2, count - 2, context)


cdef object create_task(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Py_ssize_t index
    cdef bint eager = False
    cdef bint usual = count == 1 and loop._task_factory is None and not loop.debug
    name = context = None
    if usual and keywords:
        for index, keyword in enumerate(<tuple>keywords):
            if <str>keyword == "name":
                name = <object>args[1 + index]
            elif <str>keyword == "context":
                context = <object>args[1 + index]
            elif <str>keyword == "eager_start":
                eager = <object>args[1 + index]
            else:
                usual = False
    if not usual:
        return call_generally("create_task", loop, args, count, keywords)
    return start_task(loop, <object>args[0], name, context, eager)


cdef int replace(str name, PyCFunction function) except -1:
    general = general_methods[name] = getattr(LoopCore, name)
    return install_method(LoopCore, general, function, METH_FASTCALL | METH_KEYWORDS)


replace("call_soon", <PyCFunction>call_soon)
replace("call_soon_threadsafe", <PyCFunction>call_soon_threadsafe)
replace("call_later", <PyCFunction>call_later)
replace("call_at", <PyCFunction>call_at)
replace("create_task", <PyCFunction>create_task)


cdef int adopt_methods(cls, base) except -1:
    """The interpreter calls a C method directly only on instances of the type that defines it."""
    if not PyType_Check(cls) or not PyType_IsSubtype(<type>cls, <type>base):
        raise TypeError(f"{cls!r} is not a subclass of {base!r}")
    for name in vars(base):
        method = getattr(cls, name, None)
        if type(method) is MethodDescriptorType and method.__objclass__ is base:
            adopt_method(cls, method)
    return 0


def adopt_loop_methods(cls):
    """Make `LoopCore`'s methods as quick to call on this subclass as on itself."""
    adopt_methods(cls, LoopCore)


adopt_methods(Task, Promise)
