# lazy_context.h, for an object that keeps its context in a field.

from cpython.object cimport PyObject


cdef extern from "lazy_context.h":
    PyObject* UNMADE "WL_UNMADE"

    object capture_context "wl_capture_context" ()
    object make_context "wl_make_context" ()
    object context_in "wl_context_in" (PyObject** slot)
    int enter_context "wl_enter_context" (PyObject** slot)
    int leave_context "wl_leave_context" (PyObject** slot, int was_unmade)


cdef inline object made(object context):
    return make_context() if <PyObject*>context == UNMADE else context
