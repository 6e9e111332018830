"""Runs users' functions as machine code, once they have run long enough to repay compiling.

The `tiered_` modules make that decision. With `tiers` and `step_runs`, they are all that a short
job imports. The others load the compiler's front end, and `machine_code` alone loads LLVM.
"""

from typing import TYPE_CHECKING

from mrgraph.lazy_imports import submodule_loader

if TYPE_CHECKING:
    from mrgraph.runtime.jit import compiled_chain as compiled_chain, compiled_fold as compiled_fold
else:
    __getattr__ = submodule_loader(__name__)
