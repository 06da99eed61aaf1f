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
from wakeloop.core.waker cimport Context, Waker
from wakeloop.ffi.capi cimport install_traverse, steal
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_wake_by_ref
from wakeloop.ffi.recycle cimport keep_spare, take_spare
from wakeloop.sync.wait_queue cimport Place, Queued, WaitQueue, place_in, wake_all

import asyncio
import weakref
from heapq import heappop, heappush
from types import GenericAlias

from wakeloop.core.errors import check_at_least_one
from wakeloop.sync.parking import park_until_ready, require_plain_thread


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
    cdef long long received  # How many messages have come out. Each is numbered by this.
    cdef list returned  # A heap of (number, message) for those put back. They come out first.
    cdef Py_ssize_t capacity
    cdef WaitQueue messages  # Where receivers wait.
    cdef WaitQueue room  # Where senders wait.
    cdef Py_ssize_t senders  # How many senders are open.
    cdef bint closed

    def __cinit__(self, Py_ssize_t capacity):
        self.capacity, self.returned = capacity, []
        self.messages = WaitQueue(0)
        self.room = WaitQueue(capacity)

    def __dealloc__(self):
        wl_fifo_free(&self.queued)

    cdef inline Py_ssize_t count(self) except -1:
        return self.queued.count + len(self.returned)

    @cython.nonecheck(False)
    cdef inline bint put(self, End sender, message, Place place) except -1:
        """Queue the message, if there is room for the sender at `place`."""
        cdef Waker receiver = None
        cdef bint closed
        with cython.critical_section(self):
            closed = self.closed or sender.is_closed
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
    cdef inline object get(self, Place place, long long* number):
        """The oldest message, if there is one for the one at `place`. Or RawPending or Ended."""
        cdef Waker sender
        cdef bint was_last
        with cython.critical_section(self):
            if self.closed and not self.count():
                return Ended
            if not self.messages.take(place):
                return RawPending
            if self.returned:
                number[0], message = heappop(self.returned)
            else:
                self.received += 1
                number[0], message = self.received, steal(wl_fifo_pop(&self.queued))
            sender = self.room.give()
            was_last = self.closed and not self.count()
        if sender is not None:
            wl_waker_wake_by_ref(&sender.raw)
        if was_last:
            self.close()
        return message

    cdef int put_back(self, message, long long number) except -1:
        """Return a message to its place among the others, even if that overfills the channel."""
        cdef Waker receiver
        entry = (number, message)
        with cython.critical_section(self):
            heappush(self.returned, entry)
            self.room.free -= 1
            receiver = self.messages.give()
        if receiver is not None:
            wl_waker_wake_by_ref(&receiver.raw)
        return 0

    cdef int close(self) except -1:
        wakers = []
        with cython.critical_section(self):
            self.closed = True
            self.room.dismiss_all(wakers)
            # Until then they stay in line: whoever was promised a message may yet pass it on.
            if not self.count():
                self.messages.dismiss_all(wakers)
        return wake_all(wakers)

    cdef int abandon(self) except -1:
        """Close, and drop the messages, which may hold what others wait on."""
        dropped_outside = []  # A list frees a long chain of channels without deep recursion.
        with cython.critical_section(self):
            self.closed = True
            dropped_outside += self.returned
            del self.returned[:]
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
    cdef bint is_closed
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
        raise TypeError(f"get a {type(self).__name__} from wakeloop.channel()")

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    @property
    def closed(self):
        """Whether this end or the channel is closed. Messages may still be queued."""
        return self.is_closed or self.channel.closed

    def qsize(self):
        """How many messages are queued."""
        return self.channel.count()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __repr__(self):
        cdef Channel shared = self.channel
        limit = "" if shared.capacity == PY_SSIZE_T_MAX else f" of {shared.capacity}"
        state = ", closed" if self.closed else ""
        return f"<{type(self).__name__} with {shared.count()}{limit} queued{state}>"


@cython.final
cdef class Sender(End):
    """The end that messages go into. The channel closes when every sender is closed or dropped."""

    cdef Py_ssize_t sends_waiting

    def __del__(self):
        if self.channel is not None:
            self.close()

    def clone(self):
        """Another sender, which is closed by itself. The clone of a closed one is closed."""
        cdef Sender sender = Sender.__new__(Sender)
        sender.channel = self.channel
        with cython.critical_section(self.channel):
            sender.is_closed = self.is_closed
            self.channel.senders += not self.is_closed
        return sender

    def close(self):
        """Close this sender. After the last, receivers get what is queued and then the end."""
        cdef bint was_last
        wakers = []
        with cython.critical_section(self.channel):
            self.channel.senders -= not self.is_closed
            self.is_closed, was_last = True, not self.channel.senders
            if self.sends_waiting and not was_last:
                self.channel.room.list_wakers(wakers)
        self.channel.close() if was_last else wake_all(wakers)

    def send(self, message, /):
        """A future that queues the message once there is room. If cancelled, it has not."""
        cdef Send future = <Send>take_spare(&spare_send)
        if future is None:
            future = Send.__new__(Send)
        future.finished = future.was_polled = future.has_value_out = False
        future.sender = self
        future.message = message
        return future

    def try_send(self, message, /):
        """Queue the message now, or raise `ChannelFull`. Any thread may call this."""
        if not self.channel.put(self, message, None):
            raise ChannelFull(f"{self!r} has no room: to wait for some, await send()")

    def send_blocking(self, message, /):
        """Queue the message from a plain thread, which sleeps until there is room."""
        require_plain_thread("send")
        if not self.channel.put(self, message, None):
            park_until_ready(self.send(message))


