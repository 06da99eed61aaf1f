"""No Python program can crash the interpreter through the toolkit's compiled types."""

from support import run_script


def test_an_object_made_by_new_alone_raises_at_worst():
    output = run_script("""
        import gc, importlib
        import wakeloop as wl

        cx = wl.Context(wl.Waker.noop())
        modules = (
            "sync.channel sync.oneshot sync.wait_queue sync.locks "
            "tasks.combinator tasks.children "
            "tasks.subtask tasks.select tasks.join tasks.timeout tasks.task_group tasks.unordered "
            "tasks.interval "
            "net.socket net.layer net.stream net.tls net.async_fd sync.broadcast"
        )

        def attempt(function, *args):
            try:
                result = function(*args)
                if isinstance(result, wl.Future):
                    result.poll(cx)
                elif hasattr(result, "cr_frame"):
                    result.close()
            except Exception:
                pass

        async def use(cls):
            await cls.__new__(cls)

        async def main():
            tried = 0
            for module in map(importlib.import_module, ["wakeloop." + m for m in modules.split()]):
                for cls in list(vars(module).values()):
                    if isinstance(cls, type) and cls.__module__ == module.__name__:
                        tried += 1
                        attempt(wl.into_future, use(cls))
                        for name in dir(cls):
                            for args in [(), (cx,), (1,), (None,)]:
                                attempt(lambda: getattr(cls.__new__(cls), name)(*args))
            gc.collect()
            print(tried)

        wl.run(main())
    """)
    assert int(output) > 20


def test_long_chains_are_freed_without_overflowing_the_stack():
    output = run_script("""
        import wakeloop as wl

        def in_channel(inner):
            sender, receiver = wl.channel()
            sender.try_send(inner)
            return receiver

        def in_oneshot(inner):
            sender, receiver = wl.oneshot()
            sender.send(inner)
            return receiver

        for wrap in (in_channel, in_oneshot, wl.channel()[0].send):
            chain = None
            for _ in range(100_000):
                chain = wrap(chain)
            del chain
        print("freed")
    """)
    assert output.split() == ["freed"]


def test_a_write_that_is_collected_unpolled_lets_go_of_its_data():
    output = run_script("""
        import gc, warnings
        import wakeloop as wl

        warnings.simplefilter("ignore", RuntimeWarning)
        data = bytearray(b"never sent")
        near, far = wl.net.UnixStream.pair()
        with near, far:
            for view in (lambda: data, lambda: memoryview(data)):
                cycle = [near.write_all(view())]
                cycle = [cycle.pop()]  # Newer than the write, which is thus cleared first.
                cycle.append(cycle)
                del cycle
                gc.collect()
                data += b"."
        print(len(data))
    """)
    assert output.split() == ["12"]
