/* Internet addresses as the kernel gives them, and the inside of Python's socket objects. */
#ifndef WL_RAW_SOCKET_H
#define WL_RAW_SOCKET_H

#include <Python.h>

#include "sys/sockets.h"

static inline int wl_is_internet(const wl_address *address) {
    int family = address->size ? address->any.sa_family : AF_UNSPEC;
    return family == AF_INET || family == AF_INET6;
}

static inline int wl_same_address(const wl_address *one, const wl_address *other) {
    return one->size == other->size && (size_t)one->size <= sizeof one->v6 &&
           memcmp(&one->v6, &other->v6, one->size) == 0;
}

/* These two are for Internet addresses of one family. */
static inline int wl_same_host(const wl_address *one, const wl_address *other) {
    if (one->any.sa_family == AF_INET) return one->v4.sin_addr.s_addr == other->v4.sin_addr.s_addr;
    return !memcmp(&one->v6.sin6_addr, &other->v6.sin6_addr, sizeof one->v6.sin6_addr);
}

static inline unsigned wl_port_of(const wl_address *address) {
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

/* The tuple that the socket module would give, or None if it is not an Internet address. */
static inline PyObject *wl_address_to_python(const wl_address *address) {
    char host[INET6_ADDRSTRLEN];
    if (!wl_is_internet(address)) Py_RETURN_NONE;
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
        return Py_BuildValue("si", host, ntohs(address->v4.sin_port));
    }
    inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
    return Py_BuildValue("siII", host, ntohs(address->v6.sin6_port),
                         (unsigned)ntohl(address->v6.sin6_flowinfo),
                         (unsigned)address->v6.sin6_scope_id);
}

/* Understands only a numeric (host, port). For all else it returns 0, and sets no exception. */
static inline int wl_address_from_python(PyObject *value, int family, wl_address *address) {
    if (!PyTuple_CheckExact(value) || PyTuple_GET_SIZE(value) != 2) return 0;
    PyObject *host = PyTuple_GET_ITEM(value, 0), *number = PyTuple_GET_ITEM(value, 1);
    if (!PyUnicode_CheckExact(host) || !PyUnicode_IS_ASCII(host) || !PyLong_CheckExact(number))
        return 0;
    int overflow;
    long port = PyLong_AsLongAndOverflow(number, &overflow);
    const char *text = PyUnicode_DATA(host);
    if (port < 0 || port > 65535 || strlen(text) != (size_t)PyUnicode_GET_LENGTH(host)) return 0;
    memset(address, 0, sizeof *address);
    address->any.sa_family = family;
    if (family == AF_INET) {
        address->size = sizeof address->v4;
        address->v4.sin_port = htons(port);
        return inet_pton(AF_INET, text, &address->v4.sin_addr) == 1;
    }
    address->size = sizeof address->v6;
    address->v6.sin6_port = htons(port);
    return inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1;
}

/* How the socket module's objects begin. raw_socket.pyx checks this at import. */
typedef struct {
    PyObject_HEAD
    wl_socket_number fd;
    int family, type, protocol;
} wl_socket_object;

#define wl_descriptor_in(sock) ((int)((wl_socket_object *)(sock))->fd)

static inline void wl_set_kind(PyObject *sock, int family, int type, int protocol) {
    wl_socket_object *object = (wl_socket_object *)sock;
    object->family = family, object->type = type, object->protocol = protocol;
}

#endif
