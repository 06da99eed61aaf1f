"""Every feature, the public names that it covers, and why the other names have no case."""

from collections.abc import Callable
from functools import partial
from typing import Any

import loop_jobs
import socket_jobs
import task_jobs
from features import executor_jobs, future_jobs, method_jobs, net_jobs, scope_jobs, sync_jobs
from features.harness import Feature, Kind


def in_api(batch: Callable, **options: Any) -> Callable:
    return partial(task_jobs.time_in_api, partial(batch, **options))


def on_a_loop(batch: Callable, **options: Any) -> Callable:
    return partial(loop_jobs.time_batch, partial(batch, **options))


def maker(kind: Kind) -> Callable[..., Feature]:
    def make(name: str, job: Callable, sizes: tuple[int, int], covers: str = "", **options: Any):
        return Feature(name, kind, job, sizes, covers, **options)

    return make


native, loop, alone = maker(Kind.NATIVE), maker(Kind.LOOP), maker(Kind.ALONE)

TASKS, RELAYS, COUNT, CLIENTS, HANDSHAKES = (3, 1000), (2, 200), (10, 1000), (1, 40), (1, 4)
# rloop has no TLS and no Unix-domain sockets, its signal handlers fail, and it sometimes never
# reports that a connection has ended.
NO_RLOOP = {"lacking": ["rloop"]}
OWN_LOOP = {"starts_its_own_loop": True}

switch = in_api(task_jobs.switch, turns=20)
thread_call = in_api(task_jobs.thread_call, calls=5)
echo = partial(socket_jobs.round_trips, trips=5)
tls_echo = partial(echo, is_secure=True)
accept_loop = partial(socket_jobs.connections, visits=1)
serve = partial(accept_loop, native=socket_jobs.ServedEcho)
ring, among_sleepers, drive = future_jobs.ring, executor_jobs.among_sleepers, executor_jobs.drive

