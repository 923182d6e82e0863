"""Identities of divide and remainder, which are the slowest of the arithmetic ops."""

from collections.abc import Callable

import numpy as np

from hloopt.ir import PRED, Array, ElementType
from hloopt.ops import (
    Add,
    And,
    Broadcast,
    Builder,
    Constant,
    Convert,
    Divide,
    Exp,
    Instruction,
    Iota,
    Power,
    Remainder,
    Rsqrt,
    ShiftRightLogical,
    Sqrt,
)
from hloopt.rewrite import scalar_of, shortcut, splat
from hloopt_passes._common.arrays import spread
from hloopt_passes._common.caveats import COMPLEX, HIDDEN_RANGE, NEW_RANGE
from hloopt_passes._common.values import SPLATS, counts_to, on_reals
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive
from hloopt_passes.core.algsimp._uses import is_used_once


def _is_fractional(op: Instruction) -> bool:
    return op.shape.element_type.component.is_float


def _power_of_two(x: Instruction) -> int | None:
    """The positive power of two that fills an integer `x`, or None."""
    value = splat(x) if x.shape.element_type.is_integer else None
    return int(value) if value and value > 0 and value.bit_count() == 1 else None


def _on_magnitude(
    b: Builder, x: Instruction, compute: Callable[[Instruction], Instruction]
) -> Instruction:
    """sign(x) * compute(|x|), since integer division rounds towards zero."""
    if x.shape.element_type.is_unsigned:
        return compute(x)
    is_negative = b.compare(x, "LT", b.full(x.shape, 0))
    result = compute(b.select(is_negative, b.negate(x), x))
    return b.select(is_negative, b.negate(result), result)


@algsimp.rule(Divide, of=SPLATS, exact=on_reals, caveat=COMPLEX)
def divide_by_one(op: Divide, b: Builder) -> Instruction | None:
    """x / 1 -> x"""
    return op.lhs if splat(op.rhs) == 1 else None


@algsimp.rule(Divide, of=SPLATS)
def divide_to_shift(op: Divide, b: Builder) -> Instruction | None:
    """x / 2^k -> x >> k, on the magnitude of an integer x"""
    if (divisor := _power_of_two(op.rhs)) is None:
        return None
    bits = b.full(op.shape, divisor.bit_length() - 1)
    return _on_magnitude(b, op.lhs, lambda x: b.make(ShiftRightLogical, x, bits))


@algsimp.rule(Divide, of=Exp, caveat=HIDDEN_RANGE)
def divide_by_exp(op: Divide, b: Builder, *, fast_math: bool = False) -> Instruction | None:
    """exp(x) / exp(y) -> exp(x - y); x / exp(y) -> x * exp(-y), with fast_math"""
    match op:
        case Divide(Exp(x), Exp(y)) if fast_math:
            return derive(b, op.rhs, [b.subtract(x, y)])
        case Divide(x, Exp(y)) if fast_math:
            return b.multiply(x, derive(b, op.rhs, [b.negate(y)]))
    return None


@algsimp.rule(Divide, of=Power, caveat=NEW_RANGE)
def divide_by_power(op: Divide, b: Builder) -> Instruction | None:
    """x / y^z -> x * y^(-z)"""
    match op:
        case Divide(x, Power(y, z)) if _is_fractional(op):
            return b.multiply(x, b.make(Power, y, b.negate(z)))
    return None


@algsimp.rule(Divide, of=(Sqrt, Rsqrt), caveat=COMPLEX, unless=on_reals)
def divide_by_root(op: Divide, b: Builder) -> Instruction | None:
    """x / sqrt(y) -> x * rsqrt(y); x / rsqrt(y) -> x * sqrt(y)"""
    match op:
        case Divide(x, Sqrt(y) | Rsqrt(y) as root) if is_used_once(root):
            return b.multiply(x, b.make(Rsqrt if type(root) is Sqrt else Sqrt, y))
    return None


def _has_subnormal_reciprocal(values: Array, kind: ElementType) -> bool:
    largest_safe = 2.0 ** (2 ** (kind.exponent_bits - 1) - 2)
    return bool((abs(values[np.isfinite(values)].astype(float)) > largest_safe).any())


