"""While loops as one function each, where every step of theirs is a kernel or a copy.

Python sees Ctrl-C only between calls, so such a function pauses when it has done a ration of work.
All its state is in buffers: to go on, the next call needs only the number of the loop that paused.
"""

from collections.abc import Sequence

from hloopt.analysis import bytes_accessed
from hloopt.codegen.kernels import Kernels
from hloopt.codegen.value import BOOL, I32, I64, POINTER, Value
from hloopt.codegen.writer import Function, Variable
from hloopt.ir import Instruction
from hloopt.machine import host_cpu, time_of, work_of
from hloopt.runtime.threads import SHARE_TASKS
from hloopt.runtime.thunks import (
    ConditionalThunk,
    CopyThunk,
    KernelThunk,
    Thunk,
    WhileThunk,
    is_native,
    walk,
)

_NANOSECONDS_PER_CALL = 10**7
"""By the model of time, which is hopeful for the scalar work of small loops."""
_NANOSECONDS_PER_STEP = 3
_INLINED_BYTES = 256


def compile_loops(thunks: Sequence[Thunk], kernels: Kernels) -> None:
    for thunk in thunks:
        if isinstance(thunk, WhileThunk) and is_native([thunk]):
            thunk.symbol = kernels.symbol_for(thunk.op.name)
            _LoopWriter(Function(kernels.unit, I64)).write(thunk)
        else:
            for inner in thunk.nested.values():
                compile_loops(inner, kernels)


def is_inlined(op: Instruction) -> bool:
    """Whether a compiled loop holds the code of its kernel, rather than a call."""
    return bytes_accessed(op) <= _INLINED_BYTES


def _nanoseconds(thunks: Sequence[Thunk]) -> int:
    """The time to run them once, but for the loops among them, which count their own."""
    total = _NANOSECONDS_PER_STEP * (len(thunks) + 1)
    for thunk in thunks:
        if isinstance(thunk, ConditionalThunk):
            total += max(map(_nanoseconds, thunk.branches))
        elif not isinstance(thunk, WhileThunk):
            total += int(time_of(host_cpu(), work_of(thunk.op)._replace(cores=1)).seconds * 1e9)
    return min(total, _NANOSECONDS_PER_CALL)


class _LoopWriter:
    """`WhileThunk` describes the function's argument."""

    def __init__(self, function: Function) -> None:
        self._function, arguments = function, function.named(POINTER, "%arguments")
        self._table = function.effect(POINTER, 1, f"load ptr, {arguments}")
        self._progress = function.address(arguments, I64, 1)
        self._ration = Variable(function.index(_NANOSECONDS_PER_CALL))
        self._loop_count = 0

    def write(self, loop: WhileThunk) -> None:
        function = self._function
        paused = function.effect(I64, 1, f"load i64, {self._progress}")
        count = sum(isinstance(thunk, WhileThunk) for thunk in walk([loop]))
        cases = " ".join(f"i64 {n}, label %resume{n}" for n in range(2, count + 1))
        # As a scope of its own, it comes after the addresses that the steps leave at the top.
        with function.once(0):
            function.statement(f"switch {paused}, label %start [{cases}]")
            function.statement("start:")
            self._loop(loop)
        function.statement(f"store i64 0, {self._progress}")
        function.finish(f"define void @{loop.symbol}(ptr %arguments, i64 %task) nounwind")

    def _loop(self, loop: WhileThunk) -> None:
        function = self._function
        number = self._loop_count = self._loop_count + 1
        function.statement(f"br label %resume{number}")
        function.statement(f"resume{number}:")
        with function.forever() as end:
            with function.when((ration := self._ration.get()) <= 0):
                function.statement(f"store i64 {number}, {self._progress}")
                function.leave()
            self._ration.set(ration - _nanoseconds([*loop.condition, *loop.body]))
            self._steps(loop.condition)
            function.leave_unless(self._scalar(loop).ne(0), end)
            self._steps(loop.body)

    def _slot(self, number: int) -> Value:
        return self._function.address(self._table, POINTER, number)

    def _buffer(self, number: int) -> Value:
        return self._function.effect(POINTER, 1, f"load ptr, {self._slot(number)}")

    def _scalar(self, thunk: Thunk) -> Value:
        type = "i8" if thunk.places[0].size == 1 else I32
        return self._function.effect(type, 1, f"load {type}, {self._buffer(thunk.first_slot)}")

    def _steps(self, thunks: Sequence[Thunk]) -> None:
        function = self._function
        for thunk in thunks:
            match thunk:
                case KernelThunk(symbol=symbol, first_slot=slot, grid=1):
                    hint = " alwaysinline" * is_inlined(thunk.op)
                    function.statement(f"call void @{symbol}({self._slot(slot)}, i64 0){hint}")
                case KernelThunk(symbol=symbol, first_slot=slot, grid=tasks):
                    kernel = function.named(POINTER, f"@{symbol}")
                    job = kernel, self._slot(slot), function.index(tasks)
                    function.statement(function.call_text(SHARE_TASKS, "void", *job))
                case CopyThunk(first_slot=slot, places=[source, _]):
                    arguments = (
                        self._buffer(slot + 1),
                        self._buffer(slot),
                        function.index(source.size),
                    )
                    copy = "llvm.memmove.p0.p0.i64"
                    volatile = function.constant(BOOL, 0)
                    function.statement(function.call_text(copy, "void", *arguments, volatile))
                case WhileThunk():
                    self._loop(thunk)
                case ConditionalThunk():
                    self._branch(thunk)

    def _branch(self, thunk: ConditionalThunk) -> None:
        selector = self._scalar(thunk)
        number = selector.eq(0).resize(I32) if selector.type != I32 else selector
        number = number.intrinsic("umin", len(thunk.branches) - 1)
        for position, branch in enumerate(thunk.branches):
            with self._function.when(number.eq(position)):
                self._steps(branch)
