# distutils: sources = csrc/sys/flusher.c
"""When a TCP write is corked: sent with `MSG_MORE`, for flusher.c to push a moment later.

The kernel has the bytes either way, but it drops them if the process dies and the peer then sends
anything. So by default only HTTP/1 messages are corked, for which the peer waits in silence:
a response only if all the input so far has been recognised as whole requests.

Corking costs three more system calls. It pays only if the loop has Python to run while the bytes
are transmitted, so a loop that runs out of I/O pushes them itself.
"""

cimport cython

from wakeloop.core.thread_state cimport this_thread
from wakeloop.ffi.csrc cimport wl_monotonic
from wakeloop.loop.transports.raw_socket cimport Address, port_of, same_host
from wakeloop.runtime.current_thread cimport CurrentThread, IdleWork

import os


cdef extern from "sys/flusher.h" nogil:
    bint WL_CAN_CORK
    int wl_cork_flag(wl_cork* cork, int fd)
    void wl_cork_list(wl_cork* cork, int fd)
    void wl_cork_release(wl_cork* cork)
    bint wl_flusher_has_work()
    void wl_flusher_push_all()
    void wl_flusher_hold(bint hold)


cdef extern from "http_head.h":
    ctypedef enum wl_http_head:
        WL_NO_HEAD
        WL_REQUEST
        WL_INTERIM_RESPONSE
        WL_FINAL_RESPONSE
        WL_CLOSING_RESPONSE
        WL_LAST_HEAD

    enum:
        WL_NO_REQUEST_YET
        WL_OTHER_PROTOCOL

    wl_http_head wl_http_head_of(const char* data, size_t size)
    long long wl_request_bytes_to_come(long long before, const char* data, long long size)


cdef enum:
    LARGEST_CORKED_WRITE = 32 * 1024  # A larger one fills packets by itself.

# With less work than this between one write and the next, the loop would outrun the flusher.
cdef double LEAST_SECONDS_BETWEEN_WRITES = 4e-6


@cython.final
@cython.internal
cdef class PushCorked(IdleWork):
    """What one loop's corks share. The loop runs it when it finds no I/O."""

    cdef double last_write  # When this loop last wrote beside other work.
    cdef unsigned writes

    cdef bint is_waiting(self) noexcept:
        return wl_flusher_has_work()

    cdef void run(self) noexcept:
        if wl_flusher_has_work():
            wl_flusher_push_all()


cdef str setting = os.environ.get("WAKELOOP_FLUSHER", "")
if setting not in ("", "0", "1", "all"):
    raise ValueError(f"WAKELOOP_FLUSHER is {setting!r}: set it to '0' or 'all', or leave it unset")
cdef bint is_enabled = WL_CAN_CORK and setting != "0"
cdef bint corks_any_protocol = setting == "all"
cdef dict local_connections = {}  # From a cork's `both_ports` to its `ports_here`.


