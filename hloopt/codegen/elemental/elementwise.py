"""Ops that compute each element from the elements at the same index."""

import math
from collections.abc import Callable
from functools import partial

from hloopt import ops
from hloopt.codegen import floats
from hloopt.codegen.element import Element, Pair, choose, real, register_type
from hloopt.codegen.elemental.casts import rounded
from hloopt.codegen.elemental.complex import COMPLEX, Math
from hloopt.codegen.elemental.emitter import Emitter, emits, unsupported
from hloopt.codegen.index import Indices
from hloopt.codegen.value import DOUBLE, Value
from hloopt.codegen.writer import Variable
from hloopt.ir import BF16, F32, F64, PRED, ElementType, Instruction, UnsupportedError

Formula = Callable[..., Element]
Formulas = dict[type[Instruction], Formula]

_LIBRARY_WORK = 20
_LIBRARY: dict[type[Instruction], str] = {
    ops.Exp: "exp",
    ops.Exp2: "exp2",
    ops.Expm1: "expm1",
    ops.Log: "log",
    ops.Log2: "log2",
    ops.Log1p: "log1p",
    ops.Cbrt: "cbrt",
    ops.Erf: "erf",
    ops.Sin: "sin",
    ops.Cos: "cos",
    ops.Tan: "tan",
    ops.Sinh: "sinh",
    ops.Cosh: "cosh",
    ops.Tanh: "tanh",
    ops.Asin: "asin",
    ops.Acos: "acos",
    ops.Atan: "atan",
    ops.Asinh: "asinh",
    ops.Acosh: "acosh",
    ops.Atanh: "atanh",
    ops.Atan2: "atan2",
    ops.Power: "pow",
    ops.Remainder: "fmod",
}

_ANY_NUMBER: Formulas = {
    ops.Add: lambda x, y: x + y,
    ops.Subtract: lambda x, y: x - y,
    ops.Multiply: lambda x, y: x * y,
    ops.Negate: lambda x: -x,
    ops.Real: lambda x: x,
    ops.Imag: lambda x: x.like(0),
}

_FLOAT: Formulas = {
    **_ANY_NUMBER,
    ops.Divide: lambda x, y: x / y,
    ops.Abs: abs,
    ops.Sign: lambda x: x.compare("one", 0.0).select(x.like(1.0).intrinsic("copysign", x), x),
    ops.Maximum: lambda x, y: x.intrinsic("maximum", y),
    ops.Minimum: lambda x, y: x.intrinsic("minimum", y),
    ops.Ceil: lambda x: x.intrinsic("ceil"),
    ops.Floor: lambda x: x.intrinsic("floor"),
    ops.RoundNearestAfz: lambda x: x.intrinsic("round"),
    ops.RoundNearestEven: lambda x: x.intrinsic("roundeven"),
    ops.Sqrt: lambda x: x.intrinsic("sqrt"),
    ops.Rsqrt: lambda x: 1.0 / x.intrinsic("sqrt"),
    ops.IsFinite: lambda x: abs(x) < math.inf,
    ops.Complex: Pair,
}
# Their result is one of their operands, give or take its sign.
_UNROUNDED = ops.Abs, ops.Maximum, ops.Minimum
_BASIC = ops.Add, ops.Subtract, ops.Multiply, ops.Divide, ops.Negate


def _shift(opcode: str, x: Value, distance: Value) -> Value:
    shifted = x.apply(opcode, distance.intrinsic("umin", x.bits - 1))
    return shifted if opcode == "ashr" else distance.compare("ule", x.bits - 1).select(shifted, 0)


def _divide(opcode: str, x: Value, y: Value) -> Value:
    """XLA defines what would trap: x / 0 has every bit set, x % 0 is x, and MIN / -1 is MIN."""
    traps = y.eq(0)
    if opcode[0] == "s":
        traps |= y.eq(-1) & x.eq(1 << x.bits - 1)
    result = x.apply(opcode, traps.select(1, y))
    return y.eq(0).select(-1 if opcode.endswith("div") else x, result)


def _high_half(x: Value, y: Value, signed: bool) -> Value:
    wide_x, wide_y = (each.resize(f"i{2 * x.bits}", signed=signed) for each in (x, y))
    return (wide_x * wide_y >> x.bits).resize(x.type)


