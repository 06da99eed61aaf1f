# CPython's C API, where Cython's own declarations lack it, and the helpers in capi.h.

from cpython.object cimport PyObject, traverseproc


cdef extern from "Python.h":
    ctypedef enum PySendResult:
        PYGEN_RETURN
        PYGEN_ERROR
        PYGEN_NEXT

    ctypedef PySendResult (*sendfunc)(PyObject* self, PyObject* value, PyObject** out) noexcept

    ctypedef void* PyCFunction
    const int METH_FASTCALL, METH_KEYWORDS, METH_NOARGS

    PySendResult PyIter_Send(object iterator, object value, PyObject** out)
    bint PyCoro_CheckExact(object candidate)

    bint PyContext_CheckExact(object candidate)
    object PyContext_CopyCurrent()

    const size_t PY_VECTORCALL_ARGUMENTS_OFFSET
    PyObject* PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)
    object call_vector "PyObject_Vectorcall" (
        object function, PyObject** args, size_t count, PyObject* names
    )
    # These leave an exception for `take_error`, which spares the hot paths a `try`.
    PyObject* try_method "PyObject_CallMethodNoArgs" (object instance, object name)
    PyObject* try_method_with "PyObject_CallMethodOneArg" (object instance, object name, object arg)
    PyObject** PySequence_Fast_ITEMS(object sequence)
    object PyObject_GenericGetDict(object instance, void* unused)
    PyObject* PyErr_GetHandledException()
    void PyErr_SetHandledException(PyObject* error)
    void PyErr_WriteUnraisable(object culprit)


cdef extern from "capi.h":
    const bint FREE_THREADED "WL_FREE_THREADED"
    const bint REUSES_OBJECTS "WL_REUSES_OBJECTS"

    bint python_is_ending "wl_python_is_ending" () nogil
    bint holds_gil "wl_holds_gil" () nogil
    object take_error "wl_take_error" ()
    void restore_error "wl_restore_error" (object error)
    void set_error "wl_set_error" (object error)
    object raise_error "wl_raise" (object error)
    PySendResult throw_into "wl_throw" (coroutine, str throw_name, error, PyObject** out)
    void install_send "wl_install_send" (object cls, sendfunc send)
    int install_method "wl_install_method" (
        object cls, object old, PyCFunction body, int flags
    ) except -1
    traverseproc install_traverse "wl_install_traverse" (object cls, traverseproc traverse)
    void install_dict "wl_install_dict" (object sample, PyObject** slot)

    ctypedef struct HandledErrors "_PyErr_StackItem":
        pass

    HandledErrors* hide_handled_errors "wl_hide_handled_errors" (HandledErrors* blank)
    void show_handled_errors "wl_show_handled_errors" (HandledErrors* blank, HandledErrors* hidden)

    void stop_other_threads "wl_stop_other_threads" ()
    void start_other_threads "wl_start_other_threads" ()

    # Take over a reference that C code owns.
    object steal "(PyObject*)" (void* reference)
