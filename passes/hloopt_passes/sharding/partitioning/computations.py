"""Partitioning a computation: its tuples, constraints and control flow, and what has no rule."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from hloopt import ops
from hloopt.analysis import PARTITIONED_MARK, invariants, loop_trips
from hloopt.ir import Computation, Instruction, Shape, ShardingKind
from hloopt.rewrite import decline
from hloopt_passes.sharding.partitioning import causes
from hloopt_passes.sharding.partitioning.boundaries import (
    enter_manual,
    leave_manual,
    locate,
    run_once,
)
from hloopt_passes.sharding.partitioning.builder import Context, DeviceBuilder
from hloopt_passes.sharding.partitioning.operations import Formula, partition_by_rule
from hloopt_passes.sharding.partitioning.specs import Axes, Spec, without
from hloopt_passes.sharding.partitioning.tuples import leaf_offsets, packed, shaped_like, unpacked
from hloopt_passes.sharding.partitioning.values import Value

Specs = tuple[Spec, ...]
"""One for each leaf of a shape."""
Goals = Sequence[Spec | None]

_EFFECTS = ops.Rng, ops.RngGetAndUpdateState, ops.Infeed, ops.Outfeed, ops.CustomCall
_ASSUMED_TRIPS = 16


class _Argument(NamedTuple):
    """For each leaf that a callee takes, its spec and, if not 1, its `Value.share`."""

    specs: Specs
    shares: tuple[float, ...] = ()


class Callee(NamedTuple):
    """A partitioned computation, and the specs of its result."""

    computation: Computation
    results: Specs


class Walker:
    """Builds the partitioned copy of `original`. Everything in it is `manual` along those axes.

    `share` is that of a value which the loop around it never changes.
    """

    def __init__(
        self,
        original: Computation,
        context: Context,
        callees: dict[Hashable, Callee],
        manual: Axes = (),
        share: float = 1,
    ) -> None:
        name, thread = original.name + PARTITIONED_MARK, original.execution_thread
        self.b = DeviceBuilder(original.module.add_computation(name, thread), context)
        self.values: dict[Instruction, list[Value]] = {}
        self._original, self._callees, self._manual = original, callees, manual
        self._share = share
        self._shards: dict[Instruction, list[Instruction]] = {}

    def add_parameter(self, parameter: Instruction, specs: Specs) -> Instruction:
        with self.b.serving(parameter):
            shard = self.b.like(parameter, [], _shard_shape(parameter.shape, specs))
            self.values[parameter] = self._holding(parameter, shard, specs, self._manual)
        return shard

    def walk(self) -> list[Value]:
        """The values of the root, once all parameters are added."""
        self._walk(self._original)
        return self.values[self._original.root]

    def finish(self, root: Instruction) -> Computation:
        computation = self.b.finish(root)
        computation.remove_dead(self.b.created)
        return computation

    def _walk(self, computation: Computation) -> None:
        for op in computation.sequence():
            if not op.is_parameter:
                first = len(self.b.created)
                with self.b.serving(op):
                    self.values[op] = self._partition(op)
                self._inherit_share(op)
                if op.has_control_edges:
                    self._order(op, self.b.created[first:])

    def _inherit_share(self, op: Instruction) -> None:
        """What is computed from a loop's invariants and from constants is invariant too."""
        if not op.shape.is_array or op.is_control_flow or isinstance(op, ops.GetTupleElement):
            return
        shares = (x.share for each in op.operands for x in self.values[each])
        if not op.has_side_effects:
            self.values[op][0].share = max(shares, default=self._share)

    def _order(self, op: Instruction, built: list[Instruction]) -> None:
        """What is built for an op runs after what was built for its control predecessors."""
        alive = {*(x for value in self.values[op] for x in value.forms.values())}
        own = [x for x in built if x in alive or x.has_side_effects]
        earlier = [x for each in op.control_predecessors for x in self._shards.get(each, ())]
        self._shards[op] = own or earlier
        for before in earlier:
            for after in own:
                self.b.computation.add_control_edge(before, after)

    def _partition(self, op: Instruction) -> list[Value]:
        if isinstance(op, ops.GetTupleElement):
            start, end = leaf_offsets(op.operand.shape)[op.index : op.index + 2]
            return self.values[op.operand][start:end]
        operands = [value for each in op.operands for value in self.values[each]]
        if isinstance(op, ops.Tuple):
            return operands
        stated, manual = locate(self.b.grid, op)
        if isinstance(op, ops.CustomCall) and op.target == "SPMDShardToFullShape":
            return [leave_manual(op, operands[0], self._manual + manual)]
        if inherited := {*self._manual, *manual, *(axis for x in operands for axis in x.manual)}:
            manual = self.b.grid.in_order(inherited)
        goals = [
            None if spec and without(spec.axes, manual) != spec.axes else spec for spec in stated
        ]
        match op:
            case ops.CustomCall(target="SPMDFullToShardShape"):
                return [enter_manual(op, operands[0], goals[0], manual or self.b.grid.axes)]
            case ops.CustomCall(target="Sharding"):
                return self._constrain(op, operands, goals, manual)
            case ops.Copy() | ops.Domain() if op.shape is op.operand.shape:
                return self._constrain(op, operands, goals, manual)
            case ops.OptimizationBarrier() | ops.AddDependency():
                return self._pass_through(op, goals, manual)
            case ops.While():
                return self._loop(op, _chosen(goals, operands), manual)
            case ops.Call() | ops.Conditional():
                return self._call(op, goals, manual)
            case ops.Fusion() if not _are_whole(operands, goals):
                arguments = [self.values[each] for each in op.operands]
                self.values.update(zip(op.body.parameters, arguments, strict=False))
                self._walk(op.body)
                return self.values[op.body.root]
        return self._compute(op, operands, goals, manual)

    def _compute(
        self, op: Instruction, operands: list[Value], goals: Goals, manual: Axes
    ) -> list[Value]:
        is_formula = Formula.suits(op, operands) and not op.has_control_edges
        if _are_whole(operands, goals) and not (is_formula or op.has_own_side_effects):
            return self._replicate(op, goals, manual)
        is_static = not any(each.shape.is_dynamic for each in (op, *op.operands))
        if not is_static or (rule := _rule_of(op)) is None:
            return self._replicate(op, goals, manual, _obstacle(op, is_static))
        if is_formula:
            return [Formula(self.b, op, rule, operands, goals[0], manual)]
        return partition_by_rule(self.b, op, rule, self.values, goals, manual)

    def _replicate(
        self, op: Instruction, goals: Goals, manual: Axes, reason: str = ""
    ) -> list[Value]:
        """Run an op on whole arrays, which is always right."""
        b, operands = self.b, []
        for operand in op.operands:
            values = self.values[operand]
            shards = (
                x.to(Spec.whole(x.shape.rank), causes.replication(op, x, reason)) for x in values
            )
            whole = packed(b, operand.shape, shards)
            if op.reads_layout and whole.shape is not operand.shape:
                whole = b.make(ops.Copy, whole, shape=operand.shape)
            operands.append(whole)
            if any(x.spec.axes and not x.is_free for x in values):
                decline(op, f"it {reason}, so it is replicated")
        sharding, free = op.annotations.sharding, without(b.grid.axes, manual)
        if free and isinstance(op, _EFFECTS) and op.has_own_side_effects:
            return run_once(b, op, operands, goals, manual)
        result = b.like(op, operands, op.shape)
        if sharding and sharding.has(ShardingKind.MAXIMAL) and op.has_own_side_effects:
            b.computation.update(result, annotations=op.annotations)
        values = self._holding(op, result, _whole_specs(op.shape), manual)
        for value, goal in zip(values, goals, strict=True):
            value.spec = goal.reduced if goal else value.spec
            value.to(value.spec, causes.replication(op, value, reason))
        return values

    def _holding(
        self, op: Instruction, shard: Instruction, specs: Specs, manual: Axes
    ) -> list[Value]:
        leaves = zip(op.shape.leaves(), specs, unpacked(self.b, shard), strict=True)
        return [Value(self.b, op, shape, spec, manual).holding(x) for (_, shape), spec, x in leaves]

    def shards(self, op: Instruction, specs: Specs, who: str) -> Instruction:
        """What this device holds of `op` by `specs`, which `who` asks for."""
        pairs = zip(self.values[op], specs, strict=True)
        shards = [value.to(spec, causes.demand(value, spec, who)) for value, spec in pairs]
        return packed(self.b, op.shape, iter(shards))

    def _constrain(
        self, op: Instruction, operands: list[Value], goals: Goals, manual: Axes
    ) -> list[Value]:
        """The user's choice holds: those who follow see none of the other forms."""
        results = []
        for value, goal in zip(operands, goals, strict=True):
            if goal is None:
                results.append(value)
                continue
            shard = value.to(goal, causes.demand(value, goal, "a sharding constraint wants"))
            results.append(Value(self.b, op, value.shape, goal, manual).holding(shard))
        return results

    def _pass_through(self, op: Instruction, goals: Goals, manual: Axes) -> list[Value]:
        specs = _chosen(goals, self.values[op.operands[0]])
        data = self.shards(op.operands[0], specs, f"{causes.noun(op)} passes")
        tokens = [self.shards(x, _whole_specs(x.shape), "") for x in op.operands[1:]]
        return self._holding(op, self.b.like(op, [data, *tokens], data.shape), specs, manual)

    def _loop(self, op: ops.While, specs: Specs, manual: Axes) -> list[Value]:
        who = "the loop carries"
        state = self.shards(op.operand, specs, who)
        carried = (_Argument(specs, _invariant_shares(op)),)
        condition = self._callee(op.condition, (_Argument(specs),), [Spec.whole(0)], manual, who)
        called = (
            condition.computation,
            self._callee(op.body, carried, specs, manual, who).computation,
        )
        loop = self.b.like(op, [state], _shard_shape(op.shape, specs), called=called)
        return self._holding(op, loop, specs, manual)

    def _call(self, op: ops.Call | ops.Conditional, goals: Goals, manual: Axes) -> list[Value]:
        who, operands, called = causes.noun(op), [], []
        if isinstance(op, ops.Conditional):
            operands.append(self.shards(op.selector, (Spec.whole(0),), f"{who} takes"))
        given = iter(op.operands[len(operands) :])
        for original in op.called:
            arguments = []
            for parameter, operand in zip(original.parameters, given, strict=False):
                specs = _chosen(locate(self.b.grid, parameter)[0], self.values[operand])
                operands.append(self.shards(operand, specs, f"{who} takes"))
                shares = tuple(value.share for value in self.values[operand])
                arguments.append(_Argument(specs, shares if isinstance(op, ops.Call) else ()))
            callee = self._callee(original, tuple(arguments), goals, manual, f"{who} returns")
            called.append(callee.computation)
            goals = specs = callee.results
        call = self.b.like(op, operands, _shard_shape(op.shape, specs), called=called)
        return self._holding(op, call, specs, manual)

    def _callee(
        self,
        original: Computation,
        arguments: tuple[_Argument, ...],
        goals: Goals,
        manual: Axes,
        who: str,
    ) -> Callee:
        key = original, arguments, tuple(goals), manual
        if key not in self._callees:
            least = min((share for each in arguments for share in each.shares), default=1)
            walker = Walker(original, self.b.context, self._callees, manual, least)
            for parameter, (specs, shares) in zip(original.parameters, arguments, strict=True):
                walker.add_parameter(parameter, specs)
                for value, share in zip(walker.values[parameter], shares, strict=False):
                    value.share = share
            results = _chosen(goals, walker.walk())
            with walker.b.serving(original.root):
                root = walker.shards(original.root, results, who)
            self._callees[key] = Callee(walker.finish(root), results)
        return self._callees[key]


