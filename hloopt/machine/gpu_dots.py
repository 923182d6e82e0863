"""Which dots and convolutions a GPU runs in tiles or on tensor cores, and which cuBLAS can take."""

import math

from hloopt import ops
from hloopt.analysis.dot_precision import dot_precision
from hloopt.analysis.dots import DotLike, dot_sizes, is_small_dot
from hloopt.ir import BF16, C64, C128, F16, F32, F64, ElementType, Instruction
from hloopt.machine.architectures import capability_of
from hloopt.machine.base import Machine
from hloopt.machine.gpu import Gpu

TILE_SIDE = 64
"""The rows and the columns of the result that one block of a tiled kernel computes."""
THINNEST_TILE = 8
_MMA_ROWS = 16
_SHORTEST_PART = 256
_FEWEST_TILED_MULTIPLIES = 1 << 14
_FEWEST_BLAS_MULTIPLIES = 1 << 16
_BLAS_TYPES = {
    (F16, F32),
    (BF16, F32),
    *((each, each) for each in (F16, BF16, F32, F64, C64, C128)),
}


def tile_count(op: DotLike, side: int = TILE_SIDE) -> int:
    batch, rows, columns, _ = dot_sizes(op)
    return batch * math.ceil(rows / side) * math.ceil(columns / side)


def suits_tiles(op: Instruction) -> bool:
    """Whether it is a dot or convolution of real whole-byte types, large enough each way."""
    if not isinstance(op, DotLike) or not op.lhs.shape.size:
        return False
    if (type := op.shape.element_type).is_complex or (not type.is_float and type.bits < 8):
        return False
    if any(each.shape.element_type.is_complex for each in op.operands):
        return False
    sizes = dot_sizes(op)
    fills_an_mma = tensor_core_type(op) and min(sizes[1:3]) >= _MMA_ROWS and not is_small_dot(op)
    is_large = bool(fills_an_mma) or math.prod(sizes[1:]) >= _FEWEST_TILED_MULTIPLIES
    return is_large and min(sizes[1:]) >= THINNEST_TILE


def has_tensor_cores(machine: Machine) -> bool:
    """Whether it has the matrix instructions that hloopt's kernels use."""
    if not isinstance(machine, Gpu) or machine.platform != "cuda":
        return False
    return (capability_of(machine.architecture) or 0) >= 80


def tensor_core_type(op: Instruction) -> ElementType | None:
    """The type in which tensor cores may multiply a dot. F32 means TF32, which it must ask for."""
    if not isinstance(op, ops.Dot) or op.shape.element_type not in (F16, BF16, F32):
        return None
    if (type := op.lhs.shape.element_type) is not op.rhs.shape.element_type:
        return None
    is_tf32 = type is F32 and dot_precision(op.attributes).asks_for_tf32
    return type if type in (F16, BF16) or is_tf32 else None


def uses_tensor_cores(gpu: Gpu, op: Instruction) -> bool:
    """Whether a tiled kernel multiplies it on tensor cores."""
    return has_tensor_cores(gpu) and tensor_core_type(op) is not None


def tile_side(gpu: Gpu, op: DotLike) -> int:
    """Tensor cores are fed best by large tiles, if those still give every core one."""
    large = 2 * TILE_SIDE
    is_large = min(dot_sizes(op)[1:3]) >= large and tile_count(op, large) >= gpu.cores
    return large if is_large and uses_tensor_cores(gpu, op) else TILE_SIDE


def depth_parts(gpu: Gpu, op: DotLike) -> int:
    """How many blocks should share the sum of each tile, so that every core has one."""
    return max(min(gpu.cores // tile_count(op), dot_sizes(op).depth // _SHORTEST_PART), 1)


def suits_cublas(op: Instruction) -> bool:
    """Whether it is a large dot of types that cuBLAS takes. Its layouts may still be in the way."""
    if not isinstance(op, ops.Dot) or op.lhs.shape.element_type is not op.rhs.shape.element_type:
        return False
    sizes, types = dot_sizes(op), (op.lhs.shape.element_type, op.shape.element_type)
    is_large = (
        math.prod(sizes) >= _FEWEST_BLAS_MULTIPLIES
        and math.prod(sizes[1:]) >= _FEWEST_TILED_MULTIPLIES
    )
    is_matrix = min(sizes[1:]) > 1 and max(sizes) < 2**31
    return types in _BLAS_TYPES and is_large and is_matrix


def goes_to_cublas(gpu: Gpu, op: Instruction) -> bool:
    """Whether a dot that stands alone does. hloopt calls cuBLAS without TF32, so it keeps those."""
    is_tf32 = has_tensor_cores(gpu) and tensor_core_type(op) is F32 and suits_tiles(op)
    return suits_cublas(op) and not is_tf32
