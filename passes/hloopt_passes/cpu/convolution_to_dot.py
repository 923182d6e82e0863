import math

import numpy as np

from hloopt import ops
from hloopt.analysis import dot_sizes
from hloopt.ir import PRED, S32, Instruction
from hloopt.machine import suits_a_cpu_kernel, suits_direct_convolution
from hloopt.ops import Builder, ConvolutionDimensions, WindowDimension
from hloopt.rewrite import RuleSet, current_cpu, decline, is_static, set_frontend_attribute
from hloopt_passes._common.arrays import inverse, permuted, reshaped
from hloopt_passes.cpu.blas_dot_rewriter import blas_type

convolution_to_dot = RuleSet(
    "convolution-to-dot",
    """Turn large convolutions into a gather of their patches and a dot.

    One whose weights fit in the cache is only brought into the form that its kernel runs best.
    """,
)

_FEWEST_MULTIPLIES = 1 << 14
_FEWEST_FEATURES = 4
_MAX_PATCH_BYTES = 1 << 31
_RARELY_RUNS = "hloopt_rarely_runs"
"""The back end writes short code rather than fast code for an op with this attribute."""


@convolution_to_dot.rule(ops.Convolution)
def write_out_padding(
    op: ops.Convolution, b: Builder, *, max_patch_bytes: int = _MAX_PATCH_BYTES
) -> Instruction | None:
    """convolution(x, w) -> convolution(pad(x), w), if w is finite

    Zeros that are written out get multiplied, which would make NaN of an infinite weight. So a
    conditional keeps the original for weights that turn out not to be finite.
    """
    if not _has_gaps(op) or not _is_large(op) or op.annotations.frontend_attribute(_RARELY_RUNS):
        return None
    is_dilated = any(each.base_dilation > 1 for each in op.window)
    if not (is_dilated or _suits_sliding(op) or _suits_patches(op, max_patch_bytes)):
        return None
    if _is_known_finite(op.rhs):
        return _on_padded_input(op, b, op.lhs, op.rhs)
    operands = b.tuple(op.operands)
    fast, careful = b.nested("finite_weights"), b.nested("any_weights")
    fast.finish(_on_padded_input(op, fast, *fast.unpack(fast.parameter(operands.shape))))
    original = careful.finish(
        careful.clone(op, careful.unpack(careful.parameter(operands.shape)))
    ).root
    set_frontend_attribute(original, _RARELY_RUNS, "true")
    branches = fast.computation, careful.computation
    return b.make(ops.Conditional, _all_finite(b, op.rhs), operands, operands, called=branches)


def _has_gaps(op: ops.Convolution) -> bool:
    return any(max(x.padding_low, x.padding_high, x.base_dilation - 1) > 0 for x in op.window)


def _is_known_finite(weights: Instruction) -> bool:
    if not weights.shape.element_type.component.is_float:
        return True
    if not isinstance(weights, ops.Constant) or weights.literal.is_elided:
        return False
    return bool(np.isfinite(weights.literal.array).all())


def _all_finite(b: Builder, x: Instruction) -> Instruction:
    is_finite = b.make(ops.IsFinite, b.make(ops.Abs, x) if x.shape.element_type.is_complex else x)
    return b.reduce(is_finite, b.constant(True), range(x.shape.rank), b.reducer(ops.And, PRED))


def _on_padded_input(
    op: ops.Convolution, b: Builder, x: Instruction, w: Instruction
) -> Instruction:
    return b.clone(op, [_padded(op, b, x), w], window=map(_unpadded, op.window))


@convolution_to_dot.rule(ops.Convolution)
def slide_over_padded_input(op: ops.Convolution, b: Builder) -> Instruction | None:
    """convolution(x, w) -> transpose(convolution(transpose(x), w)), with features last"""
    labels, spatial = op.dim_labels, tuple(range(len(op.window)))
    if (
        _has_gaps(op)
        or not _is_large(op)
        or suits_a_cpu_kernel(current_cpu(), op)
        or not _suits_sliding(op)
    ):
        return None
    x, w = (b.convert(each, blas_type(op) or each.shape.element_type) for each in op.operands)
    x = permuted(
        b, _padded(op, b, x), [labels.input_batch, *labels.input_spatial, labels.input_feature]
    )
    order = [labels.output_batch, *labels.output_spatial, labels.output_feature]
    inner, last = tuple(dim + 1 for dim in spatial), len(spatial) + 1
    result = b.clone(
        op,
        [x, _weights(op, b, w)],
        shape=op.shape.with_dims(op.shape.dims[dim] for dim in order),
        window=[_unpadded(each)._replace(reversed=False) for each in op.window],
        dim_labels=ConvolutionDimensions(0, last, inner, last - 1, last, spatial, 0, last, inner),
    )
    return permuted(b, result, inverse(order))


@convolution_to_dot.rule(ops.Convolution)
def multiply_patches(
    op: ops.Convolution, b: Builder, *, max_patch_bytes: int = _MAX_PATCH_BYTES
) -> Instruction | None:
    """convolution(x, w) -> dot(gather(x), w)"""
    if _has_gaps(op) or not _is_large(op) or _suits_sliding(op):
        return None
    if not _suits_patches(op, max_patch_bytes) or (type := blas_type(op)) is None:
        return None
    labels, groups = op.dim_labels, op.feature_group_count
    spatial = len(op.window)
    is_batch_minor = labels.input_batch > labels.input_feature and groups == 1
    patches = _patches(op, b, b.convert(op.lhs, type), is_batch_minor)
    kernel = _weights(op, b, b.convert(op.rhs, type))
    summed = range(spatial + 1)
    if is_batch_minor:
        dot = b.dot(patches, kernel, (summed, summed))
        order = *labels.output_spatial, labels.output_batch, labels.output_feature
    else:
        dot = _grouped_dot(b, patches, kernel, groups, spatial)
        order = labels.output_batch, *labels.output_spatial, labels.output_feature
    return b.convert(permuted(b, dot, inverse(order)), op.shape.element_type)


