/* The C handler of SIGURG, which stands in front of Python's so as not to break a blocked call.
 *
 * Python's own handlers make every blocked system call fail with EINTR, which a C library may not
 * expect. This one has the kernel restart the call. The Python handler then cannot run until the
 * call returns, so the command rings again, and this handler looks at the blocked thread:
 *
 * - If the standard library made the call, it will retry (PEP 475). The next ring interrupts it.
 * - Otherwise the call is left alone, and the thread's stack is the answer.
 *
 * Everything that the handler calls is async-signal-safe. `attach/protocol.py` describes the file.
 */
#ifndef WL_DOORBELL_H
#define WL_DOORBELL_H

#include <signal.h>

#include "raw_frames.h"

#if PY_VERSION_HEX < 0x030D0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

#ifndef SIGURG
#define wl_doorbell_is_free() false
#define wl_doorbell_install(paths, heading, retrying, always)
#define wl_doorbell_answered() false
#define wl_doorbell_write_stack()
#else

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WL_MOST_FRAMES = 100, WL_LARGEST_FILE = 1 << 20 };

static struct {
    PyObject *paths;    /* A tuple of bytes. Each and the process's id make a request's path. */
    PyObject *heading;  /* The bytes that a request starts with. */
    PyObject *retrying; /* A tuple of the globals of the modules that retry after EINTR. */
    bool always;        /* Whether to act as Python's own handler would, request or not. */
    pthread_t main_thread;
    volatile sig_atomic_t is_unanswered, is_asked;
} wl_doorbell;

/* Text that is cut short when full. */
typedef struct {
    char text[1024];
    size_t length;
} wl_line;

static void wl_line_add(wl_line *line, const char *text) {
    while (*text && line->length < sizeof line->text - 2) line->text[line->length++] = *text++;
    line->text[line->length] = 0;
}

static void wl_line_add_number(wl_line *line, unsigned long number, unsigned base, int digits) {
    if (number >= base || digits > 1) wl_line_add_number(line, number / base, base, digits - 1);
    wl_line_add(line, (char[]){"0123456789abcdef"[number % base], 0});
}

/* Adds a space, and then the name with no space or line end in it, for "unicode_escape". */
static void wl_line_add_name(wl_line *line, PyObject *name) {
    wl_line_add(line, " ");
    for (Py_ssize_t index = 0; index < PyUnicode_GET_LENGTH(name); index++) {
        Py_UCS4 letter = PyUnicode_READ_CHAR(name, index);
        if (letter > ' ' && letter <= '~' && letter != '\\') {
            wl_line_add(line, (char[]){(char)letter, 0});
        } else {
            wl_line_add(line, "\\U");
            wl_line_add_number(line, letter, 16, 8);
        }
    }
}

static bool wl_line_write(wl_line *line, int fd) {
    line->text[line->length++] = '\n';
    return write(fd, line->text, line->length) == (ssize_t)line->length;
}

/* The rule of `is_trusted` in protocol.py. */
static bool wl_is_request(int fd) {
    struct stat file;
    char start[32];
    ssize_t length = PyBytes_GET_SIZE(wl_doorbell.heading);
    return !fstat(fd, &file) && S_ISREG(file.st_mode) && file.st_nlink == 1 &&
           (file.st_uid == geteuid() || file.st_uid == 0) && !(file.st_mode & 077) &&
           file.st_size <= WL_LARGEST_FILE && read(fd, start, sizeof start) >= length &&
           !memcmp(start, PyBytes_AS_STRING(wl_doorbell.heading), length);
}

/* The descriptor of the request at that place in `paths`, or -1. */
static int wl_open_request(Py_ssize_t index) {
    wl_line path = {0};
    wl_line_add(&path, PyBytes_AS_STRING(PyTuple_GET_ITEM(wl_doorbell.paths, index)));
    wl_line_add_number(&path, getpid(), 10, 1);
    int fd = open(path.text, O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || wl_is_request(fd)) return fd;
    close(fd);
    return -1;
}

/* This thread's innermost frame, if it is the main thread and in a call that has released the GIL.
 * Only then do its frames hold still. */
