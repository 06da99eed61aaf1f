"""The folder that the command puts on `PYTHONPATH`, to reach every Python that a program starts."""