def _unsigned_power(base: Value, exponent: Value) -> Value:
    function, lanes = base.function, max(base.lanes, exponent.lanes)
    product, square, rest = (Variable(each, lanes) for each in (base.like(1), base, exponent))
    with function.forever() as end:
        so_far, factor, bits = product.get(), square.get(), rest.get()
        function.leave_unless(bits.ne(0).any(), end)
        product.set((bits & 1).eq(0).select(so_far, so_far * factor))
        square.set(factor * factor)
        rest.set(_shift("lshr", bits, bits.like(1)))
    return product.get()


def _signed_power(base: Value, exponent: Value) -> Value:
    is_fraction = (exponent < 0) & abs(base).ne(1)
    return is_fraction.select(0, _unsigned_power(base, exponent))


_INTEGER: Formulas = {
    **_ANY_NUMBER,
    ops.And: lambda x, y: x & y,
    ops.Or: lambda x, y: x | y,
    ops.Xor: lambda x, y: x ^ y,
    ops.Not: lambda x: ~x,
    ops.CountLeadingZeros: lambda x: x.intrinsic("ctlz", flag="false"),
    ops.PopulationCount: lambda x: x.intrinsic("ctpop"),
    ops.ShiftLeft: lambda x, y: _shift("shl", x, y),
    ops.ShiftRightLogical: lambda x, y: _shift("lshr", x, y),
    ops.ShiftRightArithmetic: lambda x, y: _shift("ashr", x, y),
}


def _by_sign(sign: str) -> Formulas:
    """`sign` is the letter with which LLVM marks an instruction as signed or unsigned."""
    return _INTEGER | {
        ops.Maximum: lambda x, y: x.intrinsic(f"{sign}max", y),
        ops.Minimum: lambda x, y: x.intrinsic(f"{sign}min", y),
        ops.Divide: lambda x, y: _divide(f"{sign}div", x, y),
        ops.Remainder: lambda x, y: _divide(f"{sign}rem", x, y),
        ops.MultiplyHigh: lambda x, y: _high_half(x, y, signed=sign == "s"),
    }


_SIGNED: Formulas = {
    **_by_sign("s"),
    ops.Abs: abs,
    ops.Sign: lambda x: (x < 0).select(-1, x.ne(0).resize(x.type)),
    ops.Power: _signed_power,
}
_UNSIGNED: Formulas = {
    **_by_sign("u"),
    ops.Abs: lambda x: x,
    ops.Sign: lambda x: x.ne(0).resize(x.type),
    ops.Power: _unsigned_power,
}
_PRED: Formulas = {**_UNSIGNED, ops.Add: _INTEGER[ops.Or]}


def _formula(e: Emitter, kind: type[Instruction], type: ElementType) -> Formula | None:
    if type.is_complex:
        return partial(COMPLEX[kind], e.target.math) if kind in COMPLEX else None
    if not type.is_float:
        return (_PRED if type is PRED else _SIGNED if type.is_signed else _UNSIGNED).get(kind)
    if kind in _LIBRARY:
        return partial(e.target.math, _LIBRARY[kind])
    return partial(_logistic, e.target.math) if kind is ops.Logistic else _FLOAT.get(kind)


def _logistic(library: Math, x: Value) -> Value:
    small = library("exp", -abs(x))
    return (x < 0.0).select(small, 1.0) / (small + 1.0)


def compute(e: Emitter, kind: type[Instruction], type: ElementType, *xs: Element) -> Element:
    """An op on elements of `type`, before any rounding to a narrow float."""
    if (formula := _formula(e, kind, type)) is None:
        raise UnsupportedError(f"cannot generate code for {kind.opcode} on {type}")
    return formula(*xs)


def _operands(e: Emitter, op: Instruction, index: Indices) -> tuple[ElementType, list[Element]]:
    """The operands in the widest of their types and the result's, which differ only for floats."""
    type = op.operands[0].shape.element_type
    elements = [e.read(each, index if each.shape.rank else ()) for each in op.operands]
    if not type.is_float:
        return type, elements
    if any(each.shape.element_type.component is F64 for each in (op, *op.operands)):
        return F64, [real(element).resize(register_type(F64)) for element in elements]
    return F32, elements


def _result(op: Instruction, element: Element) -> Element:
    type = op.shape.element_type
    is_uniform = all(each.shape.element_type is type for each in op.operands)
    if not type.is_float or (is_uniform and isinstance(op, (*_UNROUNDED, ops.Clamp))):
        return element
    if type is BF16 and is_uniform and isinstance(op, _BASIC):
        return floats.round_to(real(element), type, may_be_long_nan=False)
    return rounded(real(element), type)