static void *wl_blocked_frame(void) {
    if (!pthread_equal(pthread_self(), wl_doorbell.main_thread)) return NULL;
    PyThreadState *thread = PyGILState_GetThisThreadState();
    return thread && thread != PyThreadState_GetUnchecked() ? wl_innermost_frame(thread) : NULL;
}

static bool wl_will_retry(void *frame) {
    wl_call call;
    if (!wl_read_frame(frame, &call)) return false;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(wl_doorbell.retrying); index++)
        if (call.globals == PyTuple_GET_ITEM(wl_doorbell.retrying, index)) return true;
    return false;
}

static void wl_write_stack(void *frame, int fd) {
    for (int count = 0; frame && count < WL_MOST_FRAMES; frame = wl_calling_frame(frame)) {
        wl_call call;
        if (!wl_read_frame(frame, &call)) continue;
        wl_line line = {0};
        wl_line_add(&line, "frame ");
        wl_line_add_number(&line, call.line, 10, 1);
        wl_line_add_name(&line, call.code->co_qualname);
        wl_line_add_name(&line, call.code->co_filename);
        if (!wl_line_write(&line, fd)) return;
        count++;
    }
}

/* Write to each request that the ring was heard, and the stack. False if there is no request. */
static bool wl_acknowledge(void *frame) {
    bool is_asked = false;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(wl_doorbell.paths); index++) {
        int fd = wl_open_request(index);
        if (fd < 0) continue;
        is_asked = true;
        if (wl_line_write(&(wl_line){"heard", 5}, fd)) wl_write_stack(frame, fd);
        close(fd);
    }
    return is_asked;
}

/* For the Python handler, when no thread can answer. */
static inline void wl_doorbell_write_stack(void) {
    if (wl_doorbell.paths) wl_acknowledge(wl_innermost_frame(PyThreadState_Get()));
}

static void wl_doorbell_rung(int number);

/* Does nothing if the program has since set a handler of its own. */
static void wl_doorbell_set_restart(bool restart) {
    struct sigaction action;
    if (sigaction(SIGURG, NULL, &action) || action.sa_handler != wl_doorbell_rung) return;
    action.sa_flags = SA_ONSTACK | (restart && !wl_doorbell.always ? SA_RESTART : 0);
    sigaction(SIGURG, &action, NULL);
}

static void wl_doorbell_rung(int number) {
    int saved_errno = errno;
    void *frame = wl_doorbell.is_unanswered ? wl_blocked_frame() : NULL;
    wl_doorbell.is_asked = wl_acknowledge(frame);
    if (wl_doorbell.is_asked || wl_doorbell.always) {
        if (frame && wl_will_retry(frame)) wl_doorbell_set_restart(false);
        wl_doorbell.is_unanswered = true;
        PyErr_SetInterruptEx(number);
    }
    errno = saved_errno;
}

/* Python's `getsignal` does not know of a handler that C code has set. */
static inline bool wl_doorbell_is_free(void) {
    struct sigaction action;
    return !sigaction(SIGURG, NULL, &action) && action.sa_handler == SIG_DFL;
}

/* For the main thread, once the Python handler is set. The caller keeps the objects alive. */
static inline void wl_doorbell_install(PyObject *paths, PyObject *heading, PyObject *retrying,
                                       bool always) {
    wl_doorbell.paths = paths;
    wl_doorbell.heading = heading;
    wl_doorbell.retrying = retrying;
    wl_doorbell.always = always;
    wl_doorbell.main_thread = pthread_self();
    struct sigaction action = {.sa_handler = wl_doorbell_rung};
    sigemptyset(&action.sa_mask);
    sigaction(SIGURG, &action, NULL);
    wl_doorbell_set_restart(true);
}

/* For the Python handler, which runs on the main thread. A fork can change which that is.
 * Returns whether the last signal came with a request. */
static inline bool wl_doorbell_answered(void) {
    wl_doorbell.is_unanswered = false;
    wl_doorbell.main_thread = pthread_self();
    wl_doorbell_set_restart(true);
    return wl_doorbell.is_asked;
}

#endif
#endif
