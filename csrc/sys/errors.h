/* From the code that a failed call left in errno, to the OSError that the socket module raises. */
#ifndef WL_ERRORS_H
#define WL_ERRORS_H

#include <Python.h>
#include <errno.h>

static inline void wl_set_os_error(int code) {
#ifdef _WIN32
    PyErr_SetExcFromWindowsErr(PyExc_OSError, code);
#else
    errno = code;
    PyErr_SetFromErrno(PyExc_OSError);
#endif
}

#endif
