/* Where a woken task goes: a loop's ready queue, or a pool of workers.
 *
 * A wake may come after the executor has gone, so each task cell holds a count on its home.
 */
#ifndef WL_HOME_H
#define WL_HOME_H

#include <stdatomic.h>

#include "entry.h"

typedef struct wl_home wl_home;

struct wl_home {
    /* From any thread. False means that the home has closed, and the entry is still yours. */
    bool (*submit)(wl_home *home, wl_entry *entry);
    void (*destroy)(wl_home *home);
    atomic_size_t holds;
};

static inline void wl_home_hold(wl_home *home) {
    atomic_fetch_add_explicit(&home->holds, 1, memory_order_relaxed);
}

static inline void wl_home_release(wl_home *home) {
    if (atomic_fetch_sub_explicit(&home->holds, 1, memory_order_acq_rel) == 1) home->destroy(home);
}

#endif
