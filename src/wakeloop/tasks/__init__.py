"""Starting tasks and owning them: `spawn`, the combinators, task groups and time limits."""
