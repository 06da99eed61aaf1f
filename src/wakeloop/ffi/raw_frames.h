/* Reads the interpreter's own frames, where asking for a frame object would do harm.
 *
 * A coroutine keeps for life the frame object that `cr_frame` makes, and a signal handler cannot
 * allocate one at all. Nothing here allocates, locks or changes a reference count.
 */
#ifndef WL_RAW_FRAMES_H
#define WL_RAW_FRAMES_H

#include <Python.h>
#include <stdbool.h>

#include "sys/introspection.h"

/* One frame. The pointers are borrowed. */
typedef struct {
    PyCodeObject *code;
    PyObject *globals;
    int line;
} wl_call;

/* Where one frame of a running thread was. The pointers are only compared, and never followed. */
typedef struct {
    void *frame;
    char *instruction;
} wl_position;

/* The layout changes with each Python, so on one that we have not tested no frame is read. */
#if PY_VERSION_HEX >= 0x03100000
#define wl_generator_frame(generator) NULL
#define wl_generator_is_running(generator) false
#define wl_innermost_frame(thread) NULL
#define wl_calling_frame(frame) NULL
#define wl_read_frame(frame, call) false
#define wl_peek(thread, positions, room) 0
#define wl_position_of(frame) ((wl_position){0})
#else

#ifndef Py_BUILD_CORE
#define Py_BUILD_CORE 1
#endif
#include "internal/pycore_frame.h"
#if PY_VERSION_HEX >= 0x030E0000
#include "internal/pycore_interpframe_structs.h"
#endif

/* The frame of a coroutine or of either kind of generator. NULL once it has finished. */
static inline void *wl_generator_frame(PyObject *generator) {
    PyGenObject *head = (PyGenObject *)generator; /* The three types share their layout. */
    return head->gi_frame_state <= FRAME_EXECUTING ? (void *)&head->gi_iframe : NULL;
}

static inline bool wl_generator_is_running(PyObject *generator) {
    return ((PyGenObject *)generator)->gi_frame_state == FRAME_EXECUTING;
}

static inline void *wl_innermost_frame(PyThreadState *thread) {
#if PY_VERSION_HEX >= 0x030D0000
    return thread->current_frame;
#else
    return thread->cframe->current_frame;
#endif
}

static inline void *wl_calling_frame(void *frame) {
    return ((struct _PyInterpreterFrame *)frame)->previous;
}

/* False for a frame that only marks an entry from C. No thread may be running the frame. */
static inline bool wl_read_frame(void *raw, wl_call *call) {
    struct _PyInterpreterFrame *frame = raw;
    int offset, unused;
#if PY_VERSION_HEX >= 0x030C0000
    if (frame->owner > FRAME_OWNED_BY_FRAME_OBJECT) return false;
    offset = PyUnstable_InterpreterFrame_GetLasti(frame);
#else
    offset = _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT);
#endif
#if PY_VERSION_HEX >= 0x030E0000
    call->code = (PyCodeObject *)(frame->f_executable.bits & ~(uintptr_t)3); /* Without its tag. */
#elif PY_VERSION_HEX >= 0x030D0000
    call->code = (PyCodeObject *)frame->f_executable;
#else
    call->code = frame->f_code;
#endif
    call->globals = frame->f_globals;
    /* PyCode_Addr2Line may take a lock. */
    PyCode_Addr2Location(call->code, offset, &call->line, &unused, &unused, &unused);
    if (call->line <= 0) call->line = call->code->co_firstlineno;
    return true;
}

#if PY_VERSION_HEX >= 0x030D0000
#define wl_instruction_of(frame) ((char *)(frame)->instr_ptr)
#else
#define wl_instruction_of(frame) ((char *)(frame)->prev_instr)
#endif

/* Without the GIL, note where a thread is, innermost first. Returns how many frames were read. */
static inline int wl_peek(PyThreadState *thread, wl_position *positions, int room) {
    struct _PyInterpreterFrame copy;
    size_t size = offsetof(struct _PyInterpreterFrame, localsplus);
    void *frame = wl_innermost_frame(thread);
    int count = 0;
    for (; frame && count < room && wl_read_safely(&copy, frame, size); frame = copy.previous)
        positions[count++] = (wl_position){frame, wl_instruction_of(&copy)};
    return count;
}

static inline wl_position wl_position_of(PyObject *object) {
    struct _PyInterpreterFrame *frame = ((PyFrameObject *)object)->f_frame;
    return (wl_position){frame, wl_instruction_of(frame)};
}

#endif
#endif
