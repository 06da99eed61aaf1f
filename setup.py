"""Builds each .pyx under src/ as an extension. A module names its own C files in its header."""

import os
import re
import runpy
import sysconfig
import zlib
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The platform to build for. In a cross build, _PYTHON_HOST_PLATFORM names it.
PLATFORM = sysconfig.get_platform()
WINDOWS = PLATFORM.startswith(("win", "mingw"))
JOBS = min(os.cpu_count() or 1, 61)  # Windows refuses a larger pool of processes.

DIRECTIVES = {
    "language_level": 3,
    "freethreading_compatible": True,
    # An object made by __new__ alone has None in its fields. That must raise, not crash.
    "nonecheck": True,
    # Plain method descriptors, which the interpreter calls fastest.
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    # To print a traceback, Cython calls PyErr_Print, which on a SystemExit ends the interpreter.
    "unraisable_tracebacks": False,
    "auto_pickle": False,
    "autotestdict": False,
}
INCLUDE_DIRS = ["csrc", "src/wakeloop/ffi"]
LIBRARIES = ["ws2_32", "ntdll"] if WINDOWS else []
GENERATED = Path("build/c")


def flags_for(compiler_type):
    """The flags for compiling, and those for linking."""
    if compiler_type == "msvc":
        return ["/std:c11", "/experimental:c11atomics"], []
    if WINDOWS:
        # Without -static, a module needs DLLs that only mingw has.
        return ["-std=gnu11"], ["-static"]
    flags = ["-std=gnu11", "-fvisibility=hidden", "-g1"]
    return [*flags, "-fno-plt"] if PLATFORM.startswith("linux") else flags, []


class BuildExtensions(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or JOBS

    def run(self):
        if self.editable_mode:
            # pip would build in a new temporary folder, and so compile everything each time.
            flags = zlib.crc32(repr(os.environ.get("CFLAGS")).encode())
            self.build_lib = os.path.join("build", f"{sysconfig.get_config_var('SOABI')}-{flags:x}")
        super().run()

    def build_extension(self, module):
        module.extra_compile_args, module.extra_link_args = flags_for(self.compiler.compiler_type)
        super().build_extension(module)

    def copy_extensions_to_source(self):
        self.force = True  # The modules in src/ may be newer, and built with other flags.
        super().copy_extensions_to_source()
        for built in Path("src").rglob(f"*{sysconfig.get_config_var('EXT_SUFFIX')}"):
            if not built.with_name(f"{built.name.partition('.')[0]}.pyx").exists():
                built.unlink()  # Its source has been renamed or deleted.


def headers_behind(paths):
    """Every header of ours that these files include, directly or through another."""
    found, unread = set(), [Path(path) for path in paths]
    while unread:
        source = unread.pop()
        for name in re.findall(r'^ *# *include "(.+?)"', source.read_text(encoding="utf-8"), re.M):
            for folder in [source.parent, *INCLUDE_DIRS]:
                header = Path(os.path.normpath(Path(folder, name)))
                if header.exists() and header not in found and header.parts[0] != "build":
                    found.add(header)
                    unread.append(header)
    return sorted(map(str, found))


def extension_modules():
    every_module = Extension(
        "*", ["src/wakeloop/**/*.pyx"], include_dirs=INCLUDE_DIRS, libraries=LIBRARIES
    )
    modules = cythonize(
        [every_module],
        build_dir=str(GENERATED),
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        nthreads=JOBS,
    )
    for copy in GENERATED.rglob("*.h"):
        # Cython's copy of a header would hide the header, even after an edit.
        copy.unlink(missing_ok=True)
    for module in modules:
        # Cython lists only the headers that a module names itself.
        module.depends = [*module.depends, *headers_behind([*module.sources, *module.depends])]
    return modules


def readme_for_an_index():
    """The README without its images and its links to files, which a package index does not have."""
    readme = Path("README.md").read_text(encoding="utf-8")
    without_images = re.sub(r"!\[[^]]*\]\((?!https:)[^)]*\)\n*", "", readme)
    return re.sub(r"(?<!\w)\[([^]]*)\]\((?!https:)[^)]*\)", r"\1", without_images)


# Cython's worker processes import this file.
if __name__ == "__main__":
    runpy.run_path("platforms/check_python.py")
    setup(
        long_description=readme_for_an_index(),
        long_description_content_type="text/markdown",
        ext_modules=extension_modules(),
        cmdclass={"build_ext": BuildExtensions},
        # By default it is written into src/.
        options={"egg_info": {"egg_base": "."}},
    )
