"""Digests any value, including a user's function with all that it refers to.

A pickle would not do. It names a function without its code, follows the order of sets, and fails on
a lock. Here a *resource*, such as a lock, a file or a connection, counts only by its class.
"""

import argparse
import ast
import copyreg
import enum
import functools
import hashlib
import importlib.util
import io
import marshal
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.driver.handle import Broadcast
from mrgraph.driver.job_identity.function_code import Code, code_of, tree_text
from mrgraph.driver.job_identity.state import Place, StateFinder, cells_of, closure_of, defaults_of
from mrgraph.ir.node import function_name
from mrgraph.ir.user_code import is_users_file, is_users_module

_PRIMITIVES = frozenset([str, bytes, int, float, complex, bool, type(None)])
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_SLICE_LENGTH, _SLICE_BYTES = 1 << 14, 1 << 24
# A longer sequence is taken to be data, in which no function keeps its state.
_MAX_SHORT_LENGTH = 64
_MAX_MARSHALLED_DEPTH = 4
# The objects of these modules can be pickled, but their state belongs to one process.
_RESOURCE_MODULES = (
    *("concurrent.", "logging.", "mpi4py.", "multiprocessing.", "numpy.random."),
    *("os.", "random.", "tempfile.", "threading.", "weakref."),
)


class _HoldsResource(Exception):
    """A library's object has a resource inside, and so is one itself."""


