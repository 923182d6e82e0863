"""Any dot, convolution or attention, or a library's call for one, as a batch of matrix products."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hloopt import ops
from hloopt.analysis.dot_precision import dot_precision
from hloopt.analysis.dots import DotSizes
from hloopt.analysis.library_cost import convolution_flops
from hloopt.ir import ElementType, Instruction, Shape, UnsupportedError
from hloopt.ops.attributes import ConvolutionDimensions, Window
from hloopt.ops.libraries import (
    AttentionCall,
    ConvolutionCall,
    DotDimensions,
    GemmCall,
    config_section,
)
from hloopt.ops.linalg import Contraction


class Matmul(NamedTuple):
    """What a library has to multiply, and in which `type`.

    `tf32` lets it round f32 operands. `passes` is the real products that each one takes, as for
    complex numbers. `strided_bytes` are those of the operands whose depth is not minor.
    """

    sizes: DotSizes
    type: ElementType
    result_type: ElementType
    tf32: bool = True
    passes: int = 1
    strided_bytes: int = 0

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.sizes)


def matmul_of(op: Instruction) -> Matmul | None:
    """None for any other op, and for a call whose config cannot be read."""
    match op:
        case Contraction():
            return _in_precision(_contraction(op), op.attributes)
        case ops.Convolution():
            shapes = op.lhs.shape, op.rhs.shape, op.shape
            groups = op.feature_group_count * op.batch_group_count
            matmul = _convolution(*shapes, op.window, op.dim_labels, groups)
            return _in_precision(matmul, op.attributes)
        case ops.CustomCall():
            try:
                return _library_call(op)
            except UnsupportedError:
                return None
    return None


def _contraction(op: Contraction) -> Matmul:
    numbers = op.lhs_batch_dims, op.lhs_contracting_dims, op.rhs_batch_dims, op.rhs_contracting_dims
    matmul = _dot(*op.factor_shapes, op.shape, DotDimensions(*numbers))
    if not isinstance(op, ops.RaggedDot):
        return matmul
    columns = _extent(op.rhs.shape, op.rhs_free_dims)  # each row meets one group of them
    return matmul._replace(sizes=matmul.sizes._replace(columns=columns))


def _library_call(op: ops.CustomCall) -> Matmul | None:
    if gemm := GemmCall.of(op):
        with config_section(op, "gemm_backend_config") as config:
            matmul = _dot(gemm.lhs, gemm.rhs, gemm.result, gemm.dimensions)
            return _in_precision(matmul, config.get("precision_config", {}))
    if call := ConvolutionCall.of(op):
        shapes = call.input, call.filter, call.output
        matmul = _convolution(*shapes, call.window, call.dim_labels, call.feature_group_count)
        return _in_precision(matmul, op.attributes)
    if attention := AttentionCall.of(op):
        query, key = (x.shape for x in op.operands[:2])
        batch = _extent(query, attention.axes[0][:2])
        rows, columns = query.dims[attention.axes[0][2]], key.dims[attention.axes[1][2]]
        depth = attention.multiply_adds // max(batch * rows * columns, 1)
        # cuDNN skips the tiles that are wholly masked.
        seen = columns - min(rows, columns) // 2 if "CAUSAL" in attention.mask else columns
        sizes = DotSizes(batch, rows, min(seen, attention.window or seen), depth)
        return Matmul(sizes, query.element_type, query.element_type)
    return None


def _dot(lhs: Shape, rhs: Shape, result: Shape, numbers: DotDimensions) -> Matmul:
    batch, depth = _extent(lhs, numbers.lhs_batch), _extent(lhs, numbers.lhs_contracting)
    rows, columns = (side.size // max(batch * depth, 1) for side in (lhs, rhs))
    sides = (lhs, numbers.lhs_contracting), (rhs, numbers.rhs_contracting)
    return Matmul(
        DotSizes(batch, rows, columns, depth),
        max(lhs.element_type, rhs.element_type, key=lambda type: type.bits),
        result.element_type,
        strided_bytes=sum(side.byte_size for side, dims in sides if not _has_minor(side, dims)),
    )


def _convolution(
    input: Shape,
    filter: Shape,
    output: Shape,
    window: Window,
    labels: ConvolutionDimensions,
    groups: int,
) -> Matmul:
    features = max(output.dims[labels.output_feature], 1)
    depth = convolution_flops(input, filter, output, window, labels) / max(2 * output.size, 1)
    columns = features // max(groups, 1)
    sizes = DotSizes(groups, output.size // features, columns, math.ceil(depth))
    return Matmul(sizes, input.element_type, output.element_type)


def _in_precision(matmul: Matmul, attributes: dict[str, object]) -> Matmul:
    if matmul.type.is_complex:
        matmul = matmul._replace(type=matmul.type.component, passes=4)
    precision = dot_precision(attributes)
    return matmul._replace(
        type=precision.type or matmul.type,
        tf32=precision.permits_tf32,
        passes=matmul.passes * precision.passes,
    )


def _extent(shape: Shape, dims: Iterable[int]) -> int:
    return math.prod(shape.dims[dim] for dim in dims)


def _has_minor(shape: Shape, dims: Sequence[int]) -> bool:
    """Whether its neighbours in memory lie along one of these dimensions."""
    order = (dim for dim in shape.layout.minor_to_major if shape.dims[dim] > 1)
    return next(order, None) in (*dims, None)
