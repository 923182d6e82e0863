"""One lowered module on its way through a code generator."""

from collections.abc import Iterator

from hloopt.backends.planning import Planner
from hloopt.codegen.llvm import Code
from hloopt.runtime import Executable, Executor
from hloopt.runtime.gpu import PtxExecutor
from hloopt.runtime.thunks import KernelThunk, WhileThunk, describe, walk
from hloopt.trace.outputs import Allocated, BufferOutput, BufferPlan, Output


class Compilation:
    """The thunks and the code. `symbols` pairs instruction names with their kernels'."""

    def __init__(self, planner: Planner) -> None:
        self.program, kernels = planner.program(), planner.kernels
        self._unit, self._reducers = kernels.unit, planner.collectives.reducers
        self.code = Code(kernels.target, kernels.unit.text())
        self.symbols = [
            (thunk.op.name, thunk.symbol)
            for thunk in walk(self.program.thunks)
            if isinstance(thunk, KernelThunk | WhileThunk) and thunk.symbol
        ]

    def outputs(self, prefix: str) -> Iterator[Output]:
        """Their suffixes are those of XLA's dump files."""
        program, code, symbols = self.program, self.code, dict(self.symbols)
        suffix = f"{prefix}_after_optimizations-buffer-assignment.txt"
        allocations = program.assignment.allocations
        plan = BufferPlan([Allocated(x.kind, x.size, x.memory_space) for x in allocations])
        yield BufferOutput(program.assignment.to_text, suffix, lambda: plan)
        lines = "".join(f"{line}\n" for line in describe(program.thunks))
        yield Output("thunks", lines, "thunk_sequence.txt")
        yield Output("llvm-before-optimizations", code.source, "ir-no-opt.ll", symbols)
        code.target.check(self._unit)
        yield Output("llvm", lambda: code.optimized, "ir-with-opt.ll", symbols)
        stage = code.target.assembly_stage
        yield Output(stage, lambda: code.assembly, "s" if stage == "asm" else stage, symbols)

    def load(self, executor: Executor, seed: int) -> Executable:
        """On a GPU. `cpu_loading` does without the text of the whole module."""
        assert isinstance(executor, PtxExecutor)
        self.program.require_room(executor)
        self._reducers.load()
        symbols = {symbol for _, symbol in self.symbols}
        addresses, code = executor.load_ptx(self.code.assembly, symbols)
        return Executable(self.program, executor, addresses, code, seed)
