"""Channels and locks. They need only a waker, so they work between threads and on any loop."""
