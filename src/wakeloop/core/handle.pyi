# Only other Cython modules use this one, through handle.pxd.
