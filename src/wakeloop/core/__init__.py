"""The poll model: wakers, polls and futures. It needs no executor."""
