import math

from hloopt import ops
from hloopt.ir import F32, Instruction
from hloopt.ops import Builder
from hloopt.rewrite import RuleSet, current_cpu, operator_of
from hloopt_passes._common.arrays import inverse, is_identity, reshaped
from hloopt_passes._common.reducers import IDEMPOTENT, in_any_order

reduction_splitter = RuleSet(
    "reduction-splitter",
    "Reduce in two steps where one would stride through memory, or keep only one thread busy.",
)

_WIDE_ROW_BYTES = 512
_FEWEST_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE = 8, 256
_BLOCKS = 16
"""Not a count for each core, or a sum would round differently from one machine to the next."""
_ELEMENTS_AT_ONCE = 1 << 13
_ENOUGH_ROWS = 8


@reduction_splitter.rule(ops.Reduce, exact=in_any_order)
def follow_memory_order(op: ops.Reduce, b: Builder) -> Instruction | None:
    """reduce(f(transpose(x))) -> reduce(transpose(f(transpose(x)))), in the order of x"""
    if not _is_splittable(op):
        return None
    x, initial = op.operands
    order = _memory_order(x)
    if is_identity(order) or [dim for dim in order if dim not in op.dimensions] != [*op.kept_dims]:
        return None
    reduced = sorted(map(order.index, op.dimensions))
    return b.clone(op, [b.transpose(x, order), initial], dimensions=reduced)


def _is_splittable(op: ops.Reduce) -> bool:
    x = op.operands[0].shape
    is_large = x.size >= current_cpu().cached_elements and not x.is_dynamic
    return is_large and op.shape.is_array and operator_of(op.to_apply) is not None


def _memory_order(x: Instruction) -> list[int]:
    """The dimensions of `x`, major first, in the array from which a fusion would compute it."""
    order = list(range(x.shape.rank))
    while len(x.users) == 1 and (x.is_elementwise or isinstance(x, ops.Transpose)):
        if isinstance(x, ops.Transpose):
            order = [order[dim] for dim in inverse(x.dimensions)]
        arrays = [y for y in x.operands if y.shape.rank and not isinstance(y, ops.Broadcast)]
        if len(arrays) != 1:
            break
        [x] = arrays
    return order


@reduction_splitter.rule(ops.Reduce, exact=in_any_order)
def reduce_blocks_first(op: ops.Reduce, b: Builder) -> Instruction | None:
    """reduce(x, {d}) -> reduce(reduce(reshape(x), {d + 1}), {d})"""
    x, reducer = op.operands[0], op.to_apply.root
    if not (_is_splittable(op) and (block := _block(op))):
        return None
    axis, size = block
    if (initial := _partial_initial(op, b)) is None:
        return None
    dims, type = list(x.shape.dims), initial.shape.element_type
    x = b.convert(x, type)
    if missing := -dims[axis] % size:
        x = b.pad(x, initial, [(0, missing * (dim == axis)) for dim in range(len(dims))])
    dims[axis : axis + 1] = x.shape.dims[axis] // size, size
    partial_reducer = b.reducer(reducer.__class__, type)
    inner = [dim + 1 for dim in op.dimensions if dim >= axis]
    partials = b.reduce(reshaped(b, x, dims), initial, inner, partial_reducer)
    outer = [dim for dim in op.dimensions if dim <= axis]
    total = b.reduce(partials, b.convert(op.operands[1], type), outer, partial_reducer)
    return b.convert(total, op.shape.element_type)


def _partial_initial(op: ops.Reduce, b: Builder) -> Instruction | None:
    """What each block starts from, without changing the result. Sums are kept in f32 at least."""
    type = op.to_apply.root.shape.element_type
    if isinstance(op.to_apply.root, ops.Add):
        return b.constant(-0.0, F32 if type.is_float and type.bits < 32 else type)
    return b.convert(op.operands[1], type) if isinstance(op.to_apply.root, IDEMPOTENT) else None


def _block(op: ops.Reduce) -> tuple[int, int] | None:
    """The reduced dimension to cut, and the size of the pieces."""
    dims = op.operands[0].shape.dims
    minor = max(dim for dim, size in enumerate(dims) if size > 1)
    if minor in op.dimensions:
        wanted = _ELEMENTS_AT_ONCE if op.shape.size < _ENOUGH_ROWS else 0
    else:
        row = math.prod(dims[max(op.dimensions, default=0) + 1 :])
        is_wide = row * op.shape.element_type.byte_size >= _WIDE_ROW_BYTES
        wanted = _rows_at_once(op, row) if is_wide else _ELEMENTS_AT_ONCE // row
    if math.prod(dims[dim] for dim in op.dimensions) < 4 * wanted:
        return None
    for axis in sorted(op.dimensions, reverse=True) if wanted else ():
        if dims[axis] > wanted:
            sizes = (size for size in range(2 * wanted, wanted // 4, -1) if dims[axis] % size == 0)
            return axis, min(sizes, key=lambda size: abs(size - wanted), default=wanted)
        wanted = max(wanted // dims[axis], 1)
    return None


def _rows_at_once(op: ops.Reduce, row: int) -> int:
    """For a kernel that combines one wide row after another, where the sum stays short enough to
    round well. That kernel fuses with no user, so a reduce that has one takes a second step."""
    rows = op.operands[0].shape.size // row
    wanted = rows // _BLOCKS
    if not (op.is_root or all(isinstance(user, ops.Reduce) for user in op.users)):
        wanted = min(wanted, op.operands[0].shape.size // op.shape.size // 4)
    return min(max(wanted, _FEWEST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)
