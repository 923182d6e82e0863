"""Loops that read across the order in which they write, in tiles that pass through shared memory.

It is the loads that are staged, so any fusion may lie around the transposes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from hloopt.codegen.gpu.emitter import GpuEmitter, Load
from hloopt.codegen.gpu.target import size_of
from hloopt.codegen.gpu.thread import SHARED_BYTES, Team, pieces
from hloopt.codegen.index import Axis, Index, computed
from hloopt.codegen.loops import Loop, bind_flat
from hloopt.codegen.targets import Grid
from hloopt.ir import Shape
from hloopt.machine.gpu import THREADS

_SIDE = 32
_PITCH = _SIDE + 1  # so that a column of the tile lies in every bank once
_SHORTEST_SIDE = 16


class Transposition(NamedTuple):
    """The loads of a kernel that need a tile in shared memory. `loads` run along memory in the loop
    `across`, and skip in the innermost one."""

    across: Loop
    loads: list[Load]


def find_transposition(
    e: GpuEmitter, loops: Sequence[Loop], loads: Sequence[Load]
) -> Transposition | None:
    if len(loops) < 2 or loops[-1].size < _SHORTEST_SIDE:
        return None
    skipping = [
        (buffer, offset)
        for buffer, offset in dict.fromkeys(loads)
        if abs(loops[-1].step_in(offset) or 0) >= _SHORTEST_SIDE
        and buffer in e.inputs.values()
        and all(isinstance(leaf, Axis) and leaf.loop in loops for leaf in offset.leaves())
    ]
    for loop in loops[:-1]:
        along = [load for load in skipping if loop.step_in(load[1]) in (1, -1)]
        if along and loop.size >= _SHORTEST_SIDE:
            widest = max(buffer.shape.element_type.byte_size for buffer, _ in along)
            room = SHARED_BYTES // 2 - e.thread.shared_bytes
            if fitting := along[: max(room, 0) // (_SIDE * _PITCH * widest)]:
                return Transposition(loop, fitting)
    return None


def in_tiles(
    e: GpuEmitter, grid: Grid, loops: Sequence[Loop], found: Transposition
) -> Iterator[None]:
    thread, across, last = e.thread, found.across, loops[-1]
    others = [loop for loop in loops[:-1] if loop is not across]
    wide, high = pieces(last.size, _SIDE), pieces(across.size, _SIDE)
    blocks = size_of(others) * wide * high
    grid.size, thread.team = max(grid.size, blocks * THREADS), Team()
    types = [buffer.shape.element_type for buffer, _ in found.loads]
    tiles = [thread.shared(Shape(type, [_SIDE * _PITCH])) for type in types]

    @contextmanager
    def each_element(is_reading: bool) -> Iterator[Index]:
        with thread.strided_loop(_SIDE * _SIDE, thread.number, THREADS) as slot:
            fast, slow = slot % _SIDE, slot // _SIDE
            x, y = (slow, fast) if is_reading else (fast, slow)
            column, row = block % wide * _SIDE + x, block // wide % high * _SIDE + y
            with thread.guarded((column < last.size) & (row < across.size), column, row) as inside:
                last.bind(inside[0])
                across.bind(inside[1])
                yield computed(x * _PITCH + y, _SIDE * _PITCH)

    with thread.guarded(thread.block < blocks, thread.block) as [block]:
        bind_flat(others, block // (wide * high))
        with each_element(is_reading=True) as place:
            for tile, (buffer, offset) in zip(tiles, found.loads, strict=True):
                tile.store(place, buffer.load(offset))
        thread.barrier()
        with each_element(is_reading=False) as place:
            e.staged = {load: (tile, place) for load, tile in zip(found.loads, tiles, strict=True)}
            yield
