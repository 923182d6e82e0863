"""Identities of dot. Most change the order of a sum, and so its rounding."""

from functools import reduce
from typing import Any

from hloopt.ir import Shape, ShardingKind, UnsupportedError
from hloopt.ops import (
    Add,
    Builder,
    Concatenate,
    Constant,
    CustomCall,
    Dot,
    DynamicSlice,
    Instruction,
    Reduce,
    Reshape,
    Transpose,
    sharding_of,
)
from hloopt.rewrite import on_integers, operator_of
from hloopt_passes._common.arrays import (
    derived,
    inverse,
    is_identity,
    layout_is_free,
    relabelled_shape,
    renumbered,
    reshaped,
    spread,
)
from hloopt_passes._common.axes import kept_axes, pick, unit_axes
from hloopt_passes._common.caveats import PARTIAL_SUMS, has_wide_range
from hloopt_passes._common.dots import (
    Side,
    dimension_numbers,
    in_order,
    is_plain_dot,
    multiplied_and_summed,
    sides,
)
from hloopt_passes._common.reducers import is_neutral
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive, squeeze


def _dot(b: Builder, like: Dot, lhs: Side, rhs: Side, **attributes: Any) -> Instruction:
    dims = pick(lhs.array.shape.dims, (*lhs.batch, *lhs.free)) + pick(
        rhs.array.shape.dims, rhs.free
    )
    attributes |= dimension_numbers(lhs, rhs)
    return derive(b, like, (lhs.array, rhs.array), like.shape.with_dims(dims), **attributes)


def _is_matmul(op: Dot) -> bool:
    ranks = op.lhs.shape.rank, op.rhs.shape.rank, op.shape.rank
    return ranks == (2, 2, 2) and len(op.lhs_contracting_dims) == 1


def _is_batched_matmul(lhs: Side, rhs: Side) -> bool:
    """Whether the batch dimensions come first in both, and each has one free dimension."""
    batch_leads = lhs.batch == rhs.batch and is_identity(sorted(lhs.batch))
    return batch_leads and bool(lhs.contracting) and len(lhs.free) == len(rhs.free) == 1


def _widened(b: Builder, op: Dot, x: Instruction, like: Shape) -> Instruction:
    """`x` with the dimensions that it lacks of `like` put in after the batch dimensions."""
    batch, added = len(op.lhs_batch_dims), like.rank - x.shape.rank
    axes = [*range(batch), *range(batch + added, like.rank)]
    return derived(spread(b, x, like, axes), op) if added else x


@algsimp.rule(Dot)
def empty_dot(op: Dot, b: Builder) -> Instruction | None:
    """dot(x, {}) -> 0"""
    return None if op.lhs.shape.size and op.rhs.shape.size else b.full(op.shape, 0)


@algsimp.rule(Dot, exact=on_integers, own_layout=layout_is_free)
def dot_to_multiply(op: Dot, b: Builder) -> Instruction | None:
    """dot(x, y) -> broadcast(x) * broadcast(y), if nothing is contracted"""
    if op.lhs_contracting_dims or not is_plain_dot(op):
        return None
    x, y = (in_order(b, side, op.shape.element_type) for side in sides(op))
    if x.shape.rank < op.shape.rank:
        x = derived(spread(b, x, op.shape, range(x.shape.rank)), op)
    return b.multiply(x, _widened(b, op, y, op.shape))


@algsimp.rule(Dot, exact=on_integers, own_layout=layout_is_free)
def dot_to_reduce(
    op: Dot, b: Builder, *, dot_strength_reduction: bool = True, vector_dots: bool = False
) -> Instruction | None:
    """dot(x, y) -> sum(x * broadcast(y)), if y has only batch and contracting dimensions"""
    bound = len(op.lhs_batch_dims) + len(op.lhs_contracting_dims)
    matrices = (op.lhs.shape.rank > bound) + (op.rhs.shape.rank > bound)
    if not (matrices < 2 if dot_strength_reduction else vector_dots and matrices == 0):
        return None
    if not is_plain_dot(op) or any(map(_wants_partial_sums, op.users)):
        return None
    return multiplied_and_summed(b, op)


