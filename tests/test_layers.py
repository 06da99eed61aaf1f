"""Imports point down the layers. Cython accepts a cycle silently, so only this keeps them so."""

import graphlib
import re

from support import ROOT

SOURCE = ROOT / "src" / "wakeloop"

# From the top. A name is a module or a package of wakeloop.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"trace"},
    {"__init__"},
    {"executor"},
    {"time", "combinators", "blocking", "sync", "net", "native"},
    {"event_loop"},
    {"transports"},
    {"aio", "runtime", "core"},
    {"ffi"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}

IMPORT = re.compile(
    r"^\s*(?:from wakeloop\.?([\w.]*) c?import \(?\s*([\w, ]*)|c?import wakeloop\.?([\w.]*))", re.M
)


def module_name(path):
    parts = path.relative_to(SOURCE).with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1] == "__init__" else parts) or "__init__"


def read_imports():
    paths = [path for suffix in ("py", "pyx", "pxd") for path in SOURCE.rglob(f"*.{suffix}")]
    graph = {module_name(path): set() for path in paths}
    for path in paths:
        # What only a type checker imports does not run.
        text = re.sub(r"^if TYPE_CHECKING:\n(?:    .*\n)+", "", path.read_text(), flags=re.M)
        for package, names, plain in IMPORT.findall(text):
            for name in re.findall(r"\w+", names) or [""]:
                submodule = f"{package}.{name}".strip(".")
                target = submodule if submodule in graph else package or plain or "__init__"
                graph[module_name(path)].add(target)
    return {module: targets - {module} for module, targets in graph.items()}


def test_the_scan_finds_both_imports_and_cimports():
    graph = read_imports()
    assert {"core.future", "aio.private"} <= graph["aio.task"]
    assert "net" in graph["__init__"]


def test_no_import_points_up_a_layer():
    upward = [
        (module, target)
        for module, targets in read_imports().items()
        for target in targets
        if DEPTH[target.split(".")[0]] < DEPTH[module.split(".")[0]]
    ]
    assert upward == []


def test_no_imports_form_a_cycle():
    graph = read_imports()
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_each_cython_module_has_a_stub_and_includes_no_text():
    for path in SOURCE.rglob("*.pyx"):
        assert path.with_suffix(".pyi").exists(), path
        assert not re.search(r"^include ", path.read_text(), re.M), path
