"""Identities of and, or, xor and select."""

from hloopt.ir import PRED
from hloopt.ops import And, Builder, Compare, Constant, Instruction, Not, Or, Select, Xor
from hloopt.rewrite import splat
from hloopt_passes._common.values import SPLATS
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive


@algsimp.rule(And)
def and_with_constant(op: And, b: Builder) -> Instruction | None:
    """x & true -> x; x & 0 -> 0"""
    for x, c in op.either_order():
        if (value := splat(c)) is True or value == 0:
            return x if value else c
    return None


@algsimp.rule(Or)
def or_with_constant(op: Or, b: Builder) -> Instruction | None:
    """x | true -> true; x | 0 -> x"""
    for x, c in op.either_order():
        if (value := splat(c)) is True or value == 0:
            return c if value else x
    return None


@algsimp.rule(Xor)
def trivial_xor(op: Xor, b: Builder) -> Instruction | None:
    """x ^ x -> 0; x ^ 0 -> x"""
    lhs, rhs = op.operands
    is_repeated = lhs.operands and not lhs.has_side_effects and lhs.value_key() == rhs.value_key()
    if lhs is rhs or is_repeated:
        return b.full(op.shape, 0)
    return lhs if splat(rhs) == 0 else rhs if splat(lhs) == 0 else None


def _upper_bound(test: Instruction) -> tuple[Instruction, int] | None:
    """(x, c) if the test is x < c or c > x, for an integer constant c."""
    match test:
        case Compare(x, Constant() as c, direction="LT") | Compare(
            Constant() as c, x, direction="GT"
        ):
            if c.shape.element_type.is_integer and splat(c) is not None:
                return x, splat(c)
    return None


@algsimp.rule(And)
def merge_upper_bounds(op: And, b: Builder) -> Instruction | None:
    """(x < c) & (x < d) -> x < min(c, d), for integers"""
    if (left := _upper_bound(op.lhs)) and (right := _upper_bound(op.rhs)) and left[0] is right[0]:
        x = left[0]
        return b.compare(x, "LT", b.full(x.shape, min(left[1], right[1])))
    return None


@algsimp.rule(Select)
def select_known_side(op: Select, b: Builder) -> Instruction | None:
    """select(p, x, x) -> x; select(true, x, y) -> x; select(false, x, y) -> y"""
    p, x, y = op.operands
    choice = True if x is y else splat(p)
    return None if choice is None else x if choice else y


@algsimp.rule(Select, of=Not)
def select_on_negation(op: Select, b: Builder) -> Instruction | None:
    """select(not(p), x, y) -> select(p, y, x)"""
    p, x, y = op.operands
    return derive(b, op, (p.operand, y, x)) if type(p) is Not else None


@algsimp.rule(Select, of=SPLATS)
def select_of_truth_values(op: Select, b: Builder) -> Instruction | None:
    """select(p, true, false) -> p; select(p, false, true) -> not(p)"""
    p, x, y = op.operands
    if not p.shape.compatible(op.shape) or {splat(x), splat(y)} != {True, False}:
        return None
    return p if splat(x) else b.make(Not, p)


@algsimp.rule(Select)
def select_of_compared_preds(op: Select, b: Builder) -> Instruction | None:
    """select(p > q, p, q) -> p | q; with <, p & q; with ==, q; with !=, p"""
    test, p, q = op.operands
    if op.shape.element_type is not PRED or type(test) is not Compare or test.operands != (p, q):
        return None
    if test.direction in ("EQ", "NE"):
        return q if test.direction == "EQ" else p
    return b.make(Or if test.direction in ("GT", "GE") else And, p, q)
