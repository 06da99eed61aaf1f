# Only other Cython modules use this one, through backlog.pxd.
from typing import final

@final
class WriteBuffer: ...
