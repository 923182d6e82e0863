"""Running an executable step by step, checking each kernel on the operands that it really got."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hloopt import ops
from hloopt.evaluate import LimitError, Value, evaluate_op
from hloopt.evaluate.values import TOKEN_VALUE, leaves
from hloopt.ir import Computation, HloError, Instruction, ShapeIndex, reachable
from hloopt.runtime import Executable
from hloopt.runtime.program import place_of
from hloopt.runtime.thunks import (
    CompoundThunk,
    ConditionalThunk,
    Frame,
    Thunk,
    View,
    WhileThunk,
    walk,
)
from hloopt.tools.check import Reference, Verdict
from hloopt.tools.check.devices import Sharing, on_devices
from hloopt.tools.check.distance import are_equal
from hloopt.tools.extract import module_of


class WrongKernel(NamedTuple):
    """`device` is None in a module for one."""

    op: Instruction
    title: str
    device: int | None
    got: Value
    want: Value


class _Execution(NamedTuple):
    operands: list[Value]
    result: Value


@dataclass
class _Found(Exception):
    """Ends the run, whose later loops might never end on wrong values."""

    kernel: WrongKernel


def require_an_end(executable: Executable, reference: Reference) -> None:
    """Raise `LimitError` if its loops pass the limit, as they may after one wrong kernel."""
    if any(isinstance(thunk, WhileThunk) for thunk in walk(executable.program.thunks)):
        _Inspector(executable, reference, compares=False).run()


def first_wrong_kernel(executable: Executable, reference: Reference) -> WrongKernel | None:
    try:
        with contextlib.suppress(LimitError):
            _Inspector(executable, reference, compares=True).run()
    except _Found as found:
        return found.kernel
    return None


class _Inspector:
    def __init__(self, executable: Executable, reference: Reference, compares: bool) -> None:
        self._executable, self._assignment = executable, executable.program.assignment
        self._reference, self._compares = reference, compares
        self._iterations = Counter[int]()
        self._exchanges: dict[Instruction, list[deque[_Execution]]] = {}

    def run(self) -> None:
        program = self._executable.program
        stepped = self._executable.with_thunks(self._wrap(program.thunks))
        sharing = Sharing(self._reference.module, program.module)
        on_devices(stepped, sharing.split(self._reference.arguments))

    def _wrap(self, thunks: Sequence[Thunk]) -> list[Thunk]:
        wrapped: list[Thunk] = []
        for op, group in itertools.groupby(thunks, lambda thunk: thunk.op):
            match steps := list(group):
                case [WhileThunk() as loop]:
                    body = [_Counted(op, (), 0, self), *self._wrap(loop.body)]
                    condition = self._wrap(loop.condition)
                    wrapped.append(replace(loop, condition=condition, body=body, symbol=""))
                case [ConditionalThunk() as choice]:
                    wrapped.append(replace(choice, branches=list(map(self._wrap, choice.branches))))
                case _:
                    wrapped += [_Checked(op, (), 0, steps, self)] if self._compares else steps
        return wrapped

    def count_iteration(self, loop: Instruction, device: int) -> None:
        self._iterations[device] += 1
        self._reference.options.limits.require_iterations(self._iterations[device], loop)

    def read(self, frame: Frame, op: Instruction, index: ShapeIndex = ()) -> Value:
        shape = op.shape.at(index)
        if shape.is_tuple:
            return tuple(self.read(frame, op, (*index, at)) for at in range(len(shape.elements)))
        if not shape.is_array:
            return TOKEN_VALUE
        place = place_of(self._assignment, op, index)
        return View.of(place, shape).on_copy(frame.read(place))

    def check(self, thunk: Thunk, device: int, execution: _Execution) -> None:
        """Raise `_Found` if it is wrong. A collective is judged once every device has run it."""
        op, count = thunk.op, self._executable.device_count
        if not isinstance(op, ops.Collective | ops.PartitionId | ops.ReplicaId):
            if not self._is_exact(op, execution):
                self._judge(thunk, {device: execution})
        elif not _is_conditional(op.parent):
            queues = self._exchanges.setdefault(op, [deque() for _ in range(count)])
            queues[device].append(execution)
            if all(queues):
                self._judge(thunk, dict(enumerate(queue.popleft() for queue in queues)))

    def _is_exact(self, op: Instruction, execution: _Execution) -> bool:
        """True too if the interpreter cannot tell."""
        try:
            want = evaluate_op(op, execution.operands, limits=self._reference.options.limits)
        except HloError:
            return True
        pairs = zip(leaves(execution.result), leaves(want), strict=True)
        return all(are_equal(*pair).all() for pair in pairs)

    def _judge(self, thunk: Thunk, executions: Mapping[int, _Execution]) -> None:
        op, got = thunk.op, tuple(each.result for each in executions.values())
        alone, names = module_of(op.parent, {op}, [op], op.name), [x.name for x in op.operands]
        places = [names.index(parameter.name) for parameter in alone.entry.parameters]
        arguments = [[each.operands[at] for at in places] for each in executions.values()]
        try:
            judge = Reference(alone, self._reference.options, arguments)
            if judge.judge(got).verdict is not Verdict.WRONG:
                return
        except HloError:
            return
        at = judge.wrong_arrays(got)[0] // judge.result_count
        device = list(executions)[at] if self._executable.device_count > 1 else None
        raise _Found(WrongKernel(op, thunk.title, device, got[at], judge.results[at]))


def _is_conditional(computation: Computation) -> bool:
    """Whether it runs in a branch, which not every device may take."""
    outer = reachable([computation], lambda each: [op.parent for op in each.callers])
    return any(isinstance(op, ops.Conditional) for each in outer for op in each.callers)


@dataclass(eq=False)
class _Checked(CompoundThunk):
    """All the thunks of one instruction."""

    steps: Sequence[Thunk]
    inspector: _Inspector

    @property
    def title(self) -> str:
        return ", ".join(step.title for step in self.steps)

    def route(self, frame: Frame) -> Iterator[Sequence[Thunk]]:
        operands = [self.inspector.read(frame, each) for each in self.op.operands]
        yield self.steps
        execution = _Execution(operands, self.inspector.read(frame, self.op))
        self.inspector.check(self, frame.device, execution)


@dataclass(eq=False)
class _Counted(Thunk):
    """Counts a loop's iterations as the interpreter does."""

    inspector: _Inspector
    title = "count"

    def run(self, frame: Frame) -> None:
        self.inspector.count_iteration(self.op, frame.device)
