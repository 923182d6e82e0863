"""Which dots and convolutions a CPU runs better as fused kernels than by its matmul routine."""

from collections.abc import Container

from hloopt import ops
from hloopt.analysis.dots import DotLike, DotSizes, dot_sizes, is_small_dot
from hloopt.ir import F32, Instruction
from hloopt.machine.cpu import Cpu

TILE_ROWS = 6
"""A kernel reads the right operand once for this many rows. With two vectors a row, they fill all
but a few of 16 registers."""
_BRIEF_MULTIPLIES = 1 << 22


def suits_register_tiles(cpu: Cpu, sizes: DotSizes) -> bool:
    """Whether a kernel keeps up with the routine, given a right operand whose columns are minor.

    It does not pack its operands, so they must be near at hand or soon done with.
    """
    panel = sizes.depth * sizes.columns
    is_near = panel * F32.byte_size <= cpu.first_cache_bytes
    is_brief = sizes.batch * sizes.rows * panel <= _BRIEF_MULTIPLIES
    return (is_near or is_brief) and _fills_vectors(cpu, sizes.columns)


def _fills_vectors(cpu: Cpu, columns: int) -> bool:
    return columns >= cpu.lanes * (2 if columns % cpu.lanes == 0 else 8)


def suits_direct_convolution(cpu: Cpu, op: ops.Convolution) -> bool:
    """Whether a kernel can run it from the cache, given features that are minor and no padding."""
    features = op.shape.dims[op.dim_labels.output_feature]
    is_plain = op.feature_group_count == op.batch_group_count == 1
    return is_plain and _fills_vectors(cpu, features) and op.rhs.shape.size <= cpu.cached_elements


def has_minor_columns(op: ops.Dot) -> bool:
    """Whether neighbouring columns of the result come from neighbours in memory."""
    return _is_minor(op.rhs, op.rhs_free_dims)


def suits_inner_products(cpu: Cpu, op: ops.Dot) -> bool:
    """Whether it has so few columns that vectors should run along the sum instead."""
    sizes = dot_sizes(op)
    is_narrow = sizes.columns <= cpu.lanes // 2 and sizes.depth >= 4 * cpu.lanes
    return is_narrow and _is_minor(op.lhs, op.lhs_contracting_dims)


def _is_minor(x: Instruction, dims: Container[int]) -> bool:
    significant = [dim for dim, size in enumerate(x.shape.dims) if size != 1]
    return bool(significant) and significant[-1] in dims


def suits_a_cpu_kernel(cpu: Cpu, op: DotLike) -> bool:
    """Where it is as fast as the routine a kernel is better, since it fuses with its users."""
    if isinstance(op, ops.Convolution):
        labels, last = op.dim_labels, op.shape.rank - 1
        is_padded = any(x.padding_low or x.padding_high or x.base_dilation > 1 for x in op.window)
        is_minor = labels.output_feature == labels.kernel_output_feature == last
        return suits_direct_convolution(cpu, op) and is_minor and not is_padded
    if is_small_dot(op):
        return True
    if suits_inner_products(cpu, op):
        return _is_minor(op.rhs, op.rhs_contracting_dims)
    return has_minor_columns(op) and suits_register_tiles(cpu, dot_sizes(op))
