"""Choosing how threads cover an array: singly, in teams along rows or columns, or in tiles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hloopt.codegen.elemental.emitter import Body
from hloopt.codegen.gpu.emitter import GpuEmitter
from hloopt.codegen.gpu.target import lanes_for, size_of, teams
from hloopt.codegen.gpu.thread import MOST_HELD_ELEMENTS, Team, Thread, pieces, power_of_two_from
from hloopt.codegen.gpu.transpose import find_transposition, in_tiles
from hloopt.codegen.kernels.context import Context
from hloopt.codegen.loops import Nest, bind_flat
from hloopt.machine.gpu import COLUMNS_PER_BLOCK, THREADS

_SHORTEST_SHARED_ROW = 8
_SHORTEST_SHARED_COLUMN = 32
_ELEMENTS_PER_MEMBER = 4
_LONGEST_WARP_ROW = 1024
_MOST_UNROLLED_WORK = 400


def _has_weights(nest: Nest, outer: int) -> bool:
    """Whether all rows, which the first `outer` loops count, read the same vector."""
    rows, along = nest.loops[:outer], nest.loops[outer:]
    return bool(rows) and any(
        any(loop.moves([at]) for loop in along) and not any(loop.moves([at]) for loop in rows)
        for at in nest.dry_run.offsets
    )


@dataclass
class GpuContext(Context):
    e: GpuEmitter

    @staticmethod
    def of(context: Context) -> GpuContext:
        e = context.e
        emitter = GpuEmitter(e.function, e.target, e.inputs, e.width, e.floor)
        return GpuContext(emitter, context.outputs, context.grid, context.scratch_pointer)

    @property
    def thread(self) -> Thread:
        return self.e.thread

    def start_blocks(self, count: int) -> None:
        self.grid.size = max(self.grid.size, count * THREADS)

    def each(
        self,
        dims: Sequence[int],
        body: Body,
        order: Iterable[int] | None = None,
        *,
        may_repeat: bool = False,
    ) -> None:
        if 0 in dims:
            return
        nest = self.e.plan(dims, body, order)
        self.e.recomputed = nest.dry_run.recomputed()
        for _ in self._cover(nest, self.e.run_dry(body, nest.index)):
            # No counter ties a single element to the threads that compute it.
            self.e.floor = self.thread.top if nest.loops else self.thread.scope
            body(self.e, nest.index)
        self.e.floor = self.thread.top

    def _cover(self, nest: Nest, dry: GpuEmitter) -> Iterator[None]:
        loops, reductions = nest.loops, nest.dry_run.reductions
        length = max(dry.reduction_lengths, default=0)
        if length >= (_SHORTEST_SHARED_ROW if loops else 2):
            reduced = nest.dry_run.reduced
            shared = [at for op in reduced if op not in self.e.recomputed for at in reduced[op]]
            moving = (n + 1 for n, x in enumerate(loops) if any(map(x.moves, shared or reductions)))
            outer = max(moving, default=0)
            if outer < len(loops) or not loops or nest.dry_run.reduces_along_memory(loops):
                return self._by_rows(nest, outer, length)
            is_busy = size_of(loops) >= self.thread.gpu.resident_threads // 2
            if length >= _SHORTEST_SHARED_COLUMN and not is_busy:
                return self._by_columns(nest)
        elif not reductions and (found := find_transposition(self.e, loops, dry.loads)):
            return in_tiles(self.e, self.grid, loops, found)
        return self.e.target.spread(self.thread, self.grid, nest, self.e.width)

    def row_team(self, rows: int, length: int) -> int:
        """Part of a warp for a short row, and the block for a long one or where rows are few."""
        gpu = self.thread.gpu
        is_sparse = rows * gpu.warp * 4 < gpu.resident_threads
        if length > (THREADS * _ELEMENTS_PER_MEMBER - 1 if is_sparse else _LONGEST_WARP_ROW):
            return THREADS
        share = 1 if length < _SHORTEST_SHARED_ROW else _ELEMENTS_PER_MEMBER
        return min(power_of_two_from(pieces(length, share)), gpu.warp)

    def _by_rows(self, nest: Nest, outer: int, length: int) -> Iterator[None]:
        """A team reduces for each iteration of the first `outer` loops, and then sweeps the others.
        Where those are far longer than the reduction, several teams each repeat it."""
        thread, inner = self.thread, Nest(nest.index, nest.loops[outer:], nest.dry_run)
        rows, row = size_of(nest.loops[:outer]), size_of(inner.loops)
        size = self.row_team(rows, length)
        sweeps = len(nest.dry_run.reduced) + bool(inner.loops)
        holds = sweeps > 1 and not self.e.recomputed and nest.dry_run.work <= _MOST_UNROLLED_WORK
        is_roomy = size == thread.gpu.warp and length <= size // 2 * MOST_HELD_ELEMENTS
        if holds and is_roomy and _has_weights(nest, outer):
            size //= 2  # two rows then share each load of the weights
        thread.holds_rows = holds
        repeats = max(row // (length * 2), 1)
        for number in teams(thread, self.grid, rows * repeats, size):
            bind_flat(nest.loops[:outer], number // repeats)
            if not inner.loops:
                yield
                continue
            lanes = lanes_for(inner, self.e.width, size * repeats if repeats > 1 else 1)
            member = number % repeats * size + thread.member
            with thread.row_loop(row // lanes, member, size * repeats, lanes) as position:
                bind_flat(inner.loops, position, lanes)
                yield
        thread.holds_rows = False

    def _by_columns(self, nest: Nest) -> Iterator[None]:
        """Neighbouring threads read neighbouring columns, and a column's team spans the block."""
        thread, count = self.thread, size_of(nest.loops)
        columns = min(power_of_two_from(count), COLUMNS_PER_BLOCK)
        self.start_blocks(pieces(count, columns))
        column = thread.block * columns + thread.number % columns
        thread.team = Team(THREADS // columns, columns, live=column < count)
        is_needed = thread.block < pieces(count, columns)
        with thread.when(is_needed), thread.once(column.at_most(count - 1)) as inside:
            bind_flat(nest.loops, inside)
            yield