@algsimp.rule(Divide, of=SPLATS, exact=False)
def divide_by_constant(op: Divide, b: Builder) -> Instruction | None:
    """x / c -> x * (1 / c)"""
    x, rhs = op.operands
    c = rhs.operand if type(rhs) is Broadcast else rhs
    if type(c) is not Constant or type(x) is Constant or not _is_fractional(op):
        return None
    if c.literal.is_elided:
        return None
    kind, values = c.shape.element_type, c.literal.array
    with np.errstate(all="ignore"):
        reciprocals = (1 / values.astype(complex if kind.is_complex else float)).astype(kind.dtype)
    if (np.isfinite(reciprocals) != (values != 0)).any():
        return None  # the reciprocal of a tiny number overflows, though the quotient need not
    if kind.is_complex and not shortcut(op, COMPLEX):
        return None
    if kind.is_float and _has_subnormal_reciprocal(values, kind) and not shortcut(op, NEW_RANGE):
        return None
    reciprocal = b.constant(reciprocals, kind)
    return b.multiply(x, reciprocal if c is rhs else derive(b, rhs, [reciprocal]))


@algsimp.rule(Divide, of=Broadcast, caveat=NEW_RANGE)
def divide_by_broadcast(op: Divide, b: Builder, *, reciprocals: bool = False) -> Instruction | None:
    """x / broadcast(y) -> x * broadcast(1 / y), with reciprocals"""
    match op:
        case Divide(x, Broadcast(y) as wide) if reciprocals and op.shape.element_type.is_float:
            if is_used_once(y):
                reciprocal = b.divide(b.full(y.shape, 1), y)
                return b.multiply(x, spread(b, reciprocal, op.shape, wide.dimensions))
    return None


@algsimp.rule(Divide, of=Divide, caveat=NEW_RANGE)
def merge_divisions(op: Divide, b: Builder, *, regroup_floats: bool = True) -> Instruction | None:
    """(w / x) / (y / z) -> (w * z) / (x * y), and likewise with one inner division"""
    if not (regroup_floats and _is_fractional(op)):
        return None
    match op:
        case Divide(Divide(w, x), Divide(y, z)):
            return b.divide(b.multiply(w, z), b.multiply(x, y))
        case Divide(Divide(w, x), y):
            return b.divide(w, b.multiply(x, y))
        case Divide(w, Divide(y, z)):
            return b.divide(b.multiply(w, z), y)
    return None


@algsimp.rule(Divide, of=Convert, caveat=NEW_RANGE)
def divide_mask(op: Divide, b: Builder) -> Instruction | None:
    """convert(p) / broadcast(s) -> broadcast(1 / s) * convert(p), for a pred p and a scalar s"""
    match op.lhs:
        case Convert(p) if p.shape.element_type is PRED and _is_fractional(op):
            if s := scalar_of(op.rhs):
                return b.multiply(spread(b, b.divide(b.full(s.shape, 1), s), op.shape), op.lhs)
    return None


@algsimp.rule(Remainder)
def repeated_remainder(op: Remainder, b: Builder) -> Instruction | None:
    """(x % y) % y -> x % y"""
    return op.lhs if type(op.lhs) is Remainder and op.lhs.rhs is op.rhs else None


@algsimp.rule(Remainder)
def remainder_to_mask(op: Remainder, b: Builder) -> Instruction | None:
    """x % 2^k -> x & (2^k - 1), on the magnitude of an integer x"""
    if (divisor := _power_of_two(op.rhs)) is None:
        return None
    return _on_magnitude(b, op.lhs, lambda x: b.make(And, x, b.full(op.shape, divisor - 1)))


@algsimp.rule(Remainder)
def remainder_of_iota(op: Remainder, b: Builder) -> Instruction | None:
    """iota % n -> iota, if it stays below n; (iota + n) % n -> iota % n, if that cannot wrap"""
    kind, n = op.shape.element_type, splat(op.rhs)
    if not kind.is_integer or n is None or n <= 0:
        return None
    if type(op.lhs) is Iota:
        return op.lhs if op.shape.dims[op.lhs.iota_dimension] <= n else None
    for iota, addend in op.lhs.either_order() if type(op.lhs) is Add else ():
        if type(iota) is Iota and splat(addend) == n:
            fits = counts_to(kind, n + op.shape.dims[iota.iota_dimension])
            return derive(b, op, (iota, op.rhs)) if fits else None
    return None
