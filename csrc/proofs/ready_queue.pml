/* A Spin model of csrc/ready_queue.h: a runner that sleeps, and threads that push to its inbox.
 *
 * The checks: every entry that is accepted is run or discarded, so the runner never sleeps on a
 * full inbox; and nobody rings the bell after it has been closed.
 *
 * -DFAULT=n plants a fault, which the search must find.
 */
#ifndef FAULT
#define FAULT 0
#endif

#define PUSHERS 3
#define ASLEEP 100
#define CLOSED 101

byte inbox; /* How many entries, or one of the two marks. */
byte accepted, taken, rings_owed, rings_made;
bool ringing, bell_is_open = true;

active [PUSHERS] proctype pusher() {
    byte was;
    atomic {
        was = inbox;
        if
        :: was == CLOSED
        :: was == ASLEEP -> inbox = 1; accepted++
        :: else -> inbox++; accepted++
        fi
    }
    if
    :: was == ASLEEP ->
        atomic { assert(bell_is_open); ringing = true }
        rings_made++
    :: else
    fi
}

active proctype runner() {
    byte wanted, timers = 2;
    select (wanted : 1 .. PUSHERS); /* It may close while others are still pushing. */
    do
    :: taken >= wanted -> break
    :: else ->
        if
        :: atomic { inbox > 0 -> taken = taken + inbox; inbox = 0 }
#if FAULT == 1 /* Looking, and then falling asleep, in two steps. */
        :: inbox == 0 -> inbox = ASLEEP;
#else
        :: atomic { inbox == 0 -> inbox = ASLEEP }
#endif
            if
            :: atomic { ringing -> ringing = false }
            :: timers > 0 -> timers--
            fi;
            atomic {
                if
                :: inbox == ASLEEP -> inbox = 0
                :: else -> rings_owed++
                fi
            }
        fi
    od;
    atomic { taken = taken + inbox; inbox = CLOSED }
    rings_made == rings_owed || FAULT == 2; /* Fault 2 does not wait for rings in flight. */
    bell_is_open = false;
    assert(taken == accepted)
}
