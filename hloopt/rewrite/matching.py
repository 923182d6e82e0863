"""Questions that many rules ask of an instruction."""

from typing import Any

from hloopt.ir import Computation, Instruction
from hloopt.ops import Add, And, Broadcast, Constant, Maximum, Minimum, Multiply, Or, Parameter, Xor
from hloopt.rewrite.context import decline

_ASSOCIATIVE = (Add, Multiply, Xor, Maximum, Minimum, And, Or)


def is_static(op: Instruction) -> bool:
    """Whether all sizes of `op` and of its operands are static. If not, it calls `decline`."""
    if any(each.shape.is_dynamic for each in (op, *op.operands)):
        decline(op, "its size is dynamic")
        return False
    return True


def splat(x: Instruction) -> Any:
    """The Python number that fills a constant or its broadcast, or None."""
    while type(x) is Broadcast:
        x = x.operands[0]
    return x.literal.splat_number if type(x) is Constant else None


def scalar_of(x: Instruction) -> Instruction | None:
    """The scalar that `x` is a broadcast of, or None."""
    if type(x) is Broadcast and not (source := x.operands[0]).shape.dims:
        return source
    return None


def operator_of(reducer: Computation) -> type[Instruction] | None:
    """The associative and commutative op that the computation consists of, or None."""
    root = reducer.root
    if type(root) not in _ASSOCIATIVE or reducer.has_side_effects:
        return None
    lhs, rhs = root.operands
    is_plain = type(lhs) is type(rhs) is Parameter and lhs is not rhs
    return type(root) if is_plain else None


def on_integers(op: Instruction) -> bool:
    """For `exact=`: a rule that is exact unless the op or an operand is floating-point."""
    types = (leaf.element_type for each in (op, *op.operands) for _, leaf in each.shape.leaves())
    return not any(kind.is_float or kind.is_complex for kind in types)
