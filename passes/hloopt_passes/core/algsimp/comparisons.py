"""Identities of compare, maximum, minimum and clamp."""

from hloopt.ir import PRED
from hloopt.ops import (
    Broadcast,
    Builder,
    Cbrt,
    Clamp,
    Compare,
    Erf,
    Instruction,
    Logistic,
    Maximum,
    Minimum,
    PartitionId,
    ReplicaId,
    Select,
    Tanh,
)
from hloopt.rewrite import on_integers, splat
from hloopt_passes._common.caveats import COMPLEX
from hloopt_passes._common.values import SPLATS, extremes, is_non_negative, on_reals
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive


def _are_ordered(low: Instruction, high: Instruction) -> bool:
    """Whether both are known, and low < high."""
    bounds = splat(low), splat(high)
    return None not in bounds and on_reals(low) and bool(bounds[0] < bounds[1])


def _is_strict(op: Instruction) -> bool:
    return op.attributes["direction"] in ("LT", "GT")


@algsimp.rule(
    Compare, of=SPLATS, exact=on_integers, caveat="NaN >= 0 becomes true", unless=_is_strict
)
def compare_non_negative_with_zero(op: Compare, b: Builder) -> Instruction | None:
    """x < 0 -> false; x >= 0 -> true, if x is never negative"""
    if op.direction in ("EQ", "NE") or op.orders_nans:
        return None
    x, zero = op.operands if op.direction in ("LT", "GE") else op.operands[::-1]
    if splat(zero) == 0 and is_non_negative(x):
        return b.full(op.shape, op.direction in ("GE", "LE"))
    return None


@algsimp.rule(Compare)
def compare_with_itself(op: Compare, b: Builder) -> Instruction | None:
    """x == x -> true; x < x -> false, and so on, for integers"""
    if op.lhs is op.rhs and op.lhs.shape.element_type.is_integer:
        return b.full(op.shape, op.direction in ("EQ", "GE", "LE"))
    return None


@algsimp.rule(Compare, of=SPLATS)
def compare_with_truth_value(op: Compare, b: Builder) -> Instruction | None:
    """p == true -> p; p != false -> p"""
    p, q = op.operands
    if p.shape.element_type is not PRED or op.direction not in ("EQ", "NE"):
        return None
    neutral = op.direction == "EQ"
    return p if splat(q) is neutral else q if splat(p) is neutral else None


@algsimp.rule(Compare, of=Select)
def mask_back_to_pred(op: Compare, b: Builder) -> Instruction | None:
    """select(x >= y, 1, 0) != 0 -> x >= y, which is how a causal mask is often written"""
    if op.direction != "NE" or op.orders_nans:
        return None
    match op:
        case Compare(Select(Compare(direction="GE") as test, one, zero), other):
            is_mask = (splat(one), splat(zero), splat(other)) == (1, 0, 0)
            return test if is_mask and test.shape.dims == op.shape.dims else None
    return None


@algsimp.rule(Compare, of=(Maximum, Minimum))
def compare_with_own_extreme(op: Compare, b: Builder) -> Instruction | None:
    """max(x, y) > y -> x > y; x > min(x, y) -> x > y"""
    if op.direction != "GT" or op.orders_nans:
        return None
    match op:
        case Compare(Maximum(p, q), y) if y in (p, q):
            return derive(b, op, (q if y is p else p, y))
        case Compare(x, Minimum(p, q)) if x in (p, q):
            return derive(b, op, (x, q if x is p else p))
    return None


@algsimp.rule(Maximum, Minimum)
def trivial_extreme(op: Maximum | Minimum, b: Builder) -> Instruction | None:
    """max(x, x) -> x; max(x, -inf) -> x, and likewise for min and for integers"""
    if op.lhs is op.rhs:
        return op.lhs
    for c, x in op.either_order():
        if splat(c) == extremes(c.shape.element_type)[type(op) is Minimum] and on_reals(op):
            return x
    return None


@algsimp.rule(Maximum, Minimum, exact=on_reals, caveat=COMPLEX)
def repeated_extreme(op: Maximum | Minimum, b: Builder) -> Instruction | None:
    """max(max(x, y), y) -> max(x, y); max(y, max(x, y)) -> max(y, x), and likewise for min"""
    lhs, rhs = op.operands
    if type(lhs) is type(op) and rhs in lhs.operands:
        return lhs
    if type(rhs) is type(op) and lhs in rhs.operands:
        return rhs if lhs is rhs.operands[0] else derive(b, op, (lhs, rhs.operands[0]))
    return None


@algsimp.rule(Maximum, Minimum)
def bounds_to_clamp(op: Maximum | Minimum, b: Builder) -> Instruction | None:
    """min(max(x, low), high), max(min(x, high), low) -> clamp(low, x, high), if low < high"""
    for outer, inner in op.either_order():
        if not isinstance(inner, Maximum | Minimum) or type(inner) is type(op):
            continue
        for x, bound in inner.either_order():
            low, high = (outer, bound) if type(op) is Maximum else (bound, outer)
            if type(low) is type(high) is Broadcast and _are_ordered(low, high):
                return b.clamp(low, x, high)
    return None


@algsimp.rule(Maximum)
def maximum_of_clamp(op: Maximum, b: Builder) -> Instruction | None:
    """max(low, clamp(low, x, high)) -> clamp(low, x, high), if low < high"""
    for low, inner in op.either_order():
        if type(inner) is Clamp and inner.low is low and _are_ordered(low, inner.high):
            return inner
    return None


@algsimp.rule(Maximum, exact=False)
def maximum_before_increasing(op: Maximum, b: Builder) -> Instruction | None:
    """max(f(x), f(y)) -> f(max(x, y)), where f is tanh, logistic, erf or cbrt"""
    match op.lhs:
        case Tanh(x) | Logistic(x) | Erf(x) | Cbrt(x) if type(op.rhs) is type(op.lhs) and on_reals(
            op
        ):
            return derive(b, op.lhs, [b.maximum(x, *op.rhs.operands)])
    return None


@algsimp.rule(Clamp)
def repeated_clamp(op: Clamp, b: Builder) -> Instruction | None:
    """clamp(low, clamp(low, x, high), high) -> clamp(low, x, high)"""
    low, inner, high = op.operands
    return inner if type(inner) is Clamp and (inner.low, inner.high) == (low, high) else None


@algsimp.rule(Clamp)
def clamp_of_device_id(op: Clamp, b: Builder) -> Instruction | None:
    """clamp(0, replica-id, n) -> replica-id, if no id is above n; likewise partition-id"""
    low, x, high = op.operands
    if type(x) not in (ReplicaId, PartitionId) or splat(low) != 0 or splat(high) is None:
        return None
    config = op.parent.module.config
    count = config.replica_count if type(x) is ReplicaId else config.num_partitions
    return x if 1 < count <= splat(high) + 1 else None  # a count of 1 may only be the default
