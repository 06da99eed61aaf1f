/* How an extension module gives Python something to await: a poll and a drop become a Future.
 *
 * There is no library to link. Call wl_import() as your module loads, and keep what it returns.
 */
#ifndef WAKELOOP_API_H
#define WAKELOOP_API_H

#include <Python.h>

#include "wakeloop.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Changes with the layout or meaning of anything here or in wakeloop.h. */
#define WL_API_VERSION 1
#define WL_API_CAPSULE "wakeloop.native.api"

typedef enum wl_poll {
    WL_POLL_ERROR = -1,  /* An exception is set. It is raised at the await. */
    WL_POLL_PENDING = 0, /* A clone of the waker will be woken when it is worth polling again. */
    WL_POLL_READY = 1,   /* `*result` is a new reference to the value. */
} wl_poll;

/* The slots may use Python's C API. Calls for one future never overlap, but they need not all come
 * on one thread. */
typedef struct wl_future_vtable {
    /* The name of the future's class, in UTF-8, for errors, dumps and traces. */
    const char *name;
    /* `waker` is lent for the call: clone it to keep it. Never called after READY or ERROR. */
    wl_poll (*poll)(void *data, const wl_waker *waker, PyObject **result);
    /* Called exactly once, and last: when the future finishes, is closed or is collected. */
    void (*drop)(void *data);
    /* NULL, or tp_traverse for the Python objects that `data` owns, so that cycles are freed. */
    int (*traverse)(void *data, visitproc visit, void *arg);
} wl_future_vtable;

typedef struct wl_api {
    /* A new wakeloop.Future, or NULL with an exception set. `vtable` must outlive it. It takes
     * `data` either way: a failure has called `drop`, if there is one to call. */
    PyObject *(*future_new)(void *data, const wl_future_vtable *vtable);
} wl_api;

/* Valid until the process ends. NULL with an ImportError if wakeloop has another version. */
static inline const wl_api *wl_import(void) {
    PyObject *module = PyImport_ImportModule("wakeloop.native.api");
    if (!module) return NULL;
    PyObject *capsule = PyObject_CallMethod(module, "capsule", "i", WL_API_VERSION);
    Py_DECREF(module);
    if (!capsule) return NULL;
    const wl_api *api = (const wl_api *)PyCapsule_GetPointer(capsule, WL_API_CAPSULE);
    Py_DECREF(capsule);
    return api;
}

#ifdef __cplusplus
}
#endif

#endif
