"""Identities of dynamic-slice and dynamic-update-slice. Both clamp their starts into range."""

from collections.abc import Sequence

from hloopt.ir import S32, U32
from hloopt.ops import (
    Add,
    Bitcast,
    Broadcast,
    Builder,
    Constant,
    Copy,
    CustomCall,
    DynamicSlice,
    DynamicUpdateSlice,
    Instruction,
    Iota,
    Multiply,
    Pad,
    Reshape,
    Select,
    Slice,
    Transpose,
)
from hloopt.rewrite import on_integers, scalar_of, splat
from hloopt_passes._common.arrays import inverse, relabelled_shape, resized_shape
from hloopt_passes._common.axes import kept_axes, only_moves_units, padded_axes, pick
from hloopt_passes._common.caveats import ZERO_SIGN
from hloopt_passes._common.values import counts_to
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive
from hloopt_passes.core.algsimp._uses import is_used_once

Windowed = DynamicSlice | DynamicUpdateSlice


def _has_scalar_starts(op: Windowed) -> bool:
    """Old modules give all the starts as one vector."""
    starts = op.starts
    return bool(starts) and not starts[0].shape.dims


def _slack(op: Windowed) -> list[int]:
    """The greatest start in each dimension."""
    window = op.update.shape if type(op) is DynamicUpdateSlice else op.shape
    return [whole - part for whole, part in zip(op.operand.shape.dims, window.dims, strict=True)]


def _known_starts(op: Windowed) -> list[int] | None:
    values = [splat(start) if type(start) is Constant else None for start in op.starts]
    if None in values or not _has_scalar_starts(op):
        return None
    return [min(max(value or 0, 0), most) for value, most in zip(values, _slack(op), strict=True)]


def _clamped(b: Builder, start: Instruction, most: int) -> Instruction:
    return b.clamp(b.full(start.shape, 0), start, b.full(start.shape, most))


def _summed_starts(b: Builder, outer: Windowed, inner: Windowed) -> list[Instruction] | None:
    """The starts of a window within a window. Each is clamped into its own range first."""
    if not (_has_scalar_starts(outer) and _has_scalar_starts(inner)):
        return None
    if inner.operand.shape.is_dynamic:
        return None  # how far its start may go is known only at run time
    kind, other = (each.starts[0].shape.element_type for each in (outer, inner))
    largest = max(outer.operand.shape.dims + inner.operand.shape.dims)
    if not (counts_to(kind, largest) and counts_to(other, largest)):
        return None
    first, second = (
        [_clamped(b, start, most) for start, most in zip(op.starts, _slack(op), strict=True)]
        for op in (outer, inner)
    )
    return [b.add(x, b.convert(y, kind)) for x, y in zip(first, second, strict=True)]


def _window_of(b: Builder, x: Instruction, update: DynamicUpdateSlice) -> Instruction:
    return b.dynamic_slice(x, update.starts, update.update.shape.dims)


@algsimp.rule(DynamicSlice)
def identity_dynamic_slice(op: DynamicSlice, b: Builder) -> Instruction | None:
    """dynamic-slice(x) -> x, if it takes all of x"""
    return op.operand if op.operand.shape.dims == op.shape.dims else None


@algsimp.rule(DynamicUpdateSlice)
def update_to_pad(op: DynamicUpdateSlice, b: Builder) -> Instruction | None:
    """dynamic-update-slice(broadcast(s), u) -> pad(u, s), for a scalar s and constant starts"""
    if not (s := scalar_of(op.operand)) or (starts := _known_starts(op)) is None:
        return None
    source = op.update
    while type(source) in (Reshape, Bitcast, Copy):
        source = source.operands[0]
    if type(source) is CustomCall and source.target == "MoveToHost":
        return None  # host offloading looks for this very pattern
    pairs = zip(starts, _slack(op), strict=True)
    return b.pad(op.update, s, [(start, most - start) for start, most in pairs])


