"""Kernels that cut a dot into blocks, and call the CPU's matmul routine for each."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hloopt import ops
from hloopt.analysis import dot_sizes
from hloopt.codegen import matmul, tiling
from hloopt.codegen.element import memory_type
from hloopt.codegen.elemental.emitter import Emitter
from hloopt.codegen.index import Axis, Index, Indices, offset_of, placed, unflatten
from hloopt.codegen.kernels.context import Context
from hloopt.codegen.loops import locate
from hloopt.codegen.targets.cpu import CpuTarget
from hloopt.ir import F32, F64, Instruction, Shape
from hloopt.machine.cpu_dots import TILE_ROWS

_Side = tuple[Shape, Sequence[int], Sequence[int], Sequence[int]]
"""An array, and its dimensions that make up the batch, the rows and the columns."""

# Fetching a row or a column for a block costs as much as multiplying it with so many others.
_ROW_COST, _COLUMN_COST = 3, 6


def is_routine_dot(op: Instruction) -> bool:
    """Whether it is a dot whose types and strides the routine takes."""
    if not isinstance(op, ops.Dot) or not op.lhs.shape.size:
        return False
    if {each.shape.element_type for each in (op, *op.operands)} not in ({F32}, {F64}):
        return False
    lhs, rhs, result = map(_steps, _sides(op))
    if not (lhs and rhs and result):
        return False
    can_pack_rhs = rhs[1] == 1 or (rhs[0] == 1 and dot_sizes(op).depth >= tiling.BLOCK)
    return 1 in lhs and can_pack_rhs and result[1] == 1


def _sides(op: ops.Dot) -> Iterator[_Side]:
    dims, batch = range(op.shape.rank), len(op.lhs_batch_dims)
    split = batch + len(op.lhs_free_dims)
    yield op.lhs.shape, op.lhs_batch_dims, op.lhs_free_dims, op.lhs_contracting_dims
    yield op.rhs.shape, op.rhs_batch_dims, op.rhs_contracting_dims, op.rhs_free_dims
    yield op.shape, dims[:batch], dims[batch:split], dims[split:]


@lru_cache(maxsize=256)
def _steps(side: _Side) -> list[int] | None:
    """From one row to the next, and from one column to the next, if neither varies."""
    shape, _, *groups = side
    steps = []
    for group in groups:
        dims = [shape.dims[dim] for dim in group]
        axis = Axis(math.prod(dims))
        offset = offset_of(placed(shape.rank, (group, unflatten(Index.of(axis), dims))), shape)
        if offset.quotients():
            return None
        steps.append(offset.terms.get(axis, 1))
    return steps


def write_matmul(context: Context, op: ops.Dot) -> None:
    function, target, sizes = context.e.function, context.e.target, dot_sizes(op)
    assert isinstance(target, CpuTarget)
    type, buffers = memory_type(op.shape.element_type), context.e.inputs
    pointers = buffers[op.lhs].pointer, buffers[op.rhs].pointer, context.outputs[0].pointer
    height, width = _block(op, matmul.panel_columns(target, type), context.grid.allowed)

    def multiply_block(e: Emitter, index: Indices) -> None:
        *batch, row, column = index
        row, column, zero = row * height, column * width, Index({})
        corners, matrices = [(row, zero), (zero, column), (row, column)], []
        for side, pointer, corner in zip(_sides(op), pointers, corners, strict=True):
            (shape, batch_dims, *_), (down, across) = side, _steps(side) or [0, 0]
            start = offset_of(placed(shape.rank, (batch_dims, batch)), shape)
            offset = locate(function, start + corner[0] * down + corner[1] * across).base
            first = function.address(pointer, type, offset)
            matrices.append(matmul.Matrix(first, function.index(down), function.index(across)))
        rows = (sizes.rows - locate(function, row).base).intrinsic("umin", height)
        columns = (sizes.columns - locate(function, column).base).intrinsic("umin", width)
        lhs, rhs, result = matrices
        arguments = matmul.Arguments(lhs, rhs, result, rows, columns, function.index(sizes.depth))
        matmul.write_call(function, type, arguments)

    batch_dims = op.shape.dims[: len(op.lhs_batch_dims)]
    counts = math.ceil(sizes.rows / height), math.ceil(sizes.columns / width)
    context.each_scalar([*batch_dims, *counts], multiply_block)


def _block(op: ops.Dot, panel: int, tasks: int) -> tuple[int, int]:
    """The rows and columns of the blocks with which the busiest task has least to do."""
    batch, rows, columns, _ = dot_sizes(op)

    def cut_into(across: int) -> tuple[int, int]:
        down = math.ceil(tasks / (batch * across))
        height = math.ceil(rows / (down * TILE_ROWS)) * TILE_ROWS
        return height, math.ceil(columns / (across * panel)) * panel

    def cost(block: tuple[int, int]) -> int:
        height, width = block
        count = batch * math.ceil(rows / height) * math.ceil(columns / width)
        return math.ceil(count / tasks) * (height + _COLUMN_COST) * (width + _ROW_COST)

    fewest = math.ceil(columns * op.shape.element_type.byte_size / matmul.MOST_ROW_BYTES)
    return min(map(cut_into, range(fewest, fewest + tasks)), key=cost)
