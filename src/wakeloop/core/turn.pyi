from typing import final

@final
class LoopHost: ...
