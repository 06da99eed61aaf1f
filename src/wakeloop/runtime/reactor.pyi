# Only other Cython modules use this one, through reactor.pxd.
