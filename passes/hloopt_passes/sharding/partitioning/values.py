"""An array of the whole program, the forms in which devices hold it, and resharding among them."""

from __future__ import annotations

from collections.abc import Callable

from hloopt.analysis import label_of
from hloopt.ir import Instruction, Shape
from hloopt_passes._common.arrays import permuted
from hloopt_passes._common.collectives import hoisting_budget
from hloopt_passes.sharding.partitioning.builder import DeviceBuilder, Operator, sum_of
from hloopt_passes.sharding.partitioning.halos import cut_reach, own_shard
from hloopt_passes.sharding.partitioning.routes import Move, Route, Step
from hloopt_passes.sharding.partitioning.specs import Axes, Spec, tile_count

Cause = Callable[[Step], str]
"""Words for why a collective is needed."""


class Value:
    """An array of that whole `shape`. `spec` is its own, and the forms are all built so far.

    Inside a `shard_map` it differs along the `manual` axes, which no spec may then use.
    """

    is_free = False
    """Whether any device can compute any part of it alone, and cheaply."""

    def __init__(
        self, b: DeviceBuilder, op: Instruction, shape: Shape, spec: Spec, manual: Axes
    ) -> None:
        self.b, self.shape, self.spec, self.manual = b, shape, spec, manual
        self.name = label_of(op)
        self.forms: dict[Spec, Instruction] = {}
        self.share = 1.0
        """How much of the time to reshard it counts: less, if its loop never changes it."""

    def holding(self, shard: Instruction) -> Value:
        """Itself, once it has `shard` as its form in its own spec."""
        self.forms[self.spec] = shard
        return self

    def seconds_to(self, spec: Spec) -> float:
        if spec in self.forms:
            return 0
        is_hoisted = self.share < 1 and spec.shard_shape(self.shape).byte_size <= hoisting_budget()
        return self._best_route(spec)[1].seconds * (self.share if is_hoisted else 1)

    def _best_route(self, spec: Spec) -> tuple[Spec, Route]:
        routes = ((own, self.b.router.route(self.shape, own, spec)) for own in self.forms)
        return min(routes, key=lambda pair: (pair[1].seconds, len(pair[1].steps)))

    def to(self, spec: Spec, cause: Cause) -> Instruction:
        """This device's shard by `spec`."""
        if spec not in self.forms:
            start, _ = self._best_route(spec)
            self.reshard(self.forms[start], start, spec, cause)
        return self.forms[spec]

    def reshard(
        self,
        x: Instruction,
        start: Spec,
        goal: Spec,
        cause: Cause,
        operator: Operator | None = None,
    ) -> None:
        """Add the form `goal`, and those on the way. `operator` reduces `x` if a sum does not."""
        operator = operator or sum_of(self.shape.element_type)
        for step in self.b.router.route(self.shape, start, goal).steps:
            x = _take(self.b, x, self.shape, step, operator, cause)
            if not step.after.unreduced:
                self.forms.setdefault(step.after, x)
        if self.shape.is_array and not self.shape.size and start != goal:
            x = self.b.full(goal.shard_shape(self.shape), 0)
        self.forms[goal] = x


def _take(
    b: DeviceBuilder, x: Instruction, whole: Shape, step: Step, operator: Operator, cause: Cause
) -> Instruction:
    move, axes, before, after, source, target = step
    if move is Move.SLICE:
        return cut_reach(b, x, target, axes, own_shard(x.shape.dims[target], axes))
    if move is Move.UNREDUCE:
        return b.on_first(x, axes, operator)
    if move is Move.ALL_REDUCE:
        return b.all_reduce(x, axes, operator, cause(step))
    if move is Move.PERMUTE:
        return b.permute(x, b.grid.pairs(before.axes, after.axes), cause(step))
    if target >= 0:
        x = b.pad_axis(x, target, 0, -x.shape.dims[target] % tile_count(axes))
    if move is Move.REDUCE_SCATTER:
        return b.reduce_scatter(x, target, axes, operator, cause(step))
    if move is Move.ALL_GATHER:
        x = b.all_gather(x, source, axes, cause(step))
    else:
        x = _all_to_all(b, x, source, target, axes, cause(step))
    return b.cut(x, source, 0, after.shard_dims(whole.dims)[source])


def _all_to_all(
    b: DeviceBuilder, x: Instruction, source: int, target: int, axes: Axes, cause: str
) -> Instruction:
    """Cuts `target` into a block for each device, and joins those received along `source`."""
    count, dims = tile_count(axes), list(x.shape.dims)
    dims[target] //= count
    received = b.all_to_all(x, target, axes, cause)
    blocks = b.reshape(received, [*dims[:target], count, *dims[target:]])
    order = [axis for axis in range(len(dims) + 1) if axis != target]
    order.insert(source, target)
    dims[source] *= count
    return b.reshape(permuted(b, blocks, order), dims)
