/* Where a tracer writes: a ring of fixed-size records for each recording that is open.
 *
 * Any thread may append, even one that Python has never seen. One lock orders all records, and
 * nothing that holds it calls out or allocates. Include this file in one module only.
 */
#ifndef WL_RINGS_H
#define WL_RINGS_H

#include <stdint.h>

#include "sys/clock.h"
#include "sys/threads.h"

typedef struct wl_record {
    uint64_t serial; /* Its place among all records, in any ring. */
    double time;
    uintptr_t address; /* Of the task's cell, or of the callback. It is never followed. */
    uint64_t word;     /* The cell's state word, just before. */
    unsigned long thread;
    int fd;
    unsigned char kind, activity;
} wl_record;

typedef struct wl_ring {
    struct wl_ring *next;
    wl_record *records;
    size_t capacity;
    uint64_t written;
} wl_ring;

static wl_mutex wl_rings_mutex = WL_MUTEX_INIT;
static wl_ring *wl_open_rings;
static uint64_t wl_last_serial;

static void wl_rings_lock(void) {
    wl_mutex_lock(&wl_rings_mutex);
}

static void wl_rings_unlock(void) {
    wl_mutex_unlock(&wl_rings_mutex);
}

/* A child must not inherit the lock from a thread that it does not have. */
static inline void wl_rings_init(void) {
    wl_at_fork(wl_rings_lock, wl_rings_unlock, wl_rings_unlock);
}

/* Stamp the record, write it over the oldest in each open ring, and return its serial. */
static inline uint64_t wl_rings_append(wl_record record) {
    wl_rings_lock();
    record.serial = ++wl_last_serial;
    record.time = wl_monotonic();
    for (wl_ring *ring = wl_open_rings; ring; ring = ring->next)
        ring->records[ring->written++ % ring->capacity] = record;
    wl_rings_unlock();
    return record.serial;
}

static inline void wl_ring_open(wl_ring *ring) {
    wl_rings_lock();
    ring->next = wl_open_rings;
    wl_open_rings = ring;
    wl_rings_unlock();
}

/* Does nothing to a ring that is not open. */
static inline void wl_ring_close(wl_ring *ring) {
    wl_rings_lock();
    wl_ring **link = &wl_open_rings;
    while (*link && *link != ring) link = &(*link)->next;
    if (*link) *link = ring->next;
    wl_rings_unlock();
}

/* Copy the newest records, oldest first, as many as there are or as fit. Returns how many. */
static inline size_t wl_ring_read(wl_ring *ring, wl_record *out, size_t room, uint64_t *dropped) {
    wl_rings_lock();
    size_t length = ring->written < room ? ring->written : room;
    *dropped = ring->written - length;
    for (size_t index = 0; index < length; index++)
        out[index] = ring->records[(*dropped + index) % ring->capacity];
    wl_rings_unlock();
    return length;
}

#endif
