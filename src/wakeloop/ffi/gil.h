/* Sharing the GIL between a busy loop and the process's other threads.
 *
 * A thread that waits for the GIL asks for it only after 5 ms with no release. A loop that released
 * it for an instant in each turn would take it straight back, and start those 5 ms again, for ever.
 * So a busy loop keeps the GIL while it looks for I/O, and now and then hands it over properly.
 */
#ifndef WL_GIL_H
#define WL_GIL_H

#include "capi.h"
#include "sys/clock.h"
#include "sys/threads.h"

#define WL_BETWEEN_OFFERS 0.00005
#define WL_AFTER_A_HANDOVER 0.0002 /* The least that the loop keeps the GIL for, after a nap. */
#define WL_SWITCH_INTERVAL 0.005   /* CPython's default. */
#define WL_WAKING_A_THREAD 0.000001

typedef struct wl_gil_turns {
    double next_offer, last_handover;
} wl_gil_turns;

static inline bool wl_shares_gil(void) {
    if (WL_FREE_THREADED) return false;
    PyThreadState *thread = PyThreadState_Get();
    return PyThreadState_Next(thread) ||
           PyInterpreterState_ThreadHead(PyThreadState_GetInterpreter(thread)) != thread;
}

/* Take the GIL back after a nap or a sleep. The loop then keeps it for as long as it had to wait,
 * which gives it half of the time beside a thread that computes. */
static inline void wl_retake_gil(wl_gil_turns *turns, PyThreadState *thread) {
    double asked = wl_monotonic();
    PyEval_RestoreThread(thread);
    if (!wl_shares_gil()) return;
    double now = turns->last_handover = wl_monotonic();
    turns->next_offer = now + Py_MIN(Py_MAX(now - asked, WL_AFTER_A_HANDOVER), WL_SWITCH_INTERVAL);
}

/* Release the GIL, and if another thread is waiting for it, nap so that that thread can take it.
 *
 * A release with nobody to wake makes no system call, so its length tells whether there was someone.
 * If that misjudges, the cost is one needless nap, or a wait of one switch interval. */
static inline void wl_offer_gil(wl_gil_turns *turns) {
    if (!wl_shares_gil()) return;
    double now = wl_monotonic();
    if (now < turns->next_offer) return;
    PyThreadState *thread = PyEval_SaveThread();
    bool is_wanted = wl_monotonic() - now > WL_WAKING_A_THREAD;
    if (is_wanted || now - turns->last_handover > WL_SWITCH_INTERVAL) {
        wl_thread_nap();
        wl_retake_gil(turns, thread);
    } else {
        PyEval_RestoreThread(thread);
        turns->next_offer = now + WL_BETWEEN_OFFERS;
    }
}

#endif
