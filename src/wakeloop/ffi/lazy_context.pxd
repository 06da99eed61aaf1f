# contexts.h, for an object that keeps its context in a field.

from cpython.object cimport PyObject


cdef extern from "lazy_context.h":
    PyObject* UNMADE "WL_UNMADE"

    object capture_context "wl_capture_context" ()
    object make_context "wl_make_context" ()


cdef inline object made(object context):
    return make_context() if <PyObject*>context == UNMADE else context
