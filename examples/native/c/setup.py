"""Build with `python setup.py build_ext --inplace`, and then run main.py."""

from setuptools import Extension, setup

import wakeloop

setup(ext_modules=[Extension("primes", ["primes.c"], include_dirs=[wakeloop.get_include()])])
