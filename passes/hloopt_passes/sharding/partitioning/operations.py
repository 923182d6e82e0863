"""Partitioning an op by its sharding rule: choose a plan, reshard the operands, build it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hloopt import ops
from hloopt.ir import Instruction, Shape
from hloopt.ops import FactorKind, ShardingRule
from hloopt.rewrite import operator_of
from hloopt_passes.sharding.partitioning import (
    causes,
    convolution,
    indexing,
    movement,
    reductions,
    windows,
)
from hloopt_passes.sharding.partitioning.builder import DeviceBuilder
from hloopt_passes.sharding.partitioning.halos import cut_reach, exchange
from hloopt_passes.sharding.partitioning.planning import Planner, goal_for
from hloopt_passes.sharding.partitioning.random_bits import RandomBits
from hloopt_passes.sharding.partitioning.specs import Axes, Spec, among
from hloopt_passes.sharding.partitioning.strategy import Plan, Strategy
from hloopt_passes.sharding.partitioning.tuples import shaped_like, unpacked
from hloopt_passes.sharding.partitioning.values import Cause, Value

_LINEAR = ops.Add, ops.Subtract, ops.Negate, ops.Rearrangement
_DEEPEST_FORMULA = 8


class _CustomCall(Strategy[ops.CustomCall]):
    def attributes(self, plan: Plan, shape: Shape) -> dict[str, Any]:
        if (layouts := self.op.operand_layout_constraints) is None:
            return {}
        return {"operand_layout_constraints": list(map(Spec.shard_shape, plan.operands, layouts))}


_STRATEGIES: dict[type[Instruction], list[type[Strategy[Any]]]] = {
    ops.Iota: [movement.Iota],
    ops.Slice: [movement.Slice, indexing.SliceBySum],
    ops.Reverse: [movement.Reverse],
    ops.Concatenate: [movement.Concatenate],
    ops.Pad: [movement.Pad],
    ops.Dot: [reductions.Contracting],
    ops.RaggedDot: [reductions.Contracting],
    ops.ScaledDot: [reductions.Contracting],
    ops.TopK: [reductions.TopK],
    ops.Convolution: [convolution.Convolution],
    ops.ReduceWindow: [windows.ReduceWindow, windows.RunningTotal],
    ops.SelectAndScatter: [windows.SelectAndScatter],
    ops.DynamicSlice: [indexing.DynamicSlice],
    ops.DynamicUpdateSlice: [indexing.DynamicUpdateSlice],
    ops.Gather: [indexing.Gather],
    ops.Scatter: [indexing.Scatter],
    ops.RngBitGenerator: [RandomBits],
    ops.CustomCall: [_CustomCall],
}


def _strategies(op: Instruction, rule: ShardingRule) -> Iterator[Strategy[Any]]:
    match op:
        case ops.Reduce():
            is_simple = op.shape.is_array and operator_of(op.to_apply)
            yield (reductions.Reduce if is_simple else reductions.ReduceTwice)(op, rule)
        case ops.CustomCall(target="TopK", operand_layout_constraints=None) if ops.top_k_of(op):
            yield reductions.TopK(op, rule)
        case _:
            yield from (kind(op, rule) for kind in _STRATEGIES.get(type(op), [Strategy]))


def partition_by_rule(
    b: DeviceBuilder,
    op: Instruction,
    rule: ShardingRule,
    values: Mapping[Instruction, list[Value]],
    goals: Sequence[Spec | None],
    manual: Axes,
) -> list[Value]:
    options = []
    for each in _strategies(op, rule):
        inputs = [values[x][0] for x in each.inputs]
        options.append((*Planner(each, inputs, goals, manual, b.router).best(), each, inputs))
    _, plan, strategy, operands = min(options, key=lambda option: option[0])
    if isinstance(op, _LINEAR) and goals[0] and goals[0].unreduced and not plan.halos:
        plan = _staying_unreduced(plan, among(goals[0].unreduced, operands[0].spec.unreduced))
    results = []
    shards = unpacked(b, _build(b, strategy, plan, operands))
    leaves = (leaf for _, leaf in op.shape.leaves())
    for shape, shard, made, stated in zip(leaves, shards, plan.results, goals, strict=True):
        if strategy.operator not in (None, ops.Add) and stated:
            stated = stated.reduced
        value = Value(b, op, shape, goal_for(made, stated), manual)
        cause = causes.for_result(b.grid, strategy, plan, made, value.spec)
        value.reshard(shard, made, value.spec, cause, strategy.operator)
        if not made.unreduced:
            value.forms[made] = shard
        results.append(value)
    return results


def _staying_unreduced(plan: Plan, axes: Axes) -> Plan:
    """A linear op on partial sums gives partial sums."""
    if not axes or among(axes, sum(plan.axes, ())) or plan.results[0].unreduced:
        return plan
    operands = tuple(Spec(spec.dims, axes) for spec in plan.operands)
    return plan._replace(operands=operands, results=(Spec(plan.results[0].dims, axes),))


def _build(
    b: DeviceBuilder, strategy: Strategy[Any], plan: Plan, operands: Sequence[Value]
) -> Instruction:
    op = strategy.op
    given = [
        value.to(spec, causes.for_operand(strategy, plan, at, value))
        for at, (value, spec) in enumerate(zip(operands, plan.operands, strict=True))
    ]
    ready = list(given)
    halos = {(halo.operand, halo.dim): halo for halo in plan.halos}
    for factor, axes in strategy.split_factors(plan, FactorKind.REDUCED, FactorKind.MOVED):
        for at, dim in enumerate(factor.operands):
            if dim is None:
                continue
            x, size, halo = ready[at], operands[at].shape.dims[dim], halos.get((at, dim))
            fill = strategy.fill(b, at, given) if halo is None or strategy.fills_halos else None
            if halo is None:
                ready[at] = b.mask(x, dim, size, axes, fill) if fill else x
            elif plan.operands[at].dims[dim]:
                cause = causes.for_halo(b.grid, op, halo, operands[at])
                ready[at] = exchange(b, x, dim, size, axes, halo.reach, fill, cause)
            else:
                ready[at] = cut_reach(b, x, dim, axes, halo.reach, fill)
    leaves = (leaf for _, leaf in op.shape.leaves())
    shape = shaped_like(op.shape, map(Spec.shard_shape, plan.results, leaves))
    return strategy.build(b, plan, ready, shape)


class Formula(Value):
    """A broadcast, an iota, or a little arithmetic on those of scalars.

    It is built anew in each spec that a user wants, since that is cheaper than sending it.
    """

    def __init__(
        self,
        b: DeviceBuilder,
        op: Instruction,
        rule: ShardingRule,
        operands: Sequence[Value],
        stated: Spec | None,
        manual: Axes,
    ) -> None:
        self._operands, self._strategy = operands, next(_strategies(op, rule))
        self._planner = Planner(self._strategy, operands, [stated], manual, b.router)
        spec = stated.reduced if stated else self._planner.best()[1].results[0]
        super().__init__(b, op, op.shape, spec, manual)
        self.depth: int = 1 + max((x.depth for x in operands if isinstance(x, Formula)), default=0)
        self.is_free = all(map(_is_free, operands))

    @staticmethod
    def suits(op: Instruction, operands: Sequence[Value]) -> bool:
        if not op.shape.dims or any(x.spec.unreduced for x in operands):
            return False
        if any(isinstance(x, Formula) and x.depth >= _DEEPEST_FORMULA for x in operands):
            return False
        if isinstance(op, ops.Broadcast | ops.Iota):
            return True
        return op.is_elementwise and not op.has_side_effects and all(map(_is_free, operands))

    def seconds_to(self, spec: Spec) -> float:
        if self.is_free or spec in self.forms:
            return 0
        return self._operands[0].seconds_to(self._planner.for_result(spec).operands[0])

    def to(self, spec: Spec, cause: Cause) -> Instruction:
        if spec.reduced not in self.forms:
            plan = self._planner.for_result(spec)
            with self.b.serving(self._strategy.op):
                self.forms[plan.results[0]] = _build(self.b, self._strategy, plan, self._operands)
        return super().to(spec, cause)


def _is_free(value: Value) -> bool:
    return value.is_free or not value.shape.dims
