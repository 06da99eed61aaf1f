"""Runs one exercise's test from any folder, and stops at the first thing that is wrong."""

import argparse
import unittest

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exercise", type=int, choices=range(1, 7))
unittest.main(f"tests.test_ex{parser.parse_args().exercise}", argv=[parser.prog], failfast=True)
