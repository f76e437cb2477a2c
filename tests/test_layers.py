"""Each package imports only from those below it, and no module imports itself in a circle."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src" / "fastsmo"
LAYERS = [
    *("_types", "_tuning", "_warn", "_simd", "_parallel", "_config", "_data", "_kernels"),
    *("_solvers", "_problems", "_models", "_dask", "_estimators", "_search", "_inspection"),
    *("_interop", "__init__", "onnx"),
]
IMPORT = re.compile(r"^ *from fastsmo((?:\.\w+)*) c?import (\([^)]*\)|.*)", re.MULTILINE)


def imports():
    """Each module, with those of the package that it imports. Stubs import only for their types."""
    files = [path for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    graph = {".".join(path.relative_to(SOURCE).with_suffix("").parts): set() for path in files}
    for path in files:
        module = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        for parent, names in IMPORT.findall(path.read_text()):
            for name in re.findall(r"(?<!as )\b\w+", names.partition("#")[0]):
                child = f"{parent}.{name}"[1:]
                graph[module].add(child if child in graph else parent[1:])
    return {module: used & graph.keys() - {module} for module, used in graph.items()}


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_no_package_imports_from_above():
    graph = imports()
    assert "_kernels.matrix" in graph["_solvers.dual.driver"]
    assert [(a, b) for a, used in graph.items() for b in used if layer(b) > layer(a)] == []


def test_there_is_no_cycle():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)
