"""A pytest plugin that puts the loop under test where anyio's suite has uvloop."""

import os
import pkgutil

import uvloop

uvloop.new_event_loop = pkgutil.resolve_name(os.environ["CONFORMANCE_LOOP"])
