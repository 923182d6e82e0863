"""Choosing the kernels of an instruction, and writing each distinct one once."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from hloopt import ops
from hloopt.analysis.in_place import in_place_pairs, shareable_operands
from hloopt.codegen.elemental import Emitter, unsupported
from hloopt.codegen.kernels import (
    columns,
    cumulative,
    decomposition,
    loop,
    matmul,
    radix_sort,
    sorting,
    update,
)
from hloopt.codegen.kernels.context import Context, Phase
from hloopt.codegen.memory import Buffer
from hloopt.codegen.targets import Grid, Target
from hloopt.codegen.targets.cpu import CpuTarget
from hloopt.codegen.writer import Function, IndexOverflow, Unit
from hloopt.ir import PRED, Fingerprints, Instruction, Shape

_ANY_SIZE = 2**63
_RARELY_RUNS = "hloopt_rarely_runs"


class Kernel(NamedTuple):
    """A compiled function. Its buffers are the operands, then the arrays of the result, then
    scratch space.

    `grid` counts tasks on a CPU, and threads on a GPU.
    """

    symbol: str
    grid: int
    scratch_bytes: int


class Kernels:
    """The kernels of one module, written into `unit`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.unit = Unit()
        self._written: dict[Hashable, list[Kernel]] = {}
        self._fingerprints = Fingerprints(lambda op: op.attribute_values)
        self._symbols: set[str] = set()

    def of(self, op: Instruction, *, tasks: int = 1) -> list[Kernel]:
        """The kernels that compute `op`, one after another."""
        operands = tuple((op.operands.index(each), each.shape) for each in op.operands)
        callees = tuple(self._fingerprints[each] for each in op.called)
        key = type(op), op.shape, op.attribute_values, callees, operands, tasks
        if key not in self._written:
            root = _hero(op)
            try:
                phases = list(self.phases(op, root, _is_in_place(op, root)))
                made = {x: self._write(op, root, x, tasks) for x in dict.fromkeys(phases)}
            except RecursionError:
                raise unsupported(op, "its instructions nest too deep for one kernel") from None
            self._written[key] = [made[phase] for phase in phases]
        return self._written[key]

    def phases(self, op: Instruction, root: Instruction, in_place: bool) -> Iterator[Phase]:
        """`root` is `op`, or what its fusion computes. A phase that recurs is written once."""
        if isinstance(self.target, CpuTarget) and (phase := _cpu_phase(op, root)):
            return iter([phase])
        return _phases(root, in_place, isinstance(op, ops.Fusion) and op.kind == "kInput")

    def symbol_for(self, name: str) -> str:
        """A new name that PTX allows, and that no function of the C library has."""
        stem = symbol = "kernel_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        count = 1
        while symbol in self._symbols:
            symbol, count = f"{stem}_{count}", count + 1
        self._symbols.add(symbol)
        return symbol

    def _write(self, op: Instruction, root: Instruction, phase: Phase, tasks: int) -> Kernel:
        """Indices are as wide as the arrays need, or wider if one turns out to range further."""
        members = [*op.operands, *(op.body.instructions if isinstance(op, ops.Fusion) else [op])]
        shapes = {leaf for member in members for _, leaf in member.shape.leaves()}
        symbol = self.symbol_for(op.name)
        for largest in max(x.size for x in shapes), _ANY_SIZE:
            with suppress(IndexOverflow):
                function = self.target.new_function(self.unit, largest)
                return self._fill(function, symbol, op, root, phase, tasks, _width(shapes))
        raise unsupported(op, "its indices need more than 64 bits")

    def _fill(
        self,
        function: Function,
        symbol: str,
        op: Instruction,
        root: Instruction,
        phase: Phase,
        tasks: int,
        width: int,
    ) -> Kernel:
        results = _result_shapes(op, root)
        header, pointers = self.target.open_kernel(
            function, symbol, len(op.operands) + len(results) + 1
        )
        alignment = self.target.buffer_alignment
        pairs = zip(pointers, [*(each.shape for each in op.operands), *results], strict=False)
        buffers = [Buffer(pointer, shape, alignment) for pointer, shape in pairs]
        emitter = Emitter(function, self.target, _inputs(op, buffers), width, function.top)
        grid = Grid(tasks, rarely_runs=bool(op.annotations.frontend_attribute(_RARELY_RUNS)))
        context = Context(emitter, buffers[len(op.operands) :], grid, pointers[-1])
        context.is_unaliased = not (in_place_pairs(op) or shareable_operands(op))
        phase(context)
        function.finish(header)
        return Kernel(symbol, context.grid.size, context.scratch_bytes)


