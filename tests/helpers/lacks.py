"""Marks for the tests that a platform or an emulator cannot run. Each one names what is lacking."""

import asyncio
import importlib.util
import os
import signal
import socket
import sys
import sysconfig

import pytest

# platforms/run sets this to "qemu" or "wine". Wine itself runs under qemu.
EMULATOR = os.environ.get("WAKELOOP_TEST_EMULATOR")
# What to multiply a time limit by.
SLOWDOWN = 5 if EMULATOR else 1

needs_unsent_count = pytest.mark.skipif(bool(EMULATOR), reason="qemu lacks the SIOCOUTQNSD ioctl")
needs_threads_after_fork = pytest.mark.skipif(
    bool(EMULATOR), reason="qemu aborts if the child of a threaded process starts a thread"
)
needs_thread_count = pytest.mark.skipif(bool(EMULATOR), reason="qemu adds a thread of its own")
needs_seccomp = pytest.mark.skipif(bool(EMULATOR), reason="qemu refuses seccomp filters")
needs_resets = pytest.mark.skipif(EMULATOR == "wine", reason="Wine shows a reset as a plain end")
needs_symlinks = pytest.mark.skipif(os.name == "nt", reason="a symbolic link needs a privilege")
needs_icmp = pytest.mark.skipif(EMULATOR == "wine", reason="Wine reports no refused datagram")
needs_debugger = pytest.mark.skipif(bool(EMULATOR), reason="qemu cannot read another's memory")
needs_a_way_to_ring = pytest.mark.skipif(
    os.name == "nt" and (bool(EMULATOR) or sys.version_info < (3, 14)),
    reason="Windows has no signal, and this Python or emulator cannot be a debugger",
)


def needs(has_it, what):
    return pytest.mark.skipif(not has_it, reason=f"this platform has no {what}")


needs_fork = needs(hasattr(os, "fork"), "fork")
needs_signals = needs(hasattr(signal, "SIGUSR1"), "signals that a process can send and catch")
needs_unix_sockets = needs(hasattr(socket, "AF_UNIX"), "Unix-domain sockets")
needs_socket_files = needs(os.name == "posix", "sockets that are also file descriptors")
needs_polled_pipes = needs(os.name == "posix", "pipes that can be polled")
needs_shell = needs(os.name == "posix", "POSIX shell")
needs_terminals = needs(hasattr(os, "openpty"), "pseudo-terminals")
needs_file_modes = needs(hasattr(os, "geteuid"), "owner and mode on a file")
needs_descriptor_list = needs(os.name == "posix", "list of open descriptors")
needs_resource = needs(importlib.util.find_spec("resource"), "resource limits and counters")
needs_thread_limit = needs(os.name == "posix", "stack size that no thread can have")
needs_selectors_reactor = needs(os.name == "posix", "selectors reactor")
needs_patient_accept = needs(sys.platform != "darwin", "accept that fails and keeps the client")
needs_full_backlog_to_be_silent = needs(sys.platform == "linux", "backlog of 0 that drops a SYN")
needs_input_after_a_reset = needs(os.name == "posix", "input that outlasts a reset")
# qemu ignores the limit, and AddressSanitizer aborts at it.
needs_memory_limit = needs(
    sys.platform == "linux" and not EMULATOR and "ASAN_OPTIONS" not in os.environ,
    "limit on a process's memory that Python can survive",
)
needs_c_compiler = needs(sysconfig.get_config_var("CC"), "C compiler that Python can name")

# The reference on Windows is otherwise the proactor loop, which has no readers and writers.
beside_the_selector_loop = pytest.mark.parametrize(
    "stock_loop", [asyncio.SelectorEventLoop], ids=["selector"]
)


def skip_stock_loop_on_windows(loop, fault):
    if os.name == "nt" and type(loop).__module__.startswith("asyncio"):
        pytest.skip(f"on Windows, asyncio's own loop {fault}")
