"""Turns typed code into machine code for this processor. Only this module uses LLVM."""

import functools
import threading
import weakref
from typing import Any

import llvmlite.binding as llvm

from mrgraph.lowering.python.builder import library_functions
from mrgraph.lowering.python.programs import ENTRY

# These passes give nearly all the gain of LLVM's usual pipeline, in a fraction of its time. None of
# them changes a float's rounding.
_PASSES = (
    "sroa",
    "simplify_cfg",
    "instruction_combine",
    "jump_threading",
    "new_gvn",
    "simplify_cfg",
)
_lock = threading.Lock()


@functools.cache
def _target() -> tuple[Any, dict[str, Any]]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, (address, _) in library_functions().items():
        llvm.add_symbol(f"mrgraph.{name}", address)
    options = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
    return llvm.Target.from_triple(llvm.get_process_triple()), options


class MachineCode:
    """One program's entry point. The code is freed with this object."""

    def __init__(self, code: str) -> None:
        with _lock:
            target, options = _target()
            machine = target.create_target_machine(opt=1, jit=True, **options)
            # A context of its own is freed with the module, where the global one would only grow.
            context = llvm.create_context()
            module = llvm.parse_assembly(code, context)
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            passes = llvm.create_new_module_pass_manager()
            for name in _PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(
                module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
            )
            engine = llvm.create_mcjit_compiler(module, machine)
            engine.finalize_object()
            self.address: int = engine.get_function_address(ENTRY)
        weakref.finalize(self, _free, engine, context).atexit = False


def _free(engine: Any, context: Any) -> None:
    """The engine's module must go before its context, and a garbage collection keeps no order."""
    engine.close()
    context.close()


@functools.lru_cache(maxsize=64)
def machine_code(code: str) -> MachineCode:
    return MachineCode(code)
