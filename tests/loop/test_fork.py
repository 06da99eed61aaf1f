"""A loop that was stopped at a fork works in the child, and shares nothing with the parent's."""

import textwrap

import pytest
from lacks import needs_fork, needs_threads_after_fork
from support import run_script

pytestmark = needs_fork


def run_forking(before, child, parent):
    before, parent = textwrap.dedent(before), textwrap.dedent(parent)
    child = textwrap.indent(textwrap.dedent(child), "    ")
    return run_script(
        "import asyncio, os, signal, socket, threading, wakeloop\n"
        f"loop = wakeloop.new_event_loop()\nrun = loop.run_until_complete\n{before}\n"
        f"if not os.fork():\n{child}\n    os._exit(0)\n"
        f"assert os.wait()[1] == 0\n{parent}\nloop.close()",
        "-u",
    )


def test_each_side_watches_its_own_descriptors(reactor):
    before = """
        near, far = socket.socketpair()
        readable = loop.create_future()
        loop.add_reader(near, lambda: readable.done() or readable.set_result(near.recv(9)))
    """
    child = """
        far.send(b"child")
        print(run(readable))
        loop.remove_reader(near)
        loop.close()
    """
    parent = """
        far.send(b"parent")
        print(run(readable))
    """
    assert run_forking(before, child, parent) == "b'child'\nb'parent'\n"


def test_a_server_made_before_the_fork_serves_in_the_child(reactor):
    before = """
        async def greet(reader, writer):
            writer.write(b"hello")
            writer.close()

        async def ask():
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            print(await reader.read())
            writer.close()

        server = run(asyncio.start_server(greet, "127.0.0.1", 0))
    """
    assert run_forking(before, "run(ask())", "run(ask())") == "b'hello'\n" * 2


@needs_threads_after_fork
def test_the_thread_pool_and_the_bell_work_in_the_child(reactor):
    job = "print(run(asyncio.to_thread(abs, -1)))"
    assert run_forking(job, job, job) == "1\n" * 3


@needs_threads_after_fork
def test_the_child_keeps_a_default_executor_that_the_program_set():
    before = """
        from concurrent.futures import ThreadPoolExecutor
        run(asyncio.to_thread(int))
        loop.set_default_executor(ThreadPoolExecutor(1, "theirs"))
    """
    job = "print(run(asyncio.to_thread(threading.current_thread)).name)"
    assert run_forking(before, job, job) == "theirs_0\n" * 2


def test_a_signal_to_the_child_does_not_reach_the_parents_handler(reactor):
    before = """
        seen = asyncio.Queue()
        for number in signal.SIGUSR1, signal.SIGUSR2:
            loop.add_signal_handler(number, seen.put_nowait, number.name)
    """
    child = """
        signal.raise_signal(signal.SIGUSR1)
        print(run(seen.get()))
        signal.raise_signal(signal.SIGUSR1)
    """
    parent = """
        signal.raise_signal(signal.SIGUSR2)
        print(run(seen.get()))
    """
    assert run_forking(before, child, parent) == "SIGUSR1\nSIGUSR2\n"


def test_a_loop_that_was_running_is_refused_in_the_child():
    before = """
        started = threading.Event()
        loop.call_soon(started.set)
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        started.wait()
    """
    child = """
        try:
            loop.call_soon(print)
        except RuntimeError as error:
            print("make a new one" in str(error), wakeloop.run(asyncio.sleep(0, 1)))
    """
    parent = """
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
    """
    assert run_forking(before, child, parent) == "True 1\n"


@pytest.mark.parametrize("options", [[], ["-X", "dev"]])
@pytest.mark.parametrize("start", ["", "asyncio.create_task", "wakeloop.join"])
@pytest.mark.parametrize("run", ["wakeloop.run", "run_in_a_runner"])
def test_a_child_that_was_forked_inside_a_task_exits_with_its_own_status(run, start, options):
    source = f"""
        import asyncio, os, sys, wakeloop

        def run_in_a_runner(main):
            with asyncio.Runner(loop_factory=wakeloop.new_event_loop) as runner:
                runner.run(main)

        async def fork():
            if not os.fork():
                os.dup2(1, 2)
                sys.exit(3)
            print(os.waitstatus_to_exitcode(os.wait()[1]))

        async def main():
            await {start}(fork())

        {run}(main())
    """
    assert run_script(source, *options) == "3\n"


def test_another_librarys_hook_runs_with_no_signal_blocked_that_we_do_not_handle():
    output = run_script("""
        import os, signal

        def show_mask():
            print(signal.pthread_sigmask(signal.SIG_BLOCK, []), flush=True)

        os.register_at_fork(after_in_child=show_mask)
        import wakeloop

        os.wait() if os.fork() else os._exit(0)
    """)
    assert output == "set()\n"