@algsimp.rule(DynamicUpdateSlice)
def update_to_concatenate(op: DynamicUpdateSlice, b: Builder) -> Instruction | None:
    """dynamic-update-slice(pad(x, v), u) -> concatenate(x, u), if u covers just the padding"""
    pad, starts = op.operand, _known_starts(op)
    if type(pad) is not Pad or starts is None or len(axes := padded_axes(pad.padding)) != 1:
        return None
    (axis,), x, size = axes, pad.operand, op.update.shape.dims[axes[0]]
    if any(most for each, most in enumerate(_slack(op)) if each != axis):
        return None
    if pad.padding[axis] == (size, 0, 0) and starts[axis] == 0:
        return b.concatenate((op.update, x), axis)
    if pad.padding[axis] == (0, size, 0) and starts[axis] == x.shape.dims[axis]:
        return b.concatenate((x, op.update), axis)
    return None


@algsimp.rule(DynamicUpdateSlice)
def update_all_or_nothing(op: DynamicUpdateSlice, b: Builder) -> Instruction | None:
    """dynamic-update-slice(x, u) -> u, if it covers x; -> x, if u is empty"""
    if op.update.shape.dims == op.shape.dims:
        return op.update
    return None if op.update.shape.size else op.operand


@algsimp.rule(DynamicSlice, DynamicUpdateSlice)
def start_whole_dimensions_at_zero(op: Windowed, b: Builder) -> Instruction | None:
    """dynamic-slice(x, i, j) -> dynamic-slice(x, 0, j), if it takes all of dimension 0"""
    if not _has_scalar_starts(op):
        return None
    starts = op.starts
    moot = [not most and splat(start) != 0 for start, most in zip(starts, _slack(op), strict=True)]
    if not any(moot):
        return None
    zero = b.full(starts[0].shape, 0)
    new = [zero if is_moot else start for start, is_moot in zip(starts, moot, strict=True)]
    return derive(b, op, (*op.operands[: -len(starts)], *new))


@algsimp.rule(DynamicSlice)
def dynamic_slice_of_broadcast(op: DynamicSlice, b: Builder) -> Instruction | None:
    """dynamic-slice(broadcast(x)) -> broadcast(dynamic-slice(x))"""
    match op.operand:
        case Broadcast(x, dimensions=axes) if _has_scalar_starts(op):
            if axes:
                shape = resized_shape(x.shape, pick(op.sizes, axes))
                x = derive(b, op, (x, *pick(op.starts, axes)), shape, sizes=shape.dims)
            return b.broadcast(x, op.sizes, axes)
    return None


@algsimp.rule(DynamicSlice)
def dynamic_slice_before_reshape(op: DynamicSlice, b: Builder) -> Instruction | None:
    """dynamic-slice(reshape(x)) -> reshape(dynamic-slice(x))

    The reshape may only add and drop dimensions of size 1.
    """
    inner = op.operand
    if type(inner) is not Reshape or not only_moves_units(inner):
        return None
    if not _has_scalar_starts(op) or not op.shape.size:
        return None
    dims = inner.operand.shape.dims
    sizes, starts = [1] * len(dims), [b.full(op.starts[0].shape, 0)] * len(dims)
    for old, new in kept_axes(dims, inner.shape.dims).items():
        if dims[old] != 1:
            sizes[old], starts[old] = op.sizes[new], op.starts[new]
    return b.reshape(b.dynamic_slice(inner.operand, starts, sizes), op.sizes)


@algsimp.rule(DynamicSlice)
def dynamic_slice_before_transpose(op: DynamicSlice, b: Builder) -> Instruction | None:
    """dynamic-slice(transpose(x)) -> transpose(dynamic-slice(x))"""
    match op.operand:
        case Transpose(x, dimensions=order) if _has_scalar_starts(op):
            shape = relabelled_shape(op.shape, back := inverse(order))
            part = b.make(DynamicSlice, x, *pick(op.starts, back), shape=shape, sizes=shape.dims)
            return b.transpose(part, order)
    return None


