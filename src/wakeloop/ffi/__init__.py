"""The foreign function interface: declarations of CPython, the system and `csrc/`."""
