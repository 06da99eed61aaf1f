"""Waiting for several things at once."""

from wakeloop.combinators.join import join

__all__ = ["join"]
