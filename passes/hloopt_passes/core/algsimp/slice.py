"""Identities of slice. Slices move towards their sources, so that less is computed."""

import math
from collections.abc import Iterator

from hloopt.ops import (
    Broadcast,
    Builder,
    Concatenate,
    Instruction,
    Pad,
    PadDimension,
    Reshape,
    Reverse,
    Slice,
    SliceRange,
)
from hloopt_passes._common.arrays import resized_shape, spread
from hloopt_passes._common.axes import pick
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive


def _is_unstrided(op: Slice) -> bool:
    return all(part.stride == 1 for part in op.ranges)


def _shifted(part: SliceRange, offset: int) -> SliceRange:
    return SliceRange(part.start + offset, part.limit + offset, part.stride)


def _against_padding(op: Slice, pad: Pad) -> Iterator[tuple[SliceRange, PadDimension, int]]:
    """For each dimension: the range, the padding, and where the high padding begins."""
    for part, padding, size in zip(op.ranges, pad.padding, pad.shape.dims, strict=True):
        yield part, padding, size - padding.high


@algsimp.rule(Slice)
def identity_slice(op: Slice, b: Builder) -> Instruction | None:
    """x[:] -> x"""
    return op.operand if op.operand.shape.dims == op.shape.dims else None


@algsimp.rule(Slice, of=Pad)
def slice_of_padding(op: Slice, b: Builder) -> Instruction | None:
    """pad(x, v)[...] -> broadcast(v), if it takes nothing of x"""
    pad = op.operand
    if type(pad) is Pad:
        for part, padding, end in _against_padding(op, pad):
            if part.limit <= padding.low or part.start >= end:
                return spread(b, pad.padding_value, op.shape)
    return None


@algsimp.rule(Slice, of=Pad)
def slice_inside_pad(op: Slice, b: Builder) -> Instruction | None:
    """pad(x, v)[...] -> x[...], if it takes none of the padding"""
    pad = op.operand
    if type(pad) is not Pad:
        return None
    axes = list(_against_padding(op, pad))
    undoes = all(part.start == p.low and part.stride == p.interior + 1 for part, p, _ in axes)
    if undoes and op.shape.dims == pad.operand.shape.dims:
        return pad.operand
    inside = all(p.low <= part.start and part.limit <= end for part, p, end in axes)
    if inside and _is_unstrided(op) and not any(padding.interior for padding in pad.padding):
        return b.slice(pad.operand, [_shifted(part, -padding.low) for part, padding, _ in axes])
    return None


@algsimp.rule(Slice, of=Slice)
def merge_slices(op: Slice, b: Builder) -> Instruction | None:
    """x[i:j][k:l] -> x[i+k:i+l]"""
    match op.operand:
        case Slice(x, ranges=outer) as inner if _is_unstrided(op) and _is_unstrided(inner):
            pairs = zip(op.ranges, outer, strict=True)
            return b.slice(x, [_shifted(part, whole.start) for part, whole in pairs])
    return None


@algsimp.rule(Slice, of=Broadcast)
def slice_of_broadcast(op: Slice, b: Builder) -> Instruction | None:
    """broadcast(x)[...] -> broadcast(x[...])"""
    match op.operand:
        case Broadcast(x, dimensions=axes):
            shape = resized_shape(x.shape, pick(op.shape.dims, axes))
            if shape.dims != x.shape.dims:
                x = b.make(Slice, x, shape=shape, ranges=pick(op.ranges, axes))
            return b.broadcast(x, op.shape.dims, axes)
    return None


@algsimp.rule(Slice, of=Concatenate)
def slice_of_concatenate(op: Slice, b: Builder) -> Instruction | None:
    """concatenate(x, y, z)[...] -> concatenate(x, y)[...], if it takes nothing of z"""
    whole = op.operand
    if type(whole) is not Concatenate or not op.shape.size or not _is_unstrided(op):
        return None
    axis, ranges = whole.dimension, list(op.ranges)
    taken, skipped, position = [], 0, 0
    for part in whole.operands:
        if position >= ranges[axis].limit:
            break
        position += part.shape.dims[axis]
        if position <= ranges[axis].start:
            skipped = position
        else:
            taken.append(part)
    if len(taken) == len(whole.operands):
        return None
    ranges[axis] = _shifted(ranges[axis], -skipped)
    dims = list(whole.shape.dims)
    dims[axis] = position - skipped
    x = taken[0] if len(taken) == 1 else derive(b, whole, taken, resized_shape(whole.shape, dims))
    return x if x.shape.dims == op.shape.dims else b.slice(x, ranges)


@algsimp.rule(Slice, of=Reshape)
def slice_before_reshape(op: Slice, b: Builder, *, prefixes: bool = False) -> Instruction | None:
    """reshape(x)[i:j] -> reshape(x[k:l]), if those elements are whole rows of x

    With `prefixes`, they must instead be the first elements of x, and may end within a row.
    """
    inner = op.operand
    if type(inner) is not Reshape or not op.shape.size or not _is_unstrided(op):
        return None
    x = inner.operand
    if not (op.ranges and x.shape.dims) or op.shape.dims[1:] != inner.shape.dims[1:]:
        return None
    if prefixes:
        corner = None if op.ranges[0].start else _first_elements(b, x, op.shape.size)
        return corner and b.reshape(corner, op.shape.dims)
    offset, row = op.ranges[0].start * math.prod(op.shape.dims[1:]), math.prod(x.shape.dims[1:])
    if offset % row or op.shape.size % row:
        return None
    rows = b.slice_axis(x, 0, offset // row, (offset + op.shape.size) // row)
    return b.reshape(rows, op.shape.dims)


def _first_elements(b: Builder, x: Instruction, count: int) -> Instruction | None:
    """The first `count` of them in row-major order, if those form a slice."""
    limits: list[int] = []
    for size in reversed(x.shape.dims):
        if count > size and count % size:
            return None
        limits.insert(0, min(count, size))
        count = max(count // size, 1)
    return b.slice(x, [(0, limit) for limit in limits])


@algsimp.rule(Slice, of=Reverse)
def slice_before_reverse(op: Slice, b: Builder) -> Instruction | None:
    """reverse(x)[...] -> reverse(x[...])"""
    inner = op.operand
    if type(inner) is not Reverse or not op.shape.size:
        return None
    ranges = list(op.ranges)
    for axis in inner.dimensions:
        part, size = ranges[axis], inner.shape.dims[axis]
        last = part.start + (part.size - 1) * part.stride
        ranges[axis] = SliceRange(size - 1 - last, size - part.start, part.stride)
    return b.reverse(derive(b, op, inner.operands, ranges=ranges), inner.dimensions)


@algsimp.rule(Slice)
def drop_needless_stride(op: Slice, b: Builder) -> Instruction | None:
    """x[i:j:k] -> x[i:i+1], if it takes one element"""
    if _is_unstrided(op):
        return None
    ranges = [SliceRange(r.start, r.start + 1) if r.size == 1 else r for r in op.ranges]
    return b.slice(op.operand, ranges) if tuple(ranges) != op.ranges else None
