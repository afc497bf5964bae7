"""Numba's compiler, without the work that our kernels do not need. It saves a third of a first run.

Numba optimises each function three times, to remove reference counts, and gives every helper
machine code of its own. Lean kernels have no reference counts, and their helpers only run inlined.
"""

import gc
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler

_WRAPPER = "_ZN7cpython"  # begins the name of a function that unpacks Python's arguments


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    """Pass this to `numba.njit` as its `pipeline_class`."""

    def compile_extra(self, function: Any) -> Any:
        state, collecting = self.state, gc.isenabled()
        if not state.flags.nrt:
            kind = _HelperLibrary if state.flags.forceinline else _LeanLibrary
            state.library = kind(state.targetctx.codegen(), function.__qualname__)
            state.library.enable_object_caching()
        gc.disable()  # compiling makes millions of objects, and keeps them
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _LeanLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Optimises a kernel once, with its helpers in place, and its wrapper not at all."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and function.name.startswith(_WRAPPER):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_LeanLibrary):
    """Only tidies a helper, for its callers to copy."""

    def _optimize_final_module(self) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())
        self._shared_module = self._final_module.clone()
        for ours, shared in zip(
            self._final_module.functions, self._shared_module.functions, strict=True
        ):
            if not ours.is_declaration:
                if shared.linkage == llvm.Linkage.external:
                    shared.linkage = "linkonce_odr"  # each caller's copy, as Numba would make it
                ours.linkage = "available_externally"  # which gets no machine code
