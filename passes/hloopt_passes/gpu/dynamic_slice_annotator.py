from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hloopt import ops
from hloopt.analysis import sequential_computations, slot_read_by
from hloopt.evaluate import constant_value
from hloopt.ir import Computation, Instruction, Literal, Module, UnsupportedError, reachable
from hloopt.rewrite import config_of, decline, module_pass
from hloopt_passes._common.gpu_config import with_gpu_config
from hloopt_passes.gpu._bitcasts import is_one_run

_MOST_EVALUATED_TRIPS = 4096


@module_pass("dynamic-slice-annotator")
def dynamic_slice_annotator(module: Module) -> None:
    """Note where in memory a dynamic slice or update lies, as an offset and a stride per iteration.

    The slice must be one run of bytes, whose start follows from the counter of the loop around it
    and moves in equal steps. Run while-loop-trip-count-annotator first. A start that has to be
    computed is followed for up to 4,096 iterations.
    """
    for computation in list(sequential_computations(module)):
        starts = _Starts(computation)
        for op in computation.post_order():
            is_slice = isinstance(op, ops.DynamicSlice | ops.DynamicUpdateSlice)
            if is_slice and (reason := _annotate(op, starts)):
                decline(op, f"its offset is not known on the host: {reason}")


class _Starts:
    """The values that the indices of one computation take, trip by trip."""

    def __init__(self, computation: Computation) -> None:
        self._slot, self.counts = -1, range(0)
        self._known: dict[Instruction, Sequence[int] | None] = {}
        match list(computation.callers):
            case [ops.While() as loop] if loop.body is computation:
                self._read_counter(loop)

    def _read_counter(self, loop: ops.While) -> None:
        match config_of(loop):
            case {
                "known_trip_count": dict(trips),
                "known_init_step": dict(steps),
                "known_induction_variable": dict(counter),
            } if step := int(steps.get("step", 0)):
                first, self._slot = int(steps.get("init", 0)), int(counter.get("tuple_index", 0))
                self.counts = range(first, first + step * int(trips.get("n", 0)), step)

    def of(self, index: Instruction) -> Sequence[int] | None:
        if index not in self._known:
            self._known[index] = self._evaluated(index)
        return self._known[index]

    def _evaluated(self, index: Instruction) -> Sequence[int] | None:
        if slot_read_by(index) == self._slot:
            return self.counts
        if len(self.counts) > _MOST_EVALUATED_TRIPS:
            return None
        steps = reachable([index], lambda op: op.operands if slot_read_by(op) is None else ())
        counters = [op for op in steps if slot_read_by(op) == self._slot]
        try:
            return [_value(index, counters, count) for count in self.counts]
        except UnsupportedError:
            return None


def _value(index: Instruction, counters: list[Instruction], count: int) -> int:
    given = {x: Literal.of(count, x.shape.element_type).array for x in counters}
    return int(np.asarray(constant_value(index, given)))


def _annotate(op: Instruction, starts: _Starts) -> str:
    whole = op.operands[0].shape
    part = op.shape if isinstance(op, ops.DynamicSlice) else op.operands[1].shape
    indices = op.operands[len(op.operands) - whole.rank :]
    if not whole.is_dense or whole.is_dynamic or any(x.shape.dims for x in indices):
        return "its array is tiled, packed or dynamic"
    if not is_one_run(whole, part):
        return "the slice is not one run of bytes"
    fixed, moving, stride = 0, [], whole.element_type.byte_size
    for axis in whole.layout.minor_to_major:
        if last := whole.dims[axis] - part.dims[axis]:
            index = indices[axis]
            if isinstance(index, ops.Constant) and not index.literal.is_elided:
                fixed += stride * min(max(int(index.literal.array), 0), last)
            elif values := starts.of(index):
                ends = (*values[:2], *values[-2:]) if isinstance(values, range) else values
                if not all(0 <= value <= last for value in ends):
                    return "it would be clamped"
                moving.append(
                    [stride * value for value in values[: 2 if ends is not values else None]]
                )
            else:
                return f"%{index.name} does not follow from the counter of a loop alone"
        stride *= whole.dims[axis]
    steps = [{after - before for before, after in pairwise(offsets)} or {0} for offsets in moving]
    if any(len(each) > 1 for each in steps):
        return "it does not move in equal steps"
    config = {"loop_index": "0"} if moving else {}
    config["byte_offset"] = str(fixed + sum(offsets[0] for offsets in moving))
    config["byte_stride"] = str(sum(map(sum, steps)))
    with_gpu_config(op, dynamic_slice_config=config, why="annotate")
    return ""
