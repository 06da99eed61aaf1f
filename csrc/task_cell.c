/* The vtable of a task's waker. Each slot makes one transition, and does what that says.
 *
 * Link this file once: a second copy of the vtable would have another address.
 */
#include "task_cell.h"

static _Atomic wl_cell_observer observer;

void wl_cell_observe(wl_cell_observer next) {
    atomic_store_explicit(&observer, next, memory_order_relaxed);
}

/* A cell with no kind belongs to no task. */
wl_cell *wl_cell_observed(void *data, wl_slot slot) {
    wl_cell_observer observe = atomic_load_explicit(&observer, memory_order_relaxed);
    if (observe && ((wl_cell *)data)->entry.kind) observe(data, slot);
    return data;
}

static wl_waker task_clone(void *data) {
    wl_state_clone(&wl_cell_observed(data, WL_SLOT_CLONE)->state);
    return (wl_waker){data, &wl_task_vtable};
}

static void task_wake(void *data) {
    wl_cell *cell = wl_cell_observed(data, WL_SLOT_WAKE);
    wl_cell_act(cell, wl_state_wake(&cell->state));
}

static void task_wake_by_ref(void *data) {
    wl_cell *cell = wl_cell_observed(data, WL_SLOT_WAKE_BY_REF);
    wl_cell_act(cell, wl_state_wake_by_ref(&cell->state));
}

static void task_drop(void *data) {
    wl_cell *cell = wl_cell_observed(data, WL_SLOT_DROP);
    wl_cell_act(cell, wl_state_drop(&cell->state));
}

const wl_waker_vtable wl_task_vtable = {task_clone, task_wake, task_wake_by_ref, task_drop};
