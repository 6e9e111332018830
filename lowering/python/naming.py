"""Names functions and lines, for the reasons why a function is not compiled."""

import os
import sys
from types import FunctionType, ModuleType
from typing import Any

from mrgraph.ir.user_code import is_users_module


def is_library(function: FunctionType, outermost: FunctionType) -> bool:
    """Returns whether a function is installed code, whose lines would mean little to the user.

    The package of the function that the user passed to mrgraph may be the user's own.
    """
    module = str(function.__module__)
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or module.startswith(str(__package__)):
        return not is_users_module(module)
    is_installed = module in sys.modules and not is_users_module(module)
    return is_installed and package != str(outermost.__module__).partition(".")[0]


def qualified_name(value: Any) -> str:
    """Returns a name such as `print`, `re.match` or `Pattern.match`."""
    if isinstance(value, ModuleType):
        return value.__name__
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(name, str):
        return f"an object of the class {type(value).__name__}"
    name = name.rpartition("<locals>.")[2]
    module = getattr(value, "__module__", None)
    if not isinstance(module, str) or module == "builtins" or is_users_module(module):
        return name
    return f"{module.lstrip('_')}.{name}"


def place_of(function: FunctionType, line: int, outermost: FunctionType) -> str:
    """Returns a line's number, and its file if that is not the file of the outermost function."""
    file = function.__code__.co_filename
    is_elsewhere = file != outermost.__code__.co_filename
    return f"line {line}" + (f" of {os.path.basename(file)}" if is_elsewhere else "")
