# Only other Cython modules use this one, through read_buffer.pxd.
