/* Wakers for the children of a combinator, so that one wake polls one child.
 *
 * A child has the state word of a task (task_state.h), and a wake set is its ready queue. Waking
 * a child queues it there, and wakes the parent: whoever polls the combinator. Any thread may use
 * a child's waker, with or without the GIL, and after the set has closed.
 */
#ifndef WL_WAKE_SET_H
#define WL_WAKE_SET_H

#include <stddef.h>

#include "wakeloop.h"

typedef struct wl_wake_set wl_wake_set;
typedef struct wl_child wl_child;

/* NULL if there is no memory. */
wl_wake_set *wl_wake_set_new(void);

/* Give the set up, after finishing each child. It is freed with the last of their wakers. */
void wl_wake_set_close(wl_wake_set *set);

/* How many children are queued. Some may have been finished since. */
size_t wl_wake_set_count(wl_wake_set *set);

/* Start the child that was woken first, or return NULL. It must then be parked or finished. */
wl_child *wl_wake_set_next(wl_wake_set *set);

/* Wake `parent` as soon as a child is queued, which may be now. NULL forgets the last parent. */
void wl_wake_set_watch(wl_wake_set *set, const wl_waker *parent);

/* A child that has not been woken yet, or NULL if there is no memory. */
wl_child *wl_child_new(wl_wake_set *set, size_t number);

size_t wl_child_number(const wl_child *child);

/* Borrowed: it is good until the child is finished, and must be cloned to be kept. */
wl_waker wl_child_waker(wl_child *child);

/* Its poll answered PENDING. False if it kept no waker, and then it must be finished. */
bool wl_child_park(wl_child *child);

void wl_child_finish(wl_child *child);

#endif
