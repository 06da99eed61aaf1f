"""A TCP echo server and its clients on one thread. The reactor wakes each when it can go on."""

import wakeloop as wl
from wakeloop.net import TcpListener, TcpStream


async def echo(stream: TcpStream) -> None:
    while data := await stream.read(65536):
        await stream.write_all(data)


async def ask(port: int, message: bytes) -> bytes:
    with await TcpStream.connect("127.0.0.1", port) as stream:
        await stream.write_all(message)
        return await stream.read_exact(len(message))


async def main() -> None:
    with await TcpListener.bind("127.0.0.1", 0) as listener:
        server = wl.spawn(wl.net.serve(listener, echo))
        port = listener.local_address[1]
        clients = [wl.spawn(ask(port, b"hello from client %d" % n)) for n in range(3)]
        for client in clients:
            print("echoed:", (await client).decode())
        server.cancel()


if __name__ == "__main__":
    wl.run(main())
