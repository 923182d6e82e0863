"""How exactly a dot or a convolution has to multiply, by its precision or its algorithm."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from hloopt.ir import BF16, F16, F32, F64, ElementType

_ALGORITHM = re.compile(r"dot_(bf16|f16|tf32|f32|f64)_\w+?(?:_x(\d))?$")
_TYPES = {"bf16": BF16, "f16": F16, "tf32": F32, "f32": F32, "f64": F64}
_MANTISSA_BITS = {
    ("bf16", 1): 7,
    ("bf16", 3): 14,
    ("bf16", 6): 21,
    ("f16", 1): 10,
    ("tf32", 1): 10,
    ("tf32", 3): 20,
}


class DotPrecision(NamedTuple):
    """What an op says of its operands: the `format` that it asks them to be rounded to, if any,
    and the `passes` over their parts that make one product.

    A `high` precision asks for TF32. XLA:GPU also uses TF32 where an op `is_default`, which
    hloopt's own code never does.
    """

    format: str = ""
    passes: int = 1
    is_default: bool = False
    has_algorithm: bool = False

    @property
    def permits_tf32(self) -> bool:
        """By the rule of XLA's calls to cuBLAS and cuDNN."""
        return self.is_default or self.format == "tf32"

    @property
    def asks_for_tf32(self) -> bool:
        return (self.format, self.passes) == ("tf32", 1)

    @property
    def type(self) -> ElementType | None:
        """The one that its algorithm multiplies in."""
        return _TYPES.get(self.format) if self.has_algorithm else None

    @property
    def mantissa_bits(self) -> int | None:
        """How many it keeps of each operand; None if it asks for no rounding."""
        return _MANTISSA_BITS.get((self.format, self.passes))


def dot_precision(fields: Mapping[str, Any]) -> DotPrecision:
    """From an op's attributes or a library call's `precision_config`, which have the same names."""
    algorithm = str(fields.get("algorithm") or "unset").lower().removeprefix("alg_")
    if named := _ALGORITHM.match(algorithm):
        return DotPrecision(named[1], int(named[2] or 1), has_algorithm=True)
    if algorithm != "unset":
        return DotPrecision(has_algorithm=True)
    # The stricter of the two operands' precisions counts.
    precisions = {str(each).lower() for each in fields.get("operand_precision") or ()}
    if "highest" in precisions:
        return DotPrecision()
    return DotPrecision("tf32") if "high" in precisions else DotPrecision(is_default=True)
