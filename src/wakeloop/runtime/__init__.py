"""The scheduler: a ready queue, tasks, timers, a reactor and the run loop."""
