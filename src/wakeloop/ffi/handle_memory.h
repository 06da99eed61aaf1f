/* Where handles get their memory. They are made and freed by the million, one soon after another.
 *
 * So a freed block is kept for the next, and the collector is left out of it. A handle does not
 * count towards the next collection, and is not scanned until `gc_track` says that it could be garbage.
 * This rests on the GIL, and on the collector's header being two words, as it is up to 3.14.
 */
#ifndef WL_HANDLE_MEMORY_H
#define WL_HANDLE_MEMORY_H

#include "capi.h"

#if !WL_FREE_THREADED && PY_VERSION_HEX < 0x030F0000

enum { WL_GC_HEADER = 2 * sizeof(uintptr_t), WL_MOST_SPARE_HANDLES = 256 };

static char *wl_spare_handles[WL_MOST_SPARE_HANDLES];
static int wl_spare_handle_count;

static PyObject *wl_alloc_handle(PyTypeObject *type, Py_ssize_t items) {
    size_t size = WL_GC_HEADER + type->tp_basicsize;
    char *memory =
        wl_spare_handle_count ? wl_spare_handles[--wl_spare_handle_count] : PyObject_Malloc(size);
    if (!memory) return PyErr_NoMemory();
    memset(memory, 0, size);
    return PyObject_Init((PyObject *)(memory + WL_GC_HEADER), type);
}

/* A type's dealloc has taken it from the collector by now. */
static void wl_free_handle(void *handle) {
    char *memory = (char *)handle - WL_GC_HEADER;
    if (wl_spare_handle_count == WL_MOST_SPARE_HANDLES) PyObject_Free(memory);
    else wl_spare_handles[wl_spare_handle_count++] = memory;
}

/* For one static type. Its subclasses keep the usual allocator. */
static inline void wl_recycle_handles(PyObject *type) {
    ((PyTypeObject *)type)->tp_alloc = wl_alloc_handle;
    ((PyTypeObject *)type)->tp_free = wl_free_handle;
}

#else
static inline void wl_recycle_handles(PyObject *type) {}
#endif

#endif
