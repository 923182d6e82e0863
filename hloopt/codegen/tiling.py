"""Tiles on a CPU. What a few rows need is worked out together, and read row by row from the stack.

A transpose turns its tile in registers. A dot keeps a total for each row in them.
"""

from collections.abc import Callable, Sequence

from hloopt.codegen.index import Axis, Index
from hloopt.codegen.loops import Loop, Nest, locate
from hloopt.codegen.value import Value, bits_of, vector_of
from hloopt.machine.cpu_dots import TILE_ROWS

BLOCK = 8
"""Vectors of this many lanes are transposed at a time."""
WIDEST_SHUFFLED_STEP = 4
"""Up to this step between lanes, one wide load and a shuffle are enough."""


def crossing_loop(nest: Nest) -> Loop | None:
    """The outer loop that runs along the memory of an array which the last loop strides through."""
    *outer, last = nest.loops
    if nest.dry_run.reductions or last.size < BLOCK:
        return None
    for offset in nest.dry_run.offsets:
        if (last.step_in(offset) or 0) > WIDEST_SHUFFLED_STEP:
            for loop in outer:
                if loop.size >= BLOCK and _runs_along(loop, offset):
                    return loop
    return None


def sharing_loop(nest: Nest) -> Loop | None:
    """The outer loop whose iterations' reductions load the same vectors, as a dot's rows do."""
    *outer, last = nest.loops
    own = {axis for loop in nest.loops for axis in loop.axes}
    reduced = [
        offset
        for offset in nest.dry_run.offsets
        if last.moves([offset]) and any(isinstance(x, Axis) and x not in own for x in offset.terms)
    ]
    if not (reduced and nest.dry_run.reductions and all(map(last.moves, nest.dry_run.reductions))):
        return None
    sharing = (
        loop
        for loop in outer[::-1]
        if loop.moves(nest.dry_run.reductions[0]) and not loop.moves(reduced)
    )
    return max(sharing, key=lambda loop: min(loop.size, 4 * TILE_ROWS), default=None)


def _runs_along(loop: Loop, offset: Index) -> bool:
    return loop.step_in(offset) == 1 and not loop.moves(q.numerator for q in offset.quotients())


def load_from_tile(
    pointer: Value, type: str, offset: Index, load_run: Callable[[Value, int], Value]
) -> Value | None:
    """The strided vector at `offset`, if a loop that is open over a tile runs along it."""
    function = pointer.function
    loops = (atom.loop for atom in offset.terms if isinstance(atom, Axis))
    loop = next((each for each in loops if each.tile and _runs_along(each, offset)), None)
    if loop is None or loop.tile is None:
        return None
    (start, rows, tiles), counter = loop.tile, loop.counter
    loop.bind(start)
    corner = locate(function, offset)
    loop.bind(counter)
    if corner.lanes % BLOCK or rows % BLOCK or corner.base.scope.depth >= counter.scope.depth:
        return None
    if (pointer, offset) not in tiles:
        with function.at(function.around(counter.scope)):
            tile = tiles[pointer, offset] = function.stack(type, rows * corner.lanes)
            with (
                function.loop(0, corner.lanes, BLOCK) as column,
                function.loop(0, rows, BLOCK) as row,
            ):
                source = corner.base + column * corner.step + row
                block = [load_run(source + n * corner.step, BLOCK) for n in range(BLOCK)]
                for n, vector in enumerate(transposed(block)):
                    address = function.address(tile, type, (row + n) * corner.lanes + column)
                    function.statement(f"store {vector}, {address}, align {bits_of(type) // 8}")
    address = function.address(tiles[pointer, offset], type, (counter - start) * corner.lanes)
    text = f"load {vector_of(type, corner.lanes)}, {address}, align {bits_of(type) // 8}"
    return function.pure(type, corner.lanes, text, address)


def transposed(block: Sequence[Value]) -> list[Value]:
    """Three rounds interleave pairs of rows. Each shuffle is one instruction, so LLVM need not
    search for it: wide elements stay in their half of the vector until the last round."""
    rows = list(block)
    if rows[0].bits < 32:
        for _ in range(3):
            rows = _interleaved(rows, 4, [0, 8, 1, 9, 2, 10, 3, 11], 4)
        return rows
    for _ in range(2):
        rows = _interleaved(rows, 2, [0, 8, 1, 9, 4, 12, 5, 13], 2)
    rows = _interleaved(rows, 4, [0, 1, 2, 3, 8, 9, 10, 11], 4)
    return rows[::2] + rows[1::2]


def _interleaved(rows: Sequence[Value], gap: int, picks: list[int], shift: int) -> list[Value]:
    """Of each two rows `gap` apart, the lanes `picks`, and then those `shift` further on."""
    return [
        rows[top].shuffle([pick + offset for pick in picks], rows[top + gap])
        for top in range(BLOCK)
        if not top & gap
        for offset in (0, shift)
    ]
