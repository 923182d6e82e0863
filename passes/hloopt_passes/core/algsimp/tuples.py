"""Identities of tuples, and of the ops that wrap other values or computations."""

from hloopt.ir import PRED
from hloopt.ops import (
    Builder,
    Conditional,
    Convert,
    CustomCall,
    GetTupleElement,
    Instruction,
    Map,
    OptimizationBarrier,
    Sort,
    Tuple,
)
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.structure.map_inline import map_of_constant, map_of_elementwise, map_of_parameter


@algsimp.rule(GetTupleElement, of=Tuple)
def element_of_tuple(op: GetTupleElement, b: Builder) -> Instruction | None:
    """tuple(x, y, ...)[i] -> the i-th of them"""
    whole = op.operands[0]
    return whole.operands[op.index] if type(whole) is Tuple else None


@algsimp.rule(OptimizationBarrier)
def shrink_barrier(op: OptimizationBarrier, b: Builder) -> Instruction | None:
    """opt-barrier(tuple(x, y)) -> opt-barrier(tuple(x)), if nothing else needs y"""
    whole, shapes = op.operand, op.shape.elements
    readers = [user for user in op.users if type(user) is GetTupleElement]
    if op.is_root or not readers or len(readers) < len(op.users) or op.annotations.sharding:
        return None
    needed = {user.index for user in readers} | {i for i, s in enumerate(shapes) if s.is_token}
    if type(whole) is Tuple:
        for i, x in enumerate(whole.operands):
            if len(x.users) > 1 or x.is_root or x.has_side_effects:
                needed.add(i)
    if len(needed) == len(shapes) or op.has_control_edges:
        return None
    parts, kept = b.unpack(whole), sorted(needed)
    inner = b.tuple([parts[i] for i in kept])
    barrier = b.clone(op, [inner], shape=inner.shape)
    for place, i in enumerate(kept):
        parts[i] = b.get_tuple_element(barrier, place)
    return b.tuple(parts)


@algsimp.rule(Conditional)
def branch_on_the_pred(
    op: Conditional, b: Builder, *, simplify_conditionals: bool = False
) -> Instruction | None:
    """conditional(convert(p), x, y) -> conditional(p, y, x), with simplify_conditionals"""
    match op.operands:
        case Convert(p), on_false, on_true if p.shape.element_type is PRED:
            if simplify_conditionals:
                return b.clone(op, (p, on_true, on_false), called=op.called[::-1])
    return None


@algsimp.rule(Sort)
def sort_of_one(op: Sort, b: Builder) -> Instruction | None:
    """sort(x) -> x, along a dimension of size 1"""
    shape = op.operands[0].shape
    if shape.size and shape.dims[op.dimension] != 1:
        return None
    return b.tuple(op.operands) if op.shape.is_tuple else op.operands[0]


@algsimp.rule(Map)
def inline_simple_map(op: Map, b: Builder) -> Instruction | None:
    """map(x, y, f) -> f(x, y), if f is one elementwise op, a parameter or a constant"""
    return map_of_parameter(op, b) or map_of_constant(op, b) or map_of_elementwise(op, b)


@algsimp.rule(CustomCall)
def static_and_back(op: CustomCall, b: Builder) -> Instruction | None:
    """SliceToDynamic(PadToStatic(x)) -> x"""
    if op.target != "SliceToDynamic" or not op.operands:
        return None
    match op.operands[0]:
        case GetTupleElement(CustomCall(target="PadToStatic", operands=(x,)) as padded):
            for i, part in enumerate(op.operands):
                if type(part) is not GetTupleElement or (part.operand, part.index) != (padded, i):
                    return None
            return x if x.shape is op.shape else None
    return None
