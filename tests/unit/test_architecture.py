"""Tests rules about the code's structure that the import contracts cannot express."""

import ast
import importlib
import sys

import pyarrow as pa
import pytest

import mrgraph as mr
from harness import ROOT
from mrgraph.functions import values
from mrgraph.functions.function import Function, Nulls, arrow_kernel, returns
from mrgraph.ir import expr
from mrgraph.ir.function_table import unary_method
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.execution.registry import OPERATORS

SOURCES = {
    ".".join(("mrgraph", *path.relative_to(base).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for base, folder in [(ROOT / "mrgraph", "."), (ROOT, "lowering"), (ROOT, "runtime")]
    for path in (base / folder).rglob("*.py")
}
HEAVY_LIBRARIES = (
    *("cloudpickle", "dask", "graphviz", "matplotlib", "mpi4py", "mrgraph._kernels", "networkx"),
    *("pyarrow.compute", "pyarrow.csv", "pyarrow.parquet", "pygraphviz", "rich", "threadpoolctl"),
    *("h5py", "llvmlite", "netCDF4", "pandas", "zlib_ng.gzip_ng", "zoneinfo"),
)
# The command line and the launch hooks must start without these too.
ARRAY_LIBRARIES = ("numpy", "pyarrow")


def imports_under(node, inside_function=False):
    """Yields each imported name, and whether its import is inside a function."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from ((alias.name, inside_function) for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield from ((f"{child.module}.{alias.name}", inside_function) for alias in child.names)
        elif not isinstance(child, ast.expr):
            yield from imports_under(child, inside_function or isinstance(child, ast.FunctionDef))


IMPORTS = {name: list(imports_under(ast.parse(path.read_text()))) for name, path in SOURCES.items()}


def loads(name, libraries):
    """Tests whether importing this name imports one of the libraries, at any depth."""
    seen, waiting = set(), [name]
    while waiting:
        name = waiting.pop()
        if name.startswith(libraries):
            return True
        module = name if name in IMPORTS else name.rpartition(".")[0]
        if module not in seen and module != "mrgraph":
            seen.add(module)
            waiting += [name for name, inside in IMPORTS.get(module, ()) if not inside]
    return False


def test_imports_inside_functions_only_defer_heavy_libraries():
    heavy = tuple(name for name in HEAVY_LIBRARIES if name != "mrgraph._kernels")
    for module, imports in IMPORTS.items():
        starts_early = module.startswith(("mrgraph.cli", "mrgraph.runtime.launch"))
        libraries = HEAVY_LIBRARIES + ARRAY_LIBRARIES if starts_early else heavy
        for name in (name for name, inside in imports if inside):
            # The engine is also imported lazily, so that building a graph does not load it.
            assert name == "mrgraph.driver.engine.Engine" or loads(name, libraries), (module, name)


def test_only_programs_import_the_public_module():
    for module, imports in IMPORTS.items():
        if not module.startswith(("mrgraph.apps", "mrgraph.cli", "mrgraph.calibration")):
            public = {"mrgraph", *(f"mrgraph.{name}" for name in mr.__all__)}
            assert not public.intersection(name for name, _ in imports), module


def test_no_module_is_named_like_one_of_the_standard_library():
    names = {module.rpartition(".")[2] for module in SOURCES}
    # `runtime/io` is a folder, and nothing ever runs with `runtime` on the module path.
    assert names & sys.stdlib_module_names <= {"io", "__main__"}


def test_every_physical_operator_has_a_class_that_runs_it():
    for module in SOURCES:
        if module.startswith("mrgraph.lowering"):
            importlib.import_module(module)
    classes = [Op]
    for cls in classes:
        classes += cls.__subclasses__()
    names = [cls.__name__ for cls in set(classes)]
    assert len(set(names)) == len(names)
    assert {cls.__name__ for cls in classes if not cls.__subclasses__()} <= OPERATORS.keys()
    for name, load in OPERATORS.items():
        assert load().__name__ == name


def test_one_entry_makes_a_new_expression_function(monkeypatch):
    monkeypatch.setitem(expr.FUNCTIONS, "str.len_bytes", None)
    rule = returns(pa.int64(), accepts=values.is_string)
    kernel = arrow_kernel("binary_length")
    entry = Function("str.len_bytes", rule, Nulls.PROPAGATE, lambda x: kernel(x).cast(pa.int64()))
    monkeypatch.setattr(expr.StringFunctions, "len_bytes", unary_method(entry, ""), raising=False)

    table = mr.from_table({"s": ["né", None], "nothing": pa.nulls(2), "n": [1, 2]})
    lengths = table.select(a=mr.col("s").str.len_bytes(), b=mr.col("nothing").str.len_bytes())
    assert lengths.schema.types == [pa.int64(), pa.int64()]
    assert lengths.compute().to_pydict() == {"a": [3, None], "b": [None, None]}
    assert "a = s.str.len_bytes()" in lengths.explain()
    with pytest.raises(TypeError, match=r"n\.str\.len_bytes\(\) on int64"):
        table.select(a=mr.col("n").str.len_bytes())