def _bitcast_source(op: Instruction) -> Instruction:
    while isinstance(op, ops.Bitcast) and op.shape.size == op.operand.shape.size:
        op = op.operand
    return op


def _hero(op: Instruction) -> Instruction:
    """The op that decides the kind of kernel: a fusion's root, or an update under its bitcasts."""
    if not isinstance(op, ops.Fusion):
        return op
    source = _bitcast_source(op.body.root)
    return source if isinstance(source, ops.DynamicUpdateSlice | ops.Scatter) else op.body.root


def _is_in_place(op: Instruction, root: Instruction) -> bool:
    """Whether the arrays that `root` updates are already in the result of `op`.

    A fusion may declare that its result overwrites some other operand.
    """
    if not isinstance(root, ops.DynamicUpdateSlice | ops.Scatter):
        return False
    sources = op.body.parameters if isinstance(op, ops.Fusion) else op.operands
    targets = root.inputs if isinstance(root, ops.Scatter) else [root.operand]
    if root is not op:
        targets = list(map(_bitcast_source, targets))
    return [sources[number] for _, number, _ in sorted(in_place_pairs(op))] == list(targets)


def _result_shapes(op: Instruction, root: Instruction) -> list[Shape]:
    is_recast = isinstance(op, ops.Fusion) and root is not op.body.root
    return [leaf for _, leaf in (root if is_recast else op).shape.leaves()]


def _inputs(op: Instruction, buffers: Sequence[Buffer]) -> Mapping[Instruction, Buffer]:
    if not all(operand.shape.is_array for operand in op.operands):
        raise unsupported(op, "a kernel's operands must be arrays")
    if not isinstance(op, ops.Fusion):
        return dict(zip(op.operands, buffers, strict=False))
    for parameter, buffer in zip(op.body.parameters, buffers, strict=False):
        if not parameter.shape.compatible(buffer.shape):
            raise unsupported(op, f"%{parameter.name} differs from the operand in its type")
    return dict(zip(op.body.parameters, buffers, strict=False))


def _width(shapes: set[Shape]) -> int:
    """Processors have no vectors of integers below a byte."""
    types = {shape.element_type for shape in shapes if shape.rank} - {PRED}
    if any(type.is_integer and type.bits < 8 for type in types):
        return 0
    return max((max(type.byte_size, 4 * type.is_float) for type in types), default=1)


def _cpu_phase(op: Instruction, root: Instruction) -> Phase | None:
    if isinstance(op, ops.Dot) and matmul.is_routine_dot(op):
        return partial(matmul.write_matmul, op=op)
    if isinstance(root, ops.Reduce) and columns.reduces_many_rows(op, root):
        return partial(columns.write_column_totals, op=root)
    if isinstance(root, ops.Sort) and (operand := radix_sort.sorted_operand(root)) is not None:
        return partial(radix_sort.write_radix_sort, op=root, operand=operand)
    return None


def _phases(root: Instruction, in_place: bool, by_rows: bool) -> Iterator[Phase]:
    match root:
        case ops.DynamicUpdateSlice():
            if not in_place:
                yield partial(loop.write_loops, results=[root.operand])
            yield partial(update.write_update, op=root)
        case ops.Scatter():
            if not in_place:
                yield partial(loop.write_loops, results=root.inputs)
            yield partial(update.write_scatter, op=root)
        case ops.SelectAndScatter():
            yield partial(update.write_fill, op=root)
            yield partial(update.write_select_and_scatter, op=root)
        case ops.ReduceWindow() if (axis := cumulative.running_axis(root)) is not None:
            yield partial(cumulative.write_running_total, op=root, axis=axis)
        case ops.Sort():
            yield partial(sorting.write_sort, op=root)
        case ops.TopK():
            yield partial(sorting.write_top_k, op=root)
        case ops.Cholesky():
            yield partial(decomposition.write_cholesky, op=root)
        case ops.TriangularSolve():
            yield partial(decomposition.write_triangular_solve, op=root)
        case ops.CustomCall() if decomposition.is_lu(root):
            yield partial(decomposition.write_lu, op=root)
        case _:
            yield partial(loop.write_loops, results=[root], by_rows=by_rows)
