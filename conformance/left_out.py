"""CPython's tests that are not run. The only reason allowed is that one needs asyncio's insides."""

MOCKS_SOCKETS = "it replaces the stock loop's socket module with a mock"
HOOKS_CALL_SOON = "it hooks a stock loop's call_soon, to corrupt the stock future that calls it"

LEFT_OUT = {
    "Callbacks.test_evil_call_soon_list_mutation": HOOKS_CALL_SOON,
    "Callbacks.test_use_after_free_on_fut_callback_0_with_evil__getattribute__": HOOKS_CALL_SOON,
    "Callbacks.test_use_after_free_on_fut_context_0_with_evil__getattribute__": HOOKS_CALL_SOON,
    "Events.test_create_server_multiple_hosts_ipv4": MOCKS_SOCKETS,
    "Events.test_create_server_multiple_hosts_ipv6": MOCKS_SOCKETS,
    "Tasks.test_error_in_call_soon": "it breaks call_soon, through which only a stock task steps",
    "Tasks.test_log_destroyed_pending_task": (
        "it reads the stock loop's _ready, and needs a loop that holds its tasks only weakly"
    ),
    "TestSSL.test_remote_shutdown_receives_trailing_data_on_slow_socket": (
        "it replaces the stock transport's _sock with a wrapper"
    ),
}
