"""The two buffers of a stream, and moving bytes through them without ever waiting.

A plain stream is one layer, over its socket. TLS is a layer over another, and replaces `fill` and
`transmit`. The bottom layer's critical section guards the whole stack, and its socket is the one
to wait on.

Unsent bytes drain by themselves: first as the turn ends, and then whenever the reactor finds room.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.errno cimport EPIPE
from libc.string cimport memcpy

from wakeloop.core.thread_state cimport fork_count, this_thread
from wakeloop.core.waker cimport Waker, function_waker
from wakeloop.ffi.socket_calls cimport LARGEST_READ, last_os_error, receive, send, would_block
from wakeloop.loop.transports.raw_socket cimport read_buffer
from wakeloop.net.socket cimport Socket
from wakeloop.runtime.reactor cimport WRITE, Registration, Waiter
from wakeloop.runtime.runtime cimport Runtime, report

import copy


cdef extern from "sys/memory.h":
    void* wl_find_bytes(const void* haystack, size_t size, const void* needle, size_t length)


cdef enum:
    LEAST_ROOM = 256
    MOST_READS_AT_CLOSE = 32  # More than a socket holds, with Linux's usual limits.


@cython.final
@cython.no_gc
cdef class Buffer:
    """A queue of bytes. Its owner's lock guards it."""

    def __dealloc__(self):
        PyMem_Free(self.memory)

    cdef int append(self, const char* data, Py_ssize_t count) except -1:
        if count > self.room:
            self.grow(count + max(self.size, <Py_ssize_t>LEAST_ROOM))
        if count:
            memcpy(self.start + self.size, data, count)
            self.size += count
            self.room -= count
        return 0

    cdef int append_bytes(self, bytes data) except -1:
        """An empty buffer adopts `data`, with no copy."""
        if self.size or not data:
            return self.append(PyBytes_AS_STRING(data), len(data))
        self.adopted, self.start = data, PyBytes_AS_STRING(data)
        self.size = self.capacity = len(data)
        return 0

    cdef long long offset(self) except -1:
        """Where the first byte stood among all that have been appended."""
        return self.returned[-1][0] if self.returned else self.next_new

    cdef int put_back(self, long long offset, bytes data) except -1:
        """Keep bytes that were taken at `offset`. Many may come back at once, in any order."""
        run, first = (offset, data), []  # Making these can run a finalizer, which may come here.
        if self.put_backs is None:
            self.put_backs = first
        self.put_backs.append(run)
        return 0

    cdef int restore(self) except -1:
        """Return the bytes that were put back to the front, in the order in which they came."""
        cdef list runs = self.put_backs
        cdef Py_ssize_t count
        if runs is None:
            return 0
        self.put_backs, self.returned = None, self.returned or []
        newest = max(runs)[0]
        while self.returned and self.offset() < newest:
            runs.append((self.offset(), self.take(self.returned[-1][1])))
        for offset, data in sorted(runs, reverse=True):
            count = len(data)
            if not self.memory or self.start - self.memory < count:
                self.move(count + self.size, 0)
            self.start, self.size, self.searched = self.start - count, self.size + count, 0
            memcpy(self.start, PyBytes_AS_STRING(data), count)
            self.returned.append((offset, count))
        return 0

    cdef bytes take(self, Py_ssize_t count):
        """Remove and return the first `count` bytes, or all if there are fewer."""
        count = min(count, self.size)
        if self.adopted is not None and count == self.capacity:
            taken = self.adopted
        else:
            taken = PyBytes_FromStringAndSize(self.start, count)
        self.drop(count)
        return taken

    cdef int drop(self, Py_ssize_t count) except -1:
        cdef Py_ssize_t new = min(count, self.size)
        while new and self.returned:
            offset, size = self.returned.pop()
            if size > new:
                self.returned.append((offset + new, size - new))
            new = max(new - size, 0)
        self.next_new += new
        if count >= self.size:
            PyMem_Free(self.memory)
            self.adopted, self.memory, self.start = None, NULL, NULL
            self.size = self.room = self.searched = 0
            return 0
        self.start += count
        self.size -= count
        self.searched = max(self.searched - count, 0)
        if self.capacity > 4 * max(self.size, <Py_ssize_t>LARGEST_READ):
            try:
                self.move(0, 0)  # What is left of a huge message must not keep all its memory.
            except MemoryError:  # Raising would lose the bytes that are being taken.
                pass
        return 0

    cdef bint search(self, bytes separator) except -1:
        """Move `searched` on, and say whether `separator` is there. No byte is searched twice."""
        cdef Py_ssize_t length = len(separator)
        cdef char* found
        if separator is not self.separator and separator != self.separator:
            self.separator, self.searched = separator, 0
        if self.size < length:
            return False
        found = <char*>wl_find_bytes(
            self.start + self.searched, self.size - self.searched, <char*>separator, length
        )
        self.searched = found - self.start if found else self.size - length + 1
        return found != NULL

    cdef int grow(self, Py_ssize_t room) except -1:
        """Have this much room after the bytes. A large block grows with no copy."""
        if not self.memory or self.start - self.memory > self.size:
            return self.move(0, room)
        cdef Py_ssize_t front = self.start - self.memory
        cdef char* memory = <char*>PyMem_Realloc(self.memory, front + self.size + room)
        if not memory:
            raise MemoryError
        self.memory, self.start = memory, memory + front
        self.capacity, self.room = front + self.size + room, room
        return 0

    cdef int move(self, Py_ssize_t front, Py_ssize_t room) except -1:
        """Copy the bytes to new memory, with this much space before them and after them."""
        cdef char* memory = <char*>PyMem_Malloc(front + self.size + room)
        if not memory:
            raise MemoryError
        if self.size:
            memcpy(memory + front, self.start, self.size)
        PyMem_Free(self.memory)
        self.adopted, self.memory, self.start = None, memory, memory + front
        self.capacity, self.room = front + self.size + room, room
        return 0


