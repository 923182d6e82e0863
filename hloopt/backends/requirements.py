"""What a module must be like, beyond valid, for code to be generated from it."""

from functools import lru_cache

from hloopt import ops
from hloopt.codegen.elemental import unsupported
from hloopt.ir import Instruction, Shape


def require_plain(op: Instruction) -> None:
    """Refuse an unknown op, and work on any value but dense, static arrays and tokens."""
    if op.is_opaque:
        raise unsupported(op, "it is from a newer XLA")
    if _is_plain(op.shape) and all(_is_plain(each.shape) for each in op.operands):
        return
    if any(each.shape.is_dynamic for each in (op, *op.operands)):
        _require_dynamic_buffers(op)
    elif not (_only_holds_memory(op) or all(x.shape.is_dense for x in (op, *op.operands))):
        shape = next(x.shape for x in (op, *op.operands) if not x.shape.is_dense)
        raise unsupported(op, f"the layout of {shape} is tiled or packed")
    if op.shape.is_array and not op.shape.dynamic:
        return
    for _, leaf in op.shape.leaves():
        if leaf.is_packed and not leaf.packed_type:
            raise unsupported(op, f"no type has the width that {leaf} is packed to")
        if not (leaf.is_array or leaf.is_token):
            raise unsupported(op, f"it has the type {leaf}")


@lru_cache(maxsize=1024)
def _is_plain(shape: Shape) -> bool:
    if shape.is_tuple:
        return all(map(_is_plain, shape.elements))
    return shape.is_array and shape.is_dense and not shape.is_dynamic


def _require_dynamic_buffers(op: Instruction) -> None:
    """`dynamic_padder` leaves dynamic arrays only where they are handed on whole."""
    leaves = [leaf for each in (op, *op.operands) for _, leaf in each.shape.leaves()]
    if any(leaf.is_unbounded for leaf in leaves):
        raise unsupported(op, "its size has no bound; the interpreter can run it")
    if any(leaf.dynamic and leaf.is_packed for leaf in leaves):
        raise unsupported(op, "it has an array that is both dynamic and packed")
    holders = ops.Parameter, ops.Tuple, ops.GetTupleElement, ops.Copy, ops.CustomCall
    if op.parent.is_fused or not isinstance(op, holders):
        require_no_host(op)
        raise unsupported(op, "dynamic_padder cannot pad it along its dynamic dimensions")


def _only_holds_memory(op: Instruction) -> bool:
    """Whether `op` hands a buffer on whole, or shows it as a vector of all that it stores."""
    match op:
        case ops.Bitcast(x):
            vector, array = (op.shape, x.shape) if op.shape.is_dense else (x.shape, op.shape)
            is_whole = vector.is_dense and vector.byte_size == array.padded_byte_size
            return vector.rank == 1 and is_whole
        case ops.Copy(x):
            return op.shape is x.shape and not op.parent.is_fused
    return isinstance(op, ops.Parameter | ops.Tuple | ops.GetTupleElement | ops.Fusion)


def require_no_host(op: Instruction) -> None:
    if isinstance(op, ops.Infeed | ops.Outfeed):
        raise unsupported(op, "it exchanges data with a host program")


def require_matching_buffers(op: Instruction) -> None:
    """Shapes that name one buffer must be the same; the verifier lets their layouts differ."""
    for first, *others in _shapes_of_one_buffer(op):
        for other in others:
            if other is not first and _physical(other) != _physical(first):
                raise unsupported(op, f"one buffer cannot be both {first} and {other}")


def _shapes_of_one_buffer(op: Instruction) -> list[list[Shape]]:
    match op:
        case ops.Tuple() | ops.GetTupleElement() | ops.OptimizationBarrier() | ops.AddDependency():
            return [[op.shape, op.infer_shape()]]
        case ops.Domain():
            return [[op.shape, op.operand.shape]]
        case ops.While():
            state = op.operand, *op.condition.parameters, *op.body.parameters, op.body.root
            return [[each.shape for each in (op, *state)]]
        case ops.Call() | ops.Conditional():
            parameters = [each for callee in op.called for each in callee.parameters]
            arguments = op.arguments if isinstance(op, ops.Conditional) else op.operands
            passed = [[x.shape, y.shape] for x, y in zip(arguments, parameters, strict=True)]
            return [*passed, [op.shape, *(callee.root.shape for callee in op.called)]]
    return []


def _physical(shape: Shape) -> list[tuple[Shape, list[int]]]:
    """Each array with its order in memory, in which dimensions of size 1 do not count."""
    return [
        (leaf.plain, [dim for dim in leaf.layout.minor_to_major if leaf.dims[dim] > 1])
        for _, leaf in shape.leaves()
    ]
