"""Building the reshapes and transposes that many passes need."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from hloopt.ir import Layout, Shape
from hloopt.ops import (
    BitcastConvert,
    Broadcast,
    Builder,
    Copy,
    CustomCall,
    Instruction,
    Map,
    Reshape,
    Transpose,
)
from hloopt.rewrite import annotate
from hloopt_passes._common.axes import pick

Op = TypeVar("Op", bound=Instruction)


def derived(new: Op, source: Instruction) -> Op:
    """`new`, given the frontend attributes of `source` and, if the ranks agree, its sharding."""
    theirs = source.annotations
    sharding = theirs.sharding if _ranks(new.shape) == _ranks(source.shape) else None
    return annotate(new, sharding=sharding, frontend_attributes=theirs.frontend_attributes)


def unsharded(new: Op) -> Op:
    return annotate(new, sharding=None)


def _ranks(shape: Shape) -> list[tuple[tuple[int, ...], int]]:
    return [(index, leaf.rank) for index, leaf in shape.leaves()]


def inverse(permutation: Sequence[int]) -> list[int]:
    """For any distinct numbers, the order that sorts them."""
    return sorted(range(len(permutation)), key=permutation.__getitem__)


def is_identity(permutation: Sequence[int]) -> bool:
    return list(permutation) == list(range(len(permutation)))


def permuted(b: Builder, x: Instruction, order: Sequence[int]) -> Instruction:
    """A transpose, or `x` itself if that would move nothing."""
    return x if is_identity(order) else b.transpose(x, order)


def relabelled(b: Builder, x: Instruction, order: Sequence[int]) -> Instruction:
    """Like `permuted`, in the layout that leaves every element where it is in memory."""
    if is_identity(order):
        return x
    return b.make(Transpose, x, shape=relabelled_shape(x.shape, order), dimensions=order)


def relabelled_shape(shape: Shape, order: Sequence[int]) -> Shape:
    place = inverse(order)
    layout = Layout(tuple(pick(place, shape.layout.minor_to_major)), shape.layout.details)
    return grouped_shape(shape, [[axis] for axis in order]).with_layout(layout)


def spread(b: Builder, x: Instruction, like: Shape, axes: Iterable[int] = ()) -> Instruction:
    """`x` broadcast to the sizes and layout of `like`; a scalar stays one if that is."""
    if not like.dims:
        return x
    return b.make(Broadcast, x, shape=like.with_type(x.shape.element_type), dimensions=axes)


def reshaped(b: Builder, x: Instruction, dims: Iterable[int]) -> Instruction:
    """A reshape, or `x` itself if it has those dimensions."""
    dims = tuple(dims)
    return x if dims == x.shape.dims else b.reshape(x, dims)


def grouped_shape(shape: Shape, groups: Sequence[Sequence[int]]) -> Shape:
    """One dimension for each group of axes. An empty group gives one of size 1."""
    dims = [math.prod(shape.dims[axis] for axis in group) for group in groups]
    marks = [bool(shape.dynamic) and any(shape.dynamic[axis] for axis in each) for each in groups]
    return Shape(shape.element_type, dims, None, marks)


def regrouped(b: Builder, x: Instruction, groups: Sequence[Sequence[int]]) -> Instruction:
    """A reshape to `grouped_shape`. The axes that no group names have size 1."""
    return b.make(Reshape, x, shape=grouped_shape(x.shape, groups))


def without_axes(b: Builder, x: Instruction, dropped: Sequence[int]) -> Instruction:
    """A reshape that removes dimensions of size 1."""
    return regrouped(b, x, [[axis] for axis in range(x.shape.rank) if axis not in dropped])


def resized_shape(shape: Shape, dims: Iterable[int]) -> Shape:
    """Other sizes in the same layout."""
    return Shape(shape.element_type, dims, shape.layout)


def shape_without(shape: Shape, dropped: Sequence[int]) -> Shape:
    """The other dimensions, in the same order in memory."""
    return _shape_without(shape, tuple(dropped))


@lru_cache(maxsize=1024)
def _shape_without(shape: Shape, dropped: tuple[int, ...]) -> Shape:
    dims = [size for axis, size in enumerate(shape.dims) if axis not in dropped]
    order = tuple(renumbered(shape.layout.minor_to_major, dropped))
    return Shape(shape.element_type, dims, shape.layout._replace(minor_to_major=order))


def renumbered(axes: Iterable[int], dropped: Sequence[int]) -> list[int]:
    """What those of `axes` that remain are called once `dropped` are gone."""
    gone = sorted(dropped)
    return [axis - bisect_left(gone, axis) for axis in axes if axis not in gone]


def is_pointwise(op: Instruction) -> bool:
    """Whether each element of `op` depends only on the operands' elements at the same index."""
    if isinstance(op, BitcastConvert):
        return op.shape.dims == op.operand.shape.dims
    fits = op.is_elementwise or isinstance(op, Copy | Map)
    return fits and op.shape.is_array and not op.has_side_effects


def reapplied(
    b: Builder, op: Instruction, operands: Sequence[Instruction], like: Shape
) -> Instruction:
    """A pointwise op on other operands, with the dimensions and layout of `like`."""
    shape = like.with_type(op.shape.element_type)
    if isinstance(op, Map) and op.dimensions:
        return b.clone(op, operands, shape=shape, dimensions=range(shape.rank))
    return b.clone(op, operands, shape=shape)


def layout_is_free(op: Instruction, *, layout_sensitive: bool = False) -> bool:
    """For `own_layout=`: whether nothing depends on the layout of `op`, which XLA then drops."""
    if layout_sensitive or op.annotations.sharding or op.shape.layout.details:
        return False
    return not any(user.reads_layout or reads_as_stored(user, op) for user in op.users)


def reads_as_stored(user: Instruction, op: Instruction) -> bool:
    """Whether `user` is a custom call that may rely on the layout which `op` has now."""
    if type(user) is not CustomCall:
        return False
    pairs = list(zip(user.operands, user.operand_layout_constraints or (), strict=False))
    return not pairs or any(x is op and wanted is op.shape for x, wanted in pairs)
