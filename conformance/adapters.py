"""What a suite needs, besides the switch of loop, to run under pytest on a loop it never met."""

import logging


def adapt_tornado() -> None:
    # Its own runner does this. Its tests fail on any log record that they do not expect.
    logging.getLogger("tornado.access").setLevel(logging.CRITICAL)


def adapt_uvloop() -> None:
    from uvloop._testbase import AIOTestCase

    # It goes by the loop's module, and would ask ours for uvloop's extensions to asyncio.
    AIOTestCase.is_asyncio_loop = lambda self: True


ADAPTERS = {"tornado": adapt_tornado, "uvloop": adapt_uvloop}
