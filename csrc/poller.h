/* Waiting for descriptors with epoll, level-triggered. Elsewhere these fail with ENOSYS.
 *
 * Each returns -1 and sets errno on failure.
 */
#ifndef WL_POLLER_H
#define WL_POLLER_H

enum {
    WL_READABLE = 1,
    WL_WRITABLE = 2,
    WL_ONCE = 4, /* A hint that after one event the descriptor may go unwatched. */
};

typedef struct wl_event {
    int fd;
    int ready;
} wl_event;

/* Returns an epoll descriptor that already watches a new eventfd, `*bell`. */
int wl_epoll_open(int *bell);

/* Change what `fd` is watched for. `before` is only a guess at what the kernel has. */
int wl_epoll_watch(int epoll, int fd, int before, int after);

/* Fills up to `most` events and returns how many. A signal or the bell may make it none.
 * `events` must have room for twice that many, since the kernel's own go there first. */
int wl_epoll_wait(int epoll, wl_event *events, int most, double seconds);

#endif
