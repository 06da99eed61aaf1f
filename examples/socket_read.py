"""One future, polled by hand. There is no executor here: this script plays that part."""

import wakeloop as wl


class Socket:
    """A pretend socket. It holds the bytes that have arrived, and the waker of whoever waits."""

    def __init__(self) -> None:
        self.data = b""
        self.waker: wl.Waker | None = None

    def arrive(self, data: bytes) -> None:
        self.data += data
        waker, self.waker = self.waker, None
        if waker is not None:
            waker.wake()


class SocketRead(wl.Future[bytes]):
    def __init__(self, socket: Socket) -> None:
        self.socket = socket

    def poll(self, cx: wl.Context) -> wl.Poll[bytes]:
        if self.socket.data:
            data, self.socket.data = self.socket.data, b""
            return wl.Ready(data)
        # PENDING is a promise to wake the caller later, so leave its waker where the data will be.
        self.socket.waker = cx.waker
        return wl.PENDING


def main() -> None:
    socket = Socket()
    read = SocketRead(socket)
    cx = wl.Context(wl.Waker.from_fn(lambda: print("the waker is called")))

    print("first poll:", read.poll(cx))
    print("the data arrives")
    socket.arrive(b"hello")
    print("second poll:", read.poll(cx))


if __name__ == "__main__":
    main()
