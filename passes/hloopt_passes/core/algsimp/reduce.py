"""Identities of reduce."""

import functools
import math

from hloopt.ops import (
    Add,
    Broadcast,
    Builder,
    Compare,
    Concatenate,
    Instruction,
    Iota,
    Map,
    Maximum,
    Minimum,
    Negate,
    Parameter,
    Reduce,
    ReduceWindow,
    Reshape,
    Transpose,
    Tuple,
)
from hloopt.rewrite import on_integers, operator_of, splat
from hloopt_passes._common.arrays import (
    layout_is_free,
    relabelled,
    renumbered,
    shape_without,
    spread,
)
from hloopt_passes._common.axes import kept_axes, pick
from hloopt_passes._common.caveats import PARTIAL_SUMS, ZERO_SIGN, has_wide_range
from hloopt_passes._common.reducers import IDEMPOTENT, in_any_order, is_neutral
from hloopt_passes._common.values import constant_scalar_of, counts_to, same_value
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive
from hloopt_passes.core.algsimp._initial import may_repeat_initial, with_initial


def _reduce_like(b: Builder, op: Reduce, x: Instruction, axes: list[int]) -> Instruction:
    return derive(b, op, (x, op.operands[1]), shape_without(x.shape, axes), dimensions=axes)


@algsimp.rule(Reduce, ReduceWindow)
def reduce_nothing(op: Reduce | ReduceWindow, b: Builder) -> Instruction | None:
    """reduce({}, v) -> broadcast(v)"""
    shapes = op.shape.elements or (op.shape,)
    if op.operands[0].shape.size and shapes[0].size:
        return None
    results = [spread(b, *pair) for pair in zip(op.initial_values, shapes, strict=True)]
    return b.tuple(results) if op.shape.is_tuple else results[0]


@algsimp.rule(Reduce, ReduceWindow)
def unwrap_single_result(op: Reduce | ReduceWindow, b: Builder) -> Instruction | None:
    """reduce(x, v, tuple(f)) -> tuple(reduce(x, v, f))"""
    if len(op.shape.elements) != 1 or type(op.to_apply.root) is not Tuple:
        return None
    inner = b.nested(op.to_apply.name)
    arguments = [inner.parameter(each.shape, each.name) for each in op.to_apply.parameters]
    wrapped = inner.inline(op.to_apply, arguments)
    reducer = inner.finish(wrapped.operands[0])
    reducer.remove(wrapped)
    shape = op.shape.elements[0]
    return b.tuple([b.make(type(op), *op.operands, shape=shape, called=[reducer], **op.attributes)])


@algsimp.rule(Reduce)
def reduce_to_reshape(op: Reduce, b: Builder) -> Instruction | None:
    """reduce(x, v) -> reshape(x), along dimensions of size 1"""
    shapes = op.shape.elements or (op.shape,)
    if shapes[0].size != op.operands[0].shape.size:
        return None
    if not op.shape.is_tuple:
        return with_initial(b, op, b.reshape(op.operands[0], op.shape.dims))
    if may_repeat_initial(op):
        return b.tuple([b.reshape(x, shapes[0].dims) for x in op.inputs])
    return None


@algsimp.rule(Reduce, of=Negate, caveat=ZERO_SIGN)
def negate_after_sum(op: Reduce, b: Builder) -> Instruction | None:
    """sum(-x) -> -sum(x), for floats"""
    match op.operands:
        case Negate(x), initial if op.shape.element_type.is_float and splat(initial) == 0:
            if operator_of(op.to_apply) is Add:
                return b.negate(derive(b, op, (x, initial)))
    return None


@algsimp.rule(Reduce, of=Transpose, exact=in_any_order, own_layout=layout_is_free)
def reduce_before_transpose(
    op: Reduce, b: Builder, *, reduce_first: bool = False
) -> Instruction | None:
    """reduce(transpose(x)) -> transpose(reduce(x))"""
    inner = op.operands[0]
    if type(inner) is not Transpose or op.shape.is_tuple:
        return None
    is_needed = any(type(user) is not Reduce for user in inner.users)
    if op.shape.rank > 1 and is_needed and not reduce_first:
        return None
    axes = pick(inner.dimensions, op.dimensions)
    total = _reduce_like(b, op, inner.operand, axes)
    return relabelled(b, total, renumbered(inner.dimensions, axes))


