"""LLVM values, with Python's operators to combine them.

A value is a scalar or a vector of `lanes` elements. Scalars and Python numbers are splatted when
they meet a vector, so one formula serves every width.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hloopt.codegen.writer import Function, Scope

FLOAT, DOUBLE, BOOL, I32, I64, POINTER = "float", "double", "i1", "i32", "i64", "ptr"
_FLOAT_BITS = {"half": 16, FLOAT: 32, DOUBLE: 64}


@cache
def bits_of(type: str) -> int:
    return _FLOAT_BITS.get(type) or int(type[1:])


@cache
def vector_of(type: str, lanes: int) -> str:
    return type if lanes == 1 else f"<{lanes} x {type}>"


@cache
def mangled(type: str, lanes: int) -> str:
    """A type as the name of an overloaded intrinsic spells it."""
    scalar = f"f{_FLOAT_BITS[type]}" if type in _FLOAT_BITS else type
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def spell(type: str, number: float) -> str:
    if type not in _FLOAT_BITS:
        half = 1 << bits_of(type) - 1
        return str((int(number) + half) % (2 * half) - half)
    if type == FLOAT and math.isfinite(number):
        number = struct.unpack("f", struct.pack("f", number))[0]
    return "0x" + struct.pack(">d", number).hex().upper()


class Value:
    """An LLVM scalar or vector, with Python's operators. Comparisons are signed for integers and
    ordered for floats; `>>` shifts in zeros. A sum of integers knows its two `addends`."""

    __slots__ = ("addends", "constant", "function", "lanes", "scope", "text", "type")

    def __init__(
        self,
        function: Function,
        scope: Scope,
        type: str,
        lanes: int,
        text: str,
        constant: float | None = None,
    ) -> None:
        self.function, self.scope = function, scope
        self.type, self.lanes, self.text, self.constant = type, lanes, text, constant
        self.addends: tuple[Value, ...] = ()

    def __str__(self) -> str:
        return f"{vector_of(self.type, self.lanes)} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value is not known while the kernel is being written")

    @property
    def parts(self) -> tuple[Value, ...]:
        return (self,)

    @property
    def is_float(self) -> bool:
        return self.type in _FLOAT_BITS

    @property
    def bits(self) -> int:
        return bits_of(self.type)

    def like(self, other: Operand) -> Value:
        """`other`, as a constant of this type if it is a Python number."""
        return other if isinstance(other, Value) else self.function.constant(self.type, other)

    def within(self, scope: Scope) -> Value:
        """The same value, tied to `scope`: nothing that depends on it is moved out of there."""
        return Value(self.function, scope, self.type, self.lanes, self.text)

    def splat(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, f"vectors of {self.lanes} and {lanes} lanes cannot mix"
        if self.constant is not None:
            return Value(self.function, self.scope, self.type, lanes, f"splat ({self})")
        vector, pure = vector_of(self.type, lanes), self.function.pure
        first = pure(self.type, lanes, f"insertelement {vector} poison, {self}, i32 0", self)
        text = f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return pure(self.type, lanes, text, first)

    def lane(self, number: int) -> Value:
        if self.lanes == 1:
            return self
        return self.function.pure(self.type, 1, f"extractelement {self}, i32 {number}", self)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The lanes `picks` of this value followed by `other`."""
        second = self if other is None else other.splat(self.lanes)
        if self.lanes == 1 or len(picks) == 1:
            sources = [(self, second)[pick // self.lanes].lane(pick % self.lanes) for pick in picks]
            return gather_lanes(sources)
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        text = f"shufflevector {self}, {second}, <{len(picks)} x i32> <{mask}>"
        return self.function.pure(self.type, len(picks), text, self, second)

    def padded(self, lanes: int) -> Value:
        """A longer vector, whose further lanes must never be used."""
        picks = (f"i32 {lane if lane < self.lanes else 'poison'}" for lane in range(lanes))
        text = f"shufflevector {self}, {self}, <{lanes} x i32> <{', '.join(picks)}>"
        return self.function.pure(self.type, lanes, text, self)

    def any(self) -> Value:
        return self if self.lanes == 1 else self.cast("bitcast", f"i{self.lanes}", 1).ne(0)

    def apply(self, opcode: str, other: Operand, type: str = "") -> Value:
        """Any instruction with two operands of one type."""
        left, right = self, self.like(other)
        if left.lanes != right.lanes:
            left, right = align(left, right)
        text = f"{opcode} {left}, {right.text}"
        return self.function.pure(type or self.type, left.lanes, text, left, right)

    def compare(self, predicate: str, other: Operand) -> Value:
        return self.apply(f"{'fcmp' if self.is_float else 'icmp'} {predicate}", other, BOOL)

    def cast(self, opcode: str, type: str, lanes: int = 0) -> Value:
        lanes = lanes or self.lanes
        if type == self.type and lanes == self.lanes:
            return self
        return self.function.pure(type, lanes, f"{opcode} {self} to {vector_of(type, lanes)}", self)

    def bitcast(self, type: str) -> Value:
        return self.cast("bitcast", type)

    def as_bits(self) -> Value:
        return self.bitcast(f"i{self.bits}")

    def resize(self, type: str, *, signed: bool = False) -> Value:
        """To another width of the same kind of type."""
        if type == self.type:
            return self
        if self.is_float:
            return self.cast("fpext" if bits_of(type) > self.bits else "fptrunc", type)
        widen = "sext" if signed else "zext"
        return self.cast(widen if bits_of(type) > self.bits else "trunc", type)

    def intrinsic(self, name: str, *others: Operand, flag: str = "") -> Value:
        """A call of `llvm.NAME` on operands of one type; `flag` is a last, constant `i1`."""
        operands = align(self, *map(self.like, others))
        lanes = operands[0].lanes
        if flag:
            operands.append(Value(self.function, self.scope, BOOL, 1, flag))
        symbol = f"llvm.{name}.{mangled(self.type, lanes)}"
        return self.function.call(symbol, self.type, lanes, *operands)

    def select(self, on_true: Operand, on_false: Operand) -> Value:
        model = on_true if isinstance(on_true, Value) else on_false
        assert isinstance(model, Value)
        yes, no = model.like(on_true), model.like(on_false)
        if self.constant is not None:
            return yes if self.constant else no
        lanes = max(self.lanes, yes.lanes, no.lanes)
        yes, no = yes.splat(lanes), no.splat(lanes)
        return self.function.pure(yes.type, lanes, f"select {self}, {yes}, {no}", self, yes, no)

    def fma(self, factor: Operand, addend: Operand) -> Value:
        """`self * factor + addend`, rounded once where the hardware can."""
        return self.intrinsic("fmuladd", factor, addend)

    def at_least(self, bound: Operand) -> Value:
        """A NaN stays."""
        return (self < bound).select(bound, self)

    def at_most(self, bound: Operand) -> Value:
        """A NaN stays."""
        return (self > bound).select(bound, self)

    def is_nan(self) -> Value:
        return self.compare("uno", 0.0)

    def eq(self, other: Operand) -> Value:
        return self.compare("oeq" if self.is_float else "eq", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("une" if self.is_float else "ne", other)

    def __lt__(self, other: Operand) -> Value:
        return self.compare("olt" if self.is_float else "slt", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("ole" if self.is_float else "sle", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("ogt" if self.is_float else "sgt", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare("oge" if self.is_float else "sge", other)

    def __add__(self, other: Operand) -> Value:
        if self.is_float:
            return self.apply("fadd", other)
        total = self.apply("add", addend := self.like(other))
        total.addends = self, addend
        return total

    def __sub__(self, other: Operand) -> Value:
        return self.apply("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.apply("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("fdiv", other)

    def __floordiv__(self, other: Operand) -> Value:
        return self.apply("udiv", other)

    def __mod__(self, other: Operand) -> Value:
        return self.apply("urem", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Value:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.apply("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self.apply("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.apply("lshr", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        if self.is_float:
            return self.function.pure(self.type, self.lanes, f"fneg {self}", self)
        return 0 - self

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.is_float else self.intrinsic("abs", flag="false")

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | float


def align(*values: Value) -> list[Value]:
    lanes = max(value.lanes for value in values)
    return [value.splat(lanes) for value in values]


def gather_lanes(scalars: Sequence[Value]) -> Value:
    """One vector of these scalars."""
    first, lanes = scalars[0], len(scalars)
    if lanes == 1:
        return first
    vector = Value(first.function, first.scope, first.type, lanes, "poison")
    for number, scalar in enumerate(scalars):
        text = f"insertelement {vector}, {scalar}, i32 {number}"
        vector = first.function.pure(first.type, lanes, text, vector, scalar)
    return vector
