# Only other Cython modules use this one, through connection.pxd.
