from ssl import SSLContext
from typing import Any

from _typeshed import ReadableBuffer
from typing_extensions import disjoint_base

from wakeloop.core.future import Future
from wakeloop.net.socket import Socket
from wakeloop.net.tls import TlsStream

@disjoint_base
class Stream(Socket):
    def read(self, size: int) -> Future[bytes]: ...
    def read_exact(self, size: int) -> Future[bytes]: ...
    def read_until(self, separator: ReadableBuffer, limit: int = 65536) -> Future[bytes]: ...
    def start_tls(
        self,
        context: SSLContext,
        server_hostname: str | None = None,
        *,
        handshake_timeout: float | None = 60,
    ) -> Future[TlsStream]: ...
    def write_all(self, data: ReadableBuffer) -> Future[None]: ...
    def shutdown(self) -> Future[None]: ...
    @property
    def peer_address(self) -> Any: ...