@algsimp.rule(Reduce, of=Reduce, exact=in_any_order, caveat=PARTIAL_SUMS, unless=has_wide_range)
def merge_reduces(op: Reduce, b: Builder, *, layout_sensitive: bool = False) -> Instruction | None:
    """reduce(reduce(x, v), v) -> reduce(x, v), until layouts are final: back ends split sums"""
    inner, initial = op.operands[:2]
    if type(inner) is not Reduce or op.shape.is_tuple or layout_sensitive:
        return None
    operator, other = operator_of(op.to_apply), inner.operands[1]
    if inner.to_apply is not op.to_apply and not (
        operator and operator is operator_of(inner.to_apply)
    ):
        return None
    if not same_value(initial, other):
        return None
    axes = sorted((*inner.dimensions, *pick(inner.kept_dims, op.dimensions)))
    return _reduce_like(b, op, inner.operands[0], axes) if may_repeat_initial(op) else None


@algsimp.rule(Reduce, of=Reshape, exact=in_any_order)
def reduce_through_reshape(op: Reduce, b: Builder) -> Instruction | None:
    """reduce(reshape(x)) -> reduce(x), if the reshape only changes dimensions that are reduced"""
    inner = op.operands[0]
    if type(inner) is not Reshape or op.shape.is_tuple:
        return None
    x = inner.operand
    sources = kept_axes(inner.shape.dims, x.shape.dims)
    if any(axis not in sources for axis in op.kept_dims):
        return None
    staying = {sources[axis] for axis in op.kept_dims}
    return _reduce_like(b, op, x, [axis for axis in range(x.shape.rank) if axis not in staying])


@algsimp.rule(Reduce, of=Reshape, exact=in_any_order)
def reduce_before_reshape(
    op: Reduce, b: Builder, *, reduce_first: bool = False
) -> Instruction | None:
    """reduce(reshape(x)) -> reshape(reduce(x)), if the reshape changes none that is reduced"""
    inner = op.operands[0]
    if (
        type(inner) is not Reshape
        or op.shape.is_tuple
        or (len(inner.users) > 1 and not reduce_first)
    ):
        return None
    sources = kept_axes(inner.shape.dims, inner.operand.shape.dims)
    if any(axis not in sources for axis in op.dimensions):
        return None
    axes = [sources[axis] for axis in op.dimensions]
    return b.reshape(_reduce_like(b, op, inner.operand, axes), op.shape.dims)


@algsimp.rule(
    Reduce, of=Concatenate, exact=in_any_order, caveat=PARTIAL_SUMS, unless=has_wide_range
)
def reduce_each_part(op: Reduce, b: Builder, *, unequal_parts: bool = True) -> Instruction | None:
    """reduce(concatenate(x, y), f) -> f(reduce(x, f), reduce(y, f))"""
    whole, initial = op.operands[:2]
    if type(whole) is not Concatenate or op.shape.is_tuple:
        return None
    if not unequal_parts and op.shape.dims and len({x.shape.dims for x in whole.operands}) > 1:
        return None
    if whole.dimension not in op.dimensions or not may_repeat_initial(op):
        return None
    totals = [derive(b, op, (part, initial)) for part in whole.operands]
    axes = range(op.shape.rank)
    return functools.reduce(
        lambda x, y: b.make(Map, x, y, called=op.called, dimensions=axes), totals
    )


def _formula(op: Instruction, depth: int = 5) -> str:
    """A small scalar computation as text, with the operands of `and` and `or` sorted."""
    if type(op) is Parameter:
        return f"p{op.number}"
    parts = [_formula(each, depth - 1) for each in op.operands[:3]] if depth else ["..."]
    name = op.direction + op.comparison_type if type(op) is Compare else op.opcode
    return f"{name}({','.join(sorted(parts) if op.is_commutative else parts)})"


