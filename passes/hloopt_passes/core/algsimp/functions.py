"""Identities of abs, exp, log, power and the roots. Most hold for real numbers only."""

from hloopt.ops import Abs, Builder, Divide, Exp, Instruction, Log, Multiply, Power, Rsqrt, Sqrt
from hloopt.rewrite import on_integers, splat
from hloopt_passes._common.caveats import COMPLEX, HIDDEN_RANGE
from hloopt_passes._common.values import is_non_negative, on_reals
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive


@algsimp.rule(Abs, exact=on_integers, caveat="a NaN or a zero keeps its sign")
def abs_of_non_negative(op: Abs, b: Builder) -> Instruction | None:
    """|x| -> x, if x >= 0"""
    return op.operand if is_non_negative(op.operand) else None


@algsimp.rule(Exp)
def exp_of_zero(op: Exp, b: Builder) -> Instruction | None:
    """exp(0) -> 1"""
    return b.full(op.shape, 1) if splat(op.operand) == 0 else None


@algsimp.rule(Multiply, of=Exp, caveat=HIDDEN_RANGE)
def product_of_exps(op: Multiply, b: Builder, *, fast_math: bool = False) -> Instruction | None:
    """exp(x) * exp(y) -> exp(x + y), with fast_math"""
    match op.operands:
        case Exp(x), Exp(y) if fast_math:
            return derive(b, op.lhs, [b.add(x, y)])
    return None


@algsimp.rule(Multiply, of=(Sqrt, Rsqrt), exact=False)
def square_of_root(op: Multiply, b: Builder) -> Instruction | None:
    """sqrt(x) * sqrt(x) -> x; rsqrt(x) * rsqrt(x) -> 1 / x, if x >= 0"""
    match op.operands:
        case Sqrt(x), Sqrt(same) if same is x and is_non_negative(x):
            return x
        case Rsqrt(x), Rsqrt(same) if same is x and is_non_negative(x):
            return b.divide(b.full(x.shape, 1), x)
    return None


@algsimp.rule(Log, caveat=HIDDEN_RANGE)
def log_of_exp(op: Log, b: Builder, *, fast_math: bool = False) -> Instruction | None:
    """log(exp(x)) -> x, for a real x, with fast_math"""
    inner = op.operand
    return inner.operand if fast_math and type(inner) is Exp and on_reals(op) else None


@algsimp.rule(Log, caveat="the NaN of a negative x, and an overflow of x^y, no longer show")
def log_of_power(op: Log, b: Builder) -> Instruction | None:
    """log(x^y) -> select(y == 0, 0, log(|x|) * y), for a real x"""
    match op:
        case Log(Power(x, y)) if on_reals(op):
            product = b.multiply(derive(b, op, [b.make(Abs, x)]), y)
            return b.select(b.compare(y, "EQ", b.full(y.shape, 0)), b.full(op.shape, 0), product)
    return None


@algsimp.rule(
    Log, caveat="log(rsqrt(-0)) becomes inf instead of NaN, and a complex result can change"
)
def log_of_root(op: Log, b: Builder) -> Instruction | None:
    """log(sqrt(x)) -> log(x) * 0.5; log(rsqrt(x)) -> log(x) * -0.5"""
    match op:
        case Log(Sqrt(x) | Rsqrt(x) as root):
            half = b.full(op.shape, 0.5 if type(root) is Sqrt else -0.5)
            return b.multiply(derive(b, op, [x]), half)
    return None


@algsimp.rule(Power, exact=on_reals)
def trivial_power(op: Power, b: Builder) -> Instruction | None:
    """x^0 -> 1; x^1 -> x"""
    exponent = splat(op.rhs)
    return b.full(op.shape, 1) if exponent == 0 else op.lhs if exponent == 1 else None


@algsimp.rule(Power, caveat=HIDDEN_RANGE)
def power_of_exp(op: Power, b: Builder, *, fast_math: bool = False) -> Instruction | None:
    """exp(x)^y -> exp(x * y), for a real x, with fast_math"""
    match op:
        case Power(Exp(x), y) if fast_math and on_reals(op):
            return derive(b, op.lhs, [b.multiply(x, y)])
    return None


@algsimp.rule(Power, exact=on_integers, caveat=COMPLEX, unless=on_reals)
def power_to_product(op: Power, b: Builder) -> Instruction | None:
    """x^2 -> x * x; x^3 -> x * (x * x)"""
    x, exponent = op.lhs, splat(op.rhs)
    if exponent not in (2, 3):
        return None
    return b.multiply(x, x if exponent == 2 else b.multiply(x, x))


@algsimp.rule(Power, caveat=COMPLEX, unless=on_reals)
def power_to_quotient_or_root(op: Power, b: Builder) -> Instruction | None:
    """x^-1 -> 1 / x; x^0.5 -> sqrt(x), if x >= 0"""
    x, exponent = op.lhs, splat(op.rhs)
    if exponent == -1 and not on_integers(op):
        return b.divide(b.full(x.shape, 1), x)
    return b.make(Sqrt, x) if exponent == 0.5 and is_non_negative(x) else None


@algsimp.rule(Sqrt, caveat=HIDDEN_RANGE)
def root_of_square(op: Sqrt, b: Builder, *, fast_math: bool = False) -> Instruction | None:
    """sqrt(x * x) -> |x|, for a real x, with fast_math"""
    match op:
        case Sqrt(Multiply(x, y)) if fast_math and x is y and on_reals(op):
            return b.make(Abs, x)
    return None


@algsimp.rule(Rsqrt, caveat=HIDDEN_RANGE)
def rsqrt_of_reciprocal(op: Rsqrt, b: Builder) -> Instruction | None:
    """rsqrt(x^-2) -> x; rsqrt(1 / x) -> sqrt(x), if x >= 0"""
    match op.operand:
        case Power(x, exponent) if splat(exponent) == -2 and is_non_negative(x):
            return x
        case Divide(one, x) if splat(one) == 1 and is_non_negative(x):
            return b.make(Sqrt, x)
    return None
