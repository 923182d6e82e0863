"""Identities of reshape."""

from itertools import pairwise

import numpy as np

from hloopt.ops import (
    Broadcast,
    Builder,
    DynamicUpdateSlice,
    Instruction,
    Iota,
    Reshape,
    Transpose,
    reshape_groups,
)
from hloopt_passes._common.arrays import inverse, renumbered
from hloopt_passes._common.axes import (
    is_sorted,
    kept_axes,
    only_moves_units,
    pick,
    unit_axes,
)
from hloopt_passes._common.values import counts_to
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive
from hloopt_passes.core.algsimp._uses import ends_long_chain

_LONGEST_CHAIN = 16
_MOST_CHUNKS = 5


@algsimp.rule(Reshape)
def empty_reshape(op: Reshape, b: Builder) -> Instruction | None:
    """reshape(x) -> {}, if there are no elements"""
    if op.shape.size == 0 and not op.shape.dynamic:
        return b.constant(np.zeros(op.shape.dims), op.shape.element_type)
    return None


@algsimp.rule(Reshape)
def identity_reshape(op: Reshape, b: Builder) -> Instruction | None:
    """reshape(x) -> x, if the sizes stay"""
    return op.operand if op.operand.shape.dims == op.shape.dims else None


@algsimp.rule(Reshape, of=Reshape)
def merge_reshapes(op: Reshape, b: Builder) -> Instruction | None:
    """reshape(reshape(x)) -> reshape(x)"""
    return derive(b, op, op.operand.operands) if type(op.operand) is Reshape else None


@algsimp.rule(Reshape, Transpose, of=(Reshape, Transpose))
def cancel_shuffles(op: Reshape | Transpose, b: Builder) -> Instruction | None:
    """reshape(transpose(reshape(transpose(x)))) -> x, if every element ends where it began

    The chain may be longer. Its reshapes may only add, drop or move one dimension of size 1.
    """
    if type(op.operand) not in (Reshape, Transpose) or type(op.operand) is type(op):
        return None
    x: Instruction = op
    order = list(range(op.shape.rank - op.shape.dims.count(1)))
    for _ in range(_LONGEST_CHAIN):
        if type(x) is Transpose:
            order = pick(renumbered(x.dimensions, unit_axes(x.operand.shape.dims)), order)
        elif type(x) is not Reshape:
            return x if x.shape.dims == op.shape.dims and is_sorted(order) else None
        elif not only_moves_units(x) or max(y.shape.dims.count(1) for y in (x, x.operand)) > 1:
            return None
        x = x.operands[0]
    return None


@algsimp.rule(Reshape, of=Transpose)
def merge_before_transpose(
    op: Reshape, b: Builder, *, keep_transposes: bool = False
) -> Instruction | None:
    """reshape(transpose(reshape(x))) -> transpose(reshape(x)), with keep_transposes

    The outer reshape may only merge dimensions that the transpose moves together.
    """
    match op.operand:
        case Transpose(Reshape(x), dimensions=order, shape=between) if keep_transposes:
            firsts = []
            for old, new in reshape_groups(between.dims, op.shape.dims):
                sources = pick(order, old)
                if len(new) != 1 or not old or any(j != i + 1 for i, j in pairwise(sources)):
                    return None
                firsts.append(sources[0])
            merged = b.reshape(x, pick(op.shape.dims, inverse(firsts)))
            return b.transpose(merged, inverse(inverse(firsts)))
    return None


@algsimp.rule(Reshape, of=Broadcast)
def reshape_of_broadcast(op: Reshape, b: Builder) -> Instruction | None:
    """reshape(broadcast(x)) -> broadcast(x), if the reshape leaves the dimensions of x whole"""
    match op.operand:
        case Broadcast(x, dimensions=axes, shape=shape):
            kept = kept_axes(shape.dims, op.shape.dims)
            if all(axis in kept for axis in axes):
                return b.broadcast(x, op.shape.dims, [kept[axis] for axis in axes])
    return None


@algsimp.rule(Reshape, of=Iota)
def reshape_of_iota(op: Reshape, b: Builder) -> Instruction | None:
    """reshape(iota[m*n])[m,n] -> iota(1) + iota(0) * n, and likewise for more dimensions"""
    inner, dims, kind = op.operand, op.shape.dims, op.shape.element_type
    if type(inner) is not Iota:
        return None
    axes = dict(reshape_groups(inner.shape.dims, dims)).get(
        range(inner.iota_dimension, inner.iota_dimension + 1)
    )
    if not axes or not (len(axes) == 1 or counts_to(kind, inner.shape.dims[inner.iota_dimension])):
        return None
    total, stride = b.iota(dims, axes[-1], kind), dims[axes[-1]]
    for axis in reversed(axes[:-1]):
        total = b.add(total, b.multiply(b.iota(dims, axis, kind), b.full(op.shape, stride)))
        stride *= dims[axis]
    return total


@algsimp.rule(Reshape, of=DynamicUpdateSlice)
def reshape_before_update(op: Reshape, b: Builder) -> Instruction | None:
    """reshape(dynamic-update-slice(x, u)) -> dynamic-update-slice(reshape(x), reshape(u))

    The reshape may only add and drop dimensions of size 1.
    """
    inner = op.operand
    if type(inner) is not DynamicUpdateSlice or len(inner.users) > 1 or not only_moves_units(op):
        return None
    x, update, starts = inner.operand, inner.update, inner.starts
    if not starts or starts[0].shape.dims or not update.shape.size:
        return None
    if inner.annotations.sharding or x.annotations.sharding:
        return None
    if ends_long_chain(inner, Reshape, DynamicUpdateSlice):
        return None
    sizes, new_starts = [1] * op.shape.rank, [b.full(starts[0].shape, 0)] * op.shape.rank
    for old, new in kept_axes(x.shape.dims, op.shape.dims).items():
        sizes[new], new_starts[new] = update.shape.dims[old], starts[old]
    operands = b.reshape(x, op.shape.dims), b.reshape(update, sizes), *new_starts
    return derive(b, inner, operands, op.shape)


@algsimp.rule(Reshape, of=Transpose)
def depth_to_space(op: Reshape, b: Builder, *, keep_transposes: bool = False) -> Instruction | None:
    """reshape(transpose(reshape(x))) -> reshape(concatenate(slice(x), slice(x), ...))

    The three cut a dimension into a few chunks, and interleave those along an earlier one.
    """
    moved = op.operand
    if type(moved) is not Transpose or type(moved.operand) is not Reshape or len(moved.users) > 1:
        return None
    if keep_transposes:
        return None
    x, split = moved.operand.operand, moved.operand.shape.dims
    dims = x.shape.dims
    cut = next((i for i, size in enumerate(dims) if split[i : i + 1] != (size,)), None)
    if cut is None or len(split) != len(dims) + 1 or split[cut + 2 :] != dims[cut + 1 :]:
        return None
    chunks, size, place = split[cut], split[cut + 1], moved.dimensions.index(cut)
    if not 0 < place < cut or chunks > _MOST_CHUNKS or not x.shape.size:
        return None
    wanted = [*dims[:cut], size, *dims[cut + 1 :]]
    wanted[place - 1] *= chunks
    if tuple(wanted) != op.shape.dims or not is_sorted(renumbered(moved.dimensions, [cut])):
        return None
    parts = [b.slice_axis(x, cut, i * size, (i + 1) * size) for i in range(chunks)]
    return b.reshape(b.concatenate(parts, place), wanted)
