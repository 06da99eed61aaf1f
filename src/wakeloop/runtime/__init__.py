"""The executor: a ready queue, timers, a reactor and raw tasks. It needs no event loop."""
