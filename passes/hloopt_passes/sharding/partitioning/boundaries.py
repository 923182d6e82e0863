"""Where the devices that hold each tile are not the partitioner's to choose.

That is at the module's parameters and results, around a `shard_map`, and at side effects.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hloopt import ops
from hloopt.ir import Instruction, Shape, Sharding, ShardingKind, UnsupportedError
from hloopt_passes._common.terms import Term
from hloopt_passes.sharding.partitioning import causes
from hloopt_passes.sharding.partitioning.builder import DeviceBuilder, sum_of
from hloopt_passes.sharding.partitioning.grid import Grid
from hloopt_passes.sharding.partitioning.specs import Axes, Spec, among, nests, tile_count, without
from hloopt_passes.sharding.partitioning.tuples import packed, unpacked
from hloopt_passes.sharding.partitioning.values import Value

_OTHER_ORDER = "has its devices in another order than the mesh"


def leaf_shardings(op: Instruction) -> list[Sharding | None]:
    """What `op` states for each of its leaves; None where it leaves that open."""
    sharding, count = op.annotations.sharding, sum(1 for _ in op.shape.leaves())
    if sharding is None:
        return [None] * count
    found = list(sharding.leaves) if sharding.kind is ShardingKind.TUPLE else [sharding] * count
    if len(found) != count:  # some versions of XLA give an empty tuple a sharding
        found = [each for each, is_leaf in zip(found, _slots(op.shape), strict=False) if is_leaf]
    return [None if each.kind is ShardingKind.UNKNOWN else each for each in found]


def _slots(shape: Shape) -> Iterator[bool]:
    if not shape.elements:
        yield not shape.is_tuple
    for element in shape.elements:
        yield from _slots(element)


def locate(grid: Grid, op: Instruction) -> tuple[list[Spec | None], Axes]:
    """The specs that `op` states for its leaves, and the axes that it says are manual."""
    specs: list[Spec | None] = []
    manual: Axes = ()
    for sharding, (_, shape) in zip(leaf_shardings(op), op.shape.leaves(), strict=True):
        if sharding is None:
            specs.append(None)
            continue
        try:
            spec, own, _ = grid.locate(sharding, shape.rank)
        except UnsupportedError as error:
            raise UnsupportedError(f"%{op.name}: {error.message}", op.location) from None
        if shape.dynamic or not shape.is_array:
            spec = Spec.whole(shape.rank)
        spec = spec.trimmed(shape.dims)
        specs.append(spec if sharding.reduction in (None, "sum") else spec.reduced)
        manual += without(own, manual)
    return specs, manual


def exact_spec(grid: Grid, op: Instruction, shape: Shape, sharding: Sharding) -> Spec:
    """The spec with the tiles of `sharding`, where nothing else will do."""
    if not shape.is_array:
        return Spec.whole(0)
    spec, _, is_foreign = grid.locate(sharding, shape.rank)
    has_subgroups = sharding.has(ShardingKind.UNREDUCED) or sharding.has(ShardingKind.MANUAL)
    if (is_foreign and has_subgroups) or sharding.reduction not in (None, "sum"):
        raise UnsupportedError(f"%{op.name}: cannot partition it as {sharding}", op.location)
    if shape.dynamic and not spec.is_whole:
        raise UnsupportedError(f"%{op.name}: cannot shard {shape}, a dynamic array", op.location)
    return spec


def reordered(
    b: DeviceBuilder, x: Instruction, name: str, sharding: Sharding, *, is_incoming: bool
) -> Instruction:
    """Sends each tile between its device in `sharding` and its device on the grid."""
    spec, _, is_foreign = b.grid.locate(sharding, x.shape.rank)
    if not (is_foreign and x.shape.is_array):
        return x
    sides = (sharding.devices, b.grid.mesh.arranged(spec.axes))[:: 1 if is_incoming else -1]
    cause = f"the sharding of {name} {_OTHER_ORDER}"
    return b.permute(x, tuple(zip(*sides, strict=True)), cause)


def from_one_device(
    b: DeviceBuilder, op: Instruction, x: Instruction, axes: Axes, goal: Spec | None, cause: str
) -> Value:
    """The value that one device along `axes` has as `x`, while the others have zeros."""
    whole, manual = Spec.whole(x.shape.rank), without(b.grid.axes, axes)
    value = Value(b, op, x.shape, goal.reduced if goal else whole, manual)
    if not x.shape.is_array:
        return value.holding(x)
    value.reshard(x, whole._replace(unreduced=axes), value.spec, lambda step: cause)
    return value


def zeros(b: DeviceBuilder, shape: Shape) -> Instruction:
    if shape.is_token:
        return b.make(ops.AfterAll)
    zero = b.identity(sum_of(shape.element_type), shape.element_type)
    return b.make(ops.Broadcast, zero, shape=shape, dimensions=()) if shape.dims else zero


def run_once(
    b: DeviceBuilder,
    op: Instruction,
    operands: Sequence[Instruction],
    goals: Sequence[Spec | None],
    manual: Axes,
) -> list[Value]:
    """An op with side effects runs on one device, which shares its results with the others."""
    axes, sharding = without(b.grid.axes, manual), op.annotations.sharding
    owners = (
        [x.devices for x in sharding.leaves if x.kind is ShardingKind.MAXIMAL] if sharding else []
    )
    device = next(iter(owners[0])) if owners else 0
    is_owner = (
        b.tile_index(axes).compare("EQ", 0) if manual else b.partition_id.compare("EQ", device)
    )
    arguments, branches = b.tuple(operands), []
    for name in ("owner", "others"):
        inner = b.inner(f"{op.name}_{name}")
        given = inner.parameter(arguments.shape)
        if name == "owner":
            root = inner.like(op, inner.unpack(given), op.shape)
        else:
            root = packed(inner, op.shape, (zeros(inner, leaf) for _, leaf in op.shape.leaves()))
        branches.append(inner.finish(root))
    result = b.make(ops.Conditional, is_owner.op, arguments, arguments, called=branches)
    cause = f"{causes.noun(op)} has side effects, so one device runs it and shares its result"
    parts = zip(unpacked(b, result), goals, strict=True)
    return [from_one_device(b, op, x, axes, goal, cause) for x, goal in parts]


def received(b: DeviceBuilder, op: Instruction, value: Value, sharding: Sharding) -> Value:
    """A parameter of the module on the grid, given the value of its shards as they arrive."""
    x = value.forms[value.spec]
    if sharding.kind is ShardingKind.MAXIMAL and x.shape.is_array:
        (device,) = sharding.devices
        own = Term(b, x).where(b.partition_id.compare("EQ", device), Term(b, zeros(b, x.shape)))
        cause = f"{value.name} is on device {device} alone"
        return from_one_device(b, op, own.op, b.grid.axes, None, cause)
    value.manual = b.grid.locate(sharding, x.shape.rank).manual
    return value.holding(reordered(b, x, op.name, sharding, is_incoming=True))


def _across_boundary(
    grid: Grid, op: Instruction, outside: Instruction, inside: Shape, inner: Spec, manual: Axes
) -> tuple[Sharding, Spec, Spec]:
    """The whole array's sharding, and a spec for each side by which the shards are the same."""
    if (sharding := outside.annotations.sharding) is None:
        raise UnsupportedError(f"%{op.name}: %{outside.name} needs a sharding", op.location)
    stated = exact_spec(grid, op, outside.shape, sharding)
    if grid.locate(sharding, inside.rank).is_foreign:
        inner = Spec.whole(inside.rank)
    outer = Spec(stated.dims, grid.in_order(among(stated.unreduced, manual) + inner.unreduced))
    for dim, (axes, whole, part) in enumerate(
        zip(stated.dims, outside.shape.dims, inside.dims, strict=True)
    ):
        prefixes = (axes[:count] for count in range(len(axes) + 1))
        if (cuts := next((x for x in prefixes if tile_count(x) * part == whole), None)) is None:
            shapes = f"{outside.shape.text_without_layout} into {inside.text_without_layout}"
            raise UnsupportedError(f"%{op.name}: {sharding} does not cut {shapes}", op.location)
        if not nests(whole, cuts, cuts + inner.dims[dim]):
            inner = inner.with_dim(dim, ())
        outer = outer.with_dim(dim, cuts + inner.dims[dim])
    return sharding, outer, inner


def enter_manual(op: Instruction, value: Value, goal: Spec | None, manual: Axes) -> Value:
    b, inner = value.b, goal or Spec.whole(op.shape.rank)
    sharding, outer, inner = _across_boundary(b.grid, op, op.operands[0], op.shape, inner, manual)
    x = value.to(outer, causes.demand(value, outer, "the shard_map's in_specs want"))
    x = reordered(b, x, value.name, sharding, is_incoming=False)
    return Value(b, op, op.shape, inner, manual).holding(x)


def leave_manual(op: Instruction, value: Value, still_manual: Axes) -> Value:
    b, manual = value.b, value.manual or value.b.grid.axes
    sharding, outer, inner = _across_boundary(b.grid, op, op, value.shape, value.spec, manual)
    x = value.to(inner, causes.demand(value, inner, "the shard_map's out_specs want"))
    x = reordered(b, x, op.name, sharding, is_incoming=True)
    return Value(b, op, op.shape, outer, still_manual).holding(x)
