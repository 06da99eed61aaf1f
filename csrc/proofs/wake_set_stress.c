/* The real wake set under real threads. Build it with -fsanitize=thread or =address.
 *
 * One thread owns a set inside a set, as with nested combinators, and hands its children's wakers
 * to others. Those write an answer in plain memory and then wake. So a wake that fails to order
 * memory is a data race, and a lost one is a hang. Each nest is closed with wakes still on the way.
 */
#include <assert.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "wake_set.h"

enum { WAKERS = 3, CHILDREN = 12, NESTS = 300, POLLS = 200, PATIENCE_SECONDS = 100 };

typedef struct {
    wl_cell *cell;
    int asked, answer;
    wl_waker waker;
    atomic_bool has_waker;
} child;

static child children[CHILDREN];
static atomic_bool root_is_woken, wakers_may_leave;
static atomic_int root_wakers;

static const wl_waker_vtable root_vtable;

static wl_waker root_clone(void *data) {
    root_wakers++;
    return (wl_waker){data, &root_vtable};
}

static void root_drop(void *data) {
    (void)data;
    root_wakers--;
}

static void root_wake(void *data) {
    root_is_woken = true;
    root_drop(data);
}

static const wl_waker_vtable root_vtable = {root_clone, root_wake, NULL, root_drop};

static void *answer(void *first) {
    while (!wakers_may_leave) {
        for (child *each = first; each < children + CHILDREN; each += WAKERS) {
            if (!each->has_waker) continue;
            wl_waker waker = each->waker;
            each->has_waker = false;
            each->answer++;
            wl_waker_wake(&waker);
        }
        sched_yield();
    }
    return NULL;
}

static void ask(child *each) {
    assert(each->answer == each->asked++);
    each->waker = wl_waker_clone(&(wl_waker){each->cell, &wl_task_vtable});
    each->has_waker = true;
    bool has_parked = wl_cell_park(each->cell, true);
    assert(has_parked);
}

static void run_nest(void) {
    wl_wake_set *outer = wl_wake_set_new(), *inner = wl_wake_set_new();
    wl_cell *middle = wl_wake_set_add(outer, NULL, NULL);
    pthread_t threads[WAKERS];
    wakers_may_leave = false;
    for (child *each = children; each < children + CHILDREN; each++) {
        *each = (child){.cell = wl_wake_set_add(inner, NULL, each)};
        ask(each);
    }
    for (int i = 0; i < WAKERS; i++) pthread_create(&threads[i], NULL, answer, &children[i]);
    for (int polls = 0; polls < POLLS;) {
        wl_wake_set_watch(inner, &(wl_waker){middle, &wl_task_vtable});
        wl_cell_park(middle, true);
        do {
            wl_wake_set_watch(outer, &(wl_waker){NULL, &root_vtable});
            while (!atomic_exchange(&root_is_woken, false)) sched_yield();
            wl_wake_set_collect(outer);
        } while (!wl_wake_set_next(outer));
        wl_wake_set_collect(inner);
        for (wl_cell *cell; (cell = wl_wake_set_next(inner)); polls++) ask(cell->entry.owner);
    }
    for (int i = 0; i < CHILDREN; i++) wl_cell_finish(children[i].cell, NULL);
    wl_wake_set_close(inner);
    wl_cell_finish(middle, NULL);
    wl_wake_set_close(outer);
    wakers_may_leave = true;
    for (int i = 0; i < WAKERS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < CHILDREN; i++)
        if (children[i].has_waker) wl_waker_wake(&children[i].waker);
    assert(root_wakers == 0);
}

int main(void) {
    alarm(PATIENCE_SECONDS);
    for (int nest = 0; nest < NESTS; nest++) run_nest();
    printf("%d nests were closed under their wakers\n", NESTS);
}