@cython.final
@cython.no_gc
cdef class Cork:
    """Decides which of one connection's writes are corked. Dropping a cork pushes them."""

    def __dealloc__(self):
        self.push_now()
        if self.ports_here is not None:
            self.ports_here.discard(self.port)
            if not self.ports_here and local_connections is not None:
                local_connections.pop(self.both_ports, None)

    cdef void note_write(self, const char* text, Py_ssize_t size) noexcept:
        """Look at the start of what is about to be written. TLS passes its plain text here too."""
        cdef wl_http_head head = wl_http_head_of(text, size)
        if head == WL_NO_HEAD:
            return
        self.others_at_last_message = self.others_at_this_message
        self.others_at_this_message = self.writes_by_others()
        if head == WL_LAST_HEAD or self.request_bytes_to_come == WL_OTHER_PROTOCOL:
            self.exchange, self.request_bytes_to_come = PEER_MAY_SEND, WL_OTHER_PROTOCOL
        elif head == WL_REQUEST:
            self.has_requested = True
            self.exchange = PEER_IS_WAITING if self.was_answered else PEER_MAY_SEND
        elif head == WL_INTERIM_RESPONSE:
            self.exchange = PEER_MAY_SEND
        elif head == WL_FINAL_RESPONSE:  # A refusal can overtake the request's body.
            self.exchange = PEER_MAY_SEND if self.request_bytes_to_come else PEER_IS_WAITING
        elif head == WL_CLOSING_RESPONSE:
            self.exchange = CLOSE_FOLLOWS

    cdef void note_read(self) noexcept:
        self.exchange, self.was_answered = PEER_MAY_SEND, self.has_requested

    cdef void note_plain_input(self, const char* text, Py_ssize_t size) noexcept:
        cdef long long before = self.request_bytes_to_come
        self.request_bytes_to_come = wl_request_bytes_to_come(before, text, size)

    cdef void note_handshake(self) noexcept:
        self.is_encrypted, self.request_bytes_to_come = True, WL_NO_REQUEST_YET
        self.exchange, self.was_answered, self.has_requested = PEER_MAY_SEND, False, False

    cdef int flag(self, int fd, Py_ssize_t size) except -1:
        """`MSG_MORE` if this write is to be corked, and else 0. `after_write` must follow it."""
        if self.exchange == CLOSE_FOLLOWS:  # The close would only have to push it.
            return 0
        if self.exchange == PEER_MAY_SEND and not corks_any_protocol:
            return 0
        # A lone client leaves nothing to run meanwhile, though a timer may make it seem so.
        if self.exchange == PEER_IS_WAITING:
            if self.writes_by_others() == self.others_at_last_message:
                return 0
        if size > LARGEST_CORKED_WRITE or this_thread().runtime != self.runtime:
            return 0
        # A peer in this process needs no waking, and expects the bytes in its very next turn.
        if self.ports_here is not None and len(self.ports_here) > 1:
            return 0
        return wl_cork_flag(&self.listing, fd) if self.would_pay() else 0

    cdef unsigned writes_by_others(self) noexcept:
        return (<PushCorked>(<CurrentThread>self.runtime).idle_work).writes - self.own_writes

    cdef bint would_pay(self) except -1:
        cdef CurrentThread runtime = <CurrentThread>self.runtime
        cdef bint is_first_in_turn = self.turn != runtime.turns
        self.turn = runtime.turns
        self.is_beside_work = runtime.ready_queue.has_entries() or wl_flusher_has_work()
        if not self.is_beside_work:
            return False
        if not is_first_in_turn:  # The parts of a reply can share a packet.
            return True
        cdef double since = max((<PushCorked>runtime.idle_work).last_write, runtime.meter.now)
        return wl_monotonic() - since >= LEAST_SECONDS_BETWEEN_WRITES

    cdef void after_write(self, int fd, bint is_corked) noexcept:
        cdef PushCorked shared = <PushCorked>(<CurrentThread>self.runtime).idle_work
        shared.writes += 1
        self.own_writes += 1
        if is_corked:
            wl_cork_list(&self.listing, fd)
        if self.is_beside_work:
            self.is_beside_work = False
            shared.last_write = wl_monotonic()

    cdef void push_now(self) noexcept:
        """Push, and keep the flusher off the socket until its next corked write."""
        wl_cork_release(&self.listing)


cdef Cork cork_for(CurrentThread runtime, const Address* local, const Address* peer):
    """For a TCP connection, which must keep `runtime` alive. None if it is never to be corked."""
    if not is_enabled or runtime.timers.clock.is_virtual:  # That clock would outrun the flusher.
        return None
    cdef Cork cork = Cork.__new__(Cork)
    cork.runtime, cork.request_bytes_to_come = <void*>runtime, WL_NO_REQUEST_YET
    if type(runtime.idle_work) is not PushCorked:
        runtime.idle_work = PushCorked()
    cork.others_at_this_message = cork.writes_by_others()
    cdef unsigned near = port_of(local), far = port_of(peer)
    if same_host(local, peer):
        cork.port, cork.both_ports = near, min(near, far) << 16 | max(near, far)
        cork.ports_here = local_connections.setdefault(cork.both_ports, set())
        cork.ports_here.add(cork.port)
    return cork


# For tests, which could not otherwise see a corked write before the flusher has pushed it.

def hold_flusher(bint is_held):
    wl_flusher_hold(is_held)


def has_corked_writes():
    return wl_flusher_has_work()
