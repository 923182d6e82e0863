"""A CPU's kernel for the totals of columns, which reads its operand in the order of memory.

It combines one whole row after another with the totals in its output. A loop down each column
would follow more streams than a processor prefetches.
"""

import math
from dataclasses import replace

from hloopt import ops
from hloopt.codegen.elemental.accumulation import Monoid
from hloopt.codegen.elemental.emitter import Emitter
from hloopt.codegen.index import Indices, placed
from hloopt.codegen.kernels.context import Context
from hloopt.codegen.loops import plain_nest, serially
from hloopt.ir import Instruction

_FEWEST_ROWS = 32
_SHORTEST_ROW_BYTES = 512
_REDUCTIONS = ops.Reduction, ops.Dot, ops.Convolution


def reduces_many_rows(op: Instruction, root: ops.Reduce) -> bool:
    """Whether `op`, which computes `root`, is for this kernel."""
    if not (monoid := Monoid.of(root.to_apply)):
        return False
    if root is not op and sum(isinstance(x, _REDUCTIONS) for x in root.parent.instructions) > 1:
        return False
    x, type = root.inputs[0].shape, root.shape.element_type
    is_unrounded = monoid.type is type or monoid.operator in (ops.Maximum, ops.Minimum)
    _, rows, row = map(math.prod, _sizes(root))
    is_long = rows >= _FEWEST_ROWS and row * type.byte_size >= _SHORTEST_ROW_BYTES
    is_row_major = x.layout.is_row_major and root.shape.layout.is_row_major
    return is_long and is_row_major and is_unrounded


def _sizes(op: ops.Reduce) -> tuple[list[int], list[int], list[int]]:
    """Of the dimensions that are kept outside the rows, those reduced, and those of a row."""
    dims, last = op.inputs[0].shape.dims, max(op.dimensions, default=-1)
    outer = [dims[dim] for dim in op.kept_dims if dim < last]
    return outer, [dims[dim] for dim in sorted(op.dimensions)], list(dims[last + 1 :])


def write_column_totals(context: Context, op: ops.Reduce) -> None:
    output, monoid = replace(context.outputs[0], changes=True), Monoid.of(op.to_apply)
    (x, initial), (outer_dims, reduced_dims, row_dims) = op.operands, _sizes(op)
    assert monoid

    def reduce_rows(e: Emitter, outer: Indices) -> None:
        rows, type = plain_nest(reduced_dims), output.shape.element_type

        def start(e: Emitter, column: Indices) -> None:
            e.store(output, outer + column, e.read_as(type, initial))

        def combine(e: Emitter, column: Indices) -> None:
            kept = outer + column
            source = placed(x.shape.rank, (op.kept_dims, kept), (sorted(op.dimensions), rows.index))
            total = e.convert(e.load(output, kept), type, monoid.type)
            total = monoid.combine(e, total, e.read_as(monoid.type, x, source))
            e.store(output, kept, e.convert(total, monoid.type, type))

        e.sweep(row_dims, start)
        with serially(e.function, rows.loops):
            e.sweep(row_dims, combine)

    context.each_scalar(outer_dims, reduce_rows)
