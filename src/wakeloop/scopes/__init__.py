"""Blocks that bound what runs inside them: a timeout, and a task group."""
