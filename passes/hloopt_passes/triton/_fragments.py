"""Where the dimensions of a dot's matrix lie in the arrays that it is computed from or into.

A Triton kernel walks each dimension of a dot with one stride, so it can take in only those ops
that leave each of them in one piece. The rows of an unbatched dot may be in two.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from hloopt import ops
from hloopt.analysis import reshape_is_bitcast
from hloopt.ir import Instruction, Shape
from hloopt_passes._common.arrays import inverse
from hloopt_passes._common.axes import pick

_CONCATENATION_UNIT = 64


class UntileableError(Exception):
    """An op that a dot's kernel cannot index through. The message says why."""


class Fragment(NamedTuple):
    """A part of the dot's dimension `axis`, whose steps are each `weight` of that dimension's.

    `size` is its extent in the array. If it is sliced, the dot reads from `start` on.
    """

    axis: int
    weight: int
    size: int
    start: int | None = None


Fragments = tuple[Fragment, ...]
"""All of an array, from minor to major. None has size 1."""


def whole(shape: Shape) -> Fragments:
    """Those of a dot's own operand or result."""
    sizes = ((axis, shape.dims[axis]) for axis in shape.layout.minor_to_major)
    return tuple(Fragment(axis, 1, size) for axis, size in sizes if size != 1)


def of_operands(op: Instruction, own: Fragments, free_axis: int | None) -> list[Fragments]:
    """Those of each operand of `op`. Only `free_axis` can be concatenated."""
    if op.is_elementwise or not op.operands:
        return [relaid(own, op.shape, x.shape) if x.shape.dims else () for x in op.operands]
    if isinstance(op, ops.Bitcast | ops.Reshape):
        return [_rewrapped(op, own, op.operand.shape)]
    by_axis = _by_axis(op.shape, own)
    match op:
        case ops.Copy():
            pass
        case ops.Transpose():
            by_axis = pick(by_axis, inverse(op.dimensions))
        case ops.Broadcast():
            by_axis = pick(by_axis, op.dimensions)
            kept = [each for group in by_axis for each in group]
            if {each.axis for each in own if each not in kept} & {each.axis for each in kept}:
                raise UntileableError("it repeats only a part of one of the dot's dimensions")
        case ops.Slice():
            by_axis = _unsliced(op, by_axis)
        case ops.Concatenate():
            return _parts(op, own, by_axis, free_axis)
        case _:
            raise UntileableError(f"a dot's kernel cannot index through a {op.opcode}")
    return [_flattened(op.operands[0].shape, by_axis)]


def relaid(fragments: Fragments, source: Shape, target: Shape) -> Fragments:
    """Those of the same array in another layout. Before layouts are final, any op may change it."""
    if source.layout == target.layout or source.dims != target.dims:
        return fragments
    return _flattened(target, _by_axis(source, fragments))


def of_result(op: Instruction, operand: Instruction, given: Fragments) -> Fragments:
    """Those of `op`, given those of its operand that comes from the dot."""
    if op.is_elementwise:
        return relaid(given, operand.shape, op.shape)
    if isinstance(op, ops.Bitcast | ops.Reshape):
        return _rewrapped(op, given, op.shape)
    if not isinstance(op, ops.Copy | ops.Transpose):
        raise UntileableError(f"a dot's kernel cannot write through a {op.opcode}")
    by_axis = _by_axis(op.operand.shape, given)
    order = op.dimensions if isinstance(op, ops.Transpose) else range(op.shape.rank)
    return _flattened(op.shape, pick(by_axis, order))


def joined(fragments: Fragments) -> Fragments:
    """With neighbours that continue each other as one. Equal results mean the same walk."""
    runs: list[Fragment] = []
    for each in fragments:
        last = runs[-1] if runs else None
        if last and (last.axis, last.weight * last.size, last.start) == (*each[:2], None):
            start = None if each.start is None else each.start * last.size
            runs[-1] = last._replace(size=last.size * each.size, start=start)
        else:
            runs.append(each)
    return tuple(runs)


