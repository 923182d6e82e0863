"""Dots and convolutions as plain loops, for the sizes and types that no routine serves."""

from collections.abc import Callable, Sequence

from hloopt import ops
from hloopt.codegen.element import Element
from hloopt.codegen.elemental.accumulation import Monoid, Term, reduce_any_order
from hloopt.codegen.elemental.emitter import Condition, Emitter, emits
from hloopt.codegen.elemental.reduction import under_window
from hloopt.codegen.index import Indices, placed
from hloopt.ir import C64, C128, F32, F64, ElementType, Instruction

Factors = Callable[[Emitter, Indices], tuple[Indices, Indices, Condition]]
"""For one term of a sum: where the two factors are, and whether the left one is not padding."""


def accumulator(op: Instruction) -> ElementType:
    types = [each.shape.element_type for each in (op, *op.operands)]
    is_wide = any(type.component is F64 for type in types)
    if any(type.is_complex for type in types):
        return C128 if is_wide else C64
    return (F64 if is_wide else F32) if any(type.is_float for type in types) else types[0]


def contraction(op: ops.Dot | ops.Convolution, index: Indices) -> tuple[Sequence[int], Factors]:
    """The dimensions of the sum that gives the element at `index`, and its factors."""
    return _dot(op, index) if isinstance(op, ops.Dot) else _convolution(op, index)


@emits(ops.Dot, ops.Convolution)
def dot_or_convolution(e: Emitter, op: ops.Dot | ops.Convolution, index: Indices) -> list[Element]:
    def total() -> list[Element]:
        return [e.convert(summed(e, op, index), accumulator(op), op.shape.element_type)]

    return e.reduce_once(op, index, total)


def summed(e: Emitter, op: ops.Dot | ops.Convolution, index: Indices) -> Element:
    """The sum at `index`, of the accumulator's type. Padding has no term in it."""
    type, (dims, factors) = accumulator(op), contraction(op, index)

    def terms(e: Emitter, inner: Indices) -> Term:
        left, right, present = factors(e, inner)
        return Term([e.read_as(type, op.lhs, left), e.read_as(type, op.rhs, right)], present)

    return reduce_any_order(e, Monoid(ops.Add, type), e.number(type, 0), dims, terms)


def _dot(op: ops.Dot, index: Indices) -> tuple[Sequence[int], Factors]:
    outer_lhs, outer_rhs = (
        op.lhs_batch_dims + op.lhs_free_dims,
        op.rhs_batch_dims + op.rhs_free_dims,
    )
    rows = index[: len(outer_lhs)]
    columns = index[: len(op.rhs_batch_dims)] + index[len(outer_lhs) :]

    def factors(e: Emitter, inner: Indices) -> tuple[Indices, Indices, Condition]:
        left = placed(op.lhs.shape.rank, (outer_lhs, rows), (op.lhs_contracting_dims, inner))
        right = placed(op.rhs.shape.rank, (outer_rhs, columns), (op.rhs_contracting_dims, inner))
        return left, right, True

    return [op.lhs.shape.dims[dim] for dim in op.lhs_contracting_dims], factors


def _convolution(op: ops.Convolution, index: Indices) -> tuple[Sequence[int], Factors]:
    labels, rank = op.dim_labels, op.shape.rank
    feature, features = index[labels.output_feature], op.shape.dims[labels.output_feature]
    depth = op.rhs.shape.dims[labels.kernel_input_feature]
    batch = index[labels.output_batch]
    if op.batch_group_count > 1:
        batch += feature // (features // op.batch_group_count) * op.shape.dims[labels.output_batch]
    first_channel = feature // (features // op.feature_group_count) * depth
    sizes = [op.lhs.shape.dims[dim] for dim in labels.input_spatial]
    position = [index[dim] for dim in labels.output_spatial]

    def factors(e: Emitter, inner: Indices) -> tuple[Indices, Indices, Condition]:
        *tap, channel = inner
        source, present = under_window(e, op.window, sizes, position, tap)
        pairs = zip(tap, op.window, strict=True)
        weight = [at * -1 + (dim.size - 1) if dim.reversed else at for at, dim in pairs]
        left = (labels.input_batch, labels.input_feature), (batch, first_channel + channel)
        right = (labels.kernel_input_feature, labels.kernel_output_feature), (channel, feature)
        return (
            placed(rank, left, (labels.input_spatial, source)),
            placed(rank, right, (labels.kernel_spatial, weight)),
            present,
        )

    return [*(dim.size for dim in op.window), depth], factors
