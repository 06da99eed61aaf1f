"""A queue with two ends, for any number of tasks and threads at each.

A message goes in or comes out only during a poll that then returns `Ready`. Waiters are promised
a message or room, and are never handed one. That is why cancelling loses nothing.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from wakeloop.core.capi cimport FREE_THREADED, Py_REFCNT
from wakeloop.core.csrc cimport wl_waker_wake_by_ref
from wakeloop.core.future cimport Future
from wakeloop.core.host cimport current_host
from wakeloop.core.poll cimport NotReady
from wakeloop.core.waker cimport Waker
from wakeloop.sync.wait_queue cimport Place, Queued, WaitQueue, place_in, wake_all

import asyncio
import operator
from types import GenericAlias

from wakeloop.core.asyncio_private import running_loop
from wakeloop.sync.parking import park_until_ready


class ChannelClosed(Exception):
    """An end of the channel was closed or dropped, and there is nothing more to receive."""


class ChannelFull(asyncio.QueueFull):
    """`try_send` would have had to wait."""


class ChannelEmpty(asyncio.QueueEmpty):
    """`try_recv` would have had to wait."""


cdef enum:
    SMALLEST_RING = 2
    LARGEST_IDLE_RING = 1024


@cython.final
cdef class Ended:
    """What `get` returns in place of a message, when there will never be another."""


@cython.final
cdef class Channel:
    """What the ends share. Its critical section guards it all, and runs no other code."""

    def __cinit__(self, Py_ssize_t capacity):
        self.ring = [None] * SMALLEST_RING
        self.capacity = capacity
        self.messages = WaitQueue(0)
        self.room = WaitQueue(capacity)

    @cython.wraparound(False)
    cdef bint put(self, message, Place place) except -1:
        """Queue the message, if there is room for the sender at `place`."""
        cdef Waker receiver = None
        cdef bint closed
        with cython.critical_section(self):
            closed = self.closed
            if not closed:
                if self.count == len(self.ring) and self.count < self.capacity:
                    self.grow()
                if not self.room.take(place):
                    return False
                self.ring[(self.head + self.count) & (len(self.ring) - 1)] = message
                self.count += 1
                receiver = self.messages.give()
        if closed:
            raise ChannelClosed("the message was not sent: an end of the channel is closed or gone")
        if receiver is not None:
            wl_waker_wake_by_ref(&receiver.raw)
        return True

    @cython.wraparound(False)
    cdef object get(self, Place place):
        """The oldest message, if there is one for the receiver at `place`, or NotReady or Ended."""
        cdef Waker sender
        cdef bint was_last
        with cython.critical_section(self):
            if self.closed and not self.count:
                return Ended
            if not self.messages.take(place):
                return NotReady
            message, self.ring[self.head] = self.ring[self.head], None
            self.head = (self.head + 1) & (len(self.ring) - 1)
            self.count -= 1
            if not self.count and len(self.ring) > LARGEST_IDLE_RING:
                del self.ring[LARGEST_IDLE_RING:]
                self.head = 0
            sender = self.room.give()
            was_last = self.closed and not self.count
        if sender is not None:
            wl_waker_wake_by_ref(&sender.raw)
        if was_last:
            self.close()
        return message

    cdef int grow(self) except -1:
        # In place, because making a new list could start a collection.
        cdef Py_ssize_t index
        cdef Py_ssize_t size = len(self.ring)
        self.ring *= 2
        for index in range(size):
            self.ring[index if index < self.head else size + index] = None
        return 0

    cdef int close(self) except -1:
        wakers = []
        with cython.critical_section(self):
            self.closed = True
            self.room.dismiss_all(wakers)
            # Until then they stay in line: whoever was promised a message may yet pass it on.
            if not self.count:
                self.messages.dismiss_all(wakers)
        return wake_all(wakers)

    cdef int abandon(self) except -1:
        """Close, and drop the messages, which may hold what others wait on."""
        empty = [None] * SMALLEST_RING
        with cython.critical_section(self):
            _dropped_outside, self.ring = self.ring, empty
            self.head = self.count = 0
            self.closed = True
        return self.close()


cdef class End:
    def __init__(self):
        raise TypeError(f"get a {type(self).__name__} from wakeloop.channel()")

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def close(self):
        """Close the channel for everyone. Sending fails at once, and receiving once it is empty."""
        self.channel.close()

    @property
    def closed(self):
        """Whether either end is closed or gone. Messages may still be queued."""
        return self.channel.closed

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()

    def __repr__(self):
        cdef Channel shared = self.channel
        limit = "" if shared.capacity == PY_SSIZE_T_MAX else f" of {shared.capacity}"
        state = ", closed" if shared.closed else ""
        return f"<{type(self).__name__} with {shared.count}{limit} queued{state}>"


@cython.final
cdef class Sender(End):
    """The end that messages go into. Share it freely: the channel closes when it is dropped."""

    def __del__(self):
        if self.channel is not None:
            self.channel.close()

    def send(self, message, /):
        """A future that queues the message once there is room. If cancelled, it has not."""
        global spare_send
        cdef Send future
        if FREE_THREADED or spare_send is None or Py_REFCNT(spare_send) > 1:
            future = Send.__new__(Send)
        else:
            future, spare_send = spare_send, None
            future.finished = False
        future.sender = self
        future.message = message
        return future

    def try_send(self, message, /):
        """Queue the message now, or raise `ChannelFull`. Any thread may call this."""
        if not self.channel.put(message, None):
            raise ChannelFull(f"{self!r} has no room: to wait for some, await send()")

    def send_blocking(self, message, /):
        """Queue the message from a plain thread, which sleeps until there is room."""
        if current_host() is not None or running_loop() is not None:
            raise RuntimeError(
                "send_blocking() would block the executor or event loop that this thread runs: "
                "await send() here, or call try_send()"
            )
        if not self.channel.put(message, None):
            park_until_ready(self.send(message))


@cython.final
cdef class Receiver(End):
    """The end that messages come out of, each to one task. `async for` reads until it closes.

    When it is dropped the channel closes, and the messages in it are dropped too.
    """

    def __del__(self):
        if self.channel is not None:
            self.channel.abandon()

    def recv(self):
        """A future for the next message. If it is cancelled, the message stays in the channel."""
        return self.receive(False)

    def try_recv(self):
        """The next message, or `ChannelEmpty` if there is none now. Any thread may call this."""
        message = self.channel.get(None)
        if message is NotReady:
            raise ChannelEmpty(f"{self!r} has no message to spare: to wait for one, await recv()")
        if message is Ended:
            raise nothing_more()
        return message

    def __aiter__(self):
        return self

    def __anext__(self):
        return self.receive(True)

    cdef Future receive(self, bint iterating):
        global spare_recv
        cdef Recv future
        if FREE_THREADED or spare_recv is None or Py_REFCNT(spare_recv) > 1:
            future = Recv.__new__(Recv)
        else:
            future, spare_recv = spare_recv, None
            future.finished = False
        future.receiver = self
        future.iterating = iterating
        return future


cdef object nothing_more():
    return ChannelClosed("there are no more messages: an end of the channel is closed or gone")


# A future holds its end until it finishes, and so keeps the channel open. After that it holds
# nothing, and is left here to be used again if nobody else has it, which saves an allocation.
cdef Send spare_send = None
cdef Recv spare_recv = None


@cython.final
@cython.trashcan(True)
cdef class Send(Queued):
    cdef Sender sender
    cdef object message

    cdef object shortcut(self):
        global spare_send
        cdef Sender sender = self.sender
        if not sender.channel.put(self.message, self.place):
            return NotReady
        self.finished = True
        self.place = self.sender = self.message = None
        if not FREE_THREADED:
            spare_send = self
        return None

    cdef Place new_place(self):
        return place_in(self.sender.channel.room, self.sender.channel)

    cdef int release(self) except -1:
        Queued.release(self)
        self.sender = self.message = None
        return 0

    def __repr__(self):
        return "Sender.send()"


@cython.final
cdef class Recv(Queued):
    cdef Receiver receiver
    cdef bint iterating

    cdef object shortcut(self):
        global spare_recv
        cdef Receiver receiver = self.receiver
        message = receiver.channel.get(self.place)
        if message is Ended:
            raise StopAsyncIteration if self.iterating else nothing_more()
        if message is not NotReady:
            self.finished = True
            self.place = self.receiver = None
            if not FREE_THREADED:
                spare_recv = self
        return message

    cdef Place new_place(self):
        return place_in(self.receiver.channel.messages, self.receiver.channel)

    cdef int release(self) except -1:
        Queued.release(self)
        self.receiver = None
        return 0

    def __repr__(self):
        return "Receiver.recv()"


def channel(capacity=None):
    """A `(sender, receiver)` pair. Senders wait while `capacity` messages are queued.

    Waiters are served in the order they came. When either end is closed or dropped, senders get
    `ChannelClosed`, and so do receivers once they have had what was queued.
    """
    if capacity is None:
        capacity = PY_SSIZE_T_MAX
    elif not hasattr(capacity, "__index__"):
        raise TypeError(f"a channel's capacity is a whole number or None, not {capacity!r}")
    elif operator.index(capacity) < 1:
        raise ValueError(
            f"a channel's capacity must be at least 1, not {capacity}: for no limit, pass None"
        )
    cdef Sender sender = Sender.__new__(Sender)
    cdef Receiver receiver = Receiver.__new__(Receiver)
    sender.channel = receiver.channel = Channel(min(operator.index(capacity), PY_SSIZE_T_MAX))
    return sender, receiver