def split_size(fragments: Fragments, splittable: int | None) -> int | None:
    """The size of the major piece, if the dimension `splittable` is in two."""
    pieces = defaultdict(list)
    for each in joined(fragments):
        pieces[each.axis].append(each)
    for axis, found in pieces.items():
        if any(minor.weight > major.weight for minor, major in pairwise(found)):
            raise UntileableError("it would transpose within one of the dot's dimensions")
        if any(each.start is not None for each in found[:-1]):
            raise UntileableError("it would slice within one of the dot's dimensions")
        if len(found) > 1 + (axis == splittable):
            raise UntileableError("one of the dot's dimensions would lie in several pieces")
    found = pieces[splittable] if splittable is not None else []
    return found[1].size if len(found) == 2 else None


def _rewrapped(op: Instruction, fragments: Fragments, shape: Shape) -> Fragments:
    """Cut where the dimensions of `shape` end."""
    source = op.operands[0].shape
    if isinstance(op, ops.Reshape) and not reshape_is_bitcast(source, op.shape):
        raise UntileableError("it is a reshape that moves data")
    pending, result = list(reversed(fragments)), []
    for size in pick(shape.dims, shape.layout.minor_to_major):
        while size > 1 and pending:
            each = pending.pop()
            if size % each.size and (each.size % size or each.start is not None):
                raise UntileableError("its dimensions cut across those of the dot")
            if each.size > size:
                pending.append(Fragment(each.axis, each.weight * size, each.size // size))
                each = each._replace(size=size)
            result.append(each)
            size //= each.size
    if source.size != op.shape.size:
        raise UntileableError("it changes the number of elements")
    return tuple(result)


def _by_axis(shape: Shape, fragments: Fragments) -> list[list[Fragment]]:
    groups: list[list[Fragment]] = [[] for _ in shape.dims]
    remaining = iter(fragments)
    for axis in shape.layout.minor_to_major:
        while math.prod(each.size for each in groups[axis]) < shape.dims[axis]:
            groups[axis].append(next(remaining))
    return groups


def _flattened(shape: Shape, by_axis: Sequence[Iterable[Fragment]]) -> Fragments:
    return tuple(each for axis in shape.layout.minor_to_major for each in by_axis[axis])


def _unsliced(op: ops.Slice, by_axis: list[list[Fragment]]) -> list[list[Fragment]]:
    if op.shape.size == 1 or any(part.stride != 1 for part in op.ranges):
        raise UntileableError("it slices with a stride, or down to one element")
    for axis, (part, size) in enumerate(zip(op.ranges, op.operand.shape.dims, strict=True)):
        if part.size == size:
            continue
        if len(by_axis[axis]) > 1:
            raise UntileableError("it slices several of the dot's dimensions as one")
        # A slice of size 1 picks an offset, and belongs to none of the dot's dimensions.
        (each,) = by_axis[axis] or [Fragment(-op.id * op.shape.rank - axis, 1, 1)]
        by_axis[axis] = [each._replace(size=size, start=(each.start or 0) + part.start)]
    return by_axis


def _parts(
    op: ops.Concatenate, own: Fragments, by_axis: list[list[Fragment]], free_axis: int | None
) -> list[Fragments]:
    (axis,), free = op.dimensions, [each for each in own if each.axis == free_axis]
    if len(free) != 1 or by_axis[axis] != free or free[0].start is not None:
        raise UntileableError("it joins along another dimension than the rows or columns")
    if any(x.shape.dims[axis] % _CONCATENATION_UNIT for x in op.operands):
        raise UntileableError(f"its parts are no multiples of {_CONCATENATION_UNIT}")
    parts, start = [], 0
    for x in op.operands:
        by_axis[axis] = [free[0]._replace(size=x.shape.dims[axis], start=-start or None)]
        parts.append(_flattened(x.shape, by_axis))
        start += x.shape.dims[axis]
    return parts
