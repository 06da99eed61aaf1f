# Only other Cython modules use this one, through flusher.pxd.
