"""What can be known of an instruction's values without running it."""

import math

import numpy as np

from hloopt.ir import PRED, Array, ElementType
from hloopt.ops import (
    Abs,
    Broadcast,
    Constant,
    Exp,
    Instruction,
    Iota,
    Maximum,
    Minimum,
    Multiply,
    Power,
    Select,
)
from hloopt.rewrite import scalar_of, splat

SPLATS = Constant, Broadcast
"""For `of=`: the classes of the ops in which `splat` can find a value."""
_SEARCH_DEPTH = 5


def on_reals(op: Instruction) -> bool:
    """For `exact=`: a rule that holds but for complex infinities and NaNs."""
    return not op.shape.element_type.is_complex


def same_value(x: Instruction, y: Instruction) -> bool:
    """Whether two scalars are known to be equal, down to the sign of a zero."""
    first, second = splat(x), splat(y)
    if first is None or first != second:
        return x is y
    return bool(np.signbit(first.real) == np.signbit(second.real))


def constant_scalar_of(x: Instruction) -> Instruction | None:
    scalar = scalar_of(x)
    return scalar if type(scalar) is Constant else None


def extremes(kind: ElementType) -> tuple[float, float]:
    """The least and the greatest value of an ordered type."""
    if kind is PRED:
        return 0, 1
    if kind.is_integer:
        lowest = -(1 << kind.bits - 1) if kind.is_signed else 0
        return lowest, lowest + (1 << kind.bits) - 1
    return -math.inf, math.inf


def counts_to(kind: ElementType, number: int) -> bool:
    """Whether the type holds every integer from 0 to `number`."""
    if kind.is_integer or kind is PRED:
        return number <= extremes(kind)[1]
    kind = kind.component
    if number > 2 << kind.mantissa_bits:
        return False
    # A narrow type may run out of exponents first, or lack a zero.
    return kind.bits > 8 or _survive(np.arange(number + 1.0), kind)


def preserves_values(source: ElementType, target: ElementType) -> bool:
    """Whether converting loses no value of `source`."""
    if source is target:
        return True
    if source.is_complex:
        return target.is_complex and target.bits > source.bits
    if source.is_float:
        return target.component.is_float and _holds_floats(source, target.component)
    lowest, highest = extremes(source)
    if target.is_integer or target is PRED:
        return extremes(target)[0] <= lowest and highest <= extremes(target)[1]
    return counts_to(target, int(max(highest, -lowest)))


def _holds_floats(source: ElementType, target: ElementType) -> bool:
    if source.bits > 8:
        wider = target.exponent_bits >= source.exponent_bits
        return wider and target.mantissa_bits >= source.mantissa_bits
    # Narrow types differ in their biases and special values, and have few enough values to try.
    every_value = np.arange(1 << source.bits, dtype=np.uint8).view(source.dtype)
    return _survive(every_value.astype(np.float64), target)


def _survive(values: Array, target: ElementType) -> bool:
    with np.errstate(all="ignore"):
        after = values.astype(target.dtype).astype(np.float64)
    same = (values == after) & (np.signbit(values) == np.signbit(after))
    return bool((same | np.isnan(values) & np.isnan(after)).all())


def result_spans_operands(op: Instruction) -> bool:
    """Whether its operands may be converted to its own type, which at worst rounds or wraps."""
    kind = op.shape.element_type
    return all(_spans(kind, each.shape.element_type) for each in op.operands)


def _spans(kind: ElementType, source: ElementType) -> bool:
    if source.is_integer and kind.is_integer:
        return True
    if source.is_float and kind.is_float and kind.exponent_bits >= source.exponent_bits:
        return True
    return preserves_values(source, kind) or (source.is_integer and kind.exponent_bits >= 8)


def is_non_negative(x: Instruction, depth: int = _SEARCH_DEPTH) -> bool:
    """Whether no element is below zero; it may be NaN. Signed squares and `abs` can wrap."""
    kind = x.shape.element_type
    if kind.is_unsigned:
        return True
    if kind.is_complex or not depth:
        return False
    match x:
        case Constant():
            value = splat(x)
            return value is not None and value >= 0 and math.copysign(1, value) > 0
        case Iota(iota_dimension=axis):
            return kind.is_float or counts_to(kind, x.shape.dims[axis] - 1)
        case Exp() | Abs() if kind.is_float:
            return True
        case Multiply(a, b):
            return kind.is_float and a is b
        case Power(a, _):
            return kind.is_float and is_non_negative(a, depth - 1)
        case Broadcast(a) | Abs(a):
            return is_non_negative(a, depth - 1)
        case Minimum(a, b) | Select(_, a, b):
            return is_non_negative(a, depth - 1) and is_non_negative(b, depth - 1)
        case Maximum(a, b):
            return is_non_negative(a, depth - 1) or is_non_negative(b, depth - 1)
    return False
