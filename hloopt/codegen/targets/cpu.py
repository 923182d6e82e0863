"""Processors with a vector unit. A kernel is `void(ptr buffers, i64 task)`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from hloopt.codegen import llvm, maths, tiling
from hloopt.codegen.element import Element, join
from hloopt.codegen.index import Axis
from hloopt.codegen.loops import Loop, Nest, Tile, bind_flat, serially
from hloopt.codegen.targets.base import Combine, Grid, Target
from hloopt.codegen.value import I64, POINTER, Operand, Value
from hloopt.codegen.writer import Function, Unit
from hloopt.ir import UnsupportedError, did_you_mean
from hloopt.machine.cpu_dots import TILE_ROWS

# A body with more arithmetic than this keeps the processor busy with fewer vectors at a time.
_LIGHT_WORK = 12
_HEAVY_WORK = 100
# Only so many iterations repay the time to compile more vectors of a body with this much.
_LONG_NEST, _MEDIUM_WORK = 1 << 21, 64
_ITERATIONS_PER_TASK = 8
_MOST_REPEATED = 1 / 16
_ARM = "aarch64", "arm64"
_TILE_BYTES = 256

# LLVM ends the process on some targets that it does not know. The first of each is the default.
_TRIPLE = re.compile(
    r"\w+(-(unknown-|pc-)?linux(-gnu|-musl)?|-apple-(darwin|macosx)|-pc-windows-msvc)?"
)
_PROCESSORS = {
    "x86_64": {
        **dict.fromkeys(["x86-64-v3", "haswell", "skylake", "znver2", "znver3"], "+avx"),
        **dict.fromkeys(["x86-64", "x86-64-v2"], ""),
        **dict.fromkeys(["x86-64-v4", "icelake-server", "sapphirerapids", "znver4"], "+avx512f"),
    },
    "aarch64": dict.fromkeys(
        ["generic", "apple-m1", "apple-m4", "neoverse-n1", "neoverse-v1", "neoverse-v2"], ""
    ),
}


class _CpuFunction(Function):
    """It keeps a pointer for each loop around an access. That is all that LLVM's strength
    reduction would gain, in a sixth of LLVM's time, so the loops' counters are hidden from it."""

    def _counter(self, name: str, phi: str) -> list[str]:
        return [f"%{name}.phi = {phi}", f"%{name} = freeze {self.index_type} %{name}.phi"]

    def address(self, base: Value, type: str, offset: Operand) -> Value:
        terms, pending = [], [self.index(offset)]
        while pending:
            term = pending.pop()
            if term.addends and term.type == I64:
                pending += term.addends
            else:
                terms.append(term)
        # A constant comes last, since an instruction has room for one in its address.
        for term in sorted(terms, key=lambda x: (x.constant is not None, x.scope.depth)):
            base = super().address(base, type, term)
        return base


class CpuTarget(Target):
    code_level = 1  # 2 takes a twentieth longer, for code that is no faster
    assembly_stage = "asm"
    buffer_alignment = 1
    stack_bytes = 1 << 15

    def __init__(self, triple: str, cpu: str, features: str = "") -> None:
        self.triple, self.cpu, self.features = triple, cpu, features
        flags = features.split(",")
        self.vector_bytes = 64 if "+avx512f" in flags else 32 if "+avx" in flags else 16
        self.slow_float_extremes = not triple.startswith(_ARM)

    @staticmethod
    @cache
    def host() -> CpuTarget:
        return CpuTarget(*llvm.host())

    @staticmethod
    def named(name: str) -> CpuTarget:
        """`TRIPLE` or `TRIPLE:CPU`."""
        triple, _, cpu = name.partition(":")
        architecture = triple.partition("-")[0]
        if (cpus := _PROCESSORS.get({"arm64": "aarch64"}.get(architecture, architecture))) is None:
            raise UnsupportedError(f"unknown target '{name}'; it must start with x86_64 or aarch64")
        if not _TRIPLE.fullmatch(triple):
            raise UnsupportedError(f"unknown target '{name}'; try {architecture}-linux-gnu")
        if (cpu := cpu or next(iter(cpus))) not in cpus:
            hint = did_you_mean(cpu, cpus) or f"; choose from {', '.join(cpus)}"
            raise UnsupportedError(f"unknown processor '{cpu}'{hint}")
        return CpuTarget(triple, cpu, cpus[cpu])

    def index_type(self, largest: int) -> str:
        return I64

    def new_function(self, unit: Unit, largest: int) -> Function:
        function = _CpuFunction(unit, I64)
        function.rounds_f16 = "+f16c" in self.features or self.triple.startswith(_ARM)
        return function

    def open_kernel(
        self, function: Function, symbol: str, buffer_count: int
    ) -> tuple[str, list[Value]]:
        table = function.named(POINTER, "%buffers")
        slots = (function.address(table, POINTER, slot) for slot in range(buffer_count))
        pointers = [function.pure(POINTER, 1, f"load ptr, {slot}", slot) for slot in slots]
        return f"define void @{symbol}(ptr %buffers, i64 %task) nounwind", pointers

    def math(self, name: str, *arguments: Value) -> Value:
        return maths.library_function(name, *arguments)

    def spread(self, function: Function, grid: Grid, nest: Nest, width: int) -> Iterator[None]:
        loops = nest.loops
        if not loops:
            yield from self.alone(function) if grid.allowed > 1 else (None,)
            return
        if not width or nest.dry_run.reduces_along_memory(loops):
            yield from _nested(function, grid, loops, 1)
        elif grid.rarely_runs:
            yield from _nested(function, grid, loops, self._lanes(nest, width))
        elif crossing := tiling.crossing_loop(nest):
            side, block = _TILE_BYTES // max(width, 4), tiling.BLOCK
            rows, lanes = (min(side, x.size // block * block) for x in (crossing, loops[-1]))
            yield from _tiled(function, grid, loops, crossing, rows, lanes)
        elif _has_short_rows(nest):
            lanes = min(max(self.vector_bytes // max(width, 4), 2), loops[-2].size)
            for _ in _nested(function, grid, loops[:-1], lanes):
                yield from _unrolled(function, loops[-1])
        elif sharing := tiling.sharing_loop(nest):
            rows = math.ceil(sharing.size / math.ceil(sharing.size / TILE_ROWS))
            lanes = min(2 * self.vector_bytes // width, loops[-1].size)
            yield from _tiled(function, grid, loops, sharing, rows, lanes)
        else:
            lanes = self._lanes(nest, width)
            yield from _nested(function, grid, loops, lanes)

    def alone(self, function: Function) -> Iterator[None]:
        with function.when(_task(function).eq(0)):
            yield

    def sweep(self, function: Function, nest: Nest, lanes: int) -> Iterator[None]:
        with serially(function, nest.loops[:-1]):
            yield from _vectorized(function, nest.loops[-1], lanes) if nest.loops else (None,)

    def team_lanes(self, nest: Nest, width: int) -> int:
        if not (width and nest.loops):
            return 1
        return min(self._most_lanes(nest, width), nest.loops[-1].size)

    def _most_lanes(self, nest: Nest, width: int) -> int:
        work = math.inf if _goes_lane_by_lane(nest) else nest.dry_run.work
        is_long = (
            math.prod(x.size for x in nest.loops) >= _LONG_NEST and not nest.dry_run.reductions
        )
        if work <= (_MEDIUM_WORK if is_long else _LIGHT_WORK):
            vectors = 4
        else:
            vectors = 2 if work <= _HEAVY_WORK else 1
        return min(vectors * self.vector_bytes // width, 64)

    def _lanes(self, nest: Nest, width: int) -> int:
        """Fewer lanes than the most are worth it if they leave no remainder to write out."""
        size, most = nest.loops[-1].size, self._most_lanes(nest, width)
        choices = (lanes for lanes in (most, most // 2, most // 4) if size % lanes == 0)
        lanes = next(choices, most) if most >= 4 else most
        return min(size, lanes if lanes * width >= self.vector_bytes and size > most else most)

    def merge(self, partials: Sequence[Element], combine: Combine) -> Element:
        """It cuts the vectors to powers of two, and halves the longest until one lane is left."""
        by_lanes: dict[int, Element] = {}

        def add(whole: Element, start: int, lanes: int) -> None:
            if lanes < whole.parts[0].lanes:
                whole = join([part.shuffle(range(start, start + lanes)) for part in whole.parts])
            by_lanes[lanes] = combine(by_lanes[lanes], whole) if lanes in by_lanes else whole

        for partial in partials:
            end = partial.parts[0].lanes
            while end:
                lanes = end & -end
                end -= lanes
                add(partial, end, lanes)
        while (lanes := max(by_lanes)) > 1:
            longest = by_lanes.pop(lanes)
            add(longest, 0, lanes // 2)
            add(longest, lanes // 2, lanes // 2)
        return by_lanes[1]

    def optimize(self, module: Any, machine: Any) -> None:
        # The writer has vectorised, hoisted and shared already, so -O2 has little left to gain.
        # Even InstCombine only repeats what instruction selection does.
        passes = "sroa", "dead_code_elimination", "simplify_cfg"
        llvm.run_passes(module, machine, "always_inliner", "global_dead_code_eliminate", *passes)


def _task(function: Function) -> Value:
    return function.named(I64, "%task")


@contextmanager
def _own_share(function: Function, grid: Grid, count: int, lanes: int = 1) -> Iterator[Value]:
    """A loop over this task's share of `count` iterations, each of so many lanes."""
    grid.size, task = grid.allowed, _task(function)
    if count % grid.allowed:
        start, stop = (each * count // grid.allowed * lanes for each in (task, task + 1))
    else:
        start = task * (share := count // grid.allowed * lanes)
        stop = start + share
    has_work = function.when(start < stop) if count < grid.allowed else nullcontext()
    with has_work, function.loop(start, stop, lanes, lanes) as counter:
        yield counter


def _shared_out(function: Function, grid: Grid, loops: Sequence[Loop]) -> Iterator[None]:
    if grid.allowed == 1:
        with serially(function, loops):
            yield
        return
    shared = list(loops[:1])
    while (count := math.prod(loop.size for loop in shared)) % grid.allowed:
        if len(shared) == len(loops) or count >= _ITERATIONS_PER_TASK * grid.allowed:
            break
        shared.append(loops[len(shared)])
    with _own_share(function, grid, count) as flat:
        bind_flat(shared, flat)
        with serially(function, loops[len(shared) :]):
            yield


def _nested(function: Function, grid: Grid, loops: Sequence[Loop], lanes: int) -> Iterator[None]:
    """The last loop runs on vectors. The tasks share the others, or it if they are too few."""
    *outer, last = loops
    if math.prod(loop.size for loop in outer) < grid.allowed:
        with serially(function, outer):
            yield from _vectorized(function, last, lanes, grid)
    else:
        for _ in _shared_out(function, grid, outer):
            yield from _vectorized(function, last, lanes)


def _goes_lane_by_lane(nest: Nest) -> bool:
    """Whether an access gathers or scatters, so that more lanes only make more code."""
    for offset in nest.dry_run.offsets:
        step = nest.loops[-1].step_in(offset)
        if step is None or abs(step) > tiling.WIDEST_SHUFFLED_STEP:
            return True
    return False


def _has_short_rows(nest: Nest) -> bool:
    """Whether vectors should run across the rows, as for interleaved pairs or an RGB image.

    That stores lane by lane, so the body must have enough work to repay it.
    """
    if len(nest.loops) < 2 or not (nest.dry_run.reductions or nest.dry_run.work > _LIGHT_WORK):
        return False
    *_, across, along = nest.loops
    steps = [across.step_in(offset) for offset in nest.dry_run.offsets]
    is_near = all(step is not None and abs(step) <= tiling.WIDEST_SHUFFLED_STEP for step in steps)
    return along.size <= tiling.WIDEST_SHUFFLED_STEP and across.size >= tiling.BLOCK and is_near


def _unrolled(function: Function, loop: Loop) -> Iterator[None]:
    for iteration in range(loop.size):
        with function.once(iteration) as counter:
            loop.bind(counter)
            yield


def _tiled(
    function: Function, grid: Grid, loops: Sequence[Loop], crossing: Loop, rows: int, lanes: int
) -> Iterator[None]:
    """`crossing` is cut into tiles, and runs through each inside the vector loop."""
    last = loops[-1]
    tiles = Loop([Axis(-(-crossing.size // rows))])
    outer = [tiles if loop is crossing else loop for loop in loops[:-1]]
    for _ in _shared_out(function, grid, outer):
        first = tiles.counter * rows
        for _ in _vectorized(function, last, lanes):
            crossing.tile = Tile(first.at_most(crossing.size - rows), rows, {})
            with function.loop(first, (first + rows).at_most(crossing.size)) as counter:
                crossing.bind(counter)
                yield


def _vectorized(
    function: Function, loop: Loop, lanes: int, grid: Grid | None = None
) -> Iterator[None]:
    """Whole vectors, and then the remainder as one shorter vector. With `grid`, the tasks share
    the vectors, and the first takes the remainder."""
    if loop.may_overlap and not grid and 0 < -loop.size % lanes <= loop.size * _MOST_REPEATED:
        yield from _overlapping(function, loop, lanes)
        return
    steps, remainder = divmod(loop.size, lanes)
    whole = function.loop(0, steps * lanes, lanes, lanes) if steps > 1 else function.once(0, lanes)
    is_first: AbstractContextManager[None] = nullcontext()
    if grid:
        whole = _own_share(function, grid, steps, lanes)
        is_first = function.when(_task(function).eq(0))
    with whole as counter:
        loop.bind(counter, lanes, lanes)
        yield
    if remainder:
        with is_first, function.once(steps * lanes, remainder) as counter:
            loop.bind(counter, remainder)
            yield


def _overlapping(function: Function, loop: Loop, lanes: int) -> Iterator[None]:
    """Whole vectors, of which the last is moved back to end with the loop. That repeats a few
    iterations, and saves writing the body again for the remainder."""
    with function.loop(0, loop.size, lanes, lanes) as counter:
        loop.bind(counter.at_most(loop.size - lanes), lanes, math.gcd(lanes, loop.size))
        yield
