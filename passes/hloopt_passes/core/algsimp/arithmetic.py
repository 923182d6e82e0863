"""Identities of add, subtract, multiply and negate."""

import math

from hloopt.ir import PRED, ElementType
from hloopt.ops import (
    Abs,
    Add,
    Broadcast,
    Builder,
    Constant,
    Convert,
    Instruction,
    Multiply,
    Negate,
    Not,
    Subtract,
)
from hloopt.rewrite import on_integers, splat
from hloopt_passes._common.arrays import spread
from hloopt_passes._common.caveats import COMPLEX, NEW_RANGE, ZERO_SIGN
from hloopt_passes._common.values import SPLATS, constant_scalar_of, on_reals
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive

_ROUNDING_CANCELS = "constants that round x on purpose, as in (x + 2^23) - 2^23, cancel"
_POSITIVE_ONLY = ElementType.F8E8M0FNU
"""Negating one of its values gives NaN."""


def _constant_pair(x: Instruction, y: Instruction) -> tuple[Instruction, Instruction] | None:
    """Two constants, or the two constant scalars that both are broadcasts of."""
    if type(x) is type(y) is Constant:
        return x, y
    if (c := constant_scalar_of(x)) and (d := constant_scalar_of(y)):
        return c, d
    return None


def _fill(b: Builder, x: Instruction, like: Instruction) -> Instruction:
    return x if x.shape.dims else spread(b, x, like.shape)


def _scaled(x: Instruction) -> tuple[Instruction, Instruction] | None:
    """(a, c) if `x` is a * c or c * a, with only c a constant."""
    if type(x) is Multiply:
        for a, c in x.either_order():
            if type(c) is Constant and type(a) is not Constant:
                return a, c
    return None


def _is_negative_zero(x: Instruction) -> bool:
    return on_reals(x) and splat(x) == 0 and math.copysign(1, splat(x)) < 0


def _adds_negative_zero(op: Instruction) -> bool:
    return _is_negative_zero(op.operands[1 if splat(op.operands[1]) == 0 else 0])


def _subtracts_positive_zero(op: Instruction) -> bool:
    return on_reals(op) and not _is_negative_zero(op.operands[1])


@algsimp.rule(Add, of=SPLATS, exact=on_integers, caveat=ZERO_SIGN, unless=_adds_negative_zero)
def add_zero(op: Add, b: Builder) -> Instruction | None:
    """x + 0 -> x"""
    lhs, rhs = op.operands
    return lhs if splat(rhs) == 0 else rhs if splat(lhs) == 0 else None


@algsimp.rule(Add, of=Constant)
def constant_to_the_right(op: Add, b: Builder) -> Instruction | None:
    """c + x -> x + c"""
    match op:
        case Add(Constant() as c, x) if type(x) is not Constant:
            return derive(b, op, (x, c))
    return None


@algsimp.rule(Add, of=SPLATS, exact=on_integers, caveat=_ROUNDING_CANCELS)
def gather_added_constants(
    op: Add, b: Builder, *, regroup_floats: bool = True
) -> Instruction | None:
    """(x + c) + d -> x + (c + d)"""
    if not (regroup_floats or on_integers(op)):
        return None
    match op.lhs:
        case Add(x, c) if type(x) is not Constant and (pair := _constant_pair(c, op.rhs)):
            return b.add(x, _fill(b, b.add(*pair), op))
    return None


@algsimp.rule(Add, of=Subtract, exact=on_integers, caveat=_ROUNDING_CANCELS)
def gather_constants_of_difference(op: Add, b: Builder) -> Instruction | None:
    """(c - x) + d -> (c + d) - x"""
    match op.lhs:
        case Subtract(c, x) if type(x) is not Constant and (pair := _constant_pair(c, op.rhs)):
            return b.subtract(_fill(b, b.add(*pair), op), x)
    return None


@algsimp.rule(Add, of=Subtract)
def add_what_was_subtracted(op: Add, b: Builder) -> Instruction | None:
    """x + (y - x) -> y, for integers"""
    if op.shape.element_type.is_integer:
        for x, difference in op.either_order():
            if type(difference) is Subtract and difference.rhs is x:
                return difference.lhs
    return None


@algsimp.rule(Add, of=Multiply, exact=on_integers, caveat=NEW_RANGE)
def factor_out(op: Add, b: Builder) -> Instruction | None:
    """x * c + y * c -> (x + y) * c, for integers, or where c is a power of two"""
    lhs, rhs = op.operands
    if type(lhs) is not Multiply or type(rhs) is not Multiply:
        return None
    if len(lhs.users) > 1 or len(rhs.users) > 1:
        return None
    for x, factor in lhs.either_order():
        for other, y in rhs.either_order():
            if other is factor and _distributes(factor):
                return b.multiply(b.add(x, y), factor)
    return None


def _distributes(factor: Instruction) -> bool:
    kind = factor.shape.element_type
    if kind.is_float and (value := splat(factor)) is not None:
        return abs(math.frexp(value)[0]) == 0.5
    return kind.is_integer


@algsimp.rule(Subtract)
def subtract_itself(op: Subtract, b: Builder) -> Instruction | None:
    """x - x -> 0, for integers"""
    return b.full(op.shape, 0) if op.lhs is op.rhs and op.shape.element_type.is_integer else None