def _arg_extreme(op: Instruction) -> type[Instruction] | None:
    """Maximum or Minimum, if `op` is an argmax or argmin as JAX writes one."""
    if type(op) is not Reduce or len(op.operands) != 4 or type(op.operands[1]) is not Iota:
        return None
    formula = _formula(op.to_apply.root)
    for kind, direction in ((Maximum, "GT"), (Minimum, "LT")):
        wins = f"or({direction}(p0,p2),NE(p0,p0))"
        is_first = f"or(and(EQ(p0,p2),LT(p1,p3)),{wins})"
        if formula == f"tuple(select({wins},p0,p2),select({is_first},p1,p3))":
            return kind if is_neutral(op.operands[2], kind) and splat(op.operands[3]) == 0 else None
    return None


@algsimp.rule(Reduce, of=Iota)
def argmax_of_constant(op: Reduce, b: Builder) -> Instruction | None:
    """argmax(broadcast(c)) -> (c, 0), and likewise argmin"""
    c, indices = constant_scalar_of(op.operands[0]), op.operands[1]
    if not c or type(indices) is not Iota or indices.iota_dimension not in op.dimensions:
        return None
    count, value = indices.shape.dims[indices.iota_dimension], splat(c)
    if value is None or value != value or not counts_to(indices.shape.element_type, count - 1):
        return None
    if not count or not _arg_extreme(op):
        return None
    values, places = op.shape.elements
    return b.tuple([spread(b, c, values), b.full(places, 0)])


@algsimp.rule(Reduce, exact=on_integers, caveat=ZERO_SIGN)
def reuse_argmax(op: Reduce, b: Builder) -> Instruction | None:
    """max(x) -> argmax(x)[0], if that is computed anyway; likewise min"""
    x, operator = op.operands[0], operator_of(op.to_apply)
    if operator not in (Maximum, Minimum) or not is_neutral(op.operands[1], operator):
        return None
    for other in x.users:
        is_twin = type(other) is Reduce and other.dimensions == op.dimensions
        if is_twin and other.operands[0] is x and _arg_extreme(other) is operator:
            return None if other.has_control_edges else b.get_tuple_element(other, 0)
    return None


@algsimp.rule(Reduce, of=Broadcast)
def extreme_of_equal_elements(op: Reduce, b: Builder) -> Instruction | None:
    """reduce(broadcast(s), v, f) -> f(s, v), where f is max, min, and or or"""
    match op.operands:
        case Broadcast(s, dimensions=(), shape=shape), initial if op.shape.is_scalar and shape.size:
            if (operator := operator_of(op.to_apply)) in IDEMPOTENT:
                return b.make(operator, s, initial)
    return None


@algsimp.rule(Reduce, of=Broadcast, exact=in_any_order)
def reduce_before_broadcast(op: Reduce, b: Builder) -> Instruction | None:
    """reduce(broadcast(x)) -> broadcast(reduce(x)), if it reduces only dimensions of x"""
    match op.operands:
        case Broadcast(x, dimensions=axes), _ if op.dimensions and set(op.dimensions) <= set(axes):
            if op.shape.is_array:
                small = _reduce_like(b, op, x, [axes.index(axis) for axis in op.dimensions])
                return b.broadcast(small, op.shape.dims, renumbered(axes, op.dimensions))
    return None


@algsimp.rule(Reduce, of=Broadcast, exact=on_integers)
def sum_of_copies(op: Reduce, b: Builder) -> Instruction | None:
    """sum(broadcast(x), v) -> broadcast(v + x * n), if it sums only the n copies"""
    inner, initial = op.operands[:2]
    if type(inner) is not Broadcast or operator_of(op.to_apply) is not Add:
        return None
    x, count = inner.operand, math.prod(pick(inner.shape.dims, op.dimensions))
    kind = x.shape.element_type
    if not set(op.dimensions).isdisjoint(inner.dimensions):
        return None
    if kind.is_float and kind.exponent_bits < 8 and not counts_to(kind, count):
        return None  # the count might overflow, though the sum need not
    total = b.add(spread(b, initial, x.shape), b.multiply(x, b.full(x.shape, count)))
    return b.broadcast(total, op.shape.dims, renumbered(inner.dimensions, op.dimensions))
