"""Tests for the guard to judge. `self_check.py` knows what it should say of each class."""

import asyncio
import subprocess
import sys
import threading
import unittest

import pytest
import uvloop


def run_on(factory):
    with asyncio.Runner(loop_factory=factory) as runner:
        runner.run(asyncio.sleep(0))


def run_in_child(factory):
    code = f"import asyncio; asyncio.{factory}().run_until_complete(asyncio.sleep(0))"
    subprocess.run([sys.executable, "-c", code], check=True)


class TestSwitched:
    def test_the_policy(self):
        asyncio.run(asyncio.sleep(0))

    def test_the_name_that_ignores_the_policy(self):
        run_on(getattr(asyncio, "EventLoop", None))

    def test_the_place_of_uvloop(self):
        run_on(uvloop.new_event_loop)

    def test_a_child(self):
        run_in_child("new_event_loop")


class TestNoLoop:
    @pytest.fixture
    def our_loop_in_setup(self):
        run_on(asyncio.new_event_loop)

    def test_nothing(self):
        pass

    def test_only_a_fixture(self, our_loop_in_setup):
        pass


class TestOtherLoops:
    @pytest.fixture
    def stock_loop_in_teardown(self):
        yield
        run_on(asyncio.SelectorEventLoop)

    def test_asyncio_after_ours(self):
        run_on(asyncio.new_event_loop)
        run_on(asyncio.SelectorEventLoop)

    def test_uvloop(self):
        run_on(uvloop.Loop)

    def test_a_thread(self):
        thread = threading.Thread(target=run_on, args=[asyncio.SelectorEventLoop])
        thread.start()
        thread.join()

    def test_a_child(self):
        run_in_child("SelectorEventLoop")

    def test_a_teardown(self, stock_loop_in_teardown):
        pass

    @pytest.mark.xfail(strict=True)
    def test_an_expected_failure(self):
        run_on(asyncio.SelectorEventLoop)
        raise AssertionError


class TestOtherLoopsInUnittest(unittest.TestCase):
    def test_a_subtest(self):
        with self.subTest():
            run_on(asyncio.SelectorEventLoop)
