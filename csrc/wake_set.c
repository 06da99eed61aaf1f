/* The wake set. Nothing is woken or dropped under its lock, since either can run any code. */
#include "wake_set.h"

#include <pthread.h>
#include <stdlib.h>

#include "task_state.h"

struct wl_wake_set {
    _Atomic size_t holders; /* Its owner, and each child. */
    pthread_mutex_t lock;   /* Guards the rest. */
    wl_child *first, *last;
    size_t count;
    wl_waker parent; /* Its vtable is NULL when there is none. */
    bool closed;
};

struct wl_child {
    wl_state state;
    wl_wake_set *set;
    wl_child *next;
    size_t number;
};

static const wl_waker_vtable child_vtable;
static const wl_waker nobody;

static void release(wl_wake_set *set) {
    if (atomic_fetch_sub_explicit(&set->holders, 1, memory_order_acq_rel) > 1) return;
    pthread_mutex_destroy(&set->lock);
    free(set);
}

/* Queue the child and take the parent's waker. False if the set has closed. */
static bool push(wl_child *child, wl_waker *parent) {
    wl_wake_set *set = child->set;
    pthread_mutex_lock(&set->lock);
    bool open = !set->closed;
    if (open) {
        child->next = NULL;
        *(set->first ? &set->last->next : &set->first) = child;
        set->last = child;
        set->count++;
        *parent = set->parent;
        set->parent = nobody;
    }
    pthread_mutex_unlock(&set->lock);
    return open;
}

static wl_child *pop(wl_wake_set *set) {
    pthread_mutex_lock(&set->lock);
    wl_child *child = set->first;
    if (child) {
        set->first = child->next;
        set->count--;
    }
    pthread_mutex_unlock(&set->lock);
    return child;
}

/* Do what a transition asks. A wake climbs nested combinators in a loop, to spare the stack. */
static void act(wl_child *child, wl_action action) {
    while (action == WL_SUBMIT) {
        wl_waker parent;
        if (!push(child, &parent)) {
            action = wl_state_discard(&child->state);
        } else if (parent.vtable == &child_vtable) {
            child = parent.data;
            action = wl_state_wake(&child->state);
        } else {
            if (parent.vtable) wl_waker_wake(&parent);
            return;
        }
    }
    if (action == WL_FREE) {
        release(child->set);
        free(child);
    }
}

static wl_waker child_clone(void *data) {
    wl_state_clone(&((wl_child *)data)->state);
    return wl_child_waker(data);
}

static void child_wake(void *data) {
    act(data, wl_state_wake(&((wl_child *)data)->state));
}

static void child_wake_by_ref(void *data) {
    act(data, wl_state_wake_by_ref(&((wl_child *)data)->state));
}

static void child_drop(void *data) {
    act(data, wl_state_drop(&((wl_child *)data)->state));
}

static const wl_waker_vtable child_vtable = {child_clone, child_wake, child_wake_by_ref,
                                             child_drop};

wl_wake_set *wl_wake_set_new(void) {
    wl_wake_set *set = calloc(1, sizeof *set);
    if (!set) return NULL;
    atomic_init(&set->holders, 1);
    pthread_mutex_init(&set->lock, NULL);
    return set;
}

void wl_wake_set_close(wl_wake_set *set) {
    pthread_mutex_lock(&set->lock);
    set->closed = true;
    pthread_mutex_unlock(&set->lock);
    for (wl_child *child; (child = pop(set));) act(child, wl_state_discard(&child->state));
    wl_wake_set_watch(set, NULL);
    release(set);
}

size_t wl_wake_set_count(wl_wake_set *set) {
    pthread_mutex_lock(&set->lock);
    size_t count = set->count;
    pthread_mutex_unlock(&set->lock);
    return count;
}

wl_child *wl_wake_set_next(wl_wake_set *set) {
    for (wl_child *child; (child = pop(set));) {
        wl_action action = wl_state_start(&child->state);
        if (action == WL_POLL) return child;
        act(child, action);
    }
    return NULL;
}

void wl_wake_set_watch(wl_wake_set *set, const wl_waker *parent) {
    wl_waker copy = parent ? wl_waker_clone(parent) : nobody;
    pthread_mutex_lock(&set->lock);
    wl_waker earlier = set->parent;
    bool due = parent && set->first;
    set->parent = due ? nobody : copy;
    pthread_mutex_unlock(&set->lock);
    if (due) wl_waker_wake(&copy);
    if (earlier.vtable) wl_waker_drop(&earlier);
}

wl_child *wl_child_new(wl_wake_set *set, size_t number) {
    wl_child *child = malloc(sizeof *child);
    if (!child) return NULL;
    atomic_init(&child->state, 0);
    atomic_fetch_add_explicit(&set->holders, 1, memory_order_relaxed);
    child->set = set;
    child->number = number;
    return child;
}

size_t wl_child_number(const wl_child *child) {
    return child->number;
}

wl_waker wl_child_waker(wl_child *child) {
    return (wl_waker){child, &child_vtable};
}

bool wl_child_park(wl_child *child) {
    wl_action action = wl_state_park(&child->state, true);
    act(child, action);
    return action != WL_LOST;
}

void wl_child_finish(wl_child *child) {
    act(child, wl_state_finish(&child->state));
}
