/* The task cell: the few bytes of a task that its wakers point at.
 *
 * It holds no Python reference. That is why a task's waker needs no GIL, may outlive the
 * executor, and keeps no result alive. `entry.owner` is a borrowed pointer to the task, which
 * only the polling thread follows, and only until the state is DONE.
 */
#ifndef WL_TASK_CELL_H
#define WL_TASK_CELL_H

#include <stdlib.h>

#include "scheduler.h"
#include "task_state.h"
#include "wakeloop.h"

typedef struct wl_cell {
    wl_entry entry;
    wl_state state;
    wl_scheduler *scheduler;
} wl_cell;

/* The vtable of every task's waker, whose `data` is the cell. */
extern const wl_waker_vtable wl_task_vtable;

/* A tracer sees each call through that vtable, on the calling thread, just before it acts. */
typedef enum { WL_SLOT_CLONE, WL_SLOT_WAKE, WL_SLOT_WAKE_BY_REF, WL_SLOT_DROP } wl_slot;
typedef void (*wl_cell_observer)(wl_cell *cell, wl_slot slot);
void wl_cell_observe(wl_cell_observer observer);
wl_cell *wl_cell_observed(void *data, wl_slot slot);

/* Carry out what a transition asked for. */
static inline void wl_cell_act(wl_cell *cell, wl_action action) {
    if (action == WL_SUBMIT) {
        if (cell->scheduler->schedule(cell->scheduler, &cell->entry)) return;
        action = wl_state_discard(&cell->state);
    }
    if (action == WL_FREE) {
        wl_scheduler_release(cell->scheduler);
        free(cell);
    }
}

/* Cells that are kept for a scheduler's next tasks, which spares each a malloc, a free and two
 * atomic operations. Only one thread at a time may use it. Below, `spares` may be NULL. */
typedef struct wl_spare_cells {
    wl_entry *newest;
    size_t count, room;
} wl_spare_cells;

static inline wl_cell *wl_cell_take_spare(wl_spare_cells *spares) {
    wl_entry *entry = spares->newest;
    spares->newest = entry->next;
    spares->count--;
    return (wl_cell *)entry;
}

static inline void wl_cell_free_spares(wl_spare_cells *spares) {
    spares->room = 0;
    while (spares->count) wl_cell_act(wl_cell_take_spare(spares), WL_FREE);
}

/* `state` is WL_SCHEDULED for a task that will be submitted, or WL_RUNNING for an eager one. */
static inline wl_cell *wl_cell_new(wl_scheduler *scheduler, wl_spare_cells *spares,
                                   const wl_entry_kind *kind, void *task, uint64_t state) {
    wl_cell *cell;
    if (spares && spares->count) {
        cell = wl_cell_take_spare(spares);
    } else {
        if (!(cell = malloc(sizeof *cell))) return NULL;
        cell->scheduler = scheduler;
        wl_scheduler_retain(scheduler);
    }
    cell->entry = (wl_entry){.kind = kind, .owner = task};
    atomic_init(&cell->state, state);
    return cell;
}

/* Whether to poll the task. If not, the cell may be gone. */
static inline bool wl_cell_start(wl_cell *cell) {
    wl_action action = wl_state_start(&cell->state);
    wl_cell_act(cell, action);
    return action == WL_POLL;
}

/* False for a lost wake. After true the cell is no longer the caller's. */
static inline bool wl_cell_park(wl_cell *cell, bool needs_waker) {
    wl_action action = wl_state_park(&cell->state, needs_waker);
    wl_cell_act(cell, action);
    return action != WL_LOST;
}

static inline void wl_cell_yield(wl_cell *cell) {
    wl_cell_act(cell, wl_state_yield(&cell->state));
}

static inline void wl_cell_finish(wl_cell *cell, wl_spare_cells *spares) {
    wl_action action = wl_state_finish(&cell->state);
    if (action == WL_FREE && spares && spares->count < spares->room) {
        cell->entry.next = spares->newest;
        spares->newest = &cell->entry;
        spares->count++;
    } else {
        wl_cell_act(cell, action);
    }
}

static inline void wl_cell_discard(wl_entry *entry) {
    wl_cell *cell = (wl_cell *)entry;
    wl_cell_act(cell, wl_state_discard(&cell->state));
}

static inline uint64_t wl_cell_peek(wl_cell *cell) {
    return wl_state_peek(&cell->state);
}

#endif