@algsimp.rule(
    Subtract, of=SPLATS, exact=on_integers, caveat=ZERO_SIGN, unless=_subtracts_positive_zero
)
def subtract_zero(op: Subtract, b: Builder) -> Instruction | None:
    """x - 0 -> x"""
    return op.lhs if splat(op.rhs) == 0 else None


@algsimp.rule(Subtract, of=SPLATS)
def subtract_constant(op: Subtract, b: Builder) -> Instruction | None:
    """x - c -> x + (-c)"""
    if type(op.lhs) is Constant or op.shape.element_type in (PRED, _POSITIVE_ONLY):
        return None
    match op.rhs:
        case Constant() as c:
            return b.add(op.lhs, b.negate(c))
        case Broadcast(Constant() as c):
            return b.add(op.lhs, derive(b, op.rhs, [b.negate(c)]))
    return None


@algsimp.rule(Subtract)
def cancel_in_difference(op: Subtract, b: Builder) -> Instruction | None:
    """x - (x - y) -> y; x - (x + y) -> -y; (x + y) - x -> y, for integers"""
    if not op.shape.element_type.is_integer:
        return None
    match op:
        case Subtract(x, Subtract(same, y)) if same is x:
            return y
        case Subtract(x, Add(p, q)) if x in (p, q):
            return b.negate(q if p is x else p)
        case Subtract(Add(p, q), x) if x in (p, q):
            return p if q is x else q
    return None


@algsimp.rule(Negate, Not)
def double_negation(op: Negate | Not, b: Builder) -> Instruction | None:
    """-(-x) -> x; not(not(x)) -> x"""
    if type(op.operand) is type(op) and op.shape.element_type is not _POSITIVE_ONLY:
        return op.operand.operands[0]
    return None


@algsimp.rule(Multiply, of=SPLATS, exact=on_reals, caveat=COMPLEX)
def multiply_by_one(op: Multiply, b: Builder) -> Instruction | None:
    """x * 1 -> x"""
    lhs, rhs = op.operands
    return lhs if splat(rhs) == 1 else rhs if splat(lhs) == 1 else None


@algsimp.rule(Multiply, of=SPLATS)
def multiply_by_zero(op: Multiply, b: Builder) -> Instruction | None:
    """x * 0 -> 0, for integers"""
    if op.shape.element_type.is_integer:
        return next((each for each in op.operands if splat(each) == 0), None)
    return None


@algsimp.rule(Multiply, of=(Negate, Abs), exact=on_reals, caveat=COMPLEX)
def signs_cancel(op: Multiply, b: Builder) -> Instruction | None:
    """(-x) * (-y) -> x * y; |x| * |x| -> x * x"""
    match op.operands:
        case Negate(x), Negate(y) if op.shape.element_type is not _POSITIVE_ONLY:
            return derive(b, op, (x, y))
        case Abs(x), _ if op.lhs is op.rhs and on_reals(x):
            return derive(b, op, (x, x))
    return None


@algsimp.rule(
    Multiply,
    of=Convert,
    exact=on_integers,
    caveat="a masked NaN or infinity becomes 0, where the product is NaN",
)
def multiply_by_mask(op: Multiply, b: Builder) -> Instruction | None:
    """x * convert(p) -> select(p, x, 0), for a pred p"""
    for x, mask in op.either_order():
        if type(mask) is Convert and mask.operand.shape.element_type is PRED:
            return b.select(mask.operand, x, b.full(op.shape, 0))
    return None


@algsimp.rule(Multiply, of=Multiply, exact=on_integers, caveat=NEW_RANGE)
def gather_constants_of_products(op: Multiply, b: Builder) -> Instruction | None:
    """(x * c) * (y * d) -> (x * y) * (c * d)"""
    lhs, rhs = op.operands
    if (left := _scaled(lhs)) and (right := _scaled(rhs)):
        return b.multiply(b.multiply(left[0], right[0]), b.multiply(left[1], right[1]))
    return None


@algsimp.rule(Multiply, of=SPLATS, exact=on_integers, caveat=NEW_RANGE)
def gather_multiplied_constants(
    op: Multiply, b: Builder, *, regroup_floats: bool = True
) -> Instruction | None:
    """(x * c) * d -> x * (c * d)"""
    if not (regroup_floats or on_integers(op)):
        return None
    lhs, rhs = op.operands
    if type(lhs) is Constant:
        lhs, rhs = rhs, lhs
    if type(lhs) is not Multiply:
        return None
    factors = _scaled(lhs) if type(rhs) is Constant else lhs.operands
    if factors and (pair := _constant_pair(factors[1], rhs)):
        return b.multiply(factors[0], _fill(b, b.multiply(*pair), op))
    return None


@algsimp.rule(Multiply, of=Broadcast, exact=on_integers, caveat=NEW_RANGE)
def scale_before_broadcast(
    op: Multiply, b: Builder, *, regroup_floats: bool = True
) -> Instruction | None:
    """(x * c) * broadcast(y) -> x * broadcast(y * c), for a scalar constant c"""
    if not (regroup_floats or on_integers(op)):
        return None
    product, wide = op.operands[:: -1 if type(op.lhs) is Broadcast else 1]
    if type(wide) is not Broadcast or type(product) is not Multiply:
        return None
    y = wide.operand
    for x, factor in product.either_order():
        if (c := constant_scalar_of(factor)) and Constant not in (type(x), type(y)):
            scaled = b.multiply(y, spread(b, c, y.shape))
            return b.multiply(x, spread(b, scaled, op.shape, wide.dimensions))
    return None
