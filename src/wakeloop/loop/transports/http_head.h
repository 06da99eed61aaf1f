/* Telling whether some bytes begin an HTTP/1 message, of which kind, and whether more is to come. */
#ifndef WL_HTTP_HEAD_H
#define WL_HTTP_HEAD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    WL_NO_HEAD,
    WL_REQUEST,
    WL_INTERIM_RESPONSE, /* 1xx: the peer may go on to send a body, or another protocol. */
    WL_FINAL_RESPONSE,
    WL_CLOSING_RESPONSE, /* A final one, after which the connection closes. */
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

#define WL_UNTIL_NEXT_REQUEST INT64_MAX

/* How many bytes of the peer's request are still to come after `data`, if `before` were before it.
 * Chunks are not followed, nor a head that is split between reads. */
static inline int64_t wl_request_bytes_to_come(int64_t before, const char *data, size_t size) {
    const char *line = data, *end = data + (size < WL_LONGEST_HEAD ? size : WL_LONGEST_HEAD);
    if (!wl_is_request_line(data, end)) return before > (int64_t)size ? before - (int64_t)size : 0;
    int64_t length = 0;
    while ((line = memchr(line, '\n', end - line)) && ++line < end) {
        if (*line == '\r') {
            int64_t received = data + size - (line + 2);
            return length > received ? length - received : 0;
        }
        if (wl_begins_with(line, end, "transfer-encoding:")) break;
        if (!wl_begins_with(line, end, "content-length:")) continue;
        for (const char *at = line; at < end && *at != '\r' && length < INT64_MAX / 100; at++)
            if (*at >= '0' && *at <= '9') length = 10 * length + (*at - '0');
    }
    return WL_UNTIL_NEXT_REQUEST;
}

static inline wl_http_head wl_http_head_of(const char *data, size_t size) {
    const char *end = data + (size < WL_LONGEST_HEAD ? size : WL_LONGEST_HEAD);
    if (size < sizeof "HTTP/1.1 200" - 1) return WL_NO_HEAD;
    if (memcmp(data, "HTTP/1.", 7)) return wl_is_request_line(data, end) ? WL_REQUEST : WL_NO_HEAD;
    if (data[8] != ' ' || data[9] < '1' || data[9] > '5') return WL_NO_HEAD;
    if (data[9] == '1') return WL_INTERIM_RESPONSE;
    bool closes = data[7] == '0' || wl_has_connection_close(data, end);
    return closes ? WL_CLOSING_RESPONSE : WL_FINAL_RESPONSE;
}

#endif
