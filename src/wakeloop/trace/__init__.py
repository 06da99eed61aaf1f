"""Watching a run: `record()` keeps what happened, and `dump()` says what is happening now."""

from wakeloop.observe.dump import dump
from wakeloop.trace.events import Cause, Event
from wakeloop.trace.recording import Recording, record

__all__ = ["Cause", "Event", "Recording", "dump", "record"]
