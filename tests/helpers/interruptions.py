"""Running code in the middle of other code, as a signal handler does."""

import contextlib
import itertools
import sys


@contextlib.contextmanager
def interrupted_at(point, handler):
    """Call `handler` at the block's `point`th call or return. Gives a list that says if it did."""
    points, interruptions = itertools.count(), []

    def profile(frame, event, argument):
        is_in_block = frame.f_code.co_filename not in (__file__, contextlib.__file__)
        if is_in_block and next(points) == point:
            interruptions.append(handler())

    sys.setprofile(profile)
    try:
        yield interruptions
    finally:
        sys.setprofile(None)
