"""The private names of asyncio's that wakeloop relies on.

A Python that lacks one fails here, at import, and not later with wrong behaviour. A name that is
only for showing things has a stand-in.
"""

import asyncio
import gc
import importlib
import sys
import traceback
from functools import partial
from operator import attrgetter
from types import FunctionType
from typing import Any
from weakref import WeakSet


def unsupported(name: str) -> ImportError:
    return ImportError(
        f"wakeloop does not support Python {sys.version.split()[0]}, which has no "
        f"{name.replace(':', '.')}: upgrade wakeloop, or use Python 3.11 to 3.15"
    )


def find(name: str, stand_in: object = None) -> Any:
    module, _, attribute = name.partition(":")
    try:
        return attrgetter(attribute)(importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        if stand_in is not None:
            return stand_in
        raise unsupported(name) from error


def find_class(name: str, members: str) -> Any:
    """A class that has these members: on itself, or as attributes that its methods use."""
    cls = find(name)
    missing = set(members.split()).difference(dir(cls))
    for base in cls.__mro__:
        for method in vars(base).values():
            if type(method) is FunctionType:
                missing.difference_update(method.__code__.co_names)
    if missing:
        raise unsupported(f"{name}.{min(missing)}")
    return cls


def allow_parameters(cls: type, method: str, names: str) -> None:
    """Our override of this method knows these parameters, and would not understand another."""
    code = getattr(cls, method).__code__
    parameters = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    if unknown := set(parameters).difference(names.split()):
        raise unsupported(f"{cls.__name__}.{method} without the parameter {min(unknown)}")


# What wakeloop.loop overrides, reads or calls.

AsyncioLoop = find_class(
    "asyncio:SelectorEventLoop",
    """
    _add_callback_signalsafe _add_reader _add_writer _asyncgen_finalizer_hook _check_callback
    _check_closed _check_default_executor _check_running _close_self_pipe _closed _csock
    _current_handle _debug _default_executor _ensure_fd_no_transport _executor_shutdown_called
    _make_datagram_transport _make_read_pipe_transport _make_self_pipe _make_socket_transport
    _make_ssl_transport _make_subprocess_transport _make_write_pipe_transport _remove_reader
    _remove_writer _run_once _sendfile_native _start_serving _stop_serving _stopping
    _task_factory _transports _write_to_self _getaddrinfo_debug _process_self_data _read_from_self
    _ssock
    """,
)
if hasattr(asyncio, "unix_events"):
    find_class("asyncio:SelectorEventLoop", "_check_signal _signal_handlers")
# What it sets on itself. A name that is missing here, or that has gone, costs only speed.
ASYNCIO_LOOP_ATTRIBUTES = """
    _asyncgens _asyncgens_shutdown_called _clock_resolution _closed
    _coroutine_origin_tracking_enabled _coroutine_origin_tracking_saved_depth _csock _current_handle
    _default_executor _exception_handler _executor_shutdown_called _internal_fds _old_agen_hooks
    _ready _scheduled _selector _signal_handlers _ssock _thread_id _timer_cancelled_count
    _transports _unix_server_sockets _watcher slow_callback_duration
"""
# `context` is new in 3.15.
allow_parameters(AsyncioLoop, "_add_reader", "fd callback context")
allow_parameters(AsyncioLoop, "_add_writer", "fd callback context")
allow_parameters(
    AsyncioLoop, "_make_datagram_transport", "sock protocol address waiter extra context"
)
allow_parameters(AsyncioLoop, "_make_socket_transport", "sock protocol waiter extra server context")
allow_parameters(
    AsyncioLoop,
    "_start_serving",
    """
    protocol_factory sock sslcontext server backlog ssl_handshake_timeout ssl_shutdown_timeout
    context
    """,
)
AsyncioTransport = find_class(
    "asyncio.selector_events:_SelectorSocketTransport",
    "_force_close _protocol_paused _sendfile_compatible _start_tls_compatible",
)
AsyncioTlsProtocol = find_class(
    "asyncio.sslproto:SSLProtocol",
    """
    _app_protocol _app_protocol_is_buffer _app_reading_paused _app_transport _app_writing_paused
    _call_eof_received _control_app_writing _control_ssl_reading _do_read _do_read__buffered
    _do_write _eof_received _fatal_error _get_write_buffer_size _incoming _loop _outgoing
    _outgoing_high_water _process_outgoing _resume_reading _ssl_buffer_view _ssl_reading_paused
    _ssl_writing_paused _sslobj _start_shutdown _state _transport _write_appdata _write_backlog
    max_size SSLAgainErrors
    """,
)
AsyncioTlsTransport = find_class("asyncio.sslproto:_SSLProtocolTransport", "_ssl_protocol")
AsyncioDatagramTransport = find_class(
    "asyncio.selector_events:_SelectorDatagramTransport",
    "_buffer _closing _conn_lost _fatal_error _protocol _read_ready _sock max_size",
)
find_class("asyncio.base_events:Server", "_attach _detach")
find_class("asyncio:Handle", "_run")
find_class("asyncio:StreamReader", "_buffer")
find_class("asyncio:StreamReaderProtocol", "_stream_reader")
find_class("asyncio:Task", "_callbacks _fut_waiter _must_cancel")
TLS_ESTABLISHED = find("asyncio.sslproto:SSLProtocolState.WRAPPED")
TransportSocket = find("asyncio.trsock:TransportSocket")
set_result_unless_cancelled = find("asyncio.futures:_set_result_unless_cancelled")

# What tasks, futures and handles call.

future_repr = find("asyncio.base_futures:_future_repr", object.__repr__)
task_repr = find("asyncio.base_tasks:_task_repr", object.__repr__)
task_get_stack = find("asyncio.base_tasks:_task_get_stack", lambda task, limit: [])
task_print_stack = find(
    "asyncio.base_tasks:_task_print_stack", lambda task, limit, file: print(task, file=file)
)
convert_error = find("asyncio.futures:_convert_future_exc")
before_threads_are_joined = find("threading:_register_atexit")
loop_of = find("asyncio.futures:_get_loop")

release_waiter = getattr(asyncio.tasks, "_release_waiter", None)
extract_stack = find("asyncio.format_helpers:extract_stack", traceback.extract_stack)
format_source = find(
    "asyncio.format_helpers:_format_callback_source", lambda callback, args, **_: repr(callback)
)
# Where `asyncio.current_task()` looks: a function from 3.14, and before that a dictionary.
if sys.version_info >= (3, 14):
    current_tasks = find("_asyncio:_swap_current_task")
else:
    current_tasks = find("_asyncio:_current_tasks")


def format_callback(callback: object, args: tuple[object, ...], debug: bool) -> Any:
    # From 3.13 the arguments, which may be secrets, are shown only in debug mode.
    if sys.version_info >= (3, 13):
        return format_source(callback, args, debug=debug)
    return format_source(callback, args)


def task_behind(callback: object) -> asyncio.Task[Any] | None:
    """The task that waits by way of this done-callback, if asyncio made it. Else None."""
    owner = getattr(callback, "__self__", None)
    if isinstance(owner, asyncio.Task):  # Its other methods, such as `cancel`, do not wait.
        return owner if getattr(callback, "__name__", None) in ("task_wakeup", "__wakeup") else None
    if isinstance(owner, asyncio.TaskGroup):
        task = getattr(owner, "_parent_task", None)
    elif type(owner).__module__ == "asyncio.tasks":  # as_completed knows its task from 3.15.
        task = getattr(owner, "_cur_task", None)
    elif type(callback) is FunctionType and callback.__module__ == "asyncio.tasks":
        task = task_in_closure(callback)
    elif type(callback) is partial and callback.func is release_waiter:
        task = task_blocked_on(callback.args[0])
    else:
        return None
    return task if isinstance(task, asyncio.Task) else None


def task_in_closure(callback: FunctionType) -> object:
    """gather has its task as a default argument, and wait and shield in a closure."""
    cells = cells_of(callback)
    outer = cells["outer"].cell_contents if "outer" in cells else None
    if outer is not None and outer.done():  # This child has outlived its gather.
        return None
    if "cur_task" in cells:
        return cells["cur_task"].cell_contents
    return callback.__defaults__[-1] if callback.__defaults__ else None


def cells_of(function: FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def task_blocked_on(waiter: object) -> object:
    """wait_for awaits a future of its own, which the callback will complete."""
    return next(iter(getattr(waiter, "_asyncio_awaited_by", None) or ()), None)


def canceller_behind(callback: object, future: object) -> Any:
    """The task or the future that has this done-callback on `future`, and would cancel it."""
    owner = getattr(callback, "__self__", None)
    if isinstance(owner, asyncio.TaskGroup):  # A group cancels its children only once.
        return None if getattr(owner, "_aborting", True) else getattr(owner, "_parent_task", None)
    if type(callback) is FunctionType and callback.__code__.co_qualname.startswith("gather."):
        cell = cells_of(callback).get("outer")
        if cell is not None and callback.__module__ == "asyncio.tasks":
            return cell.cell_contents
    if type(callback) is partial and callback.func is release_waiter:  # 3.11's `wait_for`.
        return callback.args[0]
    return owner if getattr(owner, "_fut_waiter", None) is future else None


def find_task_set() -> WeakSet[Any]:
    """The WeakSet that `all_tasks()` reads. From 3.14 only the module's C state refers to it."""
    probe = frozenset([object()])  # Anything that can be weakly referenced.
    find("_asyncio:_register_task")(probe)
    try:
        for held in gc.get_referents(sys.modules["_asyncio"], vars(sys.modules["_asyncio"])):
            if isinstance(held, WeakSet) and probe in held:
                return held
    finally:
        find("_asyncio:_unregister_task")(probe)
    raise unsupported("weak set behind asyncio.all_tasks")
