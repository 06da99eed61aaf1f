/* Watching for context switches, which only some versions of CPython allow. */
#ifndef WL_CONTEXT_WATCHER_H
#define WL_CONTEXT_WATCHER_H

#include <Python.h>

#include "capi.h"

/* Have `hook` called whenever a thread enters or leaves a contextvars.Context. NULL ends that. */
#if PY_VERSION_HEX >= 0x030E0000
static void (*wl_context_hook)(void);

static inline int wl_context_switched(PyContextEvent event, PyObject *context) {
    PyObject *error = PyErr_GetRaisedException();
    wl_context_hook();
    PyErr_SetRaisedException(error);
    return 0;
}

static inline void wl_observe_contexts(void (*hook)(void)) {
    static int watcher = -1;
    wl_stop_other_threads(); /* CPython reads its watchers with no lock, and would call a NULL. */
    if (hook && watcher < 0) {
        wl_context_hook = hook;
        watcher = PyContext_AddWatcher(wl_context_switched);
        if (watcher < 0) PyErr_Clear(); /* All are taken, so do as on older Pythons. */
    } else if (!hook && watcher >= 0) {
        PyContext_ClearWatcher(watcher);
        watcher = -1;
    }
    wl_start_other_threads();
}
#else
static inline void wl_observe_contexts(void (*hook)(void)) {}
#endif

#endif
