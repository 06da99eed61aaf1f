"""Builds each .pyx under src/ as an extension. A module names its own C files in its header."""

import os
import sys
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

if sys.platform == "win32":
    sys.exit("wakeloop does not support Windows. Use Linux, macOS or WSL.")

JOBS = os.cpu_count() or 1

DIRECTIVES = {
    "language_level": 3,
    "freethreading_compatible": True,
    # An object made by __new__ alone has None in its fields. That must raise, not crash.
    "nonecheck": True,
    # Plain method descriptors, which the interpreter calls fastest.
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "auto_pickle": False,
    "autotestdict": False,
}


class BuildExtensions(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or JOBS

    def run(self):
        if self.editable_mode:
            # pip would build in a new temporary folder, and so compile everything each time.
            self.build_lib = os.path.join("build", sysconfig.get_config_var("SOABI"))
        super().run()


every_module = Extension(
    "*",
    ["src/wakeloop/**/*.pyx"],
    include_dirs=["csrc", "src/wakeloop/ffi"],
    depends=glob("csrc/*.h") + glob("src/wakeloop/**/*.h", recursive=True),
    extra_compile_args=["-std=gnu11", "-fvisibility=hidden", "-fno-plt", "-g1"],
)

setup(
    ext_modules=cythonize(
        [every_module], build_dir="build/c", include_path=["src"], compiler_directives=DIRECTIVES
    ),
    cmdclass={"build_ext": BuildExtensions},
    # By default it is written into src/.
    options={"egg_info": {"egg_base": "."}},
)
