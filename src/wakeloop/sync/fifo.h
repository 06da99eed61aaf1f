/* A first-in, first-out queue of pointers, which grows as needed. All zeros is an empty one. */
#ifndef WL_FIFO_H
#define WL_FIFO_H

#include <stdbool.h>
#include <stdlib.h>

enum { WL_SMALLEST_FIFO = 2, WL_LARGEST_IDLE_FIFO = 1024 };

typedef struct {
    void **slots;
    size_t size; /* Zero, or a power of two. */
    size_t head;
    size_t count;
} wl_fifo;

/* Counting from the oldest. */
static inline void **wl_fifo_slot(const wl_fifo *fifo, size_t index) {
    return &fifo->slots[(fifo->head + index) & (fifo->size - 1)];
}

/* Make sure that there is room for one more. False if there is no memory. */
static inline bool wl_fifo_reserve(wl_fifo *fifo) {
    if (fifo->count < fifo->size) return true;
    size_t size = fifo->size ? 2 * fifo->size : WL_SMALLEST_FIFO;
    void **slots = malloc(size * sizeof *slots);
    if (!slots) return false;
    for (size_t index = 0; index < fifo->count; index++) slots[index] = *wl_fifo_slot(fifo, index);
    free(fifo->slots);
    *fifo = (wl_fifo){.slots = slots, .size = size, .count = fifo->count};
    return true;
}

/* Only after wl_fifo_reserve. */
static inline void wl_fifo_push(wl_fifo *fifo, void *item) {
    *wl_fifo_slot(fifo, fifo->count++) = item;
}

static inline void wl_fifo_free(wl_fifo *fifo) {
    free(fifo->slots);
    *fifo = (wl_fifo){0};
}

/* It must not be empty. When a burst has passed, its memory goes back. */
static inline void *wl_fifo_pop(wl_fifo *fifo) {
    void *item = *wl_fifo_slot(fifo, 0);
    fifo->head++;
    if (!--fifo->count && fifo->size > WL_LARGEST_IDLE_FIFO) wl_fifo_free(fifo);
    return item;
}

#endif
