"""Imports point down the layers. Cython accepts a cycle silently, so only this keeps them so."""

import re

from support import ROOT

SOURCE = ROOT / "src" / "wakeloop"

# Each folder's files and folders, from the bottom. A file imports only what comes before it.
LAYERS = {
    "": """system ffi core runtime loop sync tasks net service native observe executor trace attach
        __init__ otel cli pyinstaller __main__""",
    "system": "forks files sockets processes commands unix_stopwatch windows_stopwatch",
    "ffi": "capi csrc socket_calls frames lazy_context nesting recycle",
    "core": """errors thread_state poll python_vtable waker await_iterator asyncio_bridge
        awaiter future basics coroutine""",
    "runtime": """meter ready_queue poller timers reactor runtime sleep completion
        cancel join_future raw_task prefetch current_thread multi_thread""",
    "loop": """private handle attributes future task loop_core all_tasks asyncgens
        thread_pool signals system transports lookup child_process threaded_loop event_loop
        policy""",
    "loop.system": "children windows_group process_group windows_loop base_loop",
    "loop.transports": """raw_socket flusher socket_view connection stream_transport
        datagram_transport tls start_tls acceptor sockets""",
    "sync": "wait_queue parking channel oneshot locks broadcast watch",
    "tasks": """spawn children task_group subtask combinator select timeout join unordered
        interval blocking""",
    "net": """async_fd read_checks socket linger layer stream tls addresses listener tcp unix udp
        server""",
    "service": "on_loop processes signals",
    "native": "api",
    "observe": "words probe watchdog stalls stacks process connections metrics dump report",
    "executor": "worker_threads shutdown",
    "trace": "events tracer replay timeline text trace_event page recording",
    "attach": "protocol answer doorbell ring",
    "cli": "startup output launch results comparison watching asking attach",
    "cli.startup": "wakeloop_hooks sitecustomize",
    "pyinstaller": "hook-wakeloop",
}


def modules_in(folder):
    for name in LAYERS[folder].split():
        module = f"{folder}.{name}".strip(".")
        if module in LAYERS:
            yield from modules_in(module)
        yield module


ORDER = list(modules_in(""))

IMPORT = re.compile(
    r"^\s*(?:from wakeloop\.?([\w.]*) c?import \(?\s*([\w, ]*)|c?import wakeloop\.?([\w.]*))", re.M
)


def module_name(path):
    parts = path.relative_to(SOURCE).with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1] == "__init__" else parts) or "__init__"


def read_imports():
    paths = [path for suffix in ("py", "pyx", "pxd") for path in SOURCE.rglob(f"*.{suffix}")]
    graph = {module_name(path): set() for path in paths}
    for path in paths:
        # What only a type checker imports does not run.
        text = re.sub(
            r"^if TYPE_CHECKING:\n(?:    .*\n|\n)+", "", path.read_text("utf-8"), flags=re.M
        )
        for package, names, plain in IMPORT.findall(text):
            for name in re.findall(r"\w+", names) or [""]:
                submodule = f"{package}.{name}".strip(".")
                target = submodule if submodule in graph else package or plain or "__init__"
                graph[module_name(path)].add(target)
    return {module: targets - {module} for module, targets in graph.items()}


def test_the_scan_finds_both_imports_and_cimports():
    graph = read_imports()
    assert {"core.awaiter", "loop.private"} <= graph["loop.task"]
    assert "attach.doorbell" in graph["__init__"]


def test_a_file_imports_only_what_is_listed_before_it():
    graph = read_imports()
    assert set(ORDER) <= set(graph)
    upward = [
        (module, target)
        for module, targets in graph.items()
        for target in targets
        if ORDER.index(target) > ORDER.index(module)
    ]
    assert upward == []


def test_below_asyncios_types_only_the_errors_and_the_bridge_import_asyncio():
    below = ORDER[: ORDER.index("loop.private")]
    importers = {
        module_name(path)
        for path in SOURCE.rglob("*.p[yx]*")
        if path.suffix not in (".pyc", ".pyi")
        and re.search(r"^\s*(from|import) _?asyncio", path.read_text("utf-8"), re.M)
    }
    assert importers.intersection(below) == {
        "core.errors",
        "core.asyncio_bridge",
    }


def test_no_stub_is_empty_and_no_module_includes_text():
    for path in SOURCE.rglob("*.pyi"):
        assert re.search(r"^(class|def|\w+:)", path.read_text("utf-8"), re.M), path
    for path in SOURCE.rglob("*.pyx"):
        assert not re.search(r"^include ", path.read_text("utf-8"), re.M), path


STANDARD_HEADER = r"(?:Python|assert|errno|limits|math|std(?:atomic|bool|def|int|io|lib)|string)\.h"
NAMES_A_SYSTEM = re.compile(
    rf"""
    (?:\#\s*include\s+|extern\ from\ ")<(?!{STANDARD_HEADER})[\w/.]+>
    | \b(?:_WIN32|_MSC_VER|__linux__|__APPLE__|__GNUC__|_Thread_local|__attribute__|__asm__)\b
    | \b(?:__builtin_|__atomic_)\w+ | \bpthread_(?!sigmask)\w+ | \bfrom\ posix\b
    | \bsys\.platform\b | \bos\.name\b | \bos\.register_at_fork\b
    """,
    re.X,
)


def test_only_the_system_folders_name_a_system_or_a_compiler():
    naming = {
        path.relative_to(ROOT).parent.as_posix(): found[0]
        for folder in (ROOT / "csrc", SOURCE)
        for path in folder.rglob("*")
        if path.suffix in (".c", ".h", ".py", ".pyx", ".pxd") and path.parent.name != "proofs"
        if (found := NAMES_A_SYSTEM.search(path.read_text("utf-8")))
    }
    assert naming.keys() == {"csrc/sys", "src/wakeloop/system", "src/wakeloop/loop/system"}, naming
