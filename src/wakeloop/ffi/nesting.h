/* The recursion guard for one level of nested combinators.
 *
 * Python 3.13 allows 10,000 C calls whatever their size, and a level with a subtask takes too much
 * of the stack for that. So there each level counts as several.
 */
#ifndef WL_NESTING_H
#define WL_NESTING_H

#include <Python.h>

enum { WL_CALLS_PER_LEVEL = PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000 ? 4 : 1 };

static inline int wl_enter_level(const char *where) {
    for (int entered = 0; entered < WL_CALLS_PER_LEVEL; entered++) {
        if (!Py_EnterRecursiveCall(where)) continue;
        while (entered--) Py_LeaveRecursiveCall();
        return -1;
    }
    return 0;
}

static inline void wl_leave_level(void) {
    for (int i = 0; i < WL_CALLS_PER_LEVEL; i++) Py_LeaveRecursiveCall();
}

#endif
