"""A queue with two ends, for any number of tasks and threads at each.

A message goes in or comes out only during a poll that then returns `Ready`. Waiters are promised
a message or room, and are never handed one. That is why cancelling loses nothing.
"""

cimport cython
from cpython.object cimport PyObject, traverseproc, visitproc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF

from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Waker
from wakeloop.ffi.capi cimport install_traverse, steal
from wakeloop.ffi.csrc cimport wl_waker_wake_by_ref
from wakeloop.ffi.recycle cimport keep_spare, take_spare
from wakeloop.runtime.runtime cimport current_runtime
from wakeloop.sync.wait_queue cimport Place, Queued, WaitQueue, place_in, wake_all

import asyncio
import operator
from types import GenericAlias

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.sync.parking import park_until_ready


cdef extern from "fifo.h":
    ctypedef struct wl_fifo:
        size_t count

    void** wl_fifo_slot(const wl_fifo* fifo, size_t index)
    bint wl_fifo_reserve(wl_fifo* fifo)
    void wl_fifo_push(wl_fifo* fifo, void* item)
    void* wl_fifo_pop(wl_fifo* fifo)
    void wl_fifo_free(wl_fifo* fifo)


class ChannelClosed(Exception):
    """An end of the channel was closed or dropped, and there is nothing more to receive."""


class ChannelFull(asyncio.QueueFull):
    """`try_send` would have had to wait."""


class ChannelEmpty(asyncio.QueueEmpty):
    """`try_recv` would have had to wait."""


@cython.final
cdef class Ended:
    """What `get` returns in place of a message, when there will never be another."""


@cython.final
@cython.no_gc_clear  # A cycle through a message is broken by the receiver, as it is dropped.
cdef class Channel:
    """What the ends share. Its critical section guards it all, and runs no other code."""

    cdef wl_fifo queued  # Counted references.
    cdef Py_ssize_t capacity
    cdef WaitQueue messages  # Where receivers wait.
    cdef WaitQueue room  # Where senders wait.
    cdef bint closed

    def __cinit__(self, Py_ssize_t capacity):
        self.capacity = capacity
        self.messages = WaitQueue(0)
        self.room = WaitQueue(capacity)

    def __dealloc__(self):
        wl_fifo_free(&self.queued)

    @cython.nonecheck(False)
    cdef inline bint put(self, message, Place place) except -1:
        """Queue the message, if there is room for the sender at `place`."""
        cdef Waker receiver = None
        cdef bint closed
        with cython.critical_section(self):
            closed = self.closed
            if not closed:
                if not wl_fifo_reserve(&self.queued):
                    raise MemoryError
                if not self.room.take(place):
                    return False
                Py_INCREF(message)
                wl_fifo_push(&self.queued, <void*>message)
                receiver = self.messages.give()
        if closed:
            raise ChannelClosed("the message was not sent: an end of the channel is closed or gone")
        if receiver is not None:
            wl_waker_wake_by_ref(&receiver.raw)
        return True

    @cython.nonecheck(False)
    cdef inline object get(self, Place place):
        """The oldest message, if there is one for the one at `place`. Or RawPending or Ended."""
        cdef Waker sender
        cdef bint was_last
        with cython.critical_section(self):
            if self.closed and not self.queued.count:
                return Ended
            if not self.messages.take(place):
                return RawPending
            message = steal(wl_fifo_pop(&self.queued))
            sender = self.room.give()
            was_last = self.closed and not self.queued.count
        if sender is not None:
            wl_waker_wake_by_ref(&sender.raw)
        if was_last:
            self.close()
        return message

    cdef int close(self) except -1:
        wakers = []
        with cython.critical_section(self):
            self.closed = True
            self.room.dismiss_all(wakers)
            # Until then they stay in line: whoever was promised a message may yet pass it on.
            if not self.queued.count:
                self.messages.dismiss_all(wakers)
        return wake_all(wakers)

    cdef int abandon(self) except -1:
        """Close, and drop the messages, which may hold what others wait on."""
        dropped_outside = []  # A list frees a long chain of channels without deep recursion.
        with cython.critical_section(self):
            self.closed = True
            while self.queued.count:
                dropped_outside.append(steal(wl_fifo_pop(&self.queued)))
        return self.close()


cdef int traverse(PyObject* shared, visitproc visit, void* argument) noexcept:
    cdef wl_fifo* queued = &(<Channel>shared).queued
    cdef int stop = traverse_fields(shared, visit, argument)
    cdef size_t index
    for index in range(queued.count):
        stop = stop or visit(<PyObject*>wl_fifo_slot(queued, index)[0], argument)
    return stop


cdef traverseproc traverse_fields = install_traverse(Channel, <traverseproc>traverse)


cdef class End:
    cdef Channel channel
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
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
        return f"<{type(self).__name__} with {shared.queued.count}{limit} queued{state}>"


@cython.final
cdef class Sender(End):
    """The end that messages go into. Share it freely: the channel closes when it is dropped."""

    def __del__(self):
        if self.channel is not None:
            self.channel.close()

    def send(self, message, /):
        """A future that queues the message once there is room. If cancelled, it has not."""
        cdef Send future = <Send>take_spare(&spare_send)
        if future is None:
            future = Send.__new__(Send)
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
        if current_runtime() is not None or running_loop() is not None:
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
        if message is RawPending:
            raise ChannelEmpty(f"{self!r} has no message to spare: to wait for one, await recv()")
        if message is Ended:
            raise nothing_more()
        return message

    def __aiter__(self):
        return self

    def __anext__(self):
        return self.receive(True)

    cdef inline Future receive(self, bint iterating):
        cdef Recv future = <Recv>take_spare(&spare_recv)
        if future is None:
            future = Recv.__new__(Recv)
        future.finished = False
        future.receiver = self
        future.iterating = iterating
        return future


cdef object nothing_more():
    return ChannelClosed("there are no more messages: an end of the channel is closed or gone")


# A future holds its end until it finishes, and so keeps the channel open. A spare holds nothing.
cdef PyObject* spare_send = NULL
cdef PyObject* spare_recv = NULL


@cython.final
@cython.trashcan(True)
cdef class Send(Queued):
    cdef Sender sender
    cdef object message

    cdef object do_poll_now(self):
        cdef Sender sender = self.sender
        if not sender.channel.put(self.message, self.place):
            return RawPending
        self.place = self.sender = self.message = None
        keep_spare(&spare_send, self)
        return None

    cdef Place new_place(self):
        return place_in(self.sender.channel.room, self.sender.channel)

    cdef int do_close(self) except -1:
        Queued.do_close(self)
        self.sender = self.message = None
        return 0

    def __repr__(self):
        return "Sender.send()"


@cython.final
cdef class Recv(Queued):
    cdef Receiver receiver
    cdef bint iterating

    cdef object do_poll_now(self):
        cdef Receiver receiver = self.receiver
        message = receiver.channel.get(self.place)
        if message is Ended:
            raise StopAsyncIteration if self.iterating else nothing_more()
        if message is not RawPending:
            self.place = self.receiver = None
            keep_spare(&spare_recv, self)
        return message

    cdef Place new_place(self):
        return place_in(self.receiver.channel.messages, self.receiver.channel)

    cdef int do_close(self) except -1:
        Queued.do_close(self)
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
