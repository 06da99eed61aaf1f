# Only other Cython modules use this one, through stock_bridge.pxd.
