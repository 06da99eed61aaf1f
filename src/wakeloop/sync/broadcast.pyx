"""`broadcast`: each message goes to every subscriber, and the sender never waits.

The log's critical section guards it and its subscribers' places. No other code runs in there, so
a signal handler or a finalizer never finds a change half made.
"""

cimport cython

from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context, adopt_waker
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone
from wakeloop.sync.wait_queue cimport Queued, WaitQueue, place_in, wake_all

from heapq import heappop, heappush
from types import GenericAlias

from wakeloop.core.errors import check_at_least_one
from wakeloop.sync.channel import ChannelClosed, ChannelEmpty
from wakeloop.sync.parking import park_until_ready, require_plain_thread


class Lagged(Exception):
    """A subscriber fell behind by `missed` messages. It goes on from the oldest that is kept."""

    def __init__(self, missed):
        super().__init__(missed)
        self.missed = missed

    def __str__(self):
        return f"this subscriber fell behind, and missed {self.missed} of the messages"


@cython.final
cdef class Log:
    """What the sender and the subscribers share."""

    cdef list ring  # The newest `capacity` messages. It grows to that size as they come.
    cdef Py_ssize_t capacity
    cdef long long sent
    cdef Py_ssize_t subscribers
    cdef bint closed
    cdef WaitQueue waiting

    def __cinit__(self, Py_ssize_t capacity):
        self.ring, self.capacity, self.waiting = [], capacity, WaitQueue()

    cdef object newest(self):
        with cython.critical_section(self):
            return self.ring[(self.sent - 1) % self.capacity]

    cdef int wake_subscribers(self) except -1:
        wakers = []
        with cython.critical_section(self):
            self.waiting.dismiss_all(wakers)
            self.waiting.is_open = False
        return wake_all(wakers)


cdef class broadcast:
    """A channel to all who subscribe. It keeps the newest `capacity` messages for the slow ones.

    Any thread may send. Dropping it closes it.
    """

    cdef Log log
    cdef object __weakref__

    def __init__(self, capacity):
        if self.log is not None:
            raise RuntimeError("this broadcast already has a capacity: make a new one")
        self.log = Log(check_at_least_one(capacity, "a broadcast's capacity"))

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def subscribe(self):
        """A receiver of what is sent from now on."""
        cdef BroadcastReceiver receiver = BroadcastReceiver.__new__(BroadcastReceiver)
        receiver.returned = []
        with cython.critical_section(self.log):
            receiver.next, receiver.log = self.log.sent, self.log
            self.log.subscribers += 1
        return receiver

    def receiver_count(self):
        """How many subscribers there are. One stops counting when it is dropped."""
        return self.log.subscribers

    def send(self, message, /):
        """Give the message to every subscriber. It never waits."""
        cdef Log log = self.log
        cdef bint closed
        with cython.critical_section(log):
            closed = log.closed
            if not closed:
                if log.sent < log.capacity:
                    log.ring.append(message)
                else:
                    _dropped_outside = log.ring[log.sent % log.capacity]
                    log.ring[log.sent % log.capacity] = message
                log.sent += 1
        if closed:
            raise ChannelClosed("the message was not sent: the broadcast is closed")
        log.wake_subscribers()

    def close(self):
        """Each subscriber gets what is left for it, and then `ChannelClosed`."""
        with cython.critical_section(self.log):
            self.log.closed = True
        self.log.wake_subscribers()

    @property
    def closed(self):
        return self.log.closed

    @property
    def _newest(self):
        return self.log.newest()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __del__(self):
        if self.log is not None:
            self.close()


cdef enum Purpose:
    RECEIVE
    ITERATE
    WATCH  # Skip to the newest message.


@cython.final
cdef class BroadcastReceiver:
    """One subscriber's place among the messages. `async for` reads until the end."""

    cdef Log log
    cdef long long next
    cdef list returned  # A heap of (number, message) for those put back, which the log may lose.
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
        raise TypeError("get a BroadcastReceiver from a broadcast's subscribe()")

    def __del__(self):
        if self.log is not None:
            with cython.critical_section(self.log):
                self.log.subscribers -= 1

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def recv(self):
        """A future for the next message, or `Lagged`. If it is cancelled, the message stays."""
        return next_message(self, RECEIVE)

    def try_recv(self):
        """The next message, or `ChannelEmpty` if there is none now."""
        cdef long long number
        message = self.take(RECEIVE, &number)
        if message is RawPending:
            raise ChannelEmpty("there is no new message: to wait for one, await recv()")
        return message

    def recv_blocking(self):
        """The next message, for a plain thread, which sleeps until there is one."""
        require_plain_thread("recv")
        cdef Future future = next_message(self, RECEIVE)
        message = future.raw_poll_now()
        return park_until_ready(future) if message is RawPending else message

    def __aiter__(self):
        return self

    def __anext__(self):
        return next_message(self, ITERATE)

    cdef object take(self, Purpose purpose, long long* number):
        """The next message, whose number goes in `number`, or RawPending."""
        cdef Log log = self.log
        cdef long long missed
        with cython.critical_section(log):
            if self.returned:
                number[0], message = heappop(self.returned)
                return message
            missed = max(log.sent - self.next - log.capacity, 0)
            self.next += missed
            if self.next < log.sent and (purpose == WATCH or not missed):
                number[0] = self.next
                self.next += 1
                return log.ring[number[0] % log.capacity]
            if not missed and not log.closed:
                return RawPending
        if missed:
            raise Lagged(missed)
        if purpose == ITERATE:
            raise StopAsyncIteration
        raise ChannelClosed("there are no more messages: the sender is closed or gone")


@cython.final
cdef class NextMessage(Queued):
    cdef BroadcastReceiver receiver
    cdef Purpose purpose
    cdef long long number

    cdef object do_poll_now(self):
        return self.receiver.take(self.purpose, &self.number)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef Log log = self.receiver.log
        outcome = self.do_poll_now()
        if outcome is RawPending:
            if self.place is None:
                self.place = place_in(log.waiting, log)
            self.place.leave()
            self.place.wait(adopt_waker(wl_waker_clone(waker)))
            outcome = self.do_poll_now()  # A message that came before the wait woke nobody.
        if outcome is not RawPending:
            self.give_up_place()
        return outcome

    cdef bint do_put_back(self, message) except -1:
        cdef BroadcastReceiver receiver = self.receiver
        with cython.critical_section(receiver.log):
            if self.purpose != WATCH:
                heappush(receiver.returned, (self.number, message))
            elif receiver.next == self.number + 1:  # Otherwise a newer value has been seen.
                receiver.next = self.number
        receiver.log.wake_subscribers()
        return True

    def __repr__(self):
        return "WatchReceiver.changed()" if self.purpose == WATCH else "BroadcastReceiver.recv()"


cdef NextMessage next_message(BroadcastReceiver receiver, Purpose purpose):
    cdef NextMessage future = NextMessage.__new__(NextMessage)
    future.receiver, future.purpose = receiver, purpose
    return future


cdef class WatchReceiver:
    """A subscriber of a `watch`."""

    cdef BroadcastReceiver changes
    cdef object __weakref__

    def __init__(self, BroadcastReceiver changes not None):
        self.changes = changes

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    @property
    def value(self):
        """The newest value. Reading it does not make it seen."""
        return self.changes.log.newest()

    def changed(self):
        """A future for the newest value that is unseen. Cancelling it leaves that unseen."""
        if self.changes is None:
            raise TypeError("get a WatchReceiver from a watch's subscribe()")
        return next_message(self.changes, WATCH)
