"""Why a collective is there, in the words of someone who writes JAX."""

from __future__ import annotations

from typing import Any

from hloopt import ops
from hloopt.ir import Instruction
from hloopt.ops import FactorKind
from hloopt.rewrite import is_exact
from hloopt_passes.sharding.partitioning.grid import Grid
from hloopt_passes.sharding.partitioning.routes import Move, Step
from hloopt_passes.sharding.partitioning.specs import Axes, Spec, tile_count
from hloopt_passes.sharding.partitioning.strategy import Halo, Plan, Strategy, is_partial
from hloopt_passes.sharding.partitioning.values import Cause, Value

_REDUCING = Move.ALL_REDUCE, Move.REDUCE_SCATTER


def over(grid: Grid, axes: Axes) -> str:
    return " and ".join(grid.names(axes)) if grid.is_named else f"{tile_count(axes)} devices"


def spelled(grid: Grid, spec: Spec) -> str:
    """`P('data', None)` or, where the axes have no names, `tiled [4,1]`."""
    if not any(spec.dims):
        text = "replicated"
    elif grid.is_named:
        names = (grid.names(axes) or ["None"] for axes in spec.dims)
        text = f"P({', '.join(x[0] if len(x) == 1 else f'({_listed(x)})' for x in names)})"
    else:
        text = f"tiled [{','.join(str(tile_count(axes)) for axes in spec.dims)}]"
    return f"{text} and unreduced over {over(grid, spec.unreduced)}" if spec.unreduced else text


def _listed(names: list[str]) -> str:
    return ", ".join(names)


def _contrast(grid: Grid, have: Spec, want: Spec) -> tuple[str, str]:
    before, after = spelled(grid, have), spelled(grid, want)
    return before, f"{after} in another order of devices" if before == after else after


def noun(op: Instruction) -> str:
    return f"the custom call {op.target}" if isinstance(op, ops.CustomCall) else f"the {op.opcode}"


def _role(op: Instruction, operand: int) -> str:
    match op:
        case ops.Convolution():
            return ("input", "kernel")[operand]
        case ops.Contraction() if operand < 2:
            return ("left operand", "right operand")[operand]
        case ops.Gather() | ops.Scatter() if op.operands[operand] is op.indices:
            return "index array"
        case ops.Scatter() | ops.DynamicUpdateSlice():
            return "update" if operand and op.operands[operand] in op.operands[1:] else "target"
    return "operand"


def _apposed(value: Value) -> str:
    """Its name after a noun, as in "the operand %x" or "the operand (argument 0)"."""
    return f"({value.name})" if " " in value.name else value.name


def demand(value: Value, spec: Spec, who: str) -> Cause:
    """Someone needs a value in a fixed spec. `who` ends in a verb, such as "the loop carries"."""

    def cause(step: Step) -> str:
        have, want = _contrast(value.b.grid, value.spec, spec)
        return f"{value.name} is {have}, but {who} it {want}"

    return cause


def replication(op: Instruction, value: Value, reason: str) -> Cause:
    grid = value.b.grid
    return lambda step: (
        f"{noun(op)} {reason}, so it is replicated, "
        f"but its operand {_apposed(value)} is {spelled(grid, value.spec)}"
    )


def for_operand(strategy: Strategy[Any], plan: Plan, operand: int, value: Value) -> Cause:
    def cause(step: Step) -> str:
        op, grid = strategy.op, value.b.grid
        have, want = _contrast(grid, value.spec, plan.operands[operand])
        subject = f"{noun(op)}'s {_role(op, operand)} {_apposed(value)}"
        reason = _reason(grid, strategy, plan, operand, step)
        return f"{subject} is {have}, but is needed {want}{reason}"

    return cause


def _reason(grid: Grid, strategy: Strategy[Any], plan: Plan, operand: int, step: Step) -> str:
    op, rule = strategy.op, strategy.rule
    if step.move in _REDUCING:
        return ""
    numbers = rule.operands[operand][step.source] if step.source >= 0 else None
    if numbers is not None and not any(plan.axes[number] for number in numbers):
        factors = [rule.factors[number] for number in numbers]
        if not any(
            x.kind is FactorKind.PARALLEL or strategy.can_split(x, step.axes) for x in factors
        ):
            if is_exact() and any(x.kind is FactorKind.REDUCED for x in factors):
                return ": partial results would be rounded differently, which --exact forbids"
            return f": {noun(op)} needs all of dimension {step.source}"
        if isinstance(op, ops.Reshape):
            return f": the new shape cannot keep the shards of dimension {step.source}"
    arrays = [("result", plan.results[0])]
    arrays += ((_role(op, at), spec) for at, spec in enumerate(plan.operands) if at != operand)
    for role, spec in arrays:
        for dim, axes in enumerate(spec.dims):
            if shared := tuple(axis for axis in step.axes if axis in axes):
                its = "another operand" if role == "operand" else f"its {role}"
                return f": dimension {dim} of {its} is sharded over {over(grid, shared)}"
    return f": its result is {spelled(grid, plan.results[0].reduced)}"


def for_partial_results(grid: Grid, strategy: Strategy[Any], axes: Axes) -> str:
    return f"{noun(strategy.op)}'s {strategy.partial_words} is sharded over {over(grid, axes)}"


def for_result(grid: Grid, strategy: Strategy[Any], plan: Plan, made: Spec, goal: Spec) -> Cause:
    def cause(step: Step) -> str:
        factors = zip(strategy.rule.factors, plan.axes, strict=True)
        if step.move in _REDUCING and any(axes and is_partial(x) for x, axes in factors):
            return for_partial_results(grid, strategy, step.axes)
        op, (have, want) = strategy.op, _contrast(grid, made.reduced, goal)
        return f"{noun(op)} %{op.name} is computed {have} from its operands, but is wanted {want}"

    return cause


def for_halo(grid: Grid, op: Instruction, halo: Halo, value: Value) -> str:
    verb = "reads" if hasattr(op, "window") else "moves"
    return (
        f"{noun(op)} {verb} elements across the shards of {value.name}, "
        f"whose dimension {halo.dim} is sharded over {over(grid, halo.axes)}"
    )
