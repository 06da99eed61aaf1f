# distutils: sources = csrc/sys/epoll.c csrc/sys/afd.c
"""Where an executor sleeps: epoll on Linux, AFD on Windows, and `selectors` elsewhere.

One thread at a time may wait. Any thread may ring the bell, which ends the wait.
"""

cimport cython
from cpython.exc cimport PyErr_SetFromErrno
from cpython.mem cimport PyMem_Free, PyMem_Realloc

from wakeloop.core.thread_state cimport fork_count
from wakeloop.ffi.csrc cimport WL_READABLE, WL_WRITABLE, wl_bell_ring, wl_event
from wakeloop.ffi.socket_calls cimport close_descriptor, last_os_error

import inspect
import os
import select
import selectors
import threading
import weakref

from wakeloop.system.forks import register_at_fork


cdef extern from "sys/poller.h" nogil:
    ctypedef struct wl_poller

    const char* WL_POLLER_NAMES
    wl_poller* wl_poller_open(int* bell)
    int wl_poller_watch(wl_poller* poller, int fd, int before, int after)
    int wl_poller_wait(wl_poller* poller, wl_event* events, int most, double seconds)
    void wl_poller_close(wl_poller* poller)
    void wl_poller_free(wl_poller* poller)


cdef extern from "gil.h" nogil:
    ctypedef struct PyThreadState

    PyThreadState* PyEval_SaveThread()
    void wl_retake_gil(wl_gil_turns* turns, PyThreadState* thread)
    void wl_offer_gil(wl_gil_turns* turns)


POLLER_NAMES = WL_POLLER_NAMES.decode().split()
cdef object every_selector = weakref.WeakSet()


cdef class Poller:
    def __dealloc__(self):
        PyMem_Free(self.events)

    cdef int make_room(self, int count) except -1:
        """Let a wait report at least this many events."""
        cdef void* larger
        if count > self.room:
            count *= 2  # Spare room, so that the array seldom has to grow.
            larger = PyMem_Realloc(self.events, 2 * count * sizeof(wl_event))  # See poller.h.
            if not larger:
                raise MemoryError
            self.events, self.room = <wl_event*>larger, count
        return 0

    cdef int watch(self, int fd, int before, int after) except -1:
        """Change the events for which `fd` is watched from `before` to `after`, which may be 0."""
        # A forked child shares the kernel's table, and would change its parent's.
        if self.is_open and self.forks == fork_count():
            self.change(fd, before, after)
        return 0

    cdef int wait(self, double seconds) except -1:
        """Fill `events` and return their number, which may be zero before the time is up."""
        raise NotImplementedError

    cdef void offer_gil(self) noexcept:
        """For a loop that is too busy to sleep, to call in each turn."""
        wl_offer_gil(&self.gil_turns)

    cdef void ring(self) noexcept:
        with cython.critical_section(self):
            if self.is_open:
                wl_bell_ring(self.bell)

    cdef int close(self) except -1:
        with cython.critical_section(self):
            if not self.is_open:
                return 0
            self.is_open = False
        return self.release()

    cdef int change(self, int fd, int before, int after) except -1:
        raise NotImplementedError

    cdef int release(self) except -1:
        raise NotImplementedError


@cython.final
cdef class SystemPoller(Poller):
    cdef wl_poller* raw

    def __cinit__(self):
        self.raw = wl_poller_open(&self.bell)
        if not self.raw:
            raise last_os_error()
        self.is_open = True

    def __dealloc__(self):
        if self.is_open:
            wl_poller_close(self.raw)
        wl_poller_free(self.raw)

    cdef int change(self, int fd, int before, int after) except -1:
        if wl_poller_watch(self.raw, fd, before, after) < 0:
            raise last_os_error()
        return 0

    cdef int wait(self, double seconds) except -1:
        cdef int count
        cdef PyThreadState* thread = PyEval_SaveThread() if seconds > 0 else NULL
        count = wl_poller_wait(self.raw, self.events, self.room, seconds)
        if thread:
            wl_retake_gil(&self.gil_turns, thread)
        if count < 0:
            raise last_os_error()
        return count

    cdef int release(self) except -1:
        wl_poller_close(self.raw)
        return 0


@cython.final
cdef class SelectorPoller(Poller):
    cdef object selector
    cdef int bell_reader

    def __cinit__(self):
        self.selector, self.lock = selectors.DefaultSelector(), threading.RLock()
        every_selector.add(self.selector)
        self.bell_reader, self.bell = os.pipe()
        self.is_open = True
        os.set_blocking(self.bell_reader, False)
        os.set_blocking(self.bell, False)
        self.selector.register(self.bell_reader, selectors.EVENT_READ)

    def __dealloc__(self):
        if self.is_open:
            close_descriptor(self.bell)
            close_descriptor(self.bell_reader)

    cdef int change(self, int fd, int before, int after) except -1:
        # Not modify(), which trusts its own record of a descriptor that may have been closed.
        if fd in self.selector.get_map():
            self.selector.unregister(fd)
        if after:
            self.selector.register(
                fd,
                (selectors.EVENT_READ if after & WL_READABLE else 0)
                | (selectors.EVENT_WRITE if after & WL_WRITABLE else 0),
            )
        return 0

    cdef int wait(self, double seconds) except -1:
        cdef int count = 0
        cdef dict ready = {}
        found = self.selector.select(seconds)
        # Python 3.11 gives kqueue room for one event for each descriptor, and there can be two.
        if len(found) == len(self.selector.get_map()):
            found += self.selector.select(0)
        for key, events in found:
            ready[key.fd] = ready.get(key.fd, 0) | events
        self.make_room(len(ready))
        for fd, events in ready.items():
            if fd == self.bell_reader:
                os.read(self.bell_reader, 65536)
            else:
                self.events[count].fd = fd
                self.events[count].ready = (
                    (WL_READABLE if events & selectors.EVENT_READ else 0)
                    | (WL_WRITABLE if events & selectors.EVENT_WRITE else 0)
                )
                count += 1
        return count

    cdef int release(self) except -1:
        close_descriptor(self.bell)
        close_descriptor(self.bell_reader)
        self.selector.close()
        return 0


def _close_inherited_selectors():
    """A child does not inherit a kqueue. Closed any later, its number could be another file's."""
    for selector in list(every_selector):
        selector.close()


register_at_fork(after_in_child=_close_inherited_selectors)


cdef Poller new_poller():
    # gevent and eventlet patch `select` and `selectors`. Their threads run only during such a wait.
    default = POLLER_NAMES[0] if inspect.isbuiltin(select.select) else POLLER_NAMES[-1]
    name = os.environ.get("WAKELOOP_REACTOR") or default
    if name not in POLLER_NAMES:
        choices = " or ".join(map(repr, POLLER_NAMES))
        raise ValueError(f"WAKELOOP_REACTOR is {name!r}: set it to {choices}")
    cdef Poller poller = SelectorPoller() if name == "selectors" else SystemPoller()
    poller.forks, poller.obeys_once = fork_count(), name == "epoll"
    return poller


cdef extern from "sys/pidfd.h":
    int wl_pidfd_open(int pid)


def open_pidfd(int pid):
    """`os.pidfd_open`, which a Python that was built for an older Linux lacks, as conda's do."""
    cdef int fd = wl_pidfd_open(pid)
    if fd < 0:
        PyErr_SetFromErrno(OSError)
    return fd
