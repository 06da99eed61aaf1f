/* A Spin model of the sleep and wake handshake in csrc/workers/pool.c.
 *
 * Three workers run tasks that come from outside, from a timer and from other tasks. A task may
 * block its worker for ever, but one worker is always left. The check: when nothing more can
 * happen, every task has been started and the timer has fired.
 *
 * -DFAULT=n plants a fault, which the search must find.
 */
#ifndef FAULT
#define FAULT 0
#endif

#define WORKERS 3

byte length[WORKERS], inbox;
byte idle, waiting, wakeups;
bool locked, driving, driver_is_idle, ringing;

bool timer_is_due, timer_has_fired, may_spawn = true;
byte submitted, started, stuck;

inline lock() {
    atomic { !locked -> locked = true }
}

inline wake_one() {
    if
    :: idle > 0 ->
        atomic {
            !locked;
            if
            :: waiting > 0 -> waiting--; wakeups++; idle--
            :: waiting == 0 && driver_is_idle -> driver_is_idle = false; idle--; ringing = true
            :: else
            fi
        }
    :: else
    fi
}

/* One queue at a time, as the C reads them. */
inline has_work(found) {
    found = inbox > 0;
    found = found || length[0] > 0;
    found = found || length[1] > 0;
    found = found || length[2] > 0
}

inline push_own() {
    atomic { length[_pid]++; submitted++ }
#if FAULT != 1 /* Fault 1 leaves a spawned task to a worker that may be about to block. */
    wake_one()
#endif
}

inline pop(found) {
    atomic { found = length[_pid] > 0; length[_pid] = length[_pid] - found }
}

inline steal(victim, found, count) {
    if
    :: !found ->
        atomic { count = (length[victim] + 1) / 2; length[victim] = length[victim] - count }
        atomic { length[_pid] = length[_pid] + count; count = 0 }
        pop(found)
    :: else
    fi
}

active [WORKERS] proctype worker() {
    bool found;
    byte count;
    do
    :: /* wl_worker_next */
        atomic { count = inbox; inbox = 0 }
        atomic { length[_pid] = length[_pid] + count; count = 0 }
        pop(found);
        steal((_pid + 1) % WORKERS, found, count);
        steal((_pid + 2) % WORKERS, found, count);
        if
        :: found ->
            if
            :: idle > 0 ->
                has_work(found);
                if
                :: found || !driving -> wake_one()
                :: else
                fi
            :: else
            fi;
            atomic { started++; found = false }
            if
            :: atomic { may_spawn -> may_spawn = false } push_own()
            :: skip
            fi;
            if
            :: atomic { stuck < WORKERS - 1 -> stuck++ } break
            :: atomic { may_spawn -> may_spawn = false; length[_pid]++; submitted++ } /* Yield. */
            :: skip
            fi
        :: else -> /* wl_worker_sleep */
            lock();
            idle++;
#if FAULT != 2 /* Fault 2 does not look again after saying that it is idle. */
            has_work(found);
#endif
            if
            :: found -> atomic { idle--; locked = false; found = false }
            :: else ->
                atomic { found = !driving; driving = true }
                if
                :: found ->
                    atomic { driver_is_idle = true; locked = false; found = false }
end_driving:        atomic { ringing || timer_is_due -> ringing = false }
                    atomic { !locked; idle = idle - driver_is_idle; driver_is_idle = false }
                    if
                    :: atomic { timer_is_due -> timer_is_due = false; timer_has_fired = true }
                        push_own()
                    :: else
                    fi;
                    driving = false
                :: else ->
                    atomic { waiting++; locked = false }
end_waiting:        atomic { wakeups > 0 && !locked -> wakeups-- }
                fi
            fi
        fi
    od
}

active proctype outside() {
    atomic { inbox++; submitted++ }
    wake_one()
}

active proctype clock() {
    timer_is_due = true
}

active proctype judge() {
    timeout;
    assert(started == submitted && timer_has_fired)
}
