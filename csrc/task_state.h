/* A task's state: one atomic word, and every way in which it can change.
 *
 *                  wake               start               finish
 *        idle ------------> SCHEDULED -----> RUNNING --------------> DONE
 *          ^                    ^              |  | wake
 *          |                    |     park     |  v
 *          |                    +--------------|- RUNNING + NOTIFIED
 *          +-----------------------------------+
 *                             park
 *
 * A task that yields goes from RUNNING straight back to SCHEDULED.
 *
 * The low bits are these flags, and the rest count the task's wakers. Any thread may clone,
 * wake or drop. Only the thread that took the task from a queue may start, park or finish it.
 * A transition changes the word and nothing else: it returns what its caller must do next.
 *
 * Three rules follow from it:
 *   1. Only the wake that sets SCHEDULED submits, so a task is in at most one queue, and is
 *      never polled by two threads.
 *   2. A wake always writes the word, even when it changes no bit. That is what makes the
 *      waking thread's earlier writes visible to the next poll.
 *   3. The word's memory is freed by whoever leaves it DONE, in no queue and with no wakers.
 */
#ifndef WL_TASK_STATE_H
#define WL_TASK_STATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    WL_SCHEDULED = 1 << 0, /* In a ready queue, or on its way to one. Excludes RUNNING. */
    WL_RUNNING = 1 << 1,   /* Being polled. */
    WL_NOTIFIED = 1 << 2,  /* Woken while RUNNING: it has earned another poll. */
    WL_NEEDS_WAKER = 1 << 3,   /* Idle, and only a waker can end that: the last must not vanish. */
    WL_DONE = 1 << 4,      /* Never to be polled again. Wakes do nothing. */
    WL_ONE_WAKER = 1 << 5,
};

typedef _Atomic uint64_t wl_state;

typedef enum {
    WL_NOTHING,
    WL_SUBMIT, /* Put the task on its ready queue. */
    WL_POLL,   /* Poll it. */
    WL_LOST,   /* It is still RUNNING, because nothing could ever have woken it. */
    WL_FREE,   /* Free the memory that holds the word. */
} wl_action;

static inline uint64_t wl_wakers(uint64_t word) {
    return word / WL_ONE_WAKER;
}

static inline uint64_t wl_woken(uint64_t word) {
    if (word & WL_DONE) return word;
    if (word & WL_RUNNING) return word | WL_NOTIFIED;
    return (word | WL_SCHEDULED) & ~(uint64_t)WL_NEEDS_WAKER;
}

/* Rules 1 and 3. */
static inline wl_action wl_consequence(uint64_t before, uint64_t after) {
    if (after & ~before & WL_SCHEDULED) return WL_SUBMIT;
    if ((after & (WL_DONE | WL_SCHEDULED)) == WL_DONE && !wl_wakers(after)) return WL_FREE;
    return WL_NOTHING;
}

static inline uint64_t wl_state_peek(wl_state *state) {
    return atomic_load_explicit(state, memory_order_relaxed);
}

/* On failure, `*seen` becomes the word as it is now. */
static inline bool wl_state_swap(wl_state *state, uint64_t *seen, uint64_t next) {
    return atomic_compare_exchange_weak_explicit(state, seen, next, memory_order_acq_rel,
                                                 memory_order_relaxed);
}

/* What a waker does. */

static inline void wl_state_clone(wl_state *state) {
    atomic_fetch_add_explicit(state, WL_ONE_WAKER, memory_order_relaxed);
}

static inline wl_action wl_state_wake_by_ref(wl_state *state) {
    uint64_t seen = wl_state_peek(state);
    while (!wl_state_swap(state, &seen, wl_woken(seen))) {}
    return wl_consequence(seen, wl_woken(seen));
}

/* One step, so that nobody sees the waker gone and the wake not yet made. */
static inline wl_action wl_state_wake(wl_state *state) {
    uint64_t seen = wl_state_peek(state), next;
    do next = wl_woken(seen) - WL_ONE_WAKER;
    while (!wl_state_swap(state, &seen, next));
    return wl_consequence(seen, next);
}

/* Dropping the last waker of a task that needs one wakes it, so that it can find out. */
static inline wl_action wl_state_drop(wl_state *state) {
    uint64_t seen = wl_state_peek(state), next;
    do {
        next = seen - WL_ONE_WAKER;
        if ((next & WL_NEEDS_WAKER) && !wl_wakers(next)) next = wl_woken(next);
    } while (!wl_state_swap(state, &seen, next));
    return wl_consequence(seen, next);
}

/* What an executor does. */

/* The task came off a queue. It is DONE already if its executor gave it up meanwhile. */
static inline wl_action wl_state_start(wl_state *state) {
    uint64_t seen = wl_state_peek(state), next;
    do next = (seen - WL_SCHEDULED) | (seen & WL_DONE ? 0 : WL_RUNNING);
    while (!wl_state_swap(state, &seen, next));
    return next & WL_RUNNING ? WL_POLL : wl_consequence(seen, next);
}

/* The poll answered PENDING. `needs_waker` says that nothing but a waker can wake the task. */
static inline wl_action wl_state_park(wl_state *state, bool needs_waker) {
    uint64_t seen = wl_state_peek(state), next;
    do {
        next = seen & ~(uint64_t)(WL_RUNNING | WL_NOTIFIED);
        if (seen & WL_NOTIFIED) next |= WL_SCHEDULED;
        else if (needs_waker && !wl_wakers(seen)) return WL_LOST;
        else if (needs_waker) next |= WL_NEEDS_WAKER;
    } while (!wl_state_swap(state, &seen, next));
    return wl_consequence(seen, next);
}

/* The task gives way to the others: a wake and a park in one step. */
static inline wl_action wl_state_yield(wl_state *state) {
    uint64_t seen = wl_state_peek(state), next;
    do next = (seen & ~(uint64_t)(WL_RUNNING | WL_NOTIFIED)) | WL_SCHEDULED;
    while (!wl_state_swap(state, &seen, next));
    return wl_consequence(seen, next);
}

/* The task has its result, or a closing executor gives it up. */
static inline wl_action wl_state_finish(wl_state *state) {
    uint64_t seen = wl_state_peek(state), next;
    do next = (seen | WL_DONE) & ~(uint64_t)(WL_RUNNING | WL_NOTIFIED | WL_NEEDS_WAKER);
    while (!wl_state_swap(state, &seen, next));
    return wl_consequence(seen, next);
}

/* The task's queue has closed, so it comes off without being polled. */
static inline wl_action wl_state_discard(wl_state *state) {
    uint64_t seen = atomic_fetch_sub_explicit(state, WL_SCHEDULED, memory_order_acq_rel);
    return wl_consequence(seen, seen - WL_SCHEDULED);
}

#endif
