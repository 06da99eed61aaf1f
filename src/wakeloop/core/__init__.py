"""The hot loop, in Cython. docs/architecture.md has a line on each module."""
