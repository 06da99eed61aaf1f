"""What a plain asyncio program does not need is loaded at its first use."""

import types

import pytest
from lacks import needs_resource
from support import run_script

import wakeloop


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


@needs_resource
@pytest.mark.parametrize("first", ["timeout", "net", "on_hang"])
def test_after_one_lazy_name_the_others_need_no_descriptor(first):
    output = run_script(f"""
        import resource, wakeloop

        wakeloop.{first}
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        from wakeloop import *
        print(callable(dump), net.serve.__name__)
    """)
    assert output == "True serve\n"


def test_the_package_is_a_plain_module_as_cloudpickle_needs():
    assert type(wakeloop) is types.ModuleType
