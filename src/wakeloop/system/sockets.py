"""Making sockets, accepting them, and asking what they have yet to deliver."""

import errno
import socket
import sys

if sys.platform == "linux":
    import fcntl
    import termios

if sys.platform == "win32":
    # What a second `connect` gives while the first is under way.
    STILL_CONNECTING: tuple[int, ...] = (errno.EALREADY, errno.WSAEINVAL)

    def allow_quick_restart(listener: socket.socket) -> None:
        """Windows always does. There SO_REUSEADDR would let a second program take the port."""

    def new_unix_socket() -> socket.socket:
        raise NotImplementedError("Windows has no Unix-domain sockets in Python: use TCP")

    def new_socket_pair() -> tuple[socket.socket, socket.socket]:
        """Over loopback TCP, where Nagle's algorithm would hold small writes back."""
        pair = socket.socketpair()
        for sock in pair:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return pair

else:
    STILL_CONNECTING = (errno.EALREADY,)

    def allow_quick_restart(listener: socket.socket) -> None:
        """Let it bind a port on which an earlier listener's connections are still closing."""
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)

    def new_unix_socket() -> socket.socket:
        return socket.socket(socket.AF_UNIX)

    new_socket_pair = socket.socketpair


def is_delivering(sock: socket.socket) -> bool:
    """Whether a reset would drop bytes. Only Linux says, and it counts the stream's end as one."""
    if sys.platform == "linux" and sock.family != socket.AF_UNIX:
        count = fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4))
        return int.from_bytes(count, sys.byteorder) > 1
    return False


def _codes(names: str) -> set[int]:
    return {getattr(errno, name) for name in names.split() if hasattr(errno, name)}


# What accept(2) raises until the process or the system has let go of something.
OUT_OF_RESOURCES = _codes("EMFILE WSAEMFILE ENFILE ENOBUFS ENOMEM")
# What it passes on from one connection that failed in the queue.
_OF_ONE_CONNECTION = _codes("""
    ECONNABORTED ECONNRESET ENOTCONN EPROTO ENOPROTOOPT
    ENETDOWN ENETUNREACH ENONET EHOSTDOWN EHOSTUNREACH
""")


def concerns_one_connection(error: OSError, listener: socket.socket) -> bool:
    """Whether `listener` can go on to its next connection, after `accept` has raised `error`."""
    if error.errno == errno.EOPNOTSUPP:  # It also means, for good, that this is no stream socket.
        return listener.type == socket.SOCK_STREAM
    return error.errno in _OF_ONE_CONNECTION
