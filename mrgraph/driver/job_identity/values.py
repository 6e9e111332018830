"""Digests any value, including a user's function with all that it refers to.

A pickle would not do. It names a function without its code, follows the order of sets, and fails on
a lock. Here an object that cannot be read, such as a lock or a file, counts only by its class.
"""

import argparse
import copyreg
import enum
import functools
import hashlib
import importlib.util
import io
import marshal
import os
import random
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.driver.handle import Broadcast
from mrgraph.driver.job_identity.arrays import arrow_pieces, numpy_pieces
from mrgraph.driver.job_identity.function_code import (
    Import,
    Uses,
    bytecode_text,
    closure_of,
    code_of,
    defaults_of,
)
from mrgraph.driver.job_identity.state import Part, variable_part
from mrgraph.ir.node import function_name
from mrgraph.ir.user_code import is_users_file, is_users_module

_PRIMITIVES = frozenset([str, bytes, int, float, complex, bool, type(None)])
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_SLICE_LENGTH = 1 << 14
_MAX_MARSHALLED_DEPTH = 4
# The objects of these modules can be pickled, but their state belongs to one process.
_PROCESS_MODULES = (
    *("concurrent.", "logging.", "mpi4py.", "multiprocessing."),
    *("tempfile.", "threading.", "weakref."),
)
# Those of these modules cannot be pickled, and hold no parameters that are worth a warning.
_RESOURCE_MODULES = ("_thread.", "_io.", "queue.", "_queue.", "socket.", "sqlite3.")
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
# NumPy gives an unseeded generator a seed of 128 random bits.
_MAX_CHOSEN_SEED = 2**96


class _Opaque(Exception):
    """A library's object cannot be read, or has such an object inside."""


