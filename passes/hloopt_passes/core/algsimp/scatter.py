"""Identities of scatter. Sums of scatters are what the gradients of gathers add up to."""

from typing import TypeGuard

from hloopt.ops import Add, Builder, Instruction, Map, Scatter, Transpose
from hloopt.rewrite import on_integers, operator_of
from hloopt_passes._common.arrays import inverse, relabelled_shape
from hloopt_passes._common.axes import pick
from hloopt_passes._common.caveats import PARTIAL_SUMS, has_wide_range
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive
from hloopt_passes.core.algsimp._uses import ends_long_chain, is_used_once


@algsimp.rule(Scatter)
def scatter_nothing(op: Scatter, b: Builder) -> Instruction | None:
    """scatter(x, i, {}) -> x"""
    if op.operands[-1].shape.size:
        return None
    return b.tuple(op.inputs) if op.shape.is_tuple else op.operands[0]


@algsimp.rule(Scatter)
def scatter_to_map(op: Scatter, b: Builder) -> Instruction | None:
    """scatter(x, {}, u, f) -> f(x, u), if the one window covers x"""
    x, indices, updates = op.operands[:3]
    if op.shape.is_tuple or indices.shape.size or not x.shape.compatible(updates.shape):
        return None
    if op.update_scatter_dims:
        return None
    return b.make(Map, x, updates, called=op.called, dimensions=range(x.shape.rank))


@algsimp.rule(Transpose, of=Scatter)
def transpose_before_scatter(
    op: Transpose, b: Builder, *, transpose_scatters: bool = False
) -> Instruction | None:
    """transpose(scatter(x, i, u)) -> scatter(transpose(x), i, transpose(u)), if simplified

    It needs `transpose_scatters`.
    """
    inner, order = op.operand, op.dimensions
    if not transpose_scatters or type(inner) is not Scatter or len(inner.users) > 1:
        return None
    x, indices, updates = inner.operands
    is_simple = indices.shape.rank == 2 and inner.index_vector_dim == 1
    if not is_simple or inner.update_window_dims != tuple(range(1, 1 + len(order))):
        return None
    x = b.make(Transpose, x, shape=op.shape, dimensions=order)
    rows_first = (0, *(axis + 1 for axis in order))
    shape = relabelled_shape(updates.shape, rows_first)
    updates = b.make(Transpose, updates, shape=shape, dimensions=rows_first)
    axes = pick(inverse(order), inner.scatter_dims_to_operand_dims)
    return derive(b, inner, (x, indices, updates), op.shape, scatter_dims_to_operand_dims=axes)


def _is_lone_scatter_add(x: Instruction) -> TypeGuard[Scatter]:
    if type(x) is not Scatter or not is_used_once(x):
        return False
    return operator_of(x.to_apply) is Add and not ends_long_chain(x, Scatter, Add)


def _onto(b: Builder, scatter: Scatter, base: Instruction) -> Instruction:
    return derive(b, scatter, (base, *scatter.operands[1:]))


def _joining_axes(lhs: Scatter, rhs: Scatter) -> tuple[int, int] | None:
    """The dimensions of the indices and of the updates along which two scatters concatenate."""
    ours, theirs = lhs.indices.shape, rhs.indices.shape
    if lhs.attribute_values != rhs.attribute_values or lhs.unique_indices or lhs.indices_are_sorted:
        return None
    if ours.rank != theirs.rank or ours.element_type is not theirs.element_type:
        return None
    windows = [pick(each.updates[0].shape.dims, lhs.update_window_dims) for each in (lhs, rhs)]
    rows = [axis for axis in range(ours.rank) if axis != lhs.index_vector_dim]
    free = [axis for axis in rows if axis not in lhs.scatter_indices_batching_dims]
    unequal = [axis for axis in free if ours.dims[axis] != theirs.dims[axis]]
    if windows[0] != windows[1] or not free or len(unequal) > 1:
        return None
    axis = (unequal or free)[0]
    return axis, lhs.update_scatter_dims[rows.index(axis)]


@algsimp.rule(Add, of=Scatter, exact=on_integers, caveat=PARTIAL_SUMS, unless=has_wide_range)
def merge_scatter_adds(op: Add, b: Builder) -> Instruction | None:
    """scatter-add(x, i, u) + scatter-add(y, j, v) -> scatter-add(x + y, i ++ j, u ++ v)

    Two that cannot be concatenated are chained instead. The updates must be smaller than x.
    """
    lhs, rhs = op.operands
    if not (_is_lone_scatter_add(lhs) and _is_lone_scatter_add(rhs)):
        return None
    (x, i, u), (y, j, v) = lhs.operands, rhs.operands
    if u.shape.size + v.shape.size >= x.shape.size or i.shape.rank != j.shape.rank:
        return None
    if axes := _joining_axes(lhs, rhs):
        joined = b.concatenate((i, j), axes[0]), b.concatenate((u, v), axes[1])
        return derive(b, lhs, (b.add(x, y), *joined))
    rows = [axis for axis in range(i.shape.rank) if axis != lhs.index_vector_dim]
    if not rows or sum(i.shape.dims[axis] != j.shape.dims[axis] for axis in rows) > 1:
        return None
    return _onto(b, lhs, _onto(b, rhs, b.add(x, y)))


@algsimp.rule(Add, of=Scatter, exact=on_integers, caveat=PARTIAL_SUMS, unless=has_wide_range)
def add_before_scatter(op: Add, b: Builder) -> Instruction | None:
    """y + scatter-add(x, i, u) -> scatter-add(y + x, i, u)"""
    lhs, rhs = op.operands
    if _is_lone_scatter_add(lhs):
        return None if _is_lone_scatter_add(rhs) else _onto(b, lhs, b.add(lhs.operands[0], rhs))
    return _onto(b, rhs, b.add(lhs, rhs.operands[0])) if _is_lone_scatter_add(rhs) else None
