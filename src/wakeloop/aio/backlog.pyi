# Only other Cython modules use this one, through backlog.pxd.
