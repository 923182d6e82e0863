"""From a lowered module to a function that runs on this processor."""

from collections.abc import Container, Iterator, Sequence

from hloopt.backends.native_loops import is_inlined
from hloopt.backends.planning import Planner
from hloopt.codegen import matmul
from hloopt.codegen.kernels import Kernel, Kernels
from hloopt.codegen.loader import Loader
from hloopt.codegen.targets.cpu import CpuTarget
from hloopt.codegen.writer import Unit
from hloopt.ir import Instruction, Module
from hloopt.runtime import Executable, find_platform
from hloopt.runtime.threads import SHARE_TASKS, thread_pool
from hloopt.runtime.thunks import KernelThunk, Place, Thunk, WhileThunk, walk

_ROUTINE_PREFIX = "hloopt_"
_compiled_routines: set[str] = set()


class _LoadingPlanner(Planner):
    """It hands each kernel to LLVM as soon as it is written, unless a loop may inline it."""

    def __init__(self, module: Module) -> None:
        super().__init__(module, Kernels(CpuTarget.host()))
        self.loader = Loader(self.kernels.target, self.kernels.unit)

    def library_or_kernels(self, op: Instruction) -> Iterator[Thunk]:
        self.loader.hand_over()
        return super().library_or_kernels(op)

    def kernel_thunk(self, op: Instruction, places: Sequence[Place], kernel: Kernel) -> Thunk:
        if op.parent is self.module.entry or not is_inlined(op):
            self.loader.add(kernel.symbol)
        return super().kernel_thunk(op, places, kernel)


class _CpuExecutable(Executable):
    """The kernels inside its compiled loops are loaded alone only if a tool steps through them."""

    unit: Unit

    def with_thunks(self, thunks: Sequence[Thunk]) -> Executable:
        other = super().with_thunks(thunks)
        symbols = {x.symbol for x in walk(self.program.thunks) if isinstance(x, KernelThunk)}
        if missing := sorted(symbols - self._kernels.keys()):
            loader = Loader(CpuTarget.host(), self.unit)
            library = loader.finish(missing, _routines(self.unit.declarations))
            kernels = {x: self.executor.kernel_at(at) for x, at in library.addresses.items()}
            other._kernels, other._code = self._kernels | kernels, (self._code, library)
        return other


def load(lowered: Module, seed: int) -> Executable:
    planner, executor = _LoadingPlanner(lowered), find_platform("cpu").executors[0]
    program = planner.program()
    program.require_room(executor)
    planner.collectives.reducers.load()
    called = {x for x in planner.kernels.unit.declarations if x.startswith(_ROUTINE_PREFIX)}
    if program.shares_tasks:
        called.add(SHARE_TASKS)
    if not called <= _compiled_routines:
        planner.loader.hand_over_all()
        _compiled_routines.update(called)
    routines = _routines(called)
    library = planner.loader.finish(dict.fromkeys(_launched(program.thunks)), routines)
    executable = _CpuExecutable(program, executor, library.addresses, library, seed)
    executable.unit = planner.kernels.unit
    return executable


def _routines(called: Container[str]) -> dict[str, int]:
    """The addresses of hloopt's own routines, each compiled when it is first needed."""
    routine = matmul.Routine(called)
    addresses = {SHARE_TASKS: thread_pool().address} if SHARE_TASKS in called else {}
    return addresses | routine.addresses()


def _launched(thunks: Sequence[Thunk]) -> Iterator[str]:
    """The functions that Python calls. A compiled loop calls its kernels itself."""
    for thunk in thunks:
        if isinstance(thunk, KernelThunk | WhileThunk) and thunk.symbol:
            yield thunk.symbol
        else:
            for inner in thunk.nested.values():
                yield from _launched(inner)
