import asyncio
import signal

import pytest
from lacks import needs_signals
from sockets import turns
from support import run_script

pytestmark = needs_signals


@pytest.mark.parametrize("flood", [0, 100, 5000])
async def test_a_signal_is_handled_once_whatever_the_flood_before_it(our_loop, flood):
    calls = []
    our_loop.add_signal_handler(signal.SIGUSR1, int)
    our_loop.add_signal_handler(signal.SIGUSR2, calls.append, "rare")
    for rare in (1, 0):
        for number in [signal.SIGUSR1] * flood + [signal.SIGUSR2] * rare:
            signal.raise_signal(number)
        await turns()
    assert calls == ["rare"]


async def test_each_of_a_few_signals_is_handled(loop):
    seen = asyncio.Queue()
    loop.add_signal_handler(signal.SIGUSR1, seen.put_nowait, None)
    for _ in range(3):
        signal.raise_signal(signal.SIGUSR1)
    await turns()
    assert seen.qsize() == 3


def test_a_child_of_a_running_loop_dies_of_a_signal_that_its_parent_never_sees():
    output = run_script("""
        import asyncio, os, signal, time, wakeloop

        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, print, "the parent's")
            for _ in range(10):
                if not (child := os.fork()):
                    time.sleep(5)
                    os._exit(0)
                os.kill(child, signal.SIGTERM)  # Before the child has run a line.
                assert os.waitpid(child, 0)[1] == signal.SIGTERM
            await asyncio.sleep(0.01)
            print(signal.pthread_sigmask(signal.SIG_BLOCK, []))

        wakeloop.run(main())
    """)
    assert output == "set()\n"


def test_ctrl_c_interrupts_a_child_that_was_forked_under_a_runner():
    output = run_script("""
        import os, signal, wakeloop

        async def main():
            if not os.fork():
                try:
                    signal.raise_signal(signal.SIGINT)
                except BaseException as error:
                    print(repr(error), flush=True)
                os._exit(0)
            os.wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        wakeloop.run(main())
    """)
    assert output == "KeyboardInterrupt()\n"


def test_a_fork_keeps_the_programs_own_handler_and_mask():
    output = run_script("""
        import asyncio, os, signal, wakeloop

        async def main():
            for number in signal.SIGUSR1, signal.SIGUSR2:
                asyncio.get_running_loop().add_signal_handler(number, int)
            signal.signal(signal.SIGUSR1, print)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
            if not os.fork():
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
                os._exit(signal.getsignal(signal.SIGUSR1) is not print or mask != {signal.SIGUSR2})
            print(os.wait()[1])

        wakeloop.run(main())
    """)
    assert output == "0\n"
