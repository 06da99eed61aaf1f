/* The recursion guard for one level of nested futures.
 *
 * Python 3.12 and 3.13 allow 10,000 C calls whatever their size, and a level can take 4 kB of an
 * 8 MB stack. So there a level counts as ten calls, which allows as many levels as 3.11 does.
 */
#ifndef WL_NESTING_H
#define WL_NESTING_H

#include <Python.h>

#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000
#define wl_add_extra_calls(levels) (PyThreadState_Get()->c_recursion_remaining -= 9 * (levels))
#else
#define wl_add_extra_calls(levels) ((void)0)
#endif

static inline int wl_enter_level(const char *where) {
    wl_add_extra_calls(1);
    if (!Py_EnterRecursiveCall(where)) return 0;
    wl_add_extra_calls(-1);
    return -1;
}

static inline void wl_leave_level(void) {
    Py_LeaveRecursiveCall();
    wl_add_extra_calls(-1);
}

#endif
