from hloopt import ops
from hloopt.analysis import dot_sizes, is_small_dot
from hloopt.ir import C64, C128, F32, F64, ElementType, Instruction
from hloopt.machine import (
    TILE_ROWS,
    has_minor_columns,
    suits_a_cpu_kernel,
    suits_inner_products,
    suits_register_tiles,
)
from hloopt.ops import Builder
from hloopt.rewrite import RuleSet, current_cpu
from hloopt_passes._common.arrays import inverse
from hloopt_passes._common.dots import as_matrices, dimension_numbers, sides, with_sides

blas_dot_rewriter = RuleSet(
    "blas-dot-rewriter",
    "Give large dots the types and the order of dimensions in which they run fastest.",
)

_ROWS_THAT_REPAY_A_TRANSPOSE = 32


def blas_type(op: Instruction) -> ElementType | None:
    """The type in which the matmul routine or BLAS can compute a dot or convolution, if any."""
    types = [each.shape.element_type for each in (op, *op.operands)]
    if types[0].is_float or types[0].is_complex:
        is_wide = any(type.component is F64 for type in types)
        return (C128 if is_wide else C64) if types[0].is_complex else F64 if is_wide else F32
    return None


@blas_dot_rewriter.rule(ops.Dot)
def widen_dot(op: ops.Dot, b: Builder) -> Instruction | None:
    """dot(x, y) in bf16 -> convert(dot(convert(x), convert(y))) in f32"""
    type = blas_type(op)
    if type is None or is_small_dot(op):
        return None
    if suits_a_cpu_kernel(current_cpu(), op) and dot_sizes(op).rows <= TILE_ROWS:
        return None  # it reads each narrow element once anyway
    if all(each.shape.element_type is type for each in (op, *op.operands)):
        return None
    wide = b.clone(op, [b.convert(x, type) for x in op.operands], shape=op.shape.with_type(type))
    return b.convert(wide, op.shape.element_type)


@blas_dot_rewriter.rule(ops.Dot)
def swap_to_transpose_less(op: ops.Dot, b: Builder) -> Instruction | None:
    """dot(x, y) -> transpose(dot(y, x)), where y is the larger one and would need a transpose"""
    sizes = dot_sizes(op)
    rows, columns = sizes.rows, sizes.columns
    if is_small_dot(op) or has_minor_columns(op):
        return None
    if not suits_register_tiles(current_cpu(), sizes._replace(rows=columns, columns=rows)):
        return None
    if columns <= rows or columns < _ROWS_THAT_REPAY_A_TRANSPOSE:
        return None
    batch, split = len(op.lhs_batch_dims), len(op.lhs_batch_dims) + len(op.lhs_free_dims)
    order = [*range(batch), *range(split, op.shape.rank), *range(batch, split)]
    shape = op.shape.with_dims(op.shape.dims[dim] for dim in order)
    swapped = b.clone(op, [op.rhs, op.lhs], shape=shape, **dimension_numbers(*sides(op)[::-1]))
    return b.transpose(swapped, inverse(order))


@blas_dot_rewriter.rule(ops.Dot)
def put_columns_last(op: ops.Dot, b: Builder) -> Instruction | None:
    """dot(x, y) -> dot(x, transpose(y)), for a kernel that loads vectors of columns"""
    sizes = dot_sizes(op)
    if is_small_dot(op) or has_minor_columns(op) or sizes.rows < _ROWS_THAT_REPAY_A_TRANSPOSE:
        return None
    if blas_type(op) and not suits_register_tiles(current_cpu(), sizes):
        return None
    if sizes.columns == 1 or suits_inner_products(current_cpu(), op):
        return None
    lhs, rhs = sides(op)
    return with_sides(b, op, lhs, rhs.transposed(b, [*rhs.batch, *rhs.contracting, *rhs.free]))


@blas_dot_rewriter.rule(ops.Dot)
def put_few_columns_first(op: ops.Dot, b: Builder) -> Instruction | None:
    """dot(x, y) -> dot(x, transpose(y)), where y has too few columns to fill a vector"""
    if is_small_dot(op) or not has_minor_columns(op) or not suits_inner_products(current_cpu(), op):
        return None
    lhs, rhs = sides(op)
    return with_sides(b, op, lhs, rhs.transposed(b, [*rhs.batch, *rhs.free, *rhs.contracting]))


@blas_dot_rewriter.rule(ops.Dot)
def gather_matrix_dimensions(op: ops.Dot, b: Builder) -> Instruction | None:
    """dot(x, y) -> dot(transpose(x), y), where x is no batch of matrices as it stands"""
    if blas_type(op) is None or suits_a_cpu_kernel(current_cpu(), op):
        return None
    # The contracted dimensions may pair up in any order; that of the larger operand is kept.
    pairs = list(zip(op.lhs_contracting_dims, op.rhs_contracting_dims, strict=True))
    pairs.sort(key=lambda pair: pair[op.rhs.shape.size > op.lhs.shape.size])
    lhs, rhs = (
        as_matrices(b, side._replace(contracting=tuple(pair[number] for pair in pairs)))
        for number, side in enumerate(sides(op))
    )
    return with_sides(b, op, lhs, rhs)
