# Only other Cython modules use this one, through timers.pxd.
