"""What a plain asyncio program does not need is loaded at its first use."""

from support import run_script


def test_a_plain_program_loads_no_streams_and_no_services():
    loaded = run_script("""
        import asyncio, sys, wakeloop
        wakeloop.run(asyncio.sleep(0))
        print(*sys.modules)
    """).split()
    assert "wakeloop.loop.event_loop" in loaded
    for module in "net.tls", "net.tcp", "service", "native", "sync.broadcast", "tasks.interval":
        assert f"wakeloop.{module}" not in loaded


def test_every_public_name_is_listed_before_its_first_use_and_can_be_imported():
    output = run_script("""
        import wakeloop.net

        for package in wakeloop, wakeloop.net:
            print(set(package.__all__) <= set(dir(package)), hasattr(package, "missing"))
        from wakeloop import *
        from wakeloop.net import *
        print(serve.__name__, signals.__name__, trace.__name__, wakeloop.native.__name__)
    """)
    assert output == "True False\n" * 2 + "serve signals wakeloop.trace wakeloop.native\n"
