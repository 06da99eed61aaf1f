/* The door through which any thread enters Python to call a waker that is written there.
 *
 * A thread that asks for the GIL once Python is ending is killed or hung, and so is one that was
 * already waiting for it. So the door shuts just before that, and lets those inside finish.
 */
#ifndef WL_DOOR_H
#define WL_DOOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

enum { WL_DOOR_SHUT = 1, WL_ONE_VISITOR = 2 };

static atomic_uint wl_door;

static inline bool wl_door_enter(void) {
    unsigned seen = atomic_load(&wl_door);
    do {
        if (seen & WL_DOOR_SHUT) return false;
    } while (!atomic_compare_exchange_weak(&wl_door, &seen, seen + WL_ONE_VISITOR));
    return true;
}

static inline void wl_door_leave(void) {
    atomic_fetch_sub(&wl_door, WL_ONE_VISITOR);
}

/* It waits two seconds at most, so that a waker which blocks cannot keep the process alive. */
static inline void wl_door_shut(void) {
    atomic_fetch_or(&wl_door, WL_DOOR_SHUT);
    for (int waits = 0; waits < 2000 && atomic_load(&wl_door) != WL_DOOR_SHUT; waits++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

#endif
