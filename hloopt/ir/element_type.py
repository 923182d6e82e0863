"""The types of array elements."""

from __future__ import annotations

import importlib
from enum import Enum
from functools import cached_property
from typing import Any

from hloopt.ir.arrays import np


class ElementType(Enum):
    """An element type. `bits` is its logical width: a sub-byte element still takes a byte."""

    PRED = "pred", 8, "bool"
    S1 = "s1", 1, "int1"
    S2 = "s2", 2, "int2"
    S4 = "s4", 4, "int4"
    S8 = "s8", 8, "int8"
    S16 = "s16", 16, "int16"
    S32 = "s32", 32, "int32"
    S64 = "s64", 64, "int64"
    U1 = "u1", 1, "uint1"
    U2 = "u2", 2, "uint2"
    U4 = "u4", 4, "uint4"
    U8 = "u8", 8, "uint8"
    U16 = "u16", 16, "uint16"
    U32 = "u32", 32, "uint32"
    U64 = "u64", 64, "uint64"
    F4E2M1FN = "f4e2m1fn", 4, "float4_e2m1fn", 2, 1
    F6E2M3FN = "f6e2m3fn", 6, "float6_e2m3fn", 2, 3
    F6E3M2FN = "f6e3m2fn", 6, "float6_e3m2fn", 3, 2
    F8E3M4 = "f8e3m4", 8, "float8_e3m4", 3, 4
    F8E4M3 = "f8e4m3", 8, "float8_e4m3", 4, 3
    F8E4M3FN = "f8e4m3fn", 8, "float8_e4m3fn", 4, 3
    F8E4M3FNUZ = "f8e4m3fnuz", 8, "float8_e4m3fnuz", 4, 3
    F8E4M3B11FNUZ = "f8e4m3b11fnuz", 8, "float8_e4m3b11fnuz", 4, 3
    F8E5M2 = "f8e5m2", 8, "float8_e5m2", 5, 2
    F8E5M2FNUZ = "f8e5m2fnuz", 8, "float8_e5m2fnuz", 5, 2
    F8E8M0FNU = "f8e8m0fnu", 8, "float8_e8m0fnu", 8, 0
    BF16 = "bf16", 16, "bfloat16", 8, 7
    F16 = "f16", 16, "float16", 5, 10
    F32 = "f32", 32, "float32", 8, 23
    F64 = "f64", 64, "float64", 11, 52
    C64 = "c64", 64, "complex64"
    C128 = "c128", 128, "complex128"
    TOKEN = "token", 0, ""
    OPAQUE = "opaque", 0, ""
    TUPLE = "tuple", 0, ""
    BUFFER = "buffer", 0, ""

    # Enum's own hash is a Python call, and element types key every shape.
    __hash__ = object.__hash__

    def __init__(
        self, text: str, bits: int, numpy_name: str, exponent_bits: int = 0, mantissa_bits: int = 0
    ) -> None:
        self.text = text
        self.bits = bits
        self.byte_size = (bits + 7) // 8
        self.numpy_name = numpy_name
        self.exponent_bits = exponent_bits
        self.mantissa_bits = mantissa_bits
        self.is_signed = numpy_name.startswith("int")
        self.is_unsigned = numpy_name.startswith("uint")
        self.is_integer = self.is_signed or self.is_unsigned
        self.is_float = exponent_bits > 0
        self.is_complex = numpy_name.startswith("complex")

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type. ml_dtypes is slow to import, so only its own types load it."""
        if not self.numpy_name:
            raise TypeError(f"{self} has no NumPy type")
        home = np if hasattr(np, self.numpy_name) else importlib.import_module("ml_dtypes")
        dtype: np.dtype[Any] = np.dtype(getattr(home, self.numpy_name))
        return dtype

    @property
    def component(self) -> ElementType:
        """The type of a complex number's parts; any other type is its own."""
        return F32 if self is C64 else F64 if self is C128 else self

    @property
    def epsilon(self) -> float:
        """The distance from 1 to the next float."""
        return 2.0**-self.component.mantissa_bits

    @staticmethod
    def of(dtype: np.dtype[Any]) -> ElementType:
        """The element type of a NumPy type."""
        return _BY_NUMPY_NAME[dtype.name]

    @staticmethod
    def integer(bits: int, *, signed: bool) -> ElementType:
        """The integer type of that width."""
        return ELEMENT_TYPES[f"{'s' if signed else 'u'}{bits}"]


ELEMENT_TYPES = {member.text: member for member in ElementType}
_BY_NUMPY_NAME = {member.numpy_name: member for member in ElementType if member.numpy_name}

PRED = ElementType.PRED
S8, S16, S32, S64 = ElementType.S8, ElementType.S16, ElementType.S32, ElementType.S64
U8, U16, U32, U64 = ElementType.U8, ElementType.U16, ElementType.U32, ElementType.U64
BF16, F16, F32, F64 = ElementType.BF16, ElementType.F16, ElementType.F32, ElementType.F64
C64, C128 = ElementType.C64, ElementType.C128