def _wants_partial_sums(user: Instruction) -> bool:
    """The partitioner leaves a result unreduced only if it comes straight from a dot."""
    if type(user) is not CustomCall or user.target != "Sharding":
        return False
    try:
        stated = user.annotations.sharding, sharding_of(user)
    except UnsupportedError:  # it may, for all that is known
        return True
    return any(each.has(ShardingKind.UNREDUCED) for each in stated if each)


@algsimp.rule(Dot, of=Constant, exact=on_integers)
def shuffle_the_constant(op: Dot, b: Builder) -> Instruction | None:
    """dot(reshape(transpose(x)), c) -> dot(reshape(x), reshape(transpose(reshape(c))))

    The transpose may only reorder what is contracted. On the constant, it can be folded.
    """
    swapped = type(op.lhs) is Constant
    if not (swapped or type(op.rhs) is Constant) or len(op.lhs_contracting_dims) != 1:
        return None
    (flat, _, (axis,)), (c, _, (place,)) = sides(op)[:: -1 if swapped else 1]
    if type(flat) is not Reshape or type(moved := flat.operand) is not Transpose:
        return None
    kept = kept_axes(moved.shape.dims, flat.shape.dims)
    merged = [i for i in range(moved.shape.rank) if i not in kept]
    if len(kept) != flat.shape.rank - 1 or axis in kept.values() or not merged:
        return None
    if merged[-1] - merged[0] >= len(merged) or any(moved.dimensions[i] != i for i in kept):
        return None
    dims = c.shape.dims
    split = b.reshape(c, (*dims[:place], *pick(moved.shape.dims, merged), *dims[place + 1 :]))
    order = list(range(split.shape.rank))
    order[place : place + len(merged)] = [
        place + i for i in inverse(pick(moved.dimensions, merged))
    ]
    pair = b.reshape(moved.operand, flat.shape.dims), b.reshape(b.transpose(split, order), dims)
    return derive(b, op, pair[::-1] if swapped else pair)


@algsimp.rule(Dot, of=Concatenate, exact=on_integers, caveat=PARTIAL_SUMS, unless=has_wide_range)
def dot_of_concatenate(op: Dot, b: Builder) -> Instruction | None:
    """dot(concatenate(x, y), c) -> dot(x, c[:k]) + dot(y, c[k:]), for matrices and a constant c"""
    if {type(op.lhs), type(op.rhs)} != {Concatenate, Constant} or not _is_matmul(op):
        return None
    step = -1 if type(op.lhs) is Constant else 1
    (whole, _, (axis,)), (c, _, (place,)) = sides(op)[::step]
    if type(whole) is not Concatenate or whole.dimension != axis:
        return None
    terms, start = [], 0
    for part in whole.operands:
        limit = start + part.shape.dims[axis]
        terms.append(derive(b, op, (part, b.slice_axis(c, place, start, limit))[::step]))
        start = limit
    return reduce(b.add, terms)


@algsimp.rule(Dot, of=DynamicSlice, exact=on_integers)
def dot_of_constant_row(op: Dot, b: Builder) -> Instruction | None:
    """dot(dynamic-slice(c, i), d) -> dynamic-slice(dot(c, d), i), for one row and constants"""
    if {type(op.lhs), type(op.rhs)} != {DynamicSlice, Constant} or not _is_matmul(op):
        return None
    step = -1 if type(op.lhs) is Constant else 1
    sliced, other = sides(op)[::step]
    row, (axis,) = sliced.array, sliced.contracting
    if type(row) is not DynamicSlice or type(row.operand) is not Constant or len(row.starts) != 2:
        return None
    if row.sizes[1 - axis] != 1 or row.sizes[axis] != row.operand.shape.dims[axis]:
        return None
    table = _dot(b, op, *(sliced._replace(array=row.operand), other)[::step])
    return b.dynamic_slice(table, (row.starts[1 - axis], row.starts[axis])[::step], op.shape.dims)


