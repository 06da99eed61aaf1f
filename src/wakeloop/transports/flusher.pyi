from typing import final

@final
class Cork: ...
