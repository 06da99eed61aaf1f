"""A channel for a single value.

It is Cython for one reason: the receiver must tell a wait that was given up from its own `close`.
"""

cimport cython

from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending, to_poll
from wakeloop.core.waker cimport Context
from wakeloop.ffi.csrc cimport wl_waker

from types import GenericAlias

from wakeloop.sync.channel import ChannelClosed, channel


@cython.final
cdef class OneshotSender:
    """Sends one value. If it is closed or dropped first, the receiver gets `ChannelClosed`."""

    cdef object sender
    cdef bint used
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
        raise TypeError("get a OneshotSender from wakeloop.oneshot()")

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def send(self, value, /):
        """Send the value, from any thread. Raises `ChannelClosed` if nobody can receive it."""
        cdef bint used
        with cython.critical_section(self):
            used, self.used = self.used, True
        if used:
            raise ChannelClosed("a oneshot sends only once: for more values, use channel()")
        self.sender.try_send(value)
        self.sender.close()

    def close(self):
        """Say that no value will come."""
        self.sender.close()

    @property
    def closed(self):
        """Whether it is too late to send."""
        return self.sender.closed

    def __repr__(self):
        return f"<OneshotSender {'closed' if self.closed else 'open'}>"


@cython.final
cdef class OneshotReceiver(Future):
    """A future for the value. If the wait is cancelled, it can be awaited again."""

    cdef object receiver
    cdef Future wait  # None between waits.
    cdef bint received
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
        raise TypeError("get a OneshotReceiver from wakeloop.oneshot()")

    def poll(self, Context cx not None):
        """Return `Ready(value)`, or arrange for `cx.waker` to be woken and return `PENDING`."""
        return to_poll(self.raw_poll(&cx.waker.raw, cx))

    def close(self):
        """Refuse a value that has not been sent yet. One that has can still be awaited."""
        self.receiver.close()

    def put_back(self, value):
        """Undo the receipt of `value`, and return whether it could."""
        return self.raw_put_back(value)

    cdef Future current_wait(self):
        if self.received:
            raise RuntimeError(
                "this oneshot's value has been received already: to tell many tasks, use an Event"
            )
        with cython.critical_section(self):
            if self.wait is None:
                self.wait = self.new_wait()
            return self.wait

    cdef Future new_wait(self):
        """This takes no lock, so the caller's critical section cannot lapse."""
        return self.receiver.recv()

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        return self.note(self.current_wait().raw_poll(waker, cx))

    cdef object raw_poll_now(self):
        return self.note(self.current_wait().raw_poll_now())

    cdef object note(self, outcome):
        if outcome is not RawPending:
            self.received = True
        return outcome

    cdef int raw_close(self) except -1:
        with cython.critical_section(self):
            wait, self.wait = self.wait, None
        return 0 if wait is None else wait.raw_close()

    cdef bint raw_put_back(self, value) except -1:
        with cython.critical_section(self):
            if not self.received:
                return False
            wait, self.wait, self.received = self.wait, None, False
        return wait is not None and wait.raw_put_back(value)

    def __repr__(self):
        return "<OneshotReceiver>"


class oneshot(tuple):
    """A `(sender, receiver)` pair for one value: `sender.send(value)`, and `await receiver`."""

    def __new__(cls):
        cdef OneshotSender sender = OneshotSender.__new__(OneshotSender)
        cdef OneshotReceiver receiver = OneshotReceiver.__new__(OneshotReceiver)
        sender.sender, receiver.receiver = channel(1)
        return sender, receiver
