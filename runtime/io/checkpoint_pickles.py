"""Loads the pickles in a checkpoint, which may name modules that an earlier release had.

A pickle refers to a class or a function by its module and name. Whenever one that users can store
is moved or renamed, its old name must be added here.
"""

import importlib
import io
import pickle
from functools import partial
from typing import Any

from mrgraph.ir import aggregates, expr, general_merge

# These packages no longer exist. What users imported from them is still exported by `mrgraph`.
_OLD_PACKAGES = ("mrgraph.collections", "mrgraph.logical")


class _OldAggregate(aggregates.Builtin):
    """Release 0.1.0 had a class for each built-in aggregate. An instance becomes a `Builtin`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = (state["ddof"],) if "ddof" in state else ()
        vars(self).update(function=self.function, column=state["column"], options=options)
        object.__setattr__(self, "__class__", aggregates.Builtin)


class _OldTextMethods(expr.StringFunctions[expr.Expr]):
    """What `expr.str` was in release 0.1.0. An instance becomes a `StringFunctions`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._expr = state["_subject"]
        object.__setattr__(self, "__class__", expr.StringFunctions)


_MOVED: dict[tuple[str, str], Any] = {
    ("mrgraph.logical.expr", "Col"): expr.Col,
    ("mrgraph.logical.expr", "Lit"): expr.Lit,
    ("mrgraph.logical.expr", "TextMethods"): _OldTextMethods,
    ("mrgraph.logical.expr", "_unflatten"): expr._unflatten,
    ("mrgraph.logical.general_merge", "Walk"): general_merge.Walk,
}
_OLD_AGGREGATES = ("Count", "Sum", "Min", "Max", "Mean", "Var", "Nunique")
# The functions in `data/local_classes.py` that find a class, by their names in release 0.1.0.
_CLASS_FINDERS = {"_find_twin": "_find_local_class", "_find_shipped": "_find_shipped_class"}


class _Unpickler(pickle.Unpickler):
    """An unpickler that maps the names of earlier releases to the current ones."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _MOVED:
            return _MOVED[module, name]
        if module == "mrgraph.runtime.local_classes":
            module, name = "mrgraph.data.local_classes", _CLASS_FINDERS[name]
        if module == "mrgraph.data.local_classes":
            # The class is stored as a nested pickle, which may contain old names too.
            return partial(super().find_class(module, name), loads=loads)
        if module == "mrgraph.logical.aggregates" and name in _OLD_AGGREGATES:
            return type(name, (_OldAggregate,), {"function": name.lower()})
        if module.startswith(_OLD_PACKAGES) or module == "mrgraph.driver.broadcast":
            return super().find_class("mrgraph", name)
        if module.startswith("cloudpickle") and name == "subimport":
            return _import_module
        return super().find_class(module, name)


def _import_module(name: str) -> Any:
    """Imports a module that cloudpickle stored with a function.

    For a function that uses `mrgraph`, cloudpickle also stores any of its submodules whose name
    the function happens to use, such as `collections`. One that no longer exists was not needed.
    """
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        if not name.startswith("mrgraph."):
            raise
        return None


def loads(data: Any) -> Any:
    """Unpickles data that this release or an earlier one wrote."""
    return _Unpickler(io.BytesIO(data)).load()
