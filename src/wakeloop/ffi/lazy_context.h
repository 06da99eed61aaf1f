/* A `contextvars` context that is made only if it turns out to be needed.
 *
 * Each task and callback gets its own copy of the current context. Where that is empty, the copy
 * is put off, and the code runs in a spare one. If it leaves that empty and keeps no reference,
 * not even a weak one, nothing can tell, and the spare serves again.
 * This rests on the GIL, and is off without one.
 */
#ifndef WL_LAZY_CONTEXT_H
#define WL_LAZY_CONTEXT_H

#include "capi.h"

/* Stands for an empty context that has not been made. */
#define WL_UNMADE ((PyObject *)&PyContext_Type)

static PyObject *wl_spare_context;

static inline int wl_context_is_empty(PyObject *context) {
    return !context || !PyContext_Type.tp_as_mapping->mp_length(context);
}

static inline PyObject *wl_capture_context(void) {
    if (!WL_FREE_THREADED && wl_context_is_empty(PyThreadState_Get()->context))
        return Py_NewRef(WL_UNMADE);
    return PyContext_CopyCurrent();
}

static inline PyObject *wl_make_context(void) {
    PyObject *spare = WL_FREE_THREADED ? NULL : wl_spare_context;
    if (!spare) return PyContext_New();
    wl_spare_context = NULL;
    return spare;
}

/* `slot` owns a context that has just been left. Put WL_UNMADE there, if that means the same. */
static inline void wl_unmake_context(PyObject **slot) {
    PyObject *context = *slot;
    if (WL_FREE_THREADED || Py_REFCNT(context) != 1 || !wl_context_is_empty(context)) return;
    if (*(PyObject **)((char *)context + PyContext_Type.tp_weaklistoffset)) return;
    *slot = Py_NewRef(WL_UNMADE);
    Py_XSETREF(wl_spare_context, context);
}

/* Cython cannot take the address of a field that holds an object. */
#define wl_unmake_context_of(owner) wl_unmake_context(&(owner)->context)

#endif
