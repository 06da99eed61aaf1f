/* The corners of CPython's C API that Cython does not reach, evened out over its versions. */
#ifndef WL_CAPI_H
#define WL_CAPI_H

#include <Python.h>

#ifdef Py_GIL_DISABLED
#define WL_FREE_THREADED 1
#else
#define WL_FREE_THREADED 0
#endif

/* Reusing an object rests on its reference count and on CPython's structures. So it is done only
 * under the GIL, and only on the versions that are tested. */
#define WL_REUSES_OBJECTS (!WL_FREE_THREADED && PY_VERSION_HEX < 0x03100000)

/* Cython cannot take the address of a field that holds an object. */
#define wl_context_slot(owner) (&(owner)->context)
#define wl_dict_slot(owner) (&(owner)->attributes)
#define wl_clear_dict(owner) Py_CLEAR((owner)->attributes)

/* Taking the GIL once this is true would end or hang the calling thread. */
static inline int wl_python_is_ending(void) {
#if PY_VERSION_HEX >= 0x030D0000
    return Py_IsFinalizing() || !Py_IsInitialized();
#else
    return _Py_IsFinalizing() || !Py_IsInitialized();
#endif
}

/* PyGILState_Check would say yes on every thread, once a subinterpreter has been made. */
static inline int wl_holds_gil(void) {
    PyThreadState *own = PyGILState_GetThisThreadState();
#if PY_VERSION_HEX >= 0x030D0000
    return own && own == PyThreadState_GetUnchecked();
#else
    return own && own == _PyThreadState_UncheckedGet();
#endif
}

/* Catch the exception in flight, with no `except` block to add a frame or become its context. */
static inline PyObject *wl_take_error(void) {
#if PY_VERSION_HEX >= 0x030C0000
    return PyErr_GetRaisedException();
#else
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return error;
#endif
}

/* Raise `error` as it is: its `__context__` stays, and no frame is added. */
static inline void wl_restore_error(PyObject *error) {
#if PY_VERSION_HEX >= 0x030C0000
    PyErr_SetRaisedException(Py_NewRef(error));
#else
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
#endif
}

/* Raise a stored error. Only if it has no context does the error being handled become that. */
static inline void wl_set_error(PyObject *error) {
    if (((PyBaseExceptionObject *)error)->context) wl_restore_error(error);
    else PyErr_SetObject((PyObject *)Py_TYPE(error), error);
}

#define wl_raise(error) (wl_set_error(error), (PyObject *)NULL)

/* Until wl_show_handled_errors, `sys.exception()` is None, whatever the callers are handling. */
static inline _PyErr_StackItem *wl_hide_handled_errors(_PyErr_StackItem *blank) {
    PyThreadState *thread = PyThreadState_Get();
    _PyErr_StackItem *hidden = thread->exc_info;
    *blank = (_PyErr_StackItem){0};
    thread->exc_info = blank;
    return hidden;
}

static inline void wl_show_handled_errors(_PyErr_StackItem *blank, _PyErr_StackItem *hidden) {
    PyThreadState_Get()->exc_info = hidden;
    Py_CLEAR(blank->exc_value);
}

/* `coroutine.throw(error)`, answering as PyIter_Send does. */
static inline PySendResult wl_throw(PyObject *coroutine, PyObject *throw_name, PyObject *error,
                                    PyObject **out) {
    *out = PyObject_CallMethodOneArg(coroutine, throw_name, error);
    if (*out) return PYGEN_NEXT;
    if (!PyErr_ExceptionMatches(PyExc_StopIteration)) return PYGEN_ERROR;
    PyObject *stop = wl_take_error();
    *out = PyObject_GetAttrString(stop, "value");
    Py_DECREF(stop);
    return *out ? PYGEN_RETURN : PYGEN_ERROR;
}

static inline PyObject *wl_next_by_sending(PyObject *self) {
    PyObject *out = NULL;
    PySendResult status = Py_TYPE(self)->tp_as_async->am_send(self, Py_None, &out);
    if (status != PYGEN_RETURN) return out;
    PyObject *stop = out == Py_None ? NULL : PyObject_CallOneArg(PyExc_StopIteration, out);
    if (stop) wl_restore_error(stop);
    Py_XDECREF(stop);
    Py_DECREF(out);
    return NULL;
}

/* Make `send` what runs when a coroutine resumes an iterator of this type, which must define
 * __await__. Cython's own __next__ would build a traceback for every value it returns. */
static inline void wl_install_send(PyObject *type, sendfunc send) {
    ((PyTypeObject *)type)->tp_as_async->am_send = send;
    ((PyTypeObject *)type)->tp_iternext = wl_next_by_sending;
}

/* Give a type's method `old` another body, whose calling convention is `flags`. */
static inline int wl_install_method(PyObject *type, PyObject *old, PyCFunction body, int flags) {
    PyMethodDef *method = PyMem_RawMalloc(sizeof *method); /* It lives as long as the type. */
    if (!method) return PyErr_NoMemory(), -1;
    *method = *((PyMethodDescrObject *)old)->d_method;
    method->ml_meth = body;
    method->ml_flags = flags;
    PyObject *descriptor = PyDescr_NewMethod((PyTypeObject *)type, method);
    if (!descriptor) return -1;
    int status = PyDict_SetItemString(((PyTypeObject *)type)->tp_dict, method->ml_name, descriptor);
    Py_DECREF(descriptor);
    PyType_Modified((PyTypeObject *)type);
    return status;
}

/* Let the collector see references that only C structures hold. Returns the old function. */
static inline traverseproc wl_install_traverse(PyObject *type, traverseproc traverse) {
    traverseproc fields = ((PyTypeObject *)type)->tp_traverse;
    ((PyTypeObject *)type)->tp_traverse = traverse;
    return fields;
}

/* Give a type a __dict__ that is made on first use. Cython's is made with each object.
 * `slot` is the field for it in the instance `sample`. Each __cinit__ must call wl_clear_dict. */
static inline void wl_install_dict(PyObject *sample, PyObject **slot) {
    Py_TYPE(sample)->tp_dictoffset = (char *)slot - (char *)sample;
    PyType_Modified(Py_TYPE(sample));
}

/* Without a GIL, another thread's frames can be read only while that thread is stopped.
 * An audit hook that takes a lock on such a read can then deadlock. */
#ifdef Py_GIL_DISABLED
PyAPI_FUNC(void) _PyEval_StopTheWorld(PyInterpreterState *);
PyAPI_FUNC(void) _PyEval_StartTheWorld(PyInterpreterState *);
#define wl_stop_other_threads() _PyEval_StopTheWorld(PyInterpreterState_Get())
#define wl_start_other_threads() _PyEval_StartTheWorld(PyInterpreterState_Get())
#else
#define wl_stop_other_threads()
#define wl_start_other_threads()
#endif

#endif
