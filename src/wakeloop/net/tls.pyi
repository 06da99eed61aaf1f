from ssl import SSLObject
from typing import Never, final

from wakeloop.net.stream import Stream

@final
class TlsStream(Stream):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    @property
    def ssl_object(self) -> SSLObject: ...

def is_server_context(context: object, caller: str) -> bool: ...