class Digester:
    """Digests values, apart from the places in `state`, and notes their parts for messages."""

    def __init__(self, state: frozenset[Place] = frozenset()) -> None:
        self.finder = StateFinder()
        # Each named part, such as "the global SCALE of score", with its digest or its number.
        self.parts: dict[str, str] = {}
        self._state = state
        # Each object is kept beside its digest, so that its id is not reused. A resource has none.
        self._known: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any, in_library: bool = False) -> str:
        """`in_library` says that the value is a part of a library's object."""
        if type(value) in _PRIMITIVES:
            return _hash(_marshalled(value))
        if id(value) not in self._known:
            self._known[id(value)] = value, "cycle"
            try:
                is_state = (id(value), ...) in self._state
                digest = "state" if is_state else _hash(*self._parts(value, in_library))
            except (_HoldsResource, RecursionError):
                digest = ""
            self._known[id(value)] = value, digest
        if not (digest := self._known[id(value)][1]) and in_library:
            raise _HoldsResource
        return digest or _name_of(type(value))

    def named(self, label: str, value: Any) -> str:
        """Returns a value's digest, and notes it as a part. Only numbers are noted as they are."""
        digest = self.digest(value)
        if type(value) in (float, bool, type(None)) or (type(value) is int and abs(value) < 2**64):
            self._note(label, f"={value!r}")
        else:
            # A function or a class has parts of its own.
            self._note(label, _name_of(value) if isinstance(value, FunctionType | type) else digest)
        return digest

    def _note(self, label: str, text: str) -> None:
        earlier = self.parts.setdefault(label, text)
        if earlier != text:
            self.parts[label] = _hash(earlier, text)

    def _parts(self, value: Any, in_library: bool) -> Sequence[Any]:
        cls = type(value)
        if cls in (list, tuple):
            return [cls.__name__, *self._members(value, in_library)]
        if cls in (set, frozenset):
            # Where objects refer to each other, their digests depend on which is visited first.
            members = sorted(value, key=_plain_attributes)
            return ["set", *sorted(self.digest(member, in_library) for member in members)]
        if cls in _DICT_VIEWS:
            return [cls.__name__, self.digest(value.mapping, in_library)]
        if cls in (argparse.Namespace, SimpleNamespace):
            return self._items(value, vars(value), in_library)
        if cls is memoryview:
            return [value.tobytes()]
        if cls in (dict, MappingProxyType):
            return self._items(value, value, in_library)
        if cls is FunctionType:
            return self._function(value, in_library)
        if cls is MethodType:
            self.finder.bound_names.add(getattr(value, "__name__", ""))
            return [self.digest(value.__func__), self.digest(value.__self__)]
        if issubclass(cls, functools.partial):
            arguments = [*enumerate(value.args, 1), *sorted(value.keywords.items())]
            name = function_name(value.func)
            named = (f"{k}{self.named(f'the argument {k} of {name}', v)}" for k, v in arguments)
            return [self.digest(value.func), *named]
        if issubclass(cls, type):
            return self._class(value)
        if issubclass(cls, ModuleType):
            return [value.__name__]
        if issubclass(cls, enum.Enum):
            return [self.digest(cls), self.digest(value.value)]
        if issubclass(cls, Broadcast):
            return [self.digest(value.value)]
        if issubclass(cls, PurePath):
            return ["path", str(value)]
        if cls in (np.ndarray, np.memmap):
            return self._array(value)
        if issubclass(cls, pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table):
            return [_arrow_digest(value)]
        return self._object(value)

    def _members(self, values: Sequence[Any], in_library: bool) -> Iterable[str | bytes]:
        depth = _MAX_MARSHALLED_DEPTH if len(values) > _MAX_SHORT_LENGTH else 1
        for start in range(0, len(values), _SLICE_LENGTH):
            members = values[start : start + _SLICE_LENGTH]
            if _are_plain(members, depth):
                yield _hash(_marshalled(members))
            else:
                yield _hash(*(self.digest(member, in_library) for member in members))

    def _items(self, owner: Any, items: Mapping[Any, Any], in_library: bool) -> list[str | bytes]:
        """The order of the items is left out, since it may be that of a set."""
        keys = [key for key in items if (id(owner), key) not in self._state]
        keys.sort(key=None if set(map(type, keys)) in ({str}, {int}) else self.digest)
        return ["dict", *self._members([*keys, *map(items.__getitem__, keys)], in_library)]

    def _array(self, array: Any) -> list[str | bytes]:
        if getattr(array, "filename", None):  # A mapped file may be huge, or the job's output.
            status = os.stat(array.filename)
            version = (status.st_size, status.st_mtime_ns) if array.mode == "r" else ()
            ends = array.flat[:1].tobytes() + array.flat[-1:].tobytes() if version else b""
            return [repr((str(array.filename), array.offset, array.shape, version)), ends]
        parts: list[str | bytes] = [repr((array.dtype.descr, array.shape))]
        if array.dtype.names:  # The bytes between fields are arbitrary.
            return [*parts, *(self.digest(array[name]) for name in array.dtype.names)]
        if array.dtype.hasobject:
            return [*parts, self.digest(array.tolist())]
        array = np.atleast_1d(array)
        step = max(len(array) * _SLICE_BYTES // max(array.nbytes, 1), 1)
        return [*parts, *(_hash(array[n : n + step].tobytes()) for n in range(0, len(array), step))]

    def _function(self, function: FunctionType, in_library: bool) -> list[str]:
        module, name = function.__globals__.get("__name__"), function_name(function)
        cells = cells_of(function)
        closure = {
            variable: value
            for variable, value in closure_of(function).items()
            if (id(cells[variable]), ...) not in self._state
        }
        is_standard = str(module).partition(".")[0] in sys.stdlib_module_names
        if _is_library(module) and (in_library or is_standard):
            return [_name_of(function), self.digest(closure)]
        code = code_of(function)
        self._note(f"the code of {name}", _hash(code.text))
        # An installed function may be the user's own, but its globals lead into whole libraries.
        if _is_library(module):
            return [code.text, self.digest(closure)]
        self.finder.functions[function] = code
        globals = self._without_state(function.__globals__, function.__globals__, code.globals)
        parts = [code.text, *map(self._imported, code.imports)]
        for kind, variables in (
            ("default", defaults_of(function)),
            ("closure variable", closure),
            ("global", globals),
            ("attribute", self._without_state(function, vars(function), vars(function))),
        ):
            for variable, value in variables.items():
                for path, used in self._used_parts(variable, value, code).items():
                    parts += [path, self.named(f"the {kind} {path} of {name}", used)]
        return parts

    def _used_parts(self, name: str, value: Any, code: Code) -> dict[str, Any]:
        """Narrows a module or a bundle of options down to the attributes that some code reads."""
        cls, used = type(value), code.attributes.get(name)
        if cls is ModuleType and not _is_library(value.__name__):
            parts: dict[str, Any] = {}
            for key, member in self._without_state(vars(value), vars(value), code.names).items():
                is_inner = type(member) is ModuleType and member.__name__.startswith(
                    f"{value.__name__}."
                )
                path = f"{name}.{key}"
                parts |= self._used_parts(path, member, code) if is_inner else {path: member}
            return parts
        is_bundle = cls in (argparse.Namespace, SimpleNamespace) or not _is_library(cls.__module__)
        if is_bundle and used and used <= _attributes_of(value).keys():
            attributes = self._without_state(value, _attributes_of(value), used)
            return {f"{name}.{key}": member for key, member in attributes.items()}
        return {name: value}

    def _imported(self, module: str) -> str:
        """A module that a function imports may not have been loaded yet, so its file is read."""
        package, *inner = module.split(".")
        try:
            spec = importlib.util.find_spec(package)
            if not (spec and spec.origin and is_users_file(spec.origin)) or package == "mrgraph":
                return module
            file = Path(spec.origin).parent.joinpath(*inner) if inner else Path(spec.origin)
            file = file / "__init__.py" if file.is_dir() else file.with_suffix(".py")
            digest = _hash(tree_text(ast.parse(file.read_bytes())))
        except (ValueError, OSError, SyntaxError):
            return module
        self._note(f"the module {module}", digest)
        return digest

    def _without_state(
        self, owner: Any, members: Mapping[str, Any], names: Iterable[str]
    ) -> dict[str, Any]:
        names = (name for name in names if name in members and (id(owner), name) not in self._state)
        return {name: members[name] for name in sorted(names)}

    def _class(self, cls: type) -> list[str]:
        if _is_library(cls.__module__):
            return [_name_of(cls)]
        parts = [cls.__name__, *map(self.digest, cls.__bases__)]
        for name, member in self._without_state(cls, vars(cls), vars(cls)).items():
            functions = _functions_in(member)
            self.finder.methods |= dict.fromkeys(functions, (cls, name))
            # Python keeps line numbers and caches under names such as these.
            if functions or not (name.startswith("_") and name.endswith("_")):
                label = f"the attribute {name} of {cls.__name__}"
                parts += [name, *(self.named(label, each) for each in functions or [member])]
        return parts

    def _object(self, value: Any) -> list[str | bytes]:
        cls, attributes = type(value), _attributes_of(value)
        is_users = not _is_library(cls.__module__)
        if "__wrapped__" in attributes and not is_users:
            return [self.digest(attributes["__wrapped__"])]
        if any(f"{base.__module__}.".startswith(_RESOURCE_MODULES) for base in cls.__mro__):
            return [_name_of(cls)]
        if not is_users and (hasattr(cls, "__next__") or isinstance(value, io.IOBase)):
            raise _HoldsResource
        try:
            reducer = copyreg.dispatch_table.get(cls)
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            if not is_users:
                raise _HoldsResource from None
            reduced = cls, (), attributes
        if isinstance(reduced, str):
            return [reduced]
        make, arguments, state, members, items = (*reduced, None, None, None)[:5]
        parts: list[str | bytes] = [self.digest(cls), self.digest(make, True)]
        # A subclass of dict or set may give its contents as an argument.
        if isinstance(value, dict):
            arguments, items = getattr(value, "default_factory", ()), dict.items(value)
        elif isinstance(value, set | frozenset):
            arguments = (set(value),)
        for part in arguments, members and list(members):
            parts += self._parts(part, not is_users) if type(part) is tuple else [self.digest(part)]
        if items:
            parts += self._items(value, dict(items), not is_users)
        if is_users:
            self.finder.instances[cls].append(value)
        # The state of an object with slots is a pair of dicts.
        for part in state if type(state) is tuple else [state]:
            if type(part) is not dict or not set(map(type, part)) <= {str}:
                parts.append(self.digest(part, not is_users))
                continue
            for name, member in self._without_state(value, part, part).items():
                if isinstance(getattr(cls, name, None), functools.cached_property):
                    continue
                label = f"the attribute {name} of {cls.__name__}"
                parts += [
                    name,
                    self.named(label, member) if is_users else self.digest(member, True),
                ]
        return parts


def _is_library(module: str | None) -> bool:
    return module in sys.modules and not is_users_module(module)


def _name_of(named: Any) -> str:
    """Gives only the package, since libraries move their classes between modules."""
    return f"{str(named.__module__).partition('.')[0]}.{named.__qualname__}"


def _attributes_of(value: Any) -> dict[str, Any]:
    """Returns an instance's own attributes, without calling its `__getattr__`."""
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return attributes if type(attributes) is dict else {}


def _plain_attributes(value: Any) -> str:
    return repr([each for each in _attributes_of(value).values() if type(each) in _PRIMITIVES])


def _functions_in(member: Any) -> list[FunctionType]:
    """Returns the functions of a method or a property."""
    candidates = [member]
    if isinstance(member, staticmethod | classmethod):
        candidates = [member.__func__]
    elif isinstance(member, property):
        candidates = [member.fget, member.fset]
    elif isinstance(member, functools.cached_property):
        candidates = [member.func]
    return [candidate for candidate in candidates if type(candidate) is FunctionType]


def _are_plain(values: Sequence[Any], depth: int) -> bool:
    """Returns whether the values are primitives, or lists and tuples of them to some depth."""
    for _ in range(depth):
        if not (others := set(map(type, values)) - _PRIMITIVES):
            return True
        if not others <= {list, tuple}:
            break
        values = list(chain.from_iterable(value for value in values if type(value) in others))
    return False


def _marshalled(value: Any) -> bytes:
    """Later versions of the format also record which equal objects are one and the same."""
    return marshal.dumps(value, 2)


def _arrow_digest(value: Any) -> str:
    table = value if isinstance(value, pa.RecordBatch | pa.Table) else pa.table({"": value})
    parts = [str(table.schema.remove_metadata())]
    for start in range(0, len(table), _SLICE_LENGTH):
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, table.schema) as writer:
            writer.write(table.slice(start, _SLICE_LENGTH))
        parts.append(_hash(stream.getvalue().to_pybytes()))
    return _hash(*parts)


def _hash(*parts: str | bytes) -> str:
    encoded = [p.encode(errors="surrogatepass") if isinstance(p, str) else p for p in parts]
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:24]
