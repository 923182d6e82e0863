"""What all GPU targets share: how loops become threads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from hloopt.codegen.element import Element, join
from hloopt.codegen.gpu.thread import MOST_PARAMETERS, WIDEST_LOAD, Team, Thread
from hloopt.codegen.loops import Loop, Nest, bind_flat, serially
from hloopt.codegen.targets.base import Combine, Grid, Target
from hloopt.codegen.value import I32, I64, POINTER, Value
from hloopt.codegen.writer import Function, Unit
from hloopt.machine import Gpu
from hloopt.machine.gpu import THREADS

_MOST_LANES = 4
# More arithmetic than this for each element needs the registers that more lanes would take.
_HEAVY_WORK = 200


def lanes_for(nest: Nest, width: int, threads: int) -> int:
    """How many neighbouring elements a thread takes at once, leaving work for `threads`."""
    if not (nest.loops and width) or nest.dry_run.work > _HEAVY_WORK:
        return 1
    last = nest.loops[-1]
    lanes = math.gcd(last.size, _MOST_LANES, WIDEST_LOAD // width)
    # A vector that is not aligned is split, and each of its parts then touches every sector.
    for offset in nest.dry_run.offsets:
        if last.step_in(offset) == 1:
            steps = (step for atom, step in offset.terms.items() if atom not in last.axes)
            lanes = math.gcd(lanes, offset.constant, *steps)
    return lanes if size_of(nest.loops) >= lanes * threads else 1


def size_of(loops: Sequence[Loop]) -> int:
    return math.prod(loop.size for loop in loops)


def teams(thread: Thread, grid: Grid, count: int, size: int, lanes: int = 1) -> Iterator[Value]:
    """Run a body in `count` teams of `size` neighbouring threads, and give it the team's number."""
    grid.size = max(grid.size, count * size)
    thread.team = Team(size)
    number = thread.block * (THREADS // size) + thread.number // size
    with thread.when(number < count), thread.once(number, lanes, divergent=size == 1) as inside:
        yield inside


class GpuTarget(Target):
    """A GPU as a target. A kernel takes the address of each buffer. Its `Grid` counts threads."""

    buffer_alignment = WIDEST_LOAD
    stack_bytes = 0
    thread_type: type[Thread]

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def index_type(self, largest: int) -> str:
        # The parts of complex numbers, and a row padded to a power of two, count twice as far.
        return I32 if largest < 2**30 else I64

    def new_function(self, unit: Unit, largest: int) -> Thread:
        return self.thread_type(unit, self.index_type(largest), self.gpu)

    def open_kernel(
        self, function: Function, symbol: str, buffer_count: int
    ) -> tuple[str, list[Value]]:
        """The thread writes its own `define` line, once it knows what that must say."""
        thread = Thread.of(function)
        thread.symbol, thread.buffer_count = symbol, buffer_count
        if buffer_count > MOST_PARAMETERS:
            thread.buffer_count = 1
            return "", thread.addresses_in(thread.named(POINTER, "%buffer0"), buffer_count)
        return "", [function.named(POINTER, f"%buffer{slot}") for slot in range(buffer_count)]

    def spread(self, function: Function, grid: Grid, nest: Nest, width: int) -> Iterator[None]:
        """A thread for each element, or for each vector of a few."""
        lanes = 1 if nest.dry_run.reductions else lanes_for(nest, width, THREADS)
        for number in teams(Thread.of(function), grid, size_of(nest.loops) // lanes, 1, lanes):
            bind_flat(nest.loops, number, lanes)
            yield

    def alone(self, function: Function) -> Iterator[None]:
        for _ in teams(Thread.of(function), Grid(), 1, 1):
            yield

    def sweep(self, function: Function, nest: Nest, lanes: int) -> Iterator[Value | None]:
        thread = Thread.of(function)
        if function.scope.divergent or not nest.loops:
            with serially(function, nest.loops):
                yield None
            return
        count = size_of(nest.loops) // lanes
        with thread.row_loop(count, thread.member, thread.team.size, lanes) as number:
            bind_flat(nest.loops, number, lanes)
            yield thread.has_element

    def team_lanes(self, nest: Nest, width: int) -> int:
        is_along_memory = bool(nest.loops) and any(
            nest.loops[-1].step_in(offset) == 1 for offset in nest.dry_run.offsets
        )
        reduces = any(loop.moves(at) for loop in nest.loops for at in nest.dry_run.reductions)
        return lanes_for(nest, width, 1) if is_along_memory and not reduces else 1

    def merge(self, partials: Sequence[Element], combine: Combine) -> Element:
        [partial] = partials  # its sweeps leave no remainder
        first = partial.parts[0]
        total, *others = (join([x.lane(n) for x in partial.parts]) for n in range(first.lanes))
        for other in others:
            total = combine(total, other)
        parts = Thread.of(first.function).merged(
            list(total.parts), lambda x, y: list(combine(join(x), join(y)).parts)
        )
        return join(parts)