@cython.final
cdef class Receiver(End):
    """The end that messages come out of, each to one task. `async for` reads until it closes.

    When it is dropped the channel closes, and the messages in it are dropped too.
    """

    cdef object weak_self

    def __cinit__(self):
        self.weak_self = weakref.ref(self)

    def __del__(self):
        if self.channel is not None:
            self.channel.abandon()

    def close(self):
        """Close the channel for everyone. Sending fails at once, and receiving once it is empty."""
        self.channel.close()

    def recv_blocking(self):
        """The next message, for a plain thread, which sleeps until there is one."""
        require_plain_thread("recv")
        cdef Future future = self.receive(False)
        message = future.raw_poll_now()
        return park_until_ready(future) if message is RawPending else message

    def recv(self):
        """A future for the next message. If it is cancelled, the message stays in the channel."""
        return self.receive(False)

    def recv_many(self, limit):
        """A future that waits for one message, and gives a list of up to `limit`."""
        return self.receive(False, check_at_least_one(limit, "recv_many()'s limit"))

    def try_recv(self):
        """The next message, or `ChannelEmpty` if there is none now. Any thread may call this."""
        cdef long long number
        message = self.channel.get(None, &number)
        if message is RawPending:
            raise ChannelEmpty(f"{self!r} has no message to spare: to wait for one, await recv()")
        if message is Ended:
            raise nothing_more()
        return message

    def __aiter__(self):
        return self

    def __anext__(self):
        return self.receive(True)

    cdef inline Future receive(self, bint iterating, Py_ssize_t limit=0):
        cdef Recv future = <Recv>take_spare(&spare_recv)
        if future is None:
            future = Recv.__new__(Recv)
        future.finished = future.was_polled = future.has_value_out = False
        future.receiver = self
        future.iterating, future.limit = iterating, limit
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
        if not sender.channel.put(sender, self.message, self.place):
            return RawPending
        if self.place is not None:
            count_wait(sender, -1)
            self.give_up_place()
        self.sender = self.message = None
        keep_spare(&spare_send, self)
        return None

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        outcome = Queued.do_poll(self, waker, cx)
        # Closing one of several senders wakes only the sends that were in line by then.
        return self.do_poll_now() if outcome is RawPending and self.sender.is_closed else outcome

    cdef Place new_place(self):
        count_wait(self.sender, 1)
        return place_in(self.sender.channel.room, self.sender.channel)

    cdef int do_close(self) except -1:
        if self.place is not None:
            count_wait(self.sender, -1)
        Queued.do_close(self)
        self.sender = self.message = None
        return 0

    def __repr__(self):
        return "Sender.send()"


cdef inline int count_wait(Sender sender, int change) except -1:
    with cython.critical_section(sender.channel):
        sender.sends_waiting += change
    return 0


@cython.final
cdef class Recv(Queued):
    cdef Receiver receiver
    cdef object received_from  # Weak, or a finished future would keep the channel open.
    cdef long long number
    cdef bint iterating
    cdef Py_ssize_t limit  # 0 unless it gives a list.
    cdef list numbers  # Those of the messages in that list.

    cdef object do_poll_now(self):
        cdef Receiver receiver = self.receiver
        message = receiver.channel.get(self.place, &self.number)
        if message is Ended:
            raise StopAsyncIteration if self.iterating else nothing_more()
        if message is not RawPending:
            if self.place is not None:
                self.give_up_place()
            if self.limit:
                message = self.take_more(receiver.channel, message)
            self.receiver, self.received_from = None, receiver.weak_self
            keep_spare(&spare_recv, self)
        return message

    cdef list take_more(self, Channel shared, first):
        cdef list messages = [first]
        self.numbers = [self.number]
        while len(messages) < self.limit:
            message = shared.get(None, &self.number)
            if message is RawPending or message is Ended:
                break
            messages.append(message)
            self.numbers.append(self.number)
        return messages

    cdef bint do_put_back(self, value) except -1:
        cdef Receiver receiver = self.received_from()
        if receiver is None:
            return False
        for message, number in zip(value, self.numbers) if self.limit else [(value, self.number)]:
            receiver.channel.put_back(message, number)
        return True

    cdef Place new_place(self):
        return place_in(self.receiver.channel.messages, self.receiver.channel)

    cdef int do_close(self) except -1:
        Queued.do_close(self)
        self.receiver = None
        return 0

    def __repr__(self):
        return "Receiver.recv_many()" if self.limit else "Receiver.recv()"


class channel(tuple):
    """A `(sender, receiver)` pair. Senders wait while `capacity` messages are queued.

    Waiters are served in the order they came. When either side is closed or dropped, senders get
    `ChannelClosed`, and so do receivers once they have had what was queued.

    It is a class so that `channel[int](8)` can name the type of the messages.
    """

    def __new__(cls, capacity=None):
        cdef Channel shared = Channel(
            PY_SSIZE_T_MAX
            if capacity is None
            else check_at_least_one(capacity, "a channel's capacity")
        )
        cdef Sender sender = Sender.__new__(Sender)
        cdef Receiver receiver = Receiver.__new__(Receiver)
        sender.channel = receiver.channel = shared
        shared.senders = 1
        return sender, receiver
