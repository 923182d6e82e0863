"""What the code that writes one kernel works with."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from hloopt.codegen.elemental.emitter import Body, Emitter
from hloopt.codegen.loops import DryRun, plain_nest
from hloopt.codegen.memory import Buffer
from hloopt.codegen.targets import Grid
from hloopt.codegen.value import Value
from hloopt.ir import Instruction, Shape

_SHORTEST_KEPT_ROW = 16
_MOST_KEPT_ROWS = 4


@dataclass
class Context:
    """What a kernel's body is written with. `outputs` has a buffer for each array of the result."""

    e: Emitter
    outputs: list[Buffer]
    grid: Grid
    scratch_pointer: Value
    scratch_bytes: int = 0
    is_unaliased: bool = False
    """Whether no output can have the buffer of an operand."""

    def each(
        self,
        dims: Sequence[int],
        body: Body,
        order: Iterable[int] | None = None,
        *,
        may_repeat: bool = False,
    ) -> None:
        """Run `body` for every index of `dims`, in parallel and on vectors. With `may_repeat` it
        does no harm to run it twice for some."""
        if 0 in dims:
            return
        e = self.e
        nest = e.plan(dims, body, order)
        if may_repeat:
            nest.allow_overlap()
        e.kept_rows = set(self._rows_worth_keeping(nest.dry_run)[:_MOST_KEPT_ROWS])
        e.recomputed = nest.dry_run.recomputed()
        for _ in e.target.spread(e.function, self.grid, nest, e.width):
            body(e, nest.index)

    def each_scalar(self, dims: Sequence[int], body: Body) -> None:
        """Like `each`, for a body whose control flow depends on the data."""
        if 0 not in dims:
            nest = plain_nest(dims)
            for _ in self.e.target.spread(self.e.function, self.grid, nest, 0):
                body(self.e, nest.index)

    def scratch(self, shape: Shape) -> Buffer:
        """The kernel's one working array."""
        self.scratch_bytes = shape.byte_size
        return Buffer(self.scratch_pointer, shape, changes=True)

    def _rows_worth_keeping(self, dry_run: DryRun) -> list[Instruction]:
        room = self.e.target.stack_bytes
        return [
            op
            for op, indices in dry_run.costly.items()
            if dry_run.reductions
            and op.shape.rank
            and _SHORTEST_KEPT_ROW <= op.shape.dims[-1] <= room // op.shape.element_type.byte_size
            and min(Counter(index[:-1] for index in set(indices)).values()) > 1
        ]


Phase = Callable[[Context], None]
"""Writes one kernel. Each phase of an instruction ends before the next begins."""
