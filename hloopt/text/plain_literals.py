"""The commonest constants, read without NumPy when they are spelt just as XLA would print them."""

import struct

from hloopt.ir import BF16, F32, PRED, S32, S64, U32, Literal, Shape

_INTEGER_CODES = {S32: "=i", S64: "=q", U32: "=I"}
_BRACES = ("", ""), ("{", "}"), ("{ {", "} }")


def plain_literal(shape: Shape, text: str) -> Literal | None:
    """A scalar, a vector, or an array of one element and rank 2."""
    if shape.dims == (0,) and text == "{}":
        return Literal.from_bytes(shape, b"", text)
    if (shape.rank > 1 and shape.dims != (1, 1)) or (shape.dims and shape.element_type is PRED):
        return None
    opening, closing = _BRACES[shape.rank]
    words = text.removeprefix(opening).removesuffix(closing).split(", ")
    try:
        data, spellings = zip(*[_read(shape, word) for word in words], strict=True)
    except (ValueError, KeyError, OverflowError, struct.error):
        return None
    if len(words) != shape.size or text != f"{opening}{', '.join(spellings)}{closing}":
        return None
    return Literal.from_bytes(shape, b"".join(data), text)


def _read(shape: Shape, text: str) -> tuple[bytes, str]:
    if shape.element_type is PRED:
        return bytes([("false", "true").index(text)]), text
    if shape.element_type is BF16:  # importing ml_dtypes can take a second
        (bits,) = struct.unpack("=I", struct.pack("=f", float(text)))
        upper = (bits + 0x8000) >> 16
        (value,) = struct.unpack("=f", struct.pack("=I", upper << 16))
        return struct.pack("=H", upper), f"{value:.4g}"
    if shape.element_type is not F32:
        return struct.pack(_INTEGER_CODES[shape.element_type], int(text)), str(int(text))
    data = struct.pack("=f", float(text))
    (value,) = struct.unpack("=f", data)
    short = f"{value:.6g}"
    return data, short if struct.pack("=f", float(short)) == data else f"{value:.9g}"
