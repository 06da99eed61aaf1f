"""The signals that a service answers: SIGURG for the command, and `WAKELOOP_DUMP_SIGNAL`.

A Python handler runs between any two bytecodes of the main thread, perhaps under a lock of the
program's. So for a request it only starts a thread. The handler itself runs no bytecode: inside a
call that keeps the GIL, such as a runaway regex, that would let the thread begin and then starve.
"""

from wakeloop.ffi.frames cimport hold_still, let_go

import os
import queue
import selectors
import signal
import socket
import subprocess
import sys
import threading
from _thread import allocate_lock, start_new_thread

from wakeloop.attach.protocol import HEADING, PATHS, answer_requests
from wakeloop.system.forks import register_at_fork


cdef extern from "sys/doorbell.h":
    bint wl_doorbell_is_free()
    void wl_doorbell_install(tuple paths, bytes heading, tuple retrying, bint always)
    bint wl_doorbell_answered()
    void wl_doorbell_write_stack()


cdef object dump_signal():
    name = os.environ.get("WAKELOOP_DUMP_SIGNAL")
    if not name:
        return None
    number = getattr(signal.Signals, "SIG" + name.upper().removeprefix("SIG"), None)
    if number is None or number.name in ("SIGKILL", "SIGSTOP"):
        raise ValueError(f"WAKELOOP_DUMP_SIGNAL is {name!r}: set it to a signal such as USR2")
    return number


cdef bint MAY_ATTACH = os.environ.get("WAKELOOP_ATTACH") != "0"
cdef object DUMP_SIGNAL = dump_signal()
cdef bint SHARES_SIGNAL = DUMP_SIGNAL is not None and DUMP_SIGNAL.name == "SIGURG"

if DUMP_SIGNAL is not None:  # Now, since a handler may have interrupted an import.
    from wakeloop.observe.report import print_report

# The C handler reads these three.
cdef tuple ENCODED_PATHS = tuple(map(os.fsencode, PATHS))
cdef bytes REQUEST_HEADING = HEADING
cdef tuple RETRYING = tuple([
    vars(module)
    for module in (queue, selectors, socket, sys.modules.get("ssl"), subprocess, threading)
    if module is not None
])

cdef object importing = allocate_lock()
cdef bint is_starting = False  # A thread has been started, and has yet to get the GIL.


def listen():
    """Handle each signal unless the program does."""
    try:
        if MAY_ATTACH and wl_doorbell_is_free():
            signal.signal(signal.SIGURG, _on_signal)
            wl_doorbell_install(ENCODED_PATHS, REQUEST_HEADING, RETRYING, SHARES_SIGNAL)
        if DUMP_SIGNAL is not None and signal.getsignal(DUMP_SIGNAL) == signal.SIG_DFL:
            signal.signal(DUMP_SIGNAL, print_report)
    except ValueError:  # Only the main thread can set a handler.
        pass


def _on_signal(number, frame):
    if wl_doorbell_answered() or not SHARES_SIGNAL:
        ring()
    else:
        print_report()


def ring():
    """Have a new thread answer the requests that are waiting. If none can, give only the stack."""
    global is_starting
    if not MAY_ATTACH:
        return
    if is_starting:
        wl_doorbell_write_stack()
        return
    is_starting = True
    try:
        start_new_thread(_answer_requests, ())
    except RuntimeError:  # Python is ending, or out of threads. The program must go on.
        is_starting = False
        wl_doorbell_write_stack()


def _answer_requests():
    global is_starting
    let_go(hold_still())  # With no GIL, a runaway regex starves the thread here instead.
    is_starting = False
    answer_requests(_answer)


def _answer(file, request):
    with importing:
        from wakeloop.attach.answer import write_answer
    write_answer(file, request)


def _start_child():
    global is_starting
    is_starting = False
    importing.release()


# A child that was forked during that import would inherit a module's lock, held.
register_at_fork(
    before=importing.acquire, after_in_parent=importing.release, after_in_child=_start_child
)