cdef class Layer(Socket):
    def __cinit__(self):
        self.unread, self.unsent = Buffer.__new__(Buffer), Buffer.__new__(Buffer)
        self.forks, self.peer_mark = fork_count(), object()

    def __del__(self):
        self.deregister()
        if self.owes_bytes() and self.forks == fork_count():
            report(
                f"a {type(self).__name__} was dropped with bytes unsent: await flush() first, or "
                "use `async with`",
                bottom_of(self).failure,
            )

    cdef Py_ssize_t fill(self, Py_ssize_t most, bint may_wait) except -1:
        """Add to `unread`. Returns how many bytes, which is 0 at the end, or WAIT_TO_READ.

        `most` is a hint. With `may_wait`, the caller is content to ask the reactor first.
        """
        if may_wait and self.looks_empty():
            return WAIT_TO_READ
        cdef char* space = read_buffer()
        most = min(most, <Py_ssize_t>LARGEST_READ)
        cdef Py_ssize_t count = receive(self.fd, space, most)
        if count < 0 and not would_block():
            raise self.keep_failure(last_os_error())
        # The kernel gives a socket's error only once, and a reset would then read as the end.
        if count == 0 and self.failure is not None and self.failure.errno != EPIPE:
            raise copy.copy(self.failure)
        self.note_read(count and count < most)
        if count < 0:
            return WAIT_TO_READ
        if self.unread.size:
            self.unread.append(space, count)
        else:
            self.unread.append_bytes(PyBytes_FromStringAndSize(space, count))
        return count

    cdef Py_ssize_t transmit(self, const char* data, Py_ssize_t size) except -1:
        """Pass on the start of `data`. Returns how many bytes, or what to wait for."""
        cdef Py_ssize_t count = send(self.fd, data, size, 0)
        if count < 0 and not would_block():
            raise self.keep_failure(last_os_error())
        self.has_written = True
        return WAIT_TO_WRITE if count < 0 else count

    cdef Py_ssize_t send_unsent(self) except -1:
        cdef Py_ssize_t count, share = SHARE
        while True:
            if self.beneath is not None and (count := self.beneath.push()) != DONE:
                return count
            if not self.unsent.size:
                return DONE
            if not share:
                return PAUSED
            count = self.transmit(self.unsent.start, min(self.unsent.size, share))
            if count < 0:
                return count
            self.unsent.drop(count)
            share -= count

    cdef Py_ssize_t push(self) except -1:
        """Send what the kernel will take. Returns DONE, FAILED, PAUSED, or what to wait for."""
        cdef Layer bottom = bottom_of(self)
        cdef Py_ssize_t state = DONE, before = self.backlog()
        if before and bottom.failure is None:
            try:
                bottom.check_open()
                state = self.send_unsent()
            except OSError as error:
                self.keep_failure(error)
            if bottom.failure is not None or self.backlog() < before:
                bottom.announce(WRITE)
        if bottom.failure is not None:
            bottom.has_dropped_unsent |= self.backlog() > 0
            self.unsent.drop(self.unsent.size)
            return FAILED
        if self.has_taken_bytes and not self.backlog():
            self.has_taken_bytes = False
        return state

    cdef bint discard_input(self) except -1:
        """Empty the socket, and say whether the peer has been sending and has not ended."""
        cdef Py_ssize_t count, reads
        for reads in range(MOST_READS_AT_CLOSE):
            count = receive(self.fd, read_buffer(), LARGEST_READ)
            if count <= 0:
                return reads > 0 and count < 0 and would_block()
        return True

    cdef object blame_peer(self, error):
        error._peer_mark = bottom_of(self).peer_mark
        return error

    def _blames_peer(self, error):
        """Whether this stream has raised this error because of what its peer did."""
        return getattr(error, "_peer_mark", None) is bottom_of(self).peer_mark

    cdef object keep_failure(self, error):
        cdef Layer bottom = bottom_of(self)
        self.blame_peer(error)
        if bottom.failure is None:
            bottom.failure = copy.copy(error)  # With no traceback to hold the stream.
        return error

    cdef int check_failure(self) except -1:
        failure = bottom_of(self).failure
        if failure is not None:
            self.has_taken_bytes = False  # The writer has been told, so a close need not raise too.
            raise copy.copy(failure)
        return 0

    cdef bint owes_bytes(self) except -1:
        """Whether the kernel lacks bytes that a write has taken. Those beneath drain unseen."""
        return self.has_taken_bytes and (self.backlog() or bottom_of(self).has_dropped_unsent)

    cdef Py_ssize_t backlog(self) noexcept:
        """How many bytes are unsent, here and beneath."""
        return self.unsent.size + (0 if self.beneath is None else self.beneath.backlog())

    cdef int drain_soon(self) except -1:
        """Have this thread's runtime call `drain` as its turn or step ends."""
        cdef void* runtime = this_thread().runtime
        if runtime and runtime != self.drains_in:
            (<Runtime>runtime).after_turn.append(self._drain)
            self.drains_in = runtime
        return 0

    def _drain(self):
        with cython.critical_section(bottom_of(self)):
            self.drains_in = NULL
            self.drain()

    cdef int drain(self) except -1:
        """Push, and have the reactor call this again if bytes are left."""
        cdef Layer bottom = bottom_of(self)
        cdef Registration registration
        cdef Py_ssize_t state
        cdef unsigned announcements
        cdef Waker waker
        while bottom.fd >= 0 and self.forks == fork_count():
            announcements, state = bottom.announcements, self.push()
            if state == FAILED or bottom.fd < 0:
                break
            if state == DONE:
                if self.drainer is not None:
                    self.drainer.cancel()
                # The lock may have lapsed, so that wait may have been for another thread's bytes.
                if self.backlog():
                    continue
                return 0
            registration = bottom.register_here() if has_reactor() else bottom.registration
            if registration is None or registration.reactor.closed:
                break
            if self.drainer is None:
                self.drainer = Waiter.__new__(Waiter)
            waker = function_waker(self._drain)
            self.drainer.wait(registration, direction_for(state), &waker.raw)
            # Room to write needs no announcement, and pushing again would follow a fast peer.
            if bottom.fd >= 0 and (state != WAIT_TO_READ or bottom.announcements == announcements):
                return 0
        return 0 if self.drainer is None else self.drainer.cancel()

    cdef int follow_fork(self) except -1:
        """A forked child that uses the stream must not send what its parent is sending too."""
        if self.forks != fork_count():
            self.forks, self.has_taken_bytes, self.drains_in = fork_count(), False, NULL
            self.unsent.drop(self.unsent.size)
            if self.beneath is not None:
                self.beneath.follow_fork()
        return 0


cdef bint has_reactor() except -1:
    cdef void* runtime = this_thread().runtime
    return runtime != NULL and not (<Runtime>runtime).reactor.closed
