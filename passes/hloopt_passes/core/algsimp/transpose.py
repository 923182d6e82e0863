"""Identities of transpose."""

from hloopt.ops import Broadcast, Builder, Instruction, Transpose
from hloopt_passes._common.arrays import inverse
from hloopt_passes._common.axes import is_sorted, pick
from hloopt_passes.core.algsimp import algsimp


@algsimp.rule(Transpose)
def identity_transpose(op: Transpose, b: Builder) -> Instruction | None:
    """transpose(x, {0, 1, ...}) -> x"""
    return op.operand if is_sorted(op.dimensions) else None


@algsimp.rule(Transpose)
def merge_transposes(op: Transpose, b: Builder) -> Instruction | None:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    match op:
        case Transpose(Transpose(x, dimensions=p), dimensions=q):
            return b.transpose(x, [p[i] for i in q])
    return None


@algsimp.rule(Transpose)
def transpose_to_reshape(op: Transpose, b: Builder) -> Instruction | None:
    """transpose(x) -> reshape(x), if it only moves dimensions of size 1"""
    dims = op.operand.shape.dims
    if 1 in dims and is_sorted([axis for axis in op.dimensions if dims[axis] != 1]):
        return b.reshape(op.operand, op.shape.dims)
    return None


@algsimp.rule(Transpose, of=Broadcast)
def transpose_of_broadcast(op: Transpose, b: Builder) -> Instruction | None:
    """transpose(broadcast(x)) -> broadcast(x), if the dimensions of x keep their order"""
    match op.operand:
        case Broadcast(x, dimensions=old) if is_sorted(axes := pick(inverse(op.dimensions), old)):
            return b.broadcast(x, op.shape.dims, axes)
    return None
