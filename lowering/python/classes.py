"""Recognizes the named tuples and dataclasses whose behavior the compiler knows."""

import dataclasses
from types import FunctionType, MemberDescriptorType
from typing import Any

# The special methods that `namedtuple` defines, and those that only pickling uses.
_NAMED_TUPLE_METHODS = {"__new__", "__repr__", "__getnewargs__", "__replace__", "__reduce__"}


def is_named_tuple(cls: type) -> bool:
    """Tests for a named tuple that overrides nothing of `tuple`."""
    if type(cls) is not type or cls.__mro__[-2:] != (tuple, object) or cls is tuple:
        return False
    *subclasses, generated = cls.__mro__[:-2]
    has_own = [
        name
        for base in cls.__mro__[:-2]
        for name, member in vars(base).items()
        if (name.startswith("__") or name in vars(tuple))
        and isinstance(member, FunctionType | staticmethod)
        and (base in subclasses or name not in _NAMED_TUPLE_METHODS)
        and not name.startswith("__annotate")
    ]
    constructor: Any = cls.__new__
    return (
        not has_own
        and "_fields" in vars(generated)
        and "_tuple_new" in getattr(constructor, "__globals__", ())
    )


def has_own_repr(named_tuple: type) -> bool:
    return getattr(named_tuple.__repr__, "__module__", "collections") != "collections"


def is_plain_dataclass(cls: Any) -> bool:
    """Tests for a dataclass whose instances only store their fields."""
    if type(cls) is not type or not dataclasses.is_dataclass(cls):
        return False
    plain: Any = cls
    for field in dataclasses.fields(cls):
        member = class_attribute(cls, field.name)
        if hasattr(member, "__get__") and not isinstance(member, MemberDescriptorType):
            return False
    return (
        has_plain_attributes(cls)
        and plain.__new__ is object.__new__
        and not hasattr(cls, "__del__")
        and (plain.__setattr__ is object.__setattr__ or is_generated(plain.__setattr__))
    )


def has_generated_constructor(cls: Any) -> bool:
    if not is_plain_dataclass(cls):
        return False
    owner = next(base for base in cls.__mro__ if "__dataclass_fields__" in vars(base))
    return is_generated(cls.__init__) and cls.__init__ is vars(owner).get("__init__")


def has_plain_attributes(cls: Any) -> bool:
    """Returns whether reading an instance's attribute runs no code, unless it is a descriptor."""
    return cls.__getattribute__ is object.__getattribute__ and not hasattr(cls, "__getattr__")


def is_generated(method: Any) -> bool:
    """Returns whether `dataclasses` wrote this method."""
    return isinstance(method, FunctionType) and method.__code__.co_qualname.startswith(
        "__create_fn__."
    )


def class_attribute(cls: type, name: str, default: Any = None) -> Any:
    """Returns an attribute as a class stores it, without calling any descriptor."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), default)
