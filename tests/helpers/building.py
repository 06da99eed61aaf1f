"""Builds one C file as an extension module, as a user would: from get_include() alone."""

import importlib.util
import shlex
import subprocess
import sysconfig

import wakeloop as wl


def build_extension(source, folder, include=None):
    """Compile `source` into `folder`, and import it."""
    target = folder / (source.stem + sysconfig.get_config_var("EXT_SUFFIX"))
    compiler = [
        *shlex.split(" ".join(sysconfig.get_config_vars("LDSHARED", "CCSHARED"))),
        *("-std=gnu11", "-O2", "-pthread", "-Wall", "-Wextra", "-Werror"),
        *("-I", include or wl.get_include(), "-isystem", sysconfig.get_path("include")),
    ]
    subprocess.run([*compiler, source, "-o", target], check=True, timeout=100)
    return import_extension(target)


def import_extension(path):
    spec = importlib.util.spec_from_file_location(path.name.partition(".")[0], path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
