"""Prints, as JSON, which files mrgraph loads and which libraries it runs with.

This also runs on other revisions, so it imports none of mrgraph's internal modules by name.
"""

import importlib.metadata
import importlib.util
import json
import sys

import mrgraph

LIBRARIES = ("numpy", "pyarrow", "mpi4py", "dask")


def describe():
    # mrgraph imports a module only when one of its names is first used.
    for name in dir(mrgraph):
        getattr(mrgraph, name)
    names = [name for name in sys.modules if name.split(".")[0] == "mrgraph"]
    names = [name for name in names if not name.startswith("mrgraph._kernels")]
    # The compiled module is `mrgraph._kernels`, or `_mrgraph_kernels` in release 0.1.0.
    kernels = sys.modules.get("mrgraph._kernels") or sys.modules["_mrgraph_kernels"]
    specs = [importlib.util.find_spec(name) for name in [*names, "mrgraph.__main__"]]

    from mpi4py import MPI

    versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    versions |= {"MPI": MPI.Get_library_version().splitlines()[0], "Python": sys.version}
    return {
        "sources": [spec.origin for spec in specs],
        "bytecode": [spec.cached for spec in specs],
        "kernels": kernels.__file__,
        "versions": versions,
    }


print(json.dumps(describe()))
