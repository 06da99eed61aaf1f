# Only other Cython modules use this one, through sampler.pxd.
