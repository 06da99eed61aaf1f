/* Where a woken task goes: a loop's ready queue, a pool of workers, or a combinator's wake set.
 *
 * A wake may come after the executor has gone, so each cell holds a reference to its scheduler.
 */
#ifndef WL_SCHEDULER_H
#define WL_SCHEDULER_H

#include <stdatomic.h>

#include "entry.h"

typedef struct wl_scheduler wl_scheduler;

struct wl_scheduler {
    /* From any thread. False means that the scheduler has closed, and the entry is still yours. */
    bool (*schedule)(wl_scheduler *scheduler, wl_entry *entry);
    void (*destroy)(wl_scheduler *scheduler);
    atomic_size_t refs;
};

static inline void wl_scheduler_retain(wl_scheduler *scheduler) {
    atomic_fetch_add_explicit(&scheduler->refs, 1, memory_order_relaxed);
}

static inline size_t wl_scheduler_refs(wl_scheduler *scheduler) {
    return atomic_load(&scheduler->refs);
}

static inline void wl_scheduler_release(wl_scheduler *scheduler) {
    if (atomic_fetch_sub_explicit(&scheduler->refs, 1, memory_order_acq_rel) == 1)
        scheduler->destroy(scheduler);
}

#endif
