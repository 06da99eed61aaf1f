"""Build with `python setup.py build_ext --inplace`, and then run main.py."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import wakeloop

include = [wakeloop.get_include()]
collatz = Extension("collatz", ["collatz.pyx"], include_dirs=include)
setup(ext_modules=cythonize([collatz], include_path=include, build_dir="build"))
