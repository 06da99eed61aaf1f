/* Telling whether some bytes begin an HTTP/1 message, of which kind, and whether more is to come. */
#ifndef WL_HTTP_HEAD_H
#define WL_HTTP_HEAD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    WL_NO_HEAD,
    WL_REQUEST,
    WL_INTERIM_RESPONSE, /* 1xx: the peer may go on to send a body. */
    WL_FINAL_RESPONSE,
    WL_CLOSING_RESPONSE, /* A final one, after which the connection closes. */
    WL_LAST_HEAD,        /* CONNECT or 101: another protocol follows. */
} wl_http_head;

enum { WL_LONGEST_HEAD = 8192 }; /* No more than this is searched, however large the write. */

/* Whether `text` begins with `lower`, whatever the case of its letters. */
static inline bool wl_begins_with(const char *text, const char *end, const char *lower) {
    for (; *lower; text++, lower++)
        if (text == end || (*text | 0x20) != *lower) return false;
    return true;
}

static inline bool wl_has_connection_close(const char *line, const char *end) {
    while ((line = memchr(line, '\n', end - line)) && ++line < end && *line != '\r')
        if (wl_begins_with(line, end, "connection: close")) return true;
    return false;
}

static inline bool wl_is_request_line(const char *line, const char *end) {
    const char *target = line;
    while (target < end && *target >= 'A' && *target <= 'Z') target++;
    if (target == line || target == end || *target != ' ') return false;
    const char *line_end = memchr(target, '\r', end - target);
    return line_end && line_end - target > 10 && !memcmp(line_end - 9, " HTTP/1.", 8);
}

/* In place of a count of the request's bytes that are still to come. */
enum {
    WL_NO_REQUEST_YET = -1,
    WL_NOT_UNDERSTOOD = -2, /* For good, since nothing shows where the next request begins. */
    WL_OTHER_PROTOCOL = -3, /* For good too, and in both directions. */
};

/* The number that a header's value is, or WL_NOT_UNDERSTOOD. `end` is at the line's CR. */
static inline int64_t wl_header_number(const char *at, const char *end) {
    int64_t number = 0;
    while (*at == ' ') at++;
    if (at == end || end - at > 15) return WL_NOT_UNDERSTOOD;
    for (; at < end; at++) {
        if (*at < '0' || *at > '9') return WL_NOT_UNDERSTOOD;
        number = 10 * number + (*at - '0');
    }
    return number;
}

/* The size of the request that begins here, with its body. Chunks are not understood, nor a head
 * that is split between reads. */
static inline int64_t wl_request_size(const char *data, size_t size) {
    const char *end = data + (size < WL_LONGEST_HEAD ? size : WL_LONGEST_HEAD), *newline;
    if (!wl_is_request_line(data, end)) return WL_NOT_UNDERSTOOD;
    if (!memcmp(data, "CONNECT ", 8)) return WL_OTHER_PROTOCOL;
    int64_t body = 0;
    for (const char *line = data; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
        if (newline[-1] != '\r' || wl_begins_with(line, end, "transfer-encoding")) break;
        if (newline == line + 1) return newline + 1 - data + body;
        if (!wl_begins_with(line, end, "content-length:")) continue;
        if (body) break;
        body = wl_header_number(line + strlen("content-length:"), newline - 1);
        if (body == WL_NOT_UNDERSTOOD) break;
    }
    return WL_NOT_UNDERSTOOD;
}

/* How many bytes of a request are still to come after `data`, if `to_come` were before it. */
static inline int64_t wl_request_bytes_to_come(int64_t to_come, const char *data, int64_t size) {
    if (to_come < WL_NO_REQUEST_YET || !size) return to_come;
    int64_t next = to_come == WL_NO_REQUEST_YET ? 0 : to_come;
    while (next < size) {
        int64_t request = wl_request_size(data + next, size - next);
        if (request < 0) return request;
        next += request;
    }
    return next - size;
}

static inline wl_http_head wl_http_head_of(const char *data, size_t size) {
    const char *end = data + (size < WL_LONGEST_HEAD ? size : WL_LONGEST_HEAD);
    if (size < sizeof "HTTP/1.1 200" - 1) return WL_NO_HEAD;
    if (memcmp(data, "HTTP/1.", 7)) {
        if (!wl_is_request_line(data, end)) return WL_NO_HEAD;
        return memcmp(data, "CONNECT ", 8) ? WL_REQUEST : WL_LAST_HEAD;
    }
    if (data[8] != ' ' || data[9] < '1' || data[9] > '5') return WL_NO_HEAD;
    if (data[9] == '1') return memcmp(data + 9, "101", 3) ? WL_INTERIM_RESPONSE : WL_LAST_HEAD;
    bool closes = data[7] == '0' || wl_has_connection_close(data, end);
    return closes ? WL_CLOSING_RESPONSE : WL_FINAL_RESPONSE;
}

#endif
