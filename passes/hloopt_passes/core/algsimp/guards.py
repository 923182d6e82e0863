"""The checks that every firing must pass, so that no rule has to repeat them."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from hloopt.ir import MemorySpace, Shape
from hloopt.ops import (
    Bitcast,
    BitcastConvert,
    Broadcast,
    Constant,
    Convert,
    Convolution,
    Copy,
    Dot,
    GetTupleElement,
    Instruction,
    Reshape,
    Transpose,
)
from hloopt.rewrite import decline, shortcut
from hloopt_passes._common.arrays import reads_as_stored
from hloopt_passes.core.algsimp import algsimp

_CHOOSE_THEIR_TYPE = {Convert, BitcastConvert, Dot, Convolution}
_IS_DYNAMIC = attrgetter("shape.is_dynamic")


@algsimp.guard
def is_safe(op: Instruction, new: Instruction, *, layout_sensitive: bool = False) -> bool:
    is_existing = bool(new.users)
    # Not those of a get-tuple-element: a tuple may be wide, and each element has a reader.
    matched = (op,) if type(op) is GetTupleElement and is_existing else (op, *op.operands)
    reason = _objection(op, new, matched, is_existing)
    if layout_sensitive and not reason:
        reason = _layout_objection(op, new)
    if reason:
        decline(op, reason)
        return False
    return not any(map(_rounds_unasked, matched)) or shortcut(
        op, "the rounding of an op that mixes floating-point types can be lost"
    )


def _objection(
    op: Instruction, new: Instruction, matched: Sequence[Instruction], is_existing: bool
) -> str:
    if op.has_control_edges and (reason := _order_objection(op, is_existing)):
        return reason
    if op.has_side_effects:
        return "it has side effects"
    if any(map(_IS_DYNAMIC, matched)):
        return "" if is_existing and new.shape is op.shape else "it has a dynamic shape"
    if new.shape is not op.shape:
        if _memory_spaces(new.shape) != _memory_spaces(op.shape):
            return "its replacement is in another memory space"
        if any(reads_as_stored(user, op) for user in op.users):
            return "its replacement would change a layout that a custom call reads"
    return ""


def _order_objection(op: Instruction, is_existing: bool) -> str:
    if is_existing:
        reason = "it has control predecessors, which its replacement need not follow"
        return reason if op.control_predecessors else ""
    # XLA moves control edges to a new instruction only from these.
    return "" if isinstance(op, Constant | Dot | Reshape) else "it has control edges"


def _rounds_unasked(op: Instruction) -> bool:
    """XLA lets any op, not just convert, declare another float type than its operands have."""
    kind = op.shape.element_type
    if not kind.is_float or type(op) in _CHOOSE_THEIR_TYPE:
        return False
    for each in op.operands:
        if (other := each.shape.element_type) is not kind and other.is_float:
            return not op.called
    return False


def _memory_spaces(shape: Shape) -> list[MemorySpace]:
    return [leaf.layout.memory_space for _, leaf in shape.leaves()]


def _layout_objection(op: Instruction, new: Instruction) -> str:
    if new.shape is op.shape and all(_fits(each, op) for each in _built_for(new)):
        return ""
    return "its replacement would need other layouts"


def _built_for(new: Instruction) -> Iterator[Instruction]:
    """The instructions that are only there for the sake of `new`, which has not yet any user."""
    built: set[Instruction] = set()
    pending = [new]
    while pending:
        op = pending.pop()
        if op not in built and not op.is_parameter and built.issuperset(op.users):
            built.add(op)
            pending += op.operands
            yield op


def _fits(built: Instruction, op: Instruction) -> bool:
    """Whether a back end that took `op` after layout assignment can take `built` too."""
    shape = built.shape
    if not shape.dims or isinstance(built, Bitcast | Copy):
        return True
    if shape.layout.details != op.shape.layout.details:
        return False
    if isinstance(built, Broadcast):
        order = [axis for axis in shape.layout.minor_to_major if axis in built.dimensions]
        return order == [built.dimensions[i] for i in built.operand.shape.layout.minor_to_major]
    if isinstance(built, Reshape | Transpose):
        return shape is op.shape
    arrays = [each.shape for each in built.operands if each.shape.dims]
    return all(each.layout.minor_to_major == shape.layout.minor_to_major for each in arrays)
