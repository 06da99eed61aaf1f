"""The recursion guard that each level of nested futures passes."""

cdef extern from "nesting.h":
    int wl_enter_level(const char* where) except -1
    void wl_leave_level()