@algsimp.rule(DynamicSlice)
def dynamic_slice_to_slice(op: DynamicSlice, b: Builder) -> Instruction | None:
    """dynamic-slice(x, c) -> x[c:c+size], for constant starts

    As in XLA, none may be negative.
    """
    if type(op.operand) is Constant or (starts := _known_starts(op)) is None:
        return None
    if any(splat(start) < 0 for start in op.starts):
        return None
    pairs = zip(starts, op.sizes, strict=True)
    return b.slice(op.operand, [(start, start + size) for start, size in pairs])


@algsimp.rule(DynamicSlice)
def dynamic_slice_of_iota(op: DynamicSlice, b: Builder) -> Instruction | None:
    """dynamic-slice(iota * s, i)[1] -> reshape(clamp(i) * s), with or without the scalar s"""
    x, kind = op.operand, op.shape.element_type
    if op.sizes != (1,) or kind not in (S32, U32) or not _has_scalar_starts(op):
        return None
    step = scalar_of(x.rhs) if type(x) is Multiply else None
    start = op.starts[0]
    if type(x.operands[0] if step else x) is not Iota or start.shape.element_type not in (S32, U32):
        return None
    value = b.convert(_clamped(b, start, x.shape.size - 1), kind)
    return b.reshape(b.multiply(value, step) if step else value, op.sizes)


@algsimp.rule(DynamicSlice)
def merge_dynamic_slices(op: DynamicSlice, b: Builder) -> Instruction | None:
    """dynamic-slice(dynamic-slice(x, i), j) -> dynamic-slice(x, clamp(j) + clamp(i))"""
    match op.operand:
        case DynamicSlice(x) as inner if starts := _summed_starts(b, op, inner):
            return derive(b, op, (x, *starts))
    return None


@algsimp.rule(DynamicUpdateSlice)
def merge_updates(op: DynamicUpdateSlice, b: Builder) -> Instruction | None:
    """update(x, update(dynamic-slice(x, i), u, j), i) -> update(x, u, clamp(i) + clamp(j))"""
    inner = op.update
    if type(inner) is not DynamicUpdateSlice or not _reads(inner.operand, op.operand, op.starts):
        return None
    starts = _summed_starts(b, op, inner)
    return derive(b, op, (op.operand, inner.update, *starts)) if starts else None


def _reads(window: Instruction, x: Instruction, starts: Sequence[Instruction]) -> bool:
    return type(window) is DynamicSlice and window.operands == (x, *starts)


@algsimp.rule(Slice, of=DynamicUpdateSlice)
def slice_of_update(op: Slice, b: Builder) -> Instruction | None:
    """update(x, u, c)[...] -> u[...], for constant starts, if it takes nothing of x"""
    inner = op.operand
    if type(inner) is not DynamicUpdateSlice or (starts := _known_starts(inner)) is None:
        return None
    ranges = []
    for part, start, size in zip(op.ranges, starts, inner.update.shape.dims, strict=True):
        if part.start < start or part.limit > start + size:
            return None
        ranges.append((part.start - start, part.limit - start, part.stride))
    return b.slice(inner.update, ranges)


@algsimp.rule(Add, of=DynamicUpdateSlice, exact=on_integers, caveat=ZERO_SIGN)
def add_only_the_window(op: Add, b: Builder) -> Instruction | None:
    """x + update(0, u, i) -> update(x, dynamic-slice(x, i) + u, i)"""
    for x, sparse in op.either_order():
        if type(sparse) is DynamicUpdateSlice and splat(sparse.operand) == 0:
            total = b.add(_window_of(b, x, sparse), sparse.update)
            return b.dynamic_update_slice(x, total, sparse.starts)
    return None


@algsimp.rule(Select, of=DynamicUpdateSlice)
def select_only_the_window(op: Select, b: Builder) -> Instruction | None:
    """select(p, update(x, u, i), x) -> update(x, select(p[i], u, x[i]), i)"""
    p, *sides = op.operands
    for x, changed in (sides, sides[::-1]):
        if type(changed) is DynamicUpdateSlice and changed.operand is x and is_used_once(changed):
            parts = [_window_of(b, x, changed) if each is x else changed.update for each in sides]
            chosen = b.select(_window_of(b, p, changed) if p.shape.dims else p, *parts)
            return b.dynamic_update_slice(x, chosen, changed.starts)
    return None
