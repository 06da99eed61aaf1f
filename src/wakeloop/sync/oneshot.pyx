"""A channel for a single value. A request with a reply makes one each time, so it is kept small."""

cimport cython

from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending, to_poll
from wakeloop.core.waker cimport Context, Waker, adopt_waker
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone, wl_waker_wake_by_ref

from types import GenericAlias

from wakeloop.sync.channel import ChannelClosed


cdef enum Stage:
    EMPTY
    FULL
    RECEIVED
    CLOSED  # No value came, and none will.


@cython.final
@cython.internal
@cython.freelist(32)
cdef class Slot:
    """What the two ends share. Neither holds the other, so that dropping one can close it."""

    cdef object value
    cdef Waker waker
    cdef Stage stage

    cdef bint advance(self, Stage before, Stage after, value) except -1:
        """If it is at the stage `before`, move it on and wake the receiver. Says whether it was."""
        with cython.critical_section(self):
            if self.stage != before:
                return False
            _freed_after_the_lock, waker = self.value, self.waker
            self.stage, self.value, self.waker = after, value, None
        if waker is not None:
            wl_waker_wake_by_ref(&waker.raw)
        return True

    cdef object receive(self, Waker waker):
        """The value. If there is none yet, keep `waker`, which may be None."""
        with cython.critical_section(self):
            if self.stage == EMPTY:
                _freed_after_the_lock, self.waker = self.waker, waker
                return RawPending
            if self.stage == FULL:
                value, self.value, self.stage = self.value, None, RECEIVED
                return value
        if self.stage == CLOSED:
            raise ChannelClosed("no value will come: an end of the oneshot is closed or gone")
        raise RuntimeError(
            "this oneshot's value has been received already: to tell many tasks, use an Event"
        )


@cython.final
@cython.no_gc_clear
@cython.freelist(32)
cdef class OneshotSender:
    """Sends one value. If it is closed or dropped first, the receiver gets `ChannelClosed`."""

    cdef Slot slot
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
        raise TypeError("get a OneshotSender from wakeloop.oneshot()")

    def __dealloc__(self):
        if self.slot is not None:
            self.slot.advance(EMPTY, CLOSED, None)

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def send(self, value, /):
        """Send the value, from any thread. Raises `ChannelClosed` if nobody can receive it."""
        if self.slot.advance(EMPTY, FULL, value):
            return
        if self.slot.stage == CLOSED:
            raise ChannelClosed("the value was not sent: an end of the oneshot is closed or gone")
        raise ChannelClosed("a oneshot sends only once: for more values, use channel()")

    def close(self):
        """Say that no value will come."""
        self.slot.advance(EMPTY, CLOSED, None)

    @property
    def closed(self):
        """Whether it is too late to send."""
        return self.slot.stage != EMPTY

    def __repr__(self):
        return f"<OneshotSender {'closed' if self.closed else 'open'}>"


@cython.final
@cython.no_gc_clear
@cython.trashcan(True)
cdef class OneshotReceiver(Future):
    """A future for the value. If the wait is cancelled, it can be awaited again."""

    cdef Slot slot
    cdef object __weakref__

    def __init__(self, *args, **kwargs):
        raise TypeError("get a OneshotReceiver from wakeloop.oneshot()")

    def __dealloc__(self):
        if self.slot is not None and not self.slot.advance(EMPTY, CLOSED, None):
            self.slot.advance(FULL, RECEIVED, None)

    def poll(self, Context cx not None):
        """Return `Ready(value)`, or arrange for `cx.waker` to be woken and return `PENDING`."""
        return to_poll(self.raw_poll(&cx.waker.raw, cx))

    def close(self):
        """Refuse a value that has not been sent yet. One that has can still be awaited."""
        self.slot.advance(EMPTY, CLOSED, None)

    def put_back(self, value):
        """Undo the receipt of `value`, and return whether it could."""
        return self.raw_put_back(value)

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        if self.slot.stage != EMPTY:
            return self.slot.receive(None)
        return self.slot.receive(adopt_waker(wl_waker_clone(waker)))

    cdef object raw_poll_now(self):
        return RawPending if self.slot.stage == EMPTY else self.slot.receive(None)

    cdef int raw_close(self) except -1:
        """Only this wait is given up, which is not the receiver's own `close`."""
        cdef Slot slot = self.slot
        with cython.critical_section(slot):
            _freed_after_the_lock, slot.waker = slot.waker, None
        return 0

    cdef bint raw_put_back(self, value) except -1:
        return self.slot.advance(RECEIVED, FULL, value)

    def __repr__(self):
        return "<OneshotReceiver>"


class oneshot(tuple):
    """A `(sender, receiver)` pair for one value: `sender.send(value)`, and `await receiver`."""

    def __new__(cls):
        cdef OneshotSender sender = OneshotSender.__new__(OneshotSender)
        cdef OneshotReceiver receiver = OneshotReceiver.__new__(OneshotReceiver)
        sender.slot = receiver.slot = Slot.__new__(Slot)
        return sender, receiver
