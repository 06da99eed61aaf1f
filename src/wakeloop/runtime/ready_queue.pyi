# Only other Cython modules use this one, through scheduler.pxd.