# fmt: off
FEATURES = [
    # Futures and wakers.
    native("ready", in_api(future_jobs.ready), COUNT, "ready"),
    native("own_future", partial(ring, slot_class=future_jobs.slot_with_poll), RELAYS,
           "Future .poll Ready PENDING Waker .wake"),
    native("poll_fn", partial(ring, slot_class=future_jobs.slot_with_poll_fn), RELAYS,
           "poll_fn AtomicWaker .register .wake"),
    native("own_future_given_up", future_jobs.given_up, (2, 500),
           "Future .begin_cancel .close .put_back"),
    alone("poll_by_hand", in_api(future_jobs.poll_by_hand), COUNT,
          "into_future Context Waker.from_fn"),
    alone("own_waker", in_api(future_jobs.own_waker), COUNT,
          "RawWaker RawWakerVTable AtomicWaker.take "
          "Waker .from_raw .clone .wake_by_ref .will_wake .noop"),

    # Tasks.
    native("yield_now", switch, RELAYS, "yield_now"),
    native("spawn", in_api(task_jobs.spawn), TASKS, "spawn Task"),
    native("spawn_local", in_api(scope_jobs.spawn_local), TASKS, "spawn_local"),
    native("spawn_blocking", thread_call, CLIENTS, "spawn_blocking"),
    native("call_when_done", in_api(scope_jobs.done_callbacks), TASKS,
           "Task .call_when_done .result"),
    native("task_methods", in_api(scope_jobs.task_methods), COUNT,
           "current_task Task .set_name .get_name .get_coro .get_loop .done .cancelled "
           ".cancelling .uncancel .add_done_callback .remove_done_callback"),
    native("task_fails", in_api(scope_jobs.failing_tasks), TASKS, "Task.exception"),
    native("task_cancelled", in_api(scope_jobs.cancel_tasks), TASKS, "Task.cancel"),
    native("uncancellable", in_api(scope_jobs.uncancellable), COUNT, "uncancellable"),

    # Time.
    native("sleep", in_api(task_jobs.sleep), TASKS, "sleep"),
    native("sleep_until", in_api(scope_jobs.sleep_until), TASKS, "sleep_until now"),
    native("interval", in_api(scope_jobs.interval), RELAYS, "interval"),
    native("timeout", in_api(task_jobs.timeout), COUNT, "timeout"),
    native("timeout_expires", in_api(scope_jobs.timeout_expires, is_block=False), (3, 500),
           "pending"),
    native("timeout_block", in_api(scope_jobs.timeout_block), COUNT, "TimeoutScope .expired"),
    native("timeout_block_expires", in_api(scope_jobs.timeout_expires, is_block=True), (3, 500)),
    native("timeout_moved", in_api(scope_jobs.timeout_moved), COUNT,
           "TimeoutScope .when .reschedule"),

    # Owners.
    native("join", in_api(scope_jobs.join), (3, 3000), "join"),
    native("join_fails", in_api(scope_jobs.join_fails), TASKS),
    native("select", in_api(task_jobs.select, messages=30), (2, 50), "select"),
    native("select_losers", in_api(scope_jobs.select_losers), (2, 500)),
    native("group", in_api(task_jobs.group_child), TASKS, "TaskGroup .spawn"),
    native("group_fails", in_api(scope_jobs.group_fails), TASKS),
    native("group_cancelled", in_api(scope_jobs.group_cancelled), TASKS,
           "TaskGroup .spawn_local .cancel"),
    native("unordered", in_api(scope_jobs.unordered), TASKS, "Unordered"),
    native("unordered_limit", in_api(scope_jobs.unordered_with_a_limit), (2, 100)),
    native("unordered_left_early", in_api(scope_jobs.unordered_left_early), TASKS,
           "Unordered .push .aclose"),

    # Locks.
    native("lock_free", in_api(sync_jobs.free_lock, kind="Lock"), COUNT,
           "Lock .acquire .release .locked"),
    native("lock_busy", in_api(task_jobs.lock, visits=10), RELAYS),
    native("lock_try", in_api(sync_jobs.try_acquire, kind="Lock"), COUNT, "Lock.try_acquire"),
    native("semaphore_free", in_api(sync_jobs.free_lock, kind="Semaphore"), COUNT,
           "Semaphore .acquire .release .locked"),
    native("semaphore_busy", in_api(task_jobs.lock, visits=10, permits=5), (10, 100)),
    native("semaphore_try", in_api(sync_jobs.try_acquire, kind="Semaphore"), COUNT,
           "Semaphore.try_acquire"),
    native("event", in_api(sync_jobs.event), RELAYS, "Event .wait .set .clear .is_set"),

    # Channels.
    native("channel", in_api(task_jobs.channel, messages=1000), (1, 256),
           "channel Sender .send Receiver .recv"),
    native("channel_try", in_api(sync_jobs.without_waiting), COUNT,
           "ChannelFull ChannelEmpty Sender .try_send .qsize Receiver .try_recv .qsize"),
    native("channel_recv_many", in_api(sync_jobs.recv_many), (4, 256), "Receiver.recv_many"),
    native("channel_senders", in_api(sync_jobs.many_senders), RELAYS,
           "Sender .clone .close Receiver.close"),
    native("channel_from_thread", in_api(sync_jobs.from_a_thread), COUNT, "Sender.send_blocking"),
    native("channel_to_thread", in_api(sync_jobs.to_a_thread), COUNT, "Receiver.recv_blocking"),
    native("oneshot", in_api(sync_jobs.oneshot), (1, 200),
           "oneshot OneshotSender .send OneshotReceiver .poll"),
    native("oneshot_closed", in_api(sync_jobs.oneshot_closed), COUNT,
           "ChannelClosed OneshotSender.close"),
    native("broadcast", in_api(sync_jobs.broadcast), RELAYS,
           "broadcast .send .subscribe BroadcastReceiver .recv"),
    native("broadcast_lags", in_api(sync_jobs.broadcast_lags), COUNT,
           "Lagged broadcast .receiver_count .close BroadcastReceiver.try_recv"),
    native("broadcast_to_thread", in_api(sync_jobs.to_a_thread, is_broadcast=True), COUNT,
           "BroadcastReceiver.recv_blocking"),
    native("watch", in_api(sync_jobs.watch), RELAYS,
           "watch .set .subscribe .close WatchReceiver .changed"),

    # Sockets, processes and signals.
    native("tcp_echo", echo, CLIENTS, "net.TcpStream net.Stream .read .read_exact .write_all"),
    native("tls_echo", tls_echo, (1, 10), "net.TlsStream", **NO_RLOOP),
    native("accept_loop", accept_loop, CLIENTS,
           "net.TcpListener .accept net.TcpStream.connect net.Stream.close"),
    native("serve", serve, CLIENTS, "net.serve", beside="accept_loop"),
    native("tls_handshake", partial(serve, is_secure=True), HANDSHAKES, "net.Stream.start_tls",
           **NO_RLOOP),
    native("tcp_upload", net_jobs.uploads, CLIENTS,
           "net.TcpListener .bind .close net.Stream .shutdown .aclose", **NO_RLOOP),
    native("unix_upload", partial(net_jobs.uploads, is_unix=True), CLIENTS,
           "net.UnixListener .bind .accept .close net.UnixStream .connect", **NO_RLOOP),
    native("stream_bulk", net_jobs.bulk, (1024, 4 << 20), "net.UnixStream.pair net.Stream.write",
           **NO_RLOOP),
    native("stream_lines", net_jobs.lines, COUNT, "net.Stream .write_buffered .flush .read_until",
           **NO_RLOOP),
    native("udp", partial(net_jobs.udp, trips=200), (1, 20),
           "net.UdpSocket .bind .connect .send .recv .send_to .recv_from .close"),
    native("async_fd", net_jobs.readiness, CLIENTS,
           "net.AsyncFd .poll_readable .poll_writable .close"),
    native("run_process", in_api(net_jobs.run_process), (1, 8), "run_process"),
    native("signals", in_api(net_jobs.signals), (1, 100), "signals", **NO_RLOOP),

    # The executor.
    native("run", executor_jobs.run, TASKS, "run Executor .close", **OWN_LOOP),
    native("executor_block_on", partial(drive, method="block_on"), TASKS,
           "Executor .spawn .block_on", **OWN_LOOP),
    native("executor_run", partial(drive, method="run"), TASKS, "Executor.run", **OWN_LOOP),
    alone("executor_tick", partial(drive, method="tick"), TASKS, "Executor.tick", **OWN_LOOP),
    alone("dump", partial(among_sleepers, look=executor_jobs.dump), (3, 300), "dump"),
    alone("metrics", partial(among_sleepers, look=executor_jobs.metrics), TASKS, "metrics Metrics"),
    alone("on_stall", partial(executor_jobs.watched, watcher="on_stall"), RELAYS,
          "on_stall .close"),
    alone("on_hang", partial(executor_jobs.watched, watcher="on_hang"), RELAYS, "on_hang .close"),
    alone("trace", in_api(executor_jobs.recorded), (2, 50), "trace"),

    # The loop. This has the inherited methods too, where they run on our transports or reactor.
    loop("loop_import", executor_jobs.whole_program, (1, 3000), **OWN_LOOP),
    loop("loop_close", executor_jobs.shut_down, (1, 500),
         "new_event_loop EventLoop .close .shutdown_asyncgens .shutdown_default_executor",
         **OWN_LOOP),
    loop("loop_run_until_complete", partial(drive, method=""), TASKS,
         "EventLoop .run_until_complete .run_forever", **OWN_LOOP),
    loop("loop_time", on_a_loop(method_jobs.clock), COUNT, "EventLoop .time .get_debug"),
    loop("loop_call_soon", on_a_loop(loop_jobs.callbacks), (1, 500), "EventLoop.call_soon"),
    loop("loop_call_soon_threadsafe", on_a_loop(loop_jobs.callbacks_from_a_thread), (10, 2000),
         "EventLoop.call_soon_threadsafe"),
    loop("loop_call_later", on_a_loop(method_jobs.timers_cancelled), COUNT, "EventLoop.call_later"),
    loop("loop_call_at", on_a_loop(method_jobs.timers_due), COUNT, "EventLoop.call_at"),
    loop("loop_create_future", on_a_loop(method_jobs.futures), COUNT, "EventLoop.create_future"),
    loop("loop_create_task", in_api(task_jobs.spawn), TASKS, "EventLoop.create_task"),
    loop("loop_cancel_tasks", in_api(scope_jobs.cancel_tasks), TASKS),
    loop("loop_all_tasks", partial(among_sleepers, look=executor_jobs.all_tasks), TASKS),
    loop("loop_task_stacks", partial(among_sleepers, look=executor_jobs.stacks), (3, 100),
         "Task .get_stack .print_stack"),
    loop("loop_run_in_executor", thread_call, CLIENTS, "EventLoop.run_in_executor"),
    loop("loop_getaddrinfo", on_a_loop(loop_jobs.name_lookups, calls=5), CLIENTS,
         "EventLoop.getaddrinfo"),
    loop("loop_getnameinfo", on_a_loop(method_jobs.address_lookups), CLIENTS,
         "EventLoop.getnameinfo"),
    loop("loop_add_reader", net_jobs.readiness, CLIENTS,
         "EventLoop .add_reader .remove_reader .add_writer .remove_writer"),
    loop("loop_sock_recv", method_jobs.sock_echo, (100, 1 << 19),
         "EventLoop .sock_recv .sock_sendall"),
    loop("loop_sock_recv_into", partial(method_jobs.sock_echo, into=True), (100, 1 << 19),
         "EventLoop .sock_recv_into"),
    loop("loop_sock_connect", method_jobs.sock_connect, CLIENTS,
         "EventLoop .sock_connect .sock_accept"),
    loop("loop_create_connection", method_jobs.create_connection, CLIENTS,
         "EventLoop .create_connection .create_server", **NO_RLOOP),
    loop("loop_tcp_echo", echo, CLIENTS),
    loop("loop_tls_echo", tls_echo, (1, 10), **NO_RLOOP),
    loop("loop_start_tls", method_jobs.start_tls, HANDSHAKES, "EventLoop.start_tls", **NO_RLOOP),
    loop("loop_udp", partial(loop_jobs.datagram_echo, trips=200), (1, 20),
         "EventLoop.create_datagram_endpoint"),
    loop("loop_subprocess", on_a_loop(loop_jobs.child_processes, calls=1), (1, 8),
         "EventLoop.subprocess_exec"),
    loop("loop_signal", in_api(net_jobs.signals), (1, 100),
         "EventLoop .add_signal_handler .remove_signal_handler", **NO_RLOOP),
]
# fmt: on

SOCKETS = ("net.Stream", "net.TcpListener", "net.UnixListener", "net.UdpSocket")

# Each reason, and the names that it excuses.
NO_CASE = {
    "It is a type or a module, and does no work.": "Poll CoroutineState Stall net",
    "It reports a bug in the program, which then has no need of speed.": "LostWakeError",
    "It is called once, to set a program up or to build an extension.": (
        "install get_include EventLoopPolicy .new_event_loop"
    ),
    "It only raises an error, as asyncio's does.": "Task.set_result Task.set_exception",
    "Python 3.11's tasks lack it, and it only returns a field.": "Task.get_context",
    "It is `aclose` without the wait, and `unordered_left_early` times that.": "Unordered.close",
    "It only lets go of one value, or keeps it.": "OneshotReceiver.close OneshotReceiver.put_back",
    "It only passes a call on to the standard library's socket, or returns a field.": " ".join(
        [f"{kind}.{name}" for kind in SOCKETS for name in ("fileno", "setsockopt", "getsockopt")]
        + ["net.TlsStream.fileno", "net.AsyncFd.fileno"]
    ),
}
