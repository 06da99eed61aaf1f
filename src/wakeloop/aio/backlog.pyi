# Only other Cython modules use this one, through backlog.pxd.
from typing import final

__pyx_capi__: dict[str, object]

@final
class Backlog: ...
