"""Numba's compiler, less the work that kernels do not need, which is half of its time.

Numba optimises each function three times and makes machine code of it, and then does the same for
its copy in each caller. Here a routine is only translated, and a kernel is optimised once, with its
routines. Kernels are plain loops, so the passes for closures, comprehensions, `with`, `raise` and
`print` are left out.
"""

import functools
import operator
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, ir, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.flags.no_compile = is_routine = state.flags.no_cpython_wrapper
        library = _RoutineLibrary if is_routine else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = _Typing(state.typingctx)
        passes = PassManager("curvewise")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            _Rewriting,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]


@functools.cache
def _operator_signature(context: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    return context.resolve_function_type(function, arguments, {})


class _Typing:
    """Numba's typing context, which would otherwise try every overload of `+` at each `+`."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if getattr(getattr(function, "typing_key", function), "__module__", "") == "_operator":
            return _operator_signature(self._context, function, tuple(arguments))
        return self._context.resolve_function_type(function, arguments, keywords)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewriting(FunctionPass):
    """Marks constant indices, which tuples need, and makes x**2 a product."""

    _name = "curvewise_rewriting"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            constants: dict[Any, Any] = {}
            for statement in block.find_insts(ir.Assign):
                target, value = statement.target, statement.value
                op = getattr(value, "op", None)
                if isinstance(value, ir.Global | ir.FreeVar | ir.Const) and target.is_temp:
                    constants[target] = value.value
                elif op == "getattr" and value.value in constants and target.is_temp:
                    constants[target] = getattr(constants[value.value], value.attr)
                elif op == "getitem" and isinstance(index := constants.get(value.index), int):
                    statement.value = ir.Expr.static_getitem(
                        value.value, index, value.index, value.loc
                    )
                elif op == "binop" and value.fn is operator.pow and constants.get(value.rhs) == 2:
                    value.fn, value.rhs = operator.mul, value.lhs
        return True


class _RolledLoops(lowering.Lower):
    def post_lower(self) -> None:
        """Unrolling loops of unknown length doubles their code, and few of them gain from it."""
        super().post_lower()
        if not hasattr(self.function, "is_unrolled"):  # See `loops.unrolled_loops`.
            loop = self.module.add_metadata([])
            loop.operands = loop, self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
            for block in self.function.blocks:
                if block.is_terminated and block.terminator.opname == "br":
                    block.terminator.set_metadata("llvm.loop", loop)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "curvewise_lowering"
    lowering_class = _RolledLoops

    def run_pass(self, state: Any) -> bool:
        super().run_pass(state)
        if state.flags.no_compile:
            # Callers look a routine up by its entry point, and any new built-in method serves.
            state.cr = state.cr._replace(cfunc=object().__dir__)
            state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return True


class _KernelLibrary(codegen.JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # It only unpacks Python's arguments.
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only enough to cancel the counting of references, which would stop vectorisation."""
        passes = binding.create_new_function_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_refprune_pass()
        builder = self._codegen._pass_builder()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def serialize_using_object_code(self) -> Any:
        """Kernels are never inlined, so only their functions' names need go with the object."""
        names = (function.name for function in self.get_defined_functions())
        stubs = "".join(f'define void @"{name}"() {{ unreachable }}' for name in names)
        code = self._get_compiled_object(), binding.parse_assembly(stubs).as_bitcode()
        return self.name, "object", code


class _RoutineLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
