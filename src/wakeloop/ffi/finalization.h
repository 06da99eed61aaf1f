/* The guard that any thread passes to call a waker that is written in Python.
 *
 * A thread that asks for the GIL once Python is finalizing is killed or hung, and so is one that
 * was already waiting for it. So the guard closes just before that, and lets callers finish.
 */
#ifndef WL_FINALIZATION_H
#define WL_FINALIZATION_H

#include <stdatomic.h>
#include <stdbool.h>

#include "sys/clock.h"
#include "sys/threads.h"

enum { WL_GUARD_CLOSED = 1, WL_ONE_CALLER = 2 };

static atomic_uint wl_finalization_guard;

static inline bool wl_guard_enter(void) {
    unsigned seen = atomic_load(&wl_finalization_guard);
    do {
        if (seen & WL_GUARD_CLOSED) return false;
    } while (!atomic_compare_exchange_weak(&wl_finalization_guard, &seen, seen + WL_ONE_CALLER));
    return true;
}

static inline void wl_guard_leave(void) {
    atomic_fetch_sub(&wl_finalization_guard, WL_ONE_CALLER);
}

/* It waits two seconds at most, so that a waker which blocks cannot keep the process alive. */
static inline void wl_guard_close(void) {
    atomic_fetch_or(&wl_finalization_guard, WL_GUARD_CLOSED);
    double deadline = wl_monotonic() + 2;
    while (atomic_load(&wl_finalization_guard) != WL_GUARD_CLOSED && wl_monotonic() < deadline)
        wl_sleep_a_millisecond();
}

#endif
