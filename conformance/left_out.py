"""Tests that are not run, by suite. A key is as in `known_differences.py`.

Only two reasons are allowed: the test asks for another loop, or needs the stock loop's insides.
"""

CHOOSES_A_LOOP = "it checks which of asyncio's loop and uvloop's was chosen"
HOOKS_SOON = "it hooks a stock loop's call_soon, to corrupt the stock future that calls it"
MOCKS_SOCKETS = "it replaces the stock loop's socket module with a mock"
SUBCLASSES_STOCK = "it runs a subclass of asyncio's loop"

LEFT_OUT = {
    "cpython": {
        "Callbacks::test_evil_call_soon_list_mutation": HOOKS_SOON,
        "Callbacks::test_use_after_free_on_fut_callback_0_with_evil__getattribute__": HOOKS_SOON,
        "Callbacks::test_use_after_free_on_fut_context_0_with_evil__getattribute__": HOOKS_SOON,
        "Events::test_create_server_multiple_hosts_ipv4": MOCKS_SOCKETS,
        "Events::test_create_server_multiple_hosts_ipv6": MOCKS_SOCKETS,
        "Tasks::test_error_in_call_soon": (
            "it breaks call_soon, through which only a stock task steps"
        ),
        "Tasks::test_log_destroyed_pending_task": (
            "it reads the stock loop's _ready, and needs a loop that holds its tasks only weakly"
        ),
        "TestSSL::test_remote_shutdown_receives_trailing_data_on_slow_socket": (
            "it replaces the stock transport's _sock with a wrapper"
        ),
    },
    "uvicorn": {
        "test_asyncio_run__custom_loop_factory": SUBCLASSES_STOCK,
        "test_asyncio_run__passing_a_non_awaitable_callback_should_throw_error": SUBCLASSES_STOCK,
        "test_cli_uds_removed_on_exit[options0]": "it serves with --loop=asyncio",
        "test_loop_auto": CHOOSES_A_LOOP,
        "test_loop_auto_fallback": CHOOSES_A_LOOP,
    },
}
