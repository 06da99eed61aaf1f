import socket

import pytest


@pytest.fixture(autouse=True)
def on_each_reactor(reactor):
    pass


@pytest.fixture(params=["127.0.0.1", "::1", "localhost"])
def host(request):
    if request.param == "::1":
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6 loopback")
    return request.param
