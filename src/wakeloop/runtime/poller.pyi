# Only other Cython modules use this one, through poller.pxd.