class Digester:
    """Digests values, and collects the code and the variables that they lead to.

    A digest only refers to those `parts`, since each of them may match in two ways. Two values are
    the same if their digests and their parts are.
    """

    def __init__(self) -> None:
        # The parts under each label, such as "the global SCALE of score".
        self.parts: dict[str, list[Part]] = defaultdict(list)
        # For messages, the digests of attributes and arguments.
        self.details: dict[str, str] = {}
        # For messages, the keys of the dicts under each label: in their order, and then sorted.
        self.key_orders: dict[str, dict[str, str]] = defaultdict(dict)
        # The label and the class of each object that cannot be compared.
        self.opaque: dict[tuple[str, str], None] = {}
        self._label, self._is_data = "", False
        # Each object is kept beside its digest, so that its id is not reused. An opaque one has "".
        self._known: dict[tuple[int, bool], tuple[Any, str]] = {}

    def digest(self, value: Any, in_library: bool = False) -> str:
        """`in_library` says that the value is a part of a library's object."""
        if type(value) in _PRIMITIVES:
            return hashed(_marshalled(value))
        key = id(value), self._is_data and not isinstance(value, FunctionType | type)
        if key not in self._known:
            self._known[key] = value, "cycle"
            try:
                digest = hashed(*self._parts(value, in_library))
            except (_Opaque, RecursionError):
                digest = ""
            self._known[key] = value, digest
        if digest := self._known[key][1]:
            return digest
        if in_library:
            raise _Opaque
        if not _is_from(type(value), _RESOURCE_MODULES):
            self.opaque[self._label, _name_of(type(value))] = None
        return _name_of(type(value))

    def part(self, label: str, value: Any, variable: str = "") -> str:
        """Adds a part, and returns a reference to it. With no `variable`, it is a source's data."""
        outer = self._label, self._is_data
        self._label, self._is_data = label, not variable
        try:
            return self._add(label, variable_part(variable, self._text(value)))
        finally:
            self._label, self._is_data = outer

    def _add(self, label: str, part: Part) -> str:
        self.parts[label].append(part)
        return f"{label} {len(self.parts[label])}"

    def _detail(self, label: str, value: Any) -> str:
        text = self._text(value)
        if (earlier := self.details.setdefault(label, text)) != text:
            self.details[label] = hashed(earlier, text)
        return text

    def _text(self, value: Any) -> str:
        """Only numbers are given as they are, since other values may be secret or large."""
        if type(value) in (float, bool, type(None)) or (type(value) is int and abs(value) < 2**64):
            return f"={value!r}"
        return self.digest(value)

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
            return self._items(dict(sorted(vars(value).items())), in_library)
        if cls is memoryview:
            return [value.tobytes()]
        if cls in (dict, MappingProxyType):
            return self._items(value, in_library)
        if cls is FunctionType:
            return self._function(value, in_library)
        if cls is CodeType:
            return [bytecode_text(value)]
        if cls is MethodType:
            return [self.digest(value.__func__), self.digest(value.__self__)]
        if issubclass(cls, functools.partial):
            arguments = [*enumerate(value.args, 1), *sorted(value.keywords.items())]
            name = function_name(value.func)
            named = (f"{k}{self._detail(f'the argument {k} of {name}', v)}" for k, v in arguments)
            return [self.digest(value.func), *named]
        if issubclass(cls, type):
            return self._class(value)
        if issubclass(cls, ModuleType):
            return self._module(value)
        if issubclass(cls, enum.Enum):
            return [self.digest(cls), self.digest(value.value)]
        if issubclass(cls, Broadcast):
            return [self.digest(value.value)]
        if issubclass(cls, PurePath):
            return ["path", str(value)]
        if cls in (np.ndarray, np.memmap):
            return self._array(value)
        if issubclass(cls, pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table):
            return list(map(hashed, arrow_pieces(value)))
        if issubclass(cls, _GENERATORS) and not self._is_data:
            return self._generator(value, in_library)
        return self._object(value)

    def _members(self, values: Sequence[Any], in_library: bool) -> Iterable[str | bytes]:
        for start in range(0, len(values), _SLICE_LENGTH):
            members = values[start : start + _SLICE_LENGTH]
            if _are_plain(members):
                yield hashed(_marshalled(members))
            else:
                yield hashed(*(self.digest(member, in_library) for member in members))

    def _items(self, items: Mapping[Any, Any], in_library: bool) -> list[str]:
        keys, orders = list(items), self.key_orders[self._label]
        order = hashed(*self._members(keys, in_library))
        if order not in orders:
            keys.sort(key=None if set(map(type, keys)) in ({str}, {int}) else self.digest)
            orders[order] = hashed(*self._members(keys, in_library))
        return ["dict", order, hashed(*self._members(list(items.values()), in_library))]

    def _array(self, array: Any) -> list[str]:
        layout = repr((array.dtype.descr, array.shape))
        if array.dtype.names:  # The bytes between fields are arbitrary.
            return [layout, *(self.digest(array[name]) for name in array.dtype.names)]
        if array.dtype.hasobject:
            return [layout, self.digest(array.tolist())]
        return [layout, *map(hashed, numpy_pieces(array))]

    def _generator(self, generator: Any, in_library: bool) -> list[str]:
        """A random number generator counts by its seed, since its state depends on its use."""
        bits = getattr(generator, "bit_generator", generator)
        seeds = getattr(bits, "seed_seq", None)
        seed = getattr(seeds, "entropy", None)
        if seed is not None and not (isinstance(seed, int) and seed > _MAX_CHOSEN_SEED):
            return [_name_of(type(bits)), self.digest(seeds)]
        if in_library:  # Many objects of SciPy hold NumPy's global generator.
            return [_name_of(type(generator))]
        raise _Opaque

    def _function(self, function: FunctionType, in_library: bool) -> list[str]:
        module, name = function.__globals__.get("__name__"), function_name(function)
        closure, defaults = closure_of(function), defaults_of(function)
        is_standard = str(module).partition(".")[0] in sys.stdlib_module_names
        if _is_library(module) and (in_library or is_standard):
            return [_name_of(function), self.digest(closure)]
        code = code_of(function)
        parts = [self._add(f"the code of {name}", Part(hashed(code.source), hashed(code.bytecode)))]
        # An installed function may be the user's own, but its globals lead into whole libraries.
        if _is_library(module):
            plain = {key: value for key, value in defaults.items() if _are_plain([value])}
            return [*parts, self.digest(closure), self.digest(plain)]
        imported = dict(item for each in code.imports for item in _imported(each, function))
        globals = {key: function.__globals__[key] for key in code.globals & {*function.__globals__}}
        for kind, variables in (
            ("default", defaults),
            ("closure variable", closure),
            ("global", globals),
            ("import", imported),
            ("attribute", vars(function)),
        ):
            # The code may know an import or an attribute by another name.
            uses = {} if kind in ("import", "attribute") else code.uses
            for variable, value in sorted(variables.items()):
                for path, used in _used_parts(variable, value, uses.get(variable, {()})):
                    parts.append(self.part(f"the {kind} {path} of {name}", used, path))
        return parts

    def _module(self, module: ModuleType) -> list[str]:
        parts = [module.__name__]
        if not _is_library(module.__name__):
            for name, member in sorted(vars(module).items()):
                if not name.startswith("__") or isinstance(member, FunctionType):
                    parts.append(self.part(f"the global {name} of {parts[0]}", member, name))
        return parts

    def _class(self, cls: type) -> list[str]:
        if _is_library(cls.__module__):
            return [_name_of(cls)]
        parts = [cls.__name__, *map(self.digest, cls.__bases__)]
        parts += cls.__members__ if issubclass(cls, enum.Enum) else ()
        for name, member in sorted(vars(cls).items()):
            # Python keeps line numbers and caches under names such as these.
            is_special = name == "_abc_impl" or (name.startswith("_") and name.endswith("_"))
            for each in _unwrapped(member):
                if callable(each) or not is_special:
                    parts.append(self.part(f"the attribute {name} of {cls.__name__}", each, name))
        return parts

    def _object(self, value: Any) -> list[str | bytes]:
        cls, attributes = type(value), _attributes_of(value)
        is_users = not _is_library(cls.__module__)
        if not is_users:
            if "__wrapped__" in attributes:
                return [self.digest(attributes["__wrapped__"])]
            if value is os.environ or (_is_from(cls, _PROCESS_MODULES) and not self._is_data):
                return [_name_of(cls)]
            if hasattr(cls, "__next__") or isinstance(value, io.IOBase):
                raise _Opaque
        if "scipy.cKDTree" in map(_name_of, cls.__mro__):  # Its pickle holds addresses.
            tree = value.data, value.indices, value.leafsize, value.boxsize
            return [self.digest(cls), self.digest(tree), self.digest(attributes)]
        try:
            reducer = copyreg.dispatch_table.get(cls)
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            if not is_users:
                raise _Opaque from None
            reduced = cls, (), attributes
        if isinstance(reduced, str):
            return [reduced]
        make, arguments, state, members, items = (*reduced, None, None, None)[:5]
        parts: list[str | bytes] = [self.digest(cls), self.digest(make, True)]
        # A subclass of dict or set may give its contents as an argument.
        if isinstance(value, dict):
            arguments, items = getattr(value, "default_factory", ()), items or dict.items(value)
        elif isinstance(value, set | frozenset):
            arguments = (set(value),)
        for part in arguments, members and list(members):
            parts += self._parts(part, not is_users) if type(part) is tuple else [self.digest(part)]
        if items:
            parts += self._items(dict(items), not is_users)
        # The state of an object with slots is a pair of dicts.
        for part in state if type(state) is tuple else [state]:
            if type(part) is not dict or not set(map(type, part)) <= {str}:
                parts.append(self.digest(part, not is_users))
                continue
            for name, member in sorted(part.items()):
                if is_users:
                    parts += [name, self._detail(f"the attribute {name} of {cls.__name__}", member)]
                elif not isinstance(getattr(cls, name, None), functools.cached_property):
                    parts += [name, self.digest(member, True)]
        return parts