def _is_large(op: ops.Convolution) -> bool:
    return is_static(op) and math.prod(dot_sizes(op)) >= _FEWEST_MULTIPLIES


def _suits_sliding(op: ops.Convolution) -> bool:
    return suits_direct_convolution(current_cpu(), op) and not _has_many_weights(op)


def _suits_patches(op: ops.Convolution, max_patch_bytes: int) -> bool:
    groups, positions, features, depth = dot_sizes(op)
    if (type := blas_type(op)) is None or not op.lhs.shape.size:
        return False
    if op.batch_group_count > 1 or features < _FEWEST_FEATURES:
        decline(op, "it has too few features in each group for a dot")
        return False
    if groups * positions * depth * type.byte_size > max_patch_bytes:
        decline(op, "its patches would take too much memory")
        return False
    return True


def _has_many_weights(op: ops.Convolution) -> bool:
    """As has the gradient of the weights, whose window is a whole image."""
    return op.rhs.shape.size > op.shape.size


def _unpadded(window: WindowDimension) -> WindowDimension:
    return window._replace(padding_low=0, padding_high=0, base_dilation=1)


def _weights(op: ops.Convolution, b: Builder, kernel: Instruction) -> Instruction:
    """[taps..., input features, output features]"""
    labels = op.dim_labels
    if mirrored := [d for d, x in zip(labels.kernel_spatial, op.window, strict=True) if x.reversed]:
        kernel = b.reverse(kernel, mirrored)
    order = *labels.kernel_spatial, labels.kernel_input_feature, labels.kernel_output_feature
    return permuted(b, kernel, order)


def _padded(op: ops.Convolution, b: Builder, x: Instruction) -> Instruction:
    padding = [(0, 0, 0)] * x.shape.rank
    for dim, window in zip(op.dim_labels.input_spatial, op.window, strict=True):
        padding[dim] = window.padding_low, window.padding_high, window.base_dilation - 1
    if any(map(any, padding)):
        x = b.pad(x, b.constant(0, x.shape.element_type), padding)
    return x


def _patches(op: ops.Convolution, b: Builder, x: Instruction, is_batch_minor: bool) -> Instruction:
    """[batch, positions..., taps..., features] or [taps..., features, positions..., batch],
    whichever copies runs of consecutive elements."""
    labels, spatial = op.dim_labels, len(op.window)
    x = _padded(op, b, x)
    plain = [labels.input_batch, labels.input_feature]
    x = permuted(b, x, [plain[is_batch_minor], *labels.input_spatial, plain[not is_batch_minor]])
    positions = [op.shape.dims[dim] for dim in labels.output_spatial]
    taps = [window.size for window in op.window]
    first, last = x.shape.dims[0], x.shape.dims[-1]
    if math.prod(taps) == 1:
        steps = zip(positions, op.window, strict=True)
        ranges = [(0, (count - 1) * window.stride + 1, window.stride) for count, window in steps]
        x = b.slice(x, [(0, first), *ranges, (0, last)])
        dims = [*taps, first, *positions] if is_batch_minor else [first, *positions, *taps]
        return b.reshape(x, [*dims, last])
    grid = [*taps, *positions, 1] if is_batch_minor else [*positions, *taps, 1]
    starts = []
    for axis, window in enumerate(op.window):
        tap, position = (axis, axis + spatial) if is_batch_minor else (axis + spatial, axis)
        starts.append(
            b.add(
                _steps(b, grid, position, window.stride),
                _steps(b, grid, tap, window.window_dilation),
            )
        )
    return b.make(
        ops.Gather,
        x,
        b.concatenate(starts, 2 * spatial),
        offset_dims=(spatial if is_batch_minor else 0, 2 * spatial + 1),
        collapsed_slice_dims=range(1, spatial + 1),
        start_index_map=range(1, spatial + 1),
        index_vector_dim=2 * spatial,
        slice_sizes=(first, *[1] * spatial, last),
    )


def _steps(b: Builder, dims: list[int], axis: int, step: int) -> Instruction:
    iota = b.iota(dims, axis, S32)
    return iota if step == 1 else b.multiply(iota, b.full(iota.shape, step))


def _grouped_dot(
    b: Builder, patches: Instruction, kernel: Instruction, groups: int, spatial: int
) -> Instruction:
    """[batch, positions..., features]"""
    taps = list(range(spatial + 1, 2 * spatial + 1))
    if groups == 1:
        return b.dot(patches, kernel, ([*taps, 2 * spatial + 1], range(spatial + 1)))
    *outer, channels = patches.shape.dims
    *weights, features = kernel.shape.dims
    dot = b.dot(
        b.reshape(patches, [*outer, groups, channels // groups]),
        b.reshape(kernel, [*weights, groups, features // groups]),
        ([*taps, 2 * spatial + 2], range(spatial + 1)),
        ([2 * spatial + 1], [spatial + 1]),
    )
    dot = b.transpose(dot, [*range(1, spatial + 2), 0, spatial + 2])
    return reshaped(b, dot, [*outer[: spatial + 1], features])