@emits(*_LIBRARY, *_FLOAT, *_SIGNED, ops.Logistic)
def arithmetic(e: Emitter, op: Instruction, index: Indices) -> Element:
    type, elements = _operands(e, op, index)
    if e.dry_run:
        is_costly = (type.is_float and op.__class__ in _LIBRARY) or isinstance(op, ops.Logistic)
        e.dry_run.work += _LIBRARY_WORK if is_costly else 1
        if is_costly:
            e.dry_run.costly.setdefault(op, []).append(index)
        return e.number(op.shape.element_type, 0)
    if (formula := _formula(e, op.__class__, type)) is None:
        raise unsupported(op, f"it is not defined on {type}")
    return _result(op, formula(*elements))


@emits(ops.Clamp)
def clamp(e: Emitter, op: ops.Clamp, index: Indices) -> Element:
    type, (low, x, high) = _operands(e, op, index)
    raised = compute(e, ops.Maximum, type, x, low)
    return _result(op, compute(e, ops.Minimum, type, raised, high))


@emits(ops.Fma)
def fma(e: Emitter, op: ops.Fma, index: Indices) -> Element:
    type, elements = _operands(e, op, index)
    x, y, z = map(real, elements)
    if e.dry_run:
        e.dry_run.work += 1
    if type is F64 or op.shape.element_type is F32:
        return _result(op, x.intrinsic("fma", y, z))
    # Rounding to f32 on the way to a narrow type would round twice.
    return _result(op, _sum_to_odd(x.resize(DOUBLE) * y.resize(DOUBLE), z.resize(DOUBLE)))


def _sum_to_odd(x: Value, y: Value) -> Value:
    """A sum that rounds to any narrower type as the exact one would."""
    large, small = (abs(x) < abs(y)).select(y, x), (abs(x) < abs(y)).select(x, y)
    total = large + small
    lost, bits = small - (total - large), total.as_bits()
    toward_zero = bits + (bits ^ lost.as_bits()).apply("ashr", total.bits - 1)
    is_inexact = lost.compare("one", 0.0) & (abs(total) < math.inf)
    return is_inexact.select((toward_zero | 1).bitcast(total.type), total)


@emits(ops.Select)
def select(e: Emitter, op: ops.Select, index: Indices) -> Element:
    condition = real(e.read(op.predicate, index if op.predicate.shape.rank else ()))
    yes, no = (e.read_as(op.shape.element_type, each, index) for each in op.operands[1:])
    return choose(condition, yes, no)


def total_order_key(x: Value) -> Value:
    """A signed integer that orders floats from -NaN through -0 and +0 to NaN."""
    bits = x.as_bits()
    return bits ^ bits.apply("ashr", x.bits - 1) >> 1


def _weak_order_key(x: Value) -> Value:
    """A signed integer that orders floats with -0 as 0, and every NaN last."""
    return x.is_nan().select((1 << x.bits - 1) - 1, x.eq(0.0).select(0, total_order_key(x)))


def order_key(op: ops.Compare, x: Value) -> Value:
    """The signed integer that stands for a float in a comparison which orders NaNs."""
    return _weak_order_key(x) if op.order == "WEAK" else total_order_key(x)


@emits(ops.Compare)
def compare(e: Emitter, op: ops.Compare, index: Indices) -> Element:
    type, (x, y) = _operands(e, op, index)
    relation = op.direction.lower()
    if isinstance(x, Pair) and isinstance(y, Pair):
        if relation in ("eq", "ne"):
            equal = x.re.eq(y.re) & x.im.eq(y.im)
            return equal if relation == "eq" else ~equal
        by_re, by_im = x.re.compare(f"o{relation}", y.re), x.im.compare(f"o{relation}", y.im)
        return x.re.eq(y.re).select(by_im, by_re)
    x, y = real(x), real(y)
    if type.is_float and op.orders_nans:
        x, y = order_key(op, x), order_key(op, y)
    if x.is_float:
        return x.compare("une" if relation == "ne" else f"o{relation}", y)
    sign = "" if relation in ("eq", "ne") else "s" if type.is_signed or type.is_float else "u"
    return x.compare(sign + relation, y)
