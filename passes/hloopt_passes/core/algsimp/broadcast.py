"""Identities of broadcast. Broadcasts merge, and sink so that work is done on less data."""

from collections.abc import Sequence

from hloopt.ops import (
    BinaryElementwise,
    BitcastConvert,
    Broadcast,
    Builder,
    Clamp,
    DynamicSlice,
    Fma,
    Instruction,
    Iota,
    Reshape,
    Reverse,
    Select,
    Slice,
    Sort,
    Transpose,
    UnaryElementwise,
)
from hloopt.rewrite import annotate, scalar_of
from hloopt_passes._common.arrays import inverse, spread
from hloopt_passes._common.axes import axes_among_added_units, is_sorted, pick
from hloopt_passes.core.algsimp import algsimp
from hloopt_passes.core.algsimp._building import derive, squeeze


def _common_broadcast(op: Instruction) -> Broadcast | None:
    """The broadcast that every operand is like, but for those of scalars."""
    widest = None
    for each in op.operands:
        if type(each) is not Broadcast:
            return None
        if widest is None or not widest.dimensions:
            widest = each
        elif each.dimensions and (
            each.dimensions != widest.dimensions or each.operand.shape is not widest.operand.shape
        ):
            return None
    return widest


@algsimp.rule(UnaryElementwise, BinaryElementwise, Select, Clamp, Fma, BitcastConvert, of=Broadcast)
def sink_broadcast(op: Instruction, b: Builder, *, sweeps: int | None = None) -> Instruction | None:
    """f(broadcast(x), broadcast(y)) -> broadcast(f(x, y)), for an elementwise f"""
    common = _common_broadcast(op)
    if common is None or common.shape.dims != op.shape.dims or not op.shape.dims:
        return None
    small = common.operand.shape
    sources = [each.operands[0] for each in op.operands]
    if small.dims or sweeps:  # XLA broadcasts a scalar even to a scalar, for a later sweep to undo
        sources = [
            x
            if x.shape.dims
            else b.make(Broadcast, x, shape=small.with_type(x.shape.element_type), dimensions=())
            for x in sources
        ]
    wide = spread(b, derive(b, op, sources, small), op.shape, common.dimensions)
    if common.annotations.sharding and not op.annotations.sharding:
        annotate(wide, sharding=common.annotations.sharding)
    return wide


def _will_sink(op: Broadcast) -> bool:
    """Sinking comes first, as it leaves the user less data than the other rules would."""
    return any(user.is_elementwise and _common_broadcast(user) for user in _live_users(op))


def _live_users(op: Instruction) -> list[Instruction]:
    return [user for user in op.users if user.users or user.is_root]


@algsimp.rule(Broadcast)
def broadcast_to_reshape(op: Broadcast, b: Builder) -> Instruction | None:
    """broadcast(x) -> reshape(x), if it only adds dimensions of size 1"""
    if op.shape.size == op.operand.shape.size and is_sorted(op.dimensions):
        return b.reshape(op.operand, op.shape.dims)
    return None


@algsimp.rule(Broadcast)
def broadcast_to_transpose(op: Broadcast, b: Builder) -> Instruction | None:
    """broadcast(x) -> transpose(x), if it adds no dimension"""
    if op.shape.rank == op.operand.shape.rank:
        return b.transpose(op.operand, inverse(op.dimensions))
    return None


@algsimp.rule(Broadcast, of=Reshape)
def broadcast_of_reshape(op: Broadcast, b: Builder) -> Instruction | None:
    """broadcast(reshape(x)) -> broadcast(x), if the reshape only adds dimensions of size 1"""
    match op.operand:
        case Reshape(x) as inner if (axes := axes_among_added_units(inner)) is not None:
            return b.broadcast(x, op.shape.dims, pick(op.dimensions, axes))
    return None


@algsimp.ahead(Broadcast, "sink_broadcast", only=True)
def _users_to_sink_below(op: Broadcast) -> list[Instruction]:
    widest = ((user, _common_broadcast(user)) for user in _live_users(op) if user.is_elementwise)
    return [user for user, common in widest if common and common.dimensions == op.dimensions]


@algsimp.ahead(
    Broadcast,
    "reshape_of_broadcast",
    "transpose_of_broadcast",
    "slice_of_broadcast",
    "dynamic_slice_of_broadcast",
    "reorder_equal_elements",
)
def _first_user_to_absorb(op: Broadcast) -> Sequence[Instruction]:
    movements = Reshape | Transpose | Slice | DynamicSlice | Reverse | Sort
    users = _live_users(op) if scalar_of(op) else []
    return [user for user in users if isinstance(user, movements) and user.shape.is_array][:1]


@algsimp.rule(Broadcast, of=Iota)
def broadcast_of_iota(op: Broadcast, b: Builder) -> Instruction | None:
    """broadcast(iota) -> iota"""
    match op.operand:
        case Iota(iota_dimension=axis) if not _will_sink(op):
            return b.iota(op.shape.dims, op.dimensions[axis], op.shape.element_type)
    return None


@algsimp.rule(Broadcast, of=Broadcast)
def merge_broadcasts(op: Broadcast, b: Builder) -> Instruction | None:
    """broadcast(broadcast(x)) -> broadcast(x)"""
    match op.operand:
        case Broadcast(x, dimensions=axes):
            return b.broadcast(x, op.shape.dims, pick(op.dimensions, axes))
    return None


@algsimp.rule(Broadcast)
def squeeze_broadcast_operand(op: Broadcast, b: Builder) -> Instruction | None:
    """broadcast(x[1,n]) -> broadcast(reshape(x)[n])"""
    dims = op.operand.shape.dims
    if 1 not in dims or _will_sink(op):
        return None
    axes = [axis for axis, size in zip(op.dimensions, dims, strict=True) if size != 1]
    return b.broadcast(squeeze(b, op.operand), op.shape.dims, axes)


@algsimp.rule(Reverse, Sort)
def reorder_equal_elements(op: Instruction, b: Builder) -> Instruction | None:
    """reverse(broadcast(s)), sort(broadcast(s)) -> broadcast(s), for a scalar s"""
    return op.operands[0] if len(op.operands) == 1 and scalar_of(op.operands[0]) else None
