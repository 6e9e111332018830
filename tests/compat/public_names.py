"""Describes the public names of the installed mrgraph, and finds what a later description breaks.

A description holds only what a program can rely on. It does not say which module or base class
defines a name, and it has no annotations. Run this file to print it as JSON.
"""

import importlib
import inspect
import json

MODULES = ["mrgraph", "mrgraph.apps.octree", "mrgraph.apps.screen"]
# Users get these from calls, and never construct them.
NOT_CONSTRUCTED = {"Bag", "Delayed", "Expr", "Run", "Table"}

_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow and or xor lshift rshift"
_OTHERS = (
    "lt le gt ge eq ne neg pos abs invert bool int float index len iter next reversed contains"
    " getitem setitem delitem call enter exit fspath class_getitem"
)
OPERATORS = [
    *(f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r")),
    *(f"__{name}__" for name in _OTHERS.split()),
    # NumPy and notebooks look for these two.
    "__array_ufunc__",
    "_repr_html_",
]
_POSITIONAL = ("positional only", "positional or keyword")
_VARIADIC = ("var positional", "var keyword")


def samples():
    """An object of each public class, and of each class that only a call gives."""
    import mrgraph as mr
    from mrgraph.apps.octree import cluster
    from mrgraph.apps.screen import Screen

    bag, table = mr.from_sequence([(1, 2)]), mr.from_table({axis: [0.5] for axis in "xyz"})
    found = cluster(table, min_count=1)
    try:
        bag.map(int).compute()
    except mr.TaskError as error:
        failure = error
    context = mr.Context()
    context.close()
    return {
        "mrgraph.Aggregate": mr.Aggregate("x", sum, max),
        "mrgraph.Bag": bag,
        "mrgraph.CollectiveError": mr.CollectiveError("a message"),
        "mrgraph.Context": context,
        "mrgraph.Delayed": bag.count(),
        "mrgraph.Expr": mr.col("x"),
        "mrgraph.Expr.str": mr.col("x").str,
        "mrgraph.FailedRecord": mr.FailedRecord(1, "ValueError", "a message", ""),
        "mrgraph.InputError": mr.InputError("a message"),
        "mrgraph.JobQueue": mr.JobQueue(),
        "mrgraph.JobQueue.submit()": mr.JobQueue().submit(bag),
        "mrgraph.MrgraphError": mr.MrgraphError("a message"),
        "mrgraph.MrgraphWarning": mr.MrgraphWarning("a message"),
        "mrgraph.Run": mr.last_run(),
        "mrgraph.ShuffleSpace": mr.ShuffleSpace(pairs=bag),
        "mrgraph.Table": table,
        "mrgraph.TaskError": failure,
        "mrgraph.apps.octree.Cell": found.cells[0],
        "mrgraph.apps.octree.Clusters": found,
        "mrgraph.apps.screen.Screen": Screen(table, table, table),
        "mrgraph.broadcast()": mr.broadcast(1),
    }


def parameters_of(function):
    """None if Python keeps no signature, as for a class that inherits a built-in constructor."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    described = []
    for parameter in parameters:
        kind = parameter.kind.name.lower().replace("_", " ")
        is_named = kind in ("positional or keyword", "keyword only")
        entry = {"name": parameter.name if is_named else None, "kind": kind}
        if parameter.default is not parameter.empty:
            is_a_marker = type(parameter.default).__repr__ is object.__repr__
            entry["default"] = "<not given>" if is_a_marker else repr(parameter.default)
        described.append(entry)
    return described


def _callable(function):
    parameters = parameters_of(function)
    return {"kind": "callable"} | ({} if parameters is None else {"parameters": parameters})


def describe_object(path, sample, classes):
    """Entries for an object's members. `classes` are the public ones, by their paths."""
    kind = type(sample)
    built_in = [base for base in kind.__mro__ if base.__module__ == "builtins"]
    bases = [name for name, base in classes.items() if isinstance(sample, base)]
    entries = {
        f"{path} is a {base}": {"kind": "base"}
        for base in [*bases, *(base.__name__ for base in built_in[:-1])]
    }
    if kind.__hash__ is not None:
        entries[f"{path}.__hash__"] = {"kind": "operator"}
    for name in OPERATORS:
        if any(name in vars(base) for base in kind.__mro__[:-1]):
            entries[f"{path}.{name}"] = {"kind": "operator"}
    keys = list(sample) if isinstance(sample, dict) else []
    entries |= {f"{path}[{key!r}]": {"kind": "value"} for key in keys}
    for name in [*dir(sample), *keys]:
        # What an internal subclass adds to a public class is internal too.
        is_internal = path in classes and kind is not classes[path]
        if is_internal and not hasattr(classes[path], name):
            continue
        is_inherited = any(getattr(kind, name, None) is getattr(b, name, b) for b in built_in)
        if name.startswith("_") or is_inherited or not hasattr(sample, name):
            continue
        member = getattr(sample, name)
        if not (callable(member) and callable(getattr(kind, name, None))):
            entries[f"{path}.{name}"] = {"kind": "value"}
            continue
        entries[f"{path}.{name}"] = _callable(member)
        if isinstance(inspect.getattr_static(kind, name), classmethod | staticmethod):
            entries[f"{path}.{name} needs no instance"] = {"kind": "class method"}
    return entries


def describe():
    values, entries = {}, {}
    for module in map(importlib.import_module, MODULES):
        values |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    if isinstance(importlib.import_module("mrgraph").__version__, str):
        entries["mrgraph.__version__"] = {"kind": "value"}
    classes = {path: value for path, value in values.items() if inspect.isclass(value)}
    for path, value in values.items():
        if path in classes:
            is_constructed = path.rpartition(".")[2] not in NOT_CONSTRUCTED
            entries[path] = (_callable(value) if is_constructed else {}) | {"kind": "class"}
        else:
            entries[path] = _callable(value) if callable(value) else {"kind": "value"}
    objects = samples()
    assert not classes.keys() - objects.keys(), "every public class needs an entry in samples()"
    for path, sample in objects.items():
        entries |= describe_object(path, sample, classes)
    return dict(sorted(entries.items()))


def breaks(released, current):
    """A sentence for each way in which a program for `released` could fail on `current`."""
    found = []
    for path, old in released.items():
        new = current.get(path)
        if new is None:
            found.append(f"{path}: this is gone")
        elif old["kind"] != new["kind"] and (old["kind"], new["kind"]) != ("callable", "class"):
            found.append(f"{path}: a {old['kind']} became a {new['kind']}")
        elif "parameters" in old:
            changes = parameter_breaks(old["parameters"], new.get("parameters", []))
            found += [f"{path}: {change}" for change in changes]
    return found


def _by_label(parameters):
    """A parameter that no call can name goes by its kind, and by its position if it has one."""
    return {
        entry["name"] or entry["kind"] + f" {place}" * (entry["kind"] in _POSITIONAL): entry
        | {"place": place}
        for place, entry in enumerate(parameters)
    }


def parameter_breaks(released, current):
    old, new = _by_label(released), _by_label(current)
    for label, before in old.items():
        after = new.get(label)
        if after is None:
            yield f"the parameter {label} is gone"
        elif after["kind"] != before["kind"]:
            yield f"{label} was {before['kind']}, and is now {after['kind']}"
        elif before["kind"] in _POSITIONAL and after["place"] != before["place"]:
            yield f"{label} has moved"
        elif "default" in before and after.get("default") != before["default"]:
            yield f"the default of {label} is no longer {before['default']}"
    for label, added in new.items():
        if label in old or added["kind"] in _VARIADIC:
            continue
        if "default" not in added:
            yield f"the new parameter {label} is required"
        elif added["kind"] in _POSITIONAL and "var positional" in old:
            yield f"the new parameter {label} takes an argument that went to *arguments"
        elif added["name"] and "var keyword" in old:
            yield f"the new parameter {label} takes a name that users could give to a column"


if __name__ == "__main__":
    print(json.dumps(describe()))
