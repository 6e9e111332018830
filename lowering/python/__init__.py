"""The compiler's front end: it turns users' Python functions into typed code, as LLVM IR.

It walks a function's syntax tree with the types of real records, inlines every call, and emits code
for the common case. Wherever a record leaves that case, the code *falls back*: the interpreter then
redoes the whole record. That is always right, because only functions without side effects are
compiled. `programs.py` is the entry point, and `runtime/jit` runs the result.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.lowering.python import obstacles as obstacles
else:
    __getattr__ = submodule_loader(__name__)