@algsimp.rule(Dot)
def squeeze_dot_operands(op: Dot, b: Builder) -> Instruction | None:
    """dot(x[1,m,k], y) -> reshape(dot(reshape(x)[m,k], y))"""
    if 1 not in op.lhs.shape.dims and 1 not in op.rhs.shape.dims:
        return None
    new = []
    for x, batch, contracting in sides(op):
        if units := unit_axes(x.shape.dims):
            x = squeeze(b, x)
            batch, contracting = renumbered(batch, units), renumbered(contracting, units)
        new.append(Side(x, batch, contracting))
    return reshaped(b, _dot(b, op, *new), op.shape.dims)


@algsimp.rule(Dot, of=Transpose, exact=on_integers)
def dot_of_transposes(op: Dot, b: Builder) -> Instruction | None:
    """dot(transpose(x), transpose(y)) -> transpose(dot(y, x)), for batches of matrices"""
    lhs, rhs = op.operands
    if type(lhs) is not Transpose or type(rhs) is not Transpose or lhs.dimensions != rhs.dimensions:
        return None
    order, rows = lhs.dimensions, op.shape.rank - 2
    batch = tuple(range(rows))
    if [side[1:] for side in sides(op)] != [(batch, (rows + 1,)), (batch, (rows,))]:
        return None
    if len(order) != op.shape.rank or min(order[rows:]) < rows:
        return None
    step = 1 if order[rows] == rows else -1
    operands, shape = (lhs.operand, rhs.operand)[::step], relabelled_shape(op.shape, inverse(order))
    merged = derive(b, op, operands, shape, operand_precision=op.operand_precision[::step])
    return b.transpose(merged, order)


@algsimp.rule(Transpose, of=Dot, exact=on_integers)
def transpose_of_dot(
    op: Transpose, b: Builder, *, canonical_dots: bool = False
) -> Instruction | None:
    """transpose(dot(x, y)) -> dot(y, x)"""
    dot = op.operand
    if type(dot) is not Dot or len(dot.users) > 1:
        return None
    lhs, rhs = sides(dot)
    count = len(lhs.batch)
    middle = count + len(lhs.free)
    if op.dimensions[count:] != (*range(middle, op.shape.rank), *range(count, middle)):
        return None
    order = op.dimensions[:count]
    if canonical_dots and not (is_identity(order) and _is_batched_matmul(lhs, rhs)):
        return None
    lhs, rhs = (side._replace(batch=tuple(pick(side.batch, order))) for side in (lhs, rhs))
    return _dot(b, dot, rhs, lhs, operand_precision=dot.operand_precision[::-1])


@algsimp.rule(Reduce, of=Dot, exact=on_integers, caveat=PARTIAL_SUMS, unless=has_wide_range)
def sum_into_dot(op: Reduce, b: Builder, *, canonical_dots: bool = False) -> Instruction | None:
    """sum(dot(x, y)) -> dot(x, y), which contracts the batch dimensions that were summed"""
    dot, initial = op.operands[:2]
    if type(dot) is not Dot or len(dot.users) > 1 or operator_of(op.to_apply) is not Add:
        return None
    summed = [axis for axis in range(len(dot.lhs_batch_dims)) if axis in op.dimensions]
    if not summed or canonical_dots:
        return None
    new = []
    for x, batch, contracting in sides(dot):
        moved = tuple(pick(batch, summed))
        new.append(Side(x, tuple(i for i in batch if i not in moved), (*contracting, *moved)))
    merged, rest = _dot(b, dot, *new), renumbered(op.dimensions, summed)
    if not rest and is_neutral(initial, Add):
        return merged
    return derive(b, op, (merged, initial), dimensions=rest)