def _invariant_shares(loop: ops.While) -> tuple[float, ...]:
    """A later pass reshards an invariant once, before the loop. That counts twice, so that a stack
    of layers is not gathered whole where gathering one in each iteration sends the same."""
    if not (slots := invariants(loop.body)):
        return ()
    share = min(2 / (loop_trips(loop) or _ASSUMED_TRIPS), 1)
    elements = enumerate(loop.shape.elements)
    return tuple(share if slot in slots else 1 for slot, each in elements for _ in each.leaves())


def _rule_of(op: Instruction) -> ops.ShardingRule | None:
    if (
        op.reads_layout
        or _has_own_partitioner(op)
        or any(not each.shape.is_array for each in op.operands)
    ):
        return None
    return ops.sharding_rule(op)


def _has_own_partitioner(op: Instruction) -> bool:
    """Whether it comes from JAX's `custom_partitioning`."""
    return isinstance(op, ops.CustomCall) and op.target == "CustomSPMDPartitioning"


def _obstacle(op: Instruction, is_static: bool) -> str:
    if _has_own_partitioner(op):
        return "is partitioned by a Python function that the module does not hold"
    return "has no rule for running on shards" if is_static else "has a dynamic size"


def _are_whole(operands: Sequence[Value], goals: Goals) -> bool:
    return all(x.spec.is_whole for x in operands) and all(not x or x.is_whole for x in goals)


def _chosen(goals: Goals, values: Sequence[Value]) -> Specs:
    return tuple(goal or value.spec for goal, value in zip(goals, values, strict=True))


def _whole_specs(shape: Shape) -> Specs:
    return tuple(Spec.whole(leaf.rank) for _, leaf in shape.leaves())


def _shard_shape(shape: Shape, specs: Specs) -> Shape:
    return shaped_like(shape, map(Spec.shard_shape, specs, (leaf for _, leaf in shape.leaves())))
