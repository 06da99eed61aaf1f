# Only other Cython modules use this one, through task_host.pxd.
