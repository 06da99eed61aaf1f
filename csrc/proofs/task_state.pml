/* A Spin model of csrc/task_state.h: one task, two workers, and two threads that hold its wakers.
 *
 * Each transition is one atomic step, as its compare-and-swap is. The checks:
 *   no double poll     `polling` never passes 1, and the task is in the queue at most once;
 *   no use after free  nobody touches the word once it is freed, and it is freed exactly once;
 *   no lost wake       at the end the task is done: it saw both threads' news, or was told that
 *                      its last waker had gone, or was given up by a closing executor.
 *
 * -DFAULT=n plants a fault, which the search must find.
 */
#ifndef FAULT
#define FAULT 0
#endif

mtype = { NOTHING, SUBMIT, POLL, LOST, FREE };

bool scheduled = true, running, notified, watched, done;
byte wakers;

byte queued = 1, polling, freed, news, news_seen, threads_ended;
bool closed, first_poll = true, has_yielded;
bool has_waker[2];

#define UNHELD (done && !scheduled && wakers == 0)
#define TOUCH assert(freed == 0)

inline woken(action) {
    if
    :: done -> skip
    :: !done && running -> notified = (FAULT != 1) /* Fault 1 forgets a wake during a poll. */
    :: !done && !running && !scheduled -> scheduled = true; watched = false; action = SUBMIT
    :: !done && !running && scheduled ->
        action = (FAULT == 2 -> SUBMIT : action) /* Fault 2 queues a task twice. */
    fi
}

inline free_if_unheld(action) {
    /* Fault 3 frees the cell while wakers still point at it. */
    action = ((UNHELD || (FAULT == 3 && done && !scheduled)) -> FREE : action)
}

/* wl_cell_act */
inline act(action) {
    if
    :: action == SUBMIT ->
        atomic {
            TOUCH;
            if
            :: !closed -> queued++; assert(queued == 1); action = NOTHING
            :: else
            fi
        }
        if
        :: action == SUBMIT -> atomic { TOUCH; scheduled = false; free_if_unheld(action) }
        :: else
        fi
    :: else
    fi;
    if
    :: action == FREE -> atomic { TOUCH; freed++ }
    :: else
    fi;
    action = NOTHING
}

inline drop(action) {
    atomic {
        TOUCH;
        wakers--;
        if
        :: watched && wakers == 0 && FAULT != 4 -> woken(action) /* Fault 4: a silent hang. */
        :: else
        fi;
        free_if_unheld(action)
    }
    act(action)
}

inline finish(action) {
    atomic {
        TOUCH;
        done = true; running = false; notified = false; watched = false;
        free_if_unheld(action)
    }
    act(action)
}

active [2] proctype thread() {
    mtype action = NOTHING;
end_unpolled:
    has_waker[_pid];
    if
    :: news++; /* Wake, giving the waker up. */
        atomic { TOUCH; woken(action); wakers--; free_if_unheld(action) }
        act(action)
    :: news++; /* Clone, drop the original, wake by reference, and drop the clone. */
        atomic { TOUCH; wakers++ }
        drop(action);
        atomic { TOUCH; woken(action) }
        act(action);
        drop(action)
    :: news++; /* Wake by reference, and keep the waker until the task has answered. */
        atomic { TOUCH; woken(action) }
        act(action);
        done || news_seen == news;
        drop(action)
    :: drop(action) /* Forget to wake. */
    fi;
    threads_ended++
}

active [2] proctype worker() {
    mtype action = NOTHING;
end_idle:
    do
    :: atomic { queued > 0 && !closed -> queued--; polling++; assert(polling == 1) }
        atomic { TOUCH; assert(scheduled && !running); scheduled = false; running = true }
        if
        :: first_poll ->
            first_poll = false;
            atomic { TOUCH; wakers = wakers + 2 }
            has_waker[0] = true;
            has_waker[1] = true
        :: else
        fi;
        news_seen = news;
        if
        :: news_seen == 2 -> finish(action); polling--
        :: news_seen < 2 && !has_yielded ->
            atomic { /* wl_state_yield */
                TOUCH;
                has_yielded = true; running = false; notified = false; scheduled = true;
                action = SUBMIT;
                polling--
            }
            act(action)
        :: news_seen < 2 ->
            atomic { /* wl_state_park */
                TOUCH;
                if
                :: notified -> running = false; notified = false; scheduled = true; action = SUBMIT
                :: !notified && wakers == 0 -> action = LOST
                :: !notified && wakers > 0 -> running = false; watched = true
                fi;
                polling = polling - (action != LOST)
            }
            if
            :: action == LOST ->
                assert(news == news_seen); /* It is never raised while a wake is on its way. */
                action = NOTHING;
                finish(action);
                polling--
            :: else -> act(action)
            fi
        fi
    od
}

/* An executor may close whenever it is not polling. */
active proctype closer() {
    mtype action = NOTHING;
    if
    :: skip
    :: atomic { polling == 0 && !first_poll -> closed = true }
        if
        :: !done -> finish(action)
        :: else
        fi;
        if
        :: atomic { queued > 0 -> queued--; TOUCH; scheduled = false; free_if_unheld(action) }
            act(action)
        :: queued == 0
        fi
    fi
}

active proctype judge() {
    timeout;
    assert(done && threads_ended == 2 && freed == 1)
}
