/* Sending and receiving on a descriptor. No call blocks, so none lets go of the GIL. */
#ifndef WL_SOCKET_CALLS_H
#define WL_SOCKET_CALLS_H

#include <Python.h>
#include <errno.h>
#include <sys/socket.h>

#ifdef MSG_NOSIGNAL
#define WL_SEND_FLAGS (MSG_DONTWAIT | MSG_NOSIGNAL)
#else
#define WL_SEND_FLAGS MSG_DONTWAIT
#endif

enum {
    WL_LARGEST_READ = 256 * 1024,
    /* No socket takes this much at once, and macOS refuses a size that overflows an int. */
    WL_LARGEST_SEND = 1 << 30,
};

/* Whether the call that has just failed is only to be made again once the socket is ready. */
static inline int wl_would_block(void) {
    return errno == EAGAIN || errno == EINTR;
}

static inline Py_ssize_t wl_send(int fd, const char *data, Py_ssize_t size, int flags) {
    return send(fd, data, size < WL_LARGEST_SEND ? size : WL_LARGEST_SEND, WL_SEND_FLAGS | flags);
}

static inline Py_ssize_t wl_receive(int fd, void *space, Py_ssize_t size) {
    return recv(fd, space, size, MSG_DONTWAIT);
}

#endif
