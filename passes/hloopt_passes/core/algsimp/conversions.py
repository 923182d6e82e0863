"""Identities of convert, bitcast-convert and the parts of complex numbers."""

from hloopt.ops import (
    Add,
    BitcastConvert,
    Builder,
    Complex,
    Concatenate,
    Convert,
    Divide,
    Imag,
    Instruction,
    Multiply,
    Real,
    Remainder,
    Subtract,
)
from hloopt_passes._common.values import on_reals, preserves_values
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive


@algsimp.rule(Convert, BitcastConvert)
def convert_to_same_type(op: Convert | BitcastConvert, b: Builder) -> Instruction | None:
    """convert(x) -> x, if it has that type already"""
    return op.operand if op.operand.shape.element_type is op.shape.element_type else None


@algsimp.rule(Convert, of=Convert)
def convert_and_back(op: Convert, b: Builder) -> Instruction | None:
    """convert(convert(x)) -> x, if the type in between holds every value of x's"""
    match op.operand:
        case Convert(x, shape=between) if x.shape.element_type is op.shape.element_type:
            return x if preserves_values(x.shape.element_type, between.element_type) else None
    return None


@algsimp.rule(Convert, of=(Add, Subtract, Multiply, Divide, Remainder))
def narrow_integer_arithmetic(op: Convert, b: Builder) -> Instruction | None:
    """narrow(widen(x) + widen(y)) -> x + y; also -, *, and unsigned / and %"""
    wide, kind = op.operand, op.shape.element_type
    if not kind.is_integer or kind.bits < 8 or len(wide.users) > 1:
        return None
    divides = kind.is_unsigned and type(wide) in (Divide, Remainder)
    if not divides and type(wide) not in (Add, Subtract, Multiply):
        return None
    between = wide.shape.element_type
    if not between.is_integer or between.is_signed != kind.is_signed or between.bits < kind.bits:
        return None
    match wide.operands:
        case Convert(x), Convert(y) if x.shape.element_type is y.shape.element_type is kind:
            if all(len(each.users) == 1 for each in wide.operands):
                return b.make(type(wide), x, y)
    return None


@algsimp.rule(BitcastConvert)
def merge_bitcast_converts(op: BitcastConvert, b: Builder) -> Instruction | None:
    """bitcast-convert(bitcast-convert(x)) -> bitcast-convert(x), if one gives that shape"""
    match op.operand:
        case BitcastConvert(x) as inner if (
            len({y.shape.element_type.bits for y in (op, inner, x)}) < 3
        ):
            return derive(b, op, [x])
    return None


@algsimp.rule(BitcastConvert)
def bitcast_convert_of_concatenate(op: BitcastConvert, b: Builder) -> Instruction | None:
    """to_t(concatenate(from_t(x), from_t(y))) -> concatenate(x, y), for bitcast-converts"""
    whole, kind = op.operand, op.shape.element_type
    if type(whole) is not Concatenate or any(type(x) is not BitcastConvert for x in whole.operands):
        return None
    parts = [each.operands[0] for each in whole.operands]
    if whole.dimension < op.shape.rank and all(x.shape.element_type is kind for x in parts):
        return b.concatenate(parts, whole.dimension)
    return None


@algsimp.rule(Complex)
def complex_of_parts(op: Complex, b: Builder) -> Instruction | None:
    """complex(real(z), imag(z)) -> z"""
    match op:
        case Complex(Real(z), Imag(same)) if z is same and not on_reals(z):
            return z
    return None


@algsimp.rule(Real, Imag)
def part_of_complex(op: Real | Imag, b: Builder) -> Instruction | None:
    """real(complex(x, y)) -> x; imag(complex(x, y)) -> y"""
    return op.operand.operands[type(op) is Imag] if type(op.operand) is Complex else None


@algsimp.rule(Real, Imag)
def part_of_real(op: Real | Imag, b: Builder) -> Instruction | None:
    """real(x) -> x; imag(x) -> 0, for a real x"""
    if not on_reals(op.operand):
        return None
    return op.operand if type(op) is Real else b.full(op.shape, 0)