def _used_parts(name: str, value: Any, uses: Uses) -> Iterator[tuple[str, Any]]:
    """Narrows a module or a bundle of options down to its attributes, if only they are read."""
    cls, attributes = type(value), _attributes_of(value)
    module = value.__name__ if cls is ModuleType else cls.__module__
    is_bundle = cls in (argparse.Namespace, SimpleNamespace) or not _is_library(module)
    if not (is_bundle and all(use and use[0] in attributes for use in uses)):
        yield name, value
        return
    for key in sorted({use[0] for use in uses}):
        inner_uses = {use[1:] for use in uses if use[0] == key}
        yield from _used_parts(f"{name}.{key}", attributes[key], inner_uses)


def _imported(statement: Import, function: FunctionType) -> list[tuple[str, Any]]:
    """Returns what an import in a function binds, if that is the user's own. It runs the import."""
    level, names, module = statement
    try:
        if not level and not _is_users_package(module.partition(".")[0]):
            return []
        found = __import__(module, function.__globals__, None, names or (), level)
        if not names:
            return [(module, found)]
        return [(f"{'.' * level}{module}.{name}", getattr(found, name)) for name in names]
    except Exception:  # The function will meet the same error, if it gets there.
        return []


def _is_users_package(name: str) -> bool:
    """Finds out without importing it."""
    if name in sys.modules:
        return not _is_library(name)
    spec = importlib.util.find_spec(name)
    if spec and spec.has_location:
        return is_users_file(str(spec.origin))
    return any(map(is_users_file, (spec and spec.submodule_search_locations) or ()))


def _is_library(name: str | None) -> bool:
    if name is None or name not in sys.modules or is_users_module(name):
        return False
    # A package without an `__init__.py` has only folders.
    attributes = _attributes_of(sys.modules[name])
    folders = () if attributes.get("__file__") else attributes.get("__path__", ())
    return not any(map(is_users_file, folders))


def _is_from(cls: type, modules: tuple[str, ...]) -> bool:
    return any(f"{base.__module__}.".startswith(modules) for base in cls.__mro__)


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


def _unwrapped(member: Any) -> list[Any]:
    """Returns the functions of a method or a property, or else the member of a class itself."""
    if isinstance(member, staticmethod | classmethod):
        return [member.__func__]
    if isinstance(member, property):
        return [member.fget, member.fset]
    return [member.func if isinstance(member, functools.cached_property) else member]


def _are_plain(values: Sequence[Any]) -> bool:
    """Returns whether the values are primitives, or lists and tuples of them to some depth."""
    for _ in range(_MAX_MARSHALLED_DEPTH):
        if not (others := set(map(type, values)) - _PRIMITIVES):
            return True
        if not others <= {list, tuple}:
            break
        values = list(chain.from_iterable(value for value in values if type(value) in others))
    return False


def _marshalled(value: Any) -> bytes:
    """Later versions of the format also record which equal objects are one and the same."""
    return marshal.dumps(value, 2)


def hashed(*parts: str | bytes) -> str:
    encoded = [p.encode(errors="surrogatepass") if isinstance(p, str) else p for p in parts]
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:24]
