# Only other Cython modules use this one, through turn.pxd.
