# Only other Cython modules use this one, through waiting.pxd.
