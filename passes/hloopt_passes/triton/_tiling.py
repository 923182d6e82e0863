"""Choosing the tile of its result that each block of a Triton kernel computes, as XLA does."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from hloopt import ops
from hloopt.ir import Instruction, Shape
from hloopt.machine import Gpu
from hloopt.ops import reshape_groups
from hloopt_passes._common.arrays import inverse
from hloopt_passes._common.axes import pick
from hloopt_passes.gpu_fusion._heroes import WARP
from hloopt_passes.gpu_fusion._kernel import Kernel
from hloopt_passes.gpu_fusion._launches import Launch
from hloopt_passes.gpu_fusion._times import CACHE_LINE, kernel_ticks, read_ticks, transfer_ticks
from hloopt_passes.gpu_fusion._work import flops_per_element

_LARGEST_TILE = 1 << 20
_MOST_BLOCKS = 1 << 31
_REGISTERS_FOR_A_TILE = 0.4
_WARPS_UP_TO = {256: 1, 1024: 2, 4096: 4, _LARGEST_TILE: 8}
# A search meets the same few tiles at every op, and again as the kernel grows by one op.
_remembered = lru_cache(maxsize=1 << 14)


class Tiling(NamedTuple):
    tile: tuple[int, ...]
    warps: int
    ticks: int
    flops: int


class _Span(NamedTuple):
    """One dimension of a tile. `start` is that of a sample block, and tells equal tiles apart."""

    size: int
    stride: int = 1
    start: int = 0


_Tile = tuple[_Span, ...]
_Step = tuple[Instruction, int]
"""An op and the number of one of its operands."""


@dataclass(eq=False)
class _Group:
    """Ops of a kernel that need the same tiles, whichever the root's is.

    Those are the tiles of the groups in `readers`, each taken through its step if it has one.
    """

    readers: list[tuple["_Group", _Step | None]]
    members: list[Instruction] = field(default_factory=list)
    inputs: list[Instruction] = field(default_factory=list)
    flops: int = 0
    is_held: bool = False


_Tiles = dict[_Group, set[_Tile]]


def _groups_of(kernel: Kernel) -> list[_Group]:
    """From the root to the inputs. Most ops are elementwise, so a few groups hold them all."""
    groups: dict[Hashable, _Group] = {}
    readers: dict[Instruction, dict[Hashable, tuple[_Group, _Step | None]]] = defaultdict(dict)
    for op in reversed(kernel.post_order()):
        match list(readers[op].values()):
            case [(group, None)]:
                pass
            case several:
                group = groups.setdefault(frozenset(readers[op]), _Group(several))
        (group.members if op in kernel else group.inputs).append(op)
        group.flops += flops_per_element(op) if op in kernel else 0
        group.is_held |= op not in kernel or isinstance(op, ops.Iota)
        for number, operand in enumerate(kernel.operands(op)):
            source = op.operands[number].shape
            if op.is_elementwise and source.dims:
                readers[operand][group] = group, None
            else:
                form = group, type(op), op.shape, op.attribute_values, source
                readers[operand].setdefault(form, (group, (op, number)))
    return list(groups.values())


def best_tiling(gpu: Gpu, kernel: Kernel) -> Tiling | str:
    """The fastest of the tiles whose sides are powers of two or whole, or why there is none."""
    (root, *others), groups = kernel.roots, _groups_of(kernel)
    if others or not root.shape.size:
        return "it would have several results, or an empty one"
    if reshape := _splits_reduced_dimension(root, groups):
        return f"XLA cannot tile a reduction over the dimensions that %{reshape.name} merges"
    sides = [[*(1 << x for x in range((size - 1).bit_length())), size] for size in root.shape.dims]
    best: Tiling | None = None
    # Large tiles come first, since they are mostly faster, and so rule out many of the others.
    for tile in itertools.product(*map(reversed, sides)):
        if _padded(tile) <= gpu.registers_per_core * _REGISTERS_FOR_A_TILE:
            most = best.ticks if best else math.inf
            if (found := _tiling(gpu, root, groups, tile, most=most)) and found.ticks <= most:
                best = found
    return best or "no tile of it fits in registers and passes through its reshapes"


def given_tiling(gpu: Gpu, kernel: Kernel, tile: Sequence[int], warps: int) -> Tiling | None:
    """The cost of a kernel with this tiling, if it is a valid one."""
    if len(tile) != kernel.roots[0].shape.rank or not kernel.roots[0].shape.size:
        return None
    return _tiling(gpu, kernel.roots[0], _groups_of(kernel), tuple(tile), warps)


def _splits_reduced_dimension(root: Instruction, groups: list[_Group]) -> Instruction | None:
    # For one element of the result, only reduced dimensions are longer than 1.
    tiles = _propagated(groups, (_Span(1),) * root.shape.rank) or {}
    for group, own in tiles.items():
        reshapes = (op for op in group.members if isinstance(op, ops.Bitcast | ops.Reshape))
        for op, tile in itertools.product(reshapes, own):
            before, after = _operand_tile(op, 0, tile) or (), tile
            if sum(span.size > 1 for span in before) > sum(span.size > 1 for span in after):
                return op
    return None


def _padded(sizes: Sequence[int]) -> int:
    return 1 << sum((size - 1).bit_length() for size in sizes)


def _tiling(
    gpu: Gpu,
    root: Instruction,
    groups: list[_Group],
    sizes: tuple[int, ...],
    warps: int = 0,
    most: float = math.inf,
) -> Tiling | None:
    """None if the tile is not valid, or as soon as it is known to take over `most` ticks."""
    counts = [-(-size // step) for size, step in zip(root.shape.dims, sizes, strict=True)]
    starts = ((-1 - axis) % count * sizes[axis] for axis, count in enumerate(counts))
    first = tuple(_Span(size, 1, start) for size, start in zip(sizes, starts, strict=True))
    written = transfer_ticks(root.shape.byte_size, gpu.bandwidth * _efficiency(root.shape, first))
    blocks = math.prod(counts)
    if written > most or blocks >= _MOST_BLOCKS or (tiles := _propagated(groups, first)) is None:
        return None
    flops, largest, transfers = 0, 1, [written]
    for group, own in tiles.items():
        elements, padded = zip(*map(_elements, own), strict=True)
        largest = max(largest, *padded)
        if group.is_held and max(padded) > gpu.registers_per_core * _REGISTERS_FOR_A_TILE:
            return None
        flops += group.flops * blocks * sum(padded)
        for op in group.inputs:
            total = blocks * sum(elements) * op.shape.element_type.byte_size
            efficiency = min(_efficiency(op.shape, x) for x in own)
            transfers.append(read_ticks(gpu, blocks, op.shape.byte_size, total, efficiency))
        if sum(transfers) > most:
            return None
    if largest > _LARGEST_TILE:
        return None
    warps = warps or next(count for most, count in _WARPS_UP_TO.items() if largest <= most)
    ticks = kernel_ticks(gpu, Launch(blocks, warps * WARP), flops, transfers)
    return Tiling(sizes, warps, ticks, flops)


@_remembered
def _elements(tile: _Tile) -> tuple[int, int]:
    """How many it has, and how many with padding."""
    sizes = [span.size for span in tile]
    return math.prod(sizes), _padded(sizes)


@_remembered
def _efficiency(shape: Shape, tile: _Tile) -> float:
    """The share of each cache line that a load or store of this tile uses."""
    run = shape.element_type.byte_size
    for axis in shape.layout.minor_to_major:
        if tile[axis].stride != 1:
            break
        run *= min(tile[axis].size, shape.dims[axis])
        if tile[axis].size < shape.dims[axis]:
            break
    return run / (math.ceil(run / CACHE_LINE) * CACHE_LINE)


def _propagated(groups: list[_Group], first: _Tile) -> _Tiles | None:
    """The distinct tiles of each group that one tile of the root needs."""
    tiles: _Tiles = {groups[0]: {first}}
    for group in groups[1:]:
        own = tiles[group] = set()
        for reader, step in group.readers:
            for tile in tiles[reader]:
                if (needed := _operand_tile(*step, tile) if step else tile) is None:
                    return None
                own.add(needed)
    return tiles


def _operand_tile(op: Instruction, number: int, tile: _Tile) -> _Tile | None:
    source = op.operands[number].shape
    if op.is_elementwise or not source.dims:
        return tile if source.dims else ()
    match op:
        case ops.Copy():
            return tile
        case ops.Broadcast():
            return tuple(pick(tile, op.dimensions))
        case ops.Transpose():
            return tuple(pick(tile, inverse(op.dimensions)))
        case ops.Reduce():
            kept = iter(tile)
            return tuple(
                _Span(size) if axis in op.dimensions else next(kept)
                for axis, size in enumerate(source.dims)
            )
        case ops.Slice():
            pairs = zip(tile, op.ranges, strict=True)
            return tuple(
                _Span(x.size, x.stride * by.stride, x.start * by.stride + by.start)
                for x, by in pairs
            )
        case ops.Reshape():
            return _reshaped(tile, op.shape.dims, source.dims)
        case ops.Bitcast() if source.size == op.shape.size:
            return _bitcast(tile, op.shape, source)
    return None


def bitcast_tile(sizes: Sequence[int], shape: Shape, other: Shape) -> list[int] | None:
    """The tile of `other` that holds the same bytes as a tile of `shape`, if there is one."""
    found = _bitcast(tuple(map(_Span, sizes)), shape, other) if shape.size == other.size else None
    is_dense = found is not None and all(span.stride == 1 for span in found)
    return [span.size for span in found or ()] if is_dense else None


@_remembered
def _bitcast(tile: _Tile, shape: Shape, other: Shape) -> _Tile | None:
    own, theirs = shape.layout.major_to_minor, other.layout.major_to_minor
    found = _reshaped(pick(tile, own), pick(shape.dims, own), pick(other.dims, theirs))
    return found and tuple(pick(found, inverse(theirs)))


def _reshaped(tile: Sequence[_Span], dims: Sequence[int], source: Sequence[int]) -> _Tile | None:
    spans: list[_Span] = []
    for own, theirs in reshape_groups(tuple(dims), tuple(source)):
        merged = _merged(pick(tile, own), pick(dims, own))
        if merged is None or (parts := _split(merged, pick(source, theirs))) is None:
            return None
        spans += parts
    return tuple(spans)


def _merged(spans: list[_Span], dims: list[int]) -> _Span | None:
    """One span for several dimensions, if their elements are evenly spaced."""
    size, stride, start, weight = 1, 1, 0, 1
    for span, extent in zip(reversed(spans), reversed(dims), strict=True):
        if span.size > 1 and size == 1:
            stride = span.stride * weight
        elif span.size > 1 and size * stride != span.stride * weight:
            return None
        size, start, weight = size * span.size, start + span.start * weight, weight * extent
    return _Span(size, stride, start)


def _split(span: _Span, dims: list[int]) -> list[_Span] | None:
    """The spans of several dimensions, if `span` takes a box out of them."""
    if len(dims) <= 1:
        return [span] * len(dims)
    (size, stride, start), parts = span, []
    for extent in reversed(dims[1:]):
        if size == 1 or stride % extent == 0:
            parts.append(_Span(1, 1, start % extent))
            stride = max(stride // extent, 1)
        elif extent % stride or (size % (fitting := extent // stride) and fitting % size):
            return None
        else:
            parts.append(_Span(min(size, fitting), stride, start % extent))
            size, stride = max(size // fitting, 1), 1
        start //= extent
    return [_Span(size, stride, start), *reversed(parts)]
