"""The two answers to a poll."""

cimport cython

from wakeloop.ffi.nesting cimport wl_enter_level, wl_leave_level

import enum
import typing
from types import GenericAlias


class Pending(enum.Enum):
    """The type of `PENDING`: not yet, and the waker will say when to ask again."""

    PENDING = enum.auto()

    @property
    def value(self):
        raise AttributeError("PENDING has no value: only Ready has one")

    def __repr__(self):
        return "PENDING"

    def __str__(self):
        return "PENDING"


cdef object pending = Pending.PENDING
PENDING = pending


@cython.final
@cython.freelist(16)
@cython.trashcan(True)
cdef class Ready:
    """A finished future's value."""

    __match_args__ = ("value",)

    def __cinit__(self, value):
        self.value = value

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def __eq__(self, other):
        if type(other) is not Ready:
            return NotImplemented
        return (self.value,) == ((<Ready>other).value,)

    def __hash__(self):
        wl_enter_level(" while hashing a Ready")
        try:
            return hash((Ready, self.value))
        finally:
            wl_leave_level()

    def __reduce__(self):
        return Ready, (self.value,)

    def __repr__(self):
        return f"Ready({self.value!r})"


T = typing.TypeVar("T")
Poll = typing.Union[Ready[T], Pending]


@cython.final
cdef class RawPending:
    pass


cdef object to_poll(outcome):
    return pending if outcome is RawPending else Ready.__new__(Ready, outcome)


cdef object from_poll(answer, culprit):
    """What a Python `poll` returned, checked. `culprit` is its future or its function."""
    if type(answer) is Ready:
        return (<Ready>answer).value
    if answer is pending:
        return RawPending
    name = getattr(culprit, "__qualname__", None) or f"{type(culprit).__qualname__}.poll"
    hint = "Ready(value) or PENDING"
    if answer is Ready:
        hint = "Ready(value), not the class"
    elif hasattr(answer, "cr_frame"):
        answer.close()
        hint += ", so write it with def, not async def"
    raise TypeError(f"{name}() returned {answer!r}: it must return {hint}")
