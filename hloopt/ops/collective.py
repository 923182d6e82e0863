"""Ops that exchange data between replicas or partitions."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum
from itertools import chain

from hloopt.ir import S32, U32, Computation, Instruction, ModuleConfig, Shape, ShapeError, counted
from hloopt.ir.declaration import Attribute, Callee
from hloopt.ops.attributes import (
    BOOL,
    INT_LISTS,
    INTS,
    OPTIONAL_BOOL,
    OPTIONAL_INT,
    REPLICA_GROUPS,
    Ints,
    ReplicaGroups,
)
from hloopt.ops.base import Effectful, Operation, Unary
from hloopt.ops.factors import Factors, aligned
from hloopt.ops.rules import (
    bare,
    one_or_tuple,
    require_arrays,
    require_length,
    require_one_axis,
    require_reducer,
    require_shape,
    require_similar,
    require_tuple,
    resized,
)


class GroupMode(Enum):
    """What the numbers in a collective's groups stand for."""

    CROSS_REPLICA = "replicas"
    CROSS_PARTITION = "partitions"
    CROSS_REPLICA_AND_PARTITION = "replicas (each with all its partitions)"
    FLATTENED_ID = "devices"

    def id_count(self, config: ModuleConfig) -> int:
        """How many ids the groups share out."""
        if self is GroupMode.FLATTENED_ID:
            return config.replica_count * config.num_partitions
        return config.num_partitions if self is GroupMode.CROSS_PARTITION else config.replica_count


class ReplicaId(Operation, opcode="replica-id"):
    """The number of the replica that runs it."""

    arity = 0

    def infer_shape(self) -> Shape:
        return Shape(U32)


class PartitionId(Operation, opcode="partition-id"):
    """The number of the partition that runs it."""

    arity = 0

    def infer_shape(self) -> Shape:
        return Shape(U32)


class Collective(Operation):
    """An op in which devices exchange data."""

    channel_id = Attribute(OPTIONAL_INT, None)

    def _config(self) -> ModuleConfig:
        """The builder asks before the op is in the module, and the parser before there is one."""
        module = next((op._parent._module for op in self.operands if op._parent), None)
        return module.config if module else ModuleConfig()

    def factors(self) -> Factors:
        """In a `shard_map`, the axes that are not manual may split what it leaves in place."""
        if len(self.operands) != 1 or not self.shape.is_array or self.has_own_side_effects:
            return None
        moved = getattr(self, "dimensions", ())
        return (factor for axis, factor in enumerate(aligned(self)) if axis not in moved)

    @property
    def has_own_side_effects(self) -> bool:
        """Unless all partitions run this module, a channel pairs it with an op in another."""
        return self.channel_id is not None and self._config().num_partitions == 1

    @property
    def group_mode(self) -> GroupMode:
        """What the numbers in its groups or pairs stand for."""
        if self.channel_id is None:
            return GroupMode.CROSS_REPLICA
        match getattr(self, "use_global_device_ids", None):
            case None:
                return GroupMode.CROSS_PARTITION
            case True:
                return GroupMode.FLATTENED_ID
        return GroupMode.CROSS_REPLICA_AND_PARTITION


class GroupCollective(Collective):
    """A collective among the members of each of its `replica_groups`."""

    replica_groups = Attribute(REPLICA_GROUPS, ReplicaGroups(), always_printed=True)
    constrain_layout = Attribute(BOOL, False)

    @property
    def has_own_side_effects(self) -> bool:
        return self.constrain_layout or super().has_own_side_effects

    @property
    def group_size(self) -> int:
        """The number of devices in a group; 1 too if the module leaves their number open."""
        config, mode, groups = self._config(), self.group_mode, self.replica_groups.groups
        size = len(groups[0]) if groups else mode.id_count(config)
        return (
            size * config.num_partitions if mode is GroupMode.CROSS_REPLICA_AND_PARTITION else size
        )

    def infer_shape(self) -> Shape:
        return one_or_tuple(require_arrays(self.operands))

    def check(self) -> None:
        self._require_groups()
        super().check()

    def _require_groups(self) -> None:
        groups, mode = self.replica_groups.groups, self.group_mode
        if getattr(self, "use_global_device_ids", False) and (
            self.channel_id is None or not groups
        ):
            raise ShapeError("use_global_device_ids needs a channel_id and replica_groups")
        ids = sorted(chain.from_iterable(groups))
        if not all(groups) or ids != list(range(len(ids))):
            raise ShapeError(
                "replica_groups must name each id from 0 up once, in groups that are not empty"
            )
        if groups and (count := mode.id_count(self._config())) not in (1, len(ids)):
            raise ShapeError(
                f"replica_groups must name the module's {count} {mode.value}, not {len(ids)}"
            )
        if not isinstance(self, AllReduceLike) and len(set(map(len, groups))) > 1:
            raise ShapeError("its replica_groups must all have the same size")

    def _first_sizes(self, declared: Shape, dimensions: Ints) -> tuple[int, int]:
        """The size of the first operand along `dimensions`, and that declared for its result."""
        inputs = require_arrays(self.operands)
        axis = require_one_axis(dimensions, min(shape.rank for shape in inputs))
        first, size = (declared.elements or [declared])[0], inputs[0].dims[axis]
        return size, first.dims[axis] if axis < first.rank else size

    def _count_between(self, whole: int, part: int) -> int:
        """The size of a group or, where the module leaves that open, what the sizes imply."""
        return self.group_size if self.group_size > 1 else max(whole // max(part, 1), 1)


class AllGatherLike(GroupCollective):
    """An all-gather, or its asynchronous start."""

    dimensions = Attribute(INTS)
    use_global_device_ids = Attribute(BOOL, False)

    def _gathered(self, declared: Shape) -> Shape:
        part, whole = self._first_sizes(declared, self.dimensions)
        count = self._count_between(whole, part)
        axis, inputs = self.dimensions[0], self._operand_shapes()
        return one_or_tuple([resized(each, axis, each.dims[axis] * count) for each in inputs])


class AllGather(AllGatherLike, opcode="all-gather"):
    """The operands of a group's members, joined along a dimension, on each of them."""

    def infer_shape(self) -> Shape:
        return self._gathered(self.shape)


class AllGatherStart(Effectful, AllGatherLike, opcode="all-gather-start"):
    """The start of an all-gather that runs beside other ops."""

    def infer_shape(self) -> Shape:
        result = self._gathered((self.shape.elements or [self.shape])[-1])
        return Shape.tuple_of([one_or_tuple(self._operand_shapes()), result])


class AllGatherDone(Unary, Effectful, opcode="all-gather-done"):
    """The end of an `all-gather-start`, and its result."""

    def infer_shape(self) -> Shape:
        return require_tuple(self.operand.shape, "its operand", least=2)[1]


class AllReduceLike(GroupCollective):
    """An all-reduce, or its asynchronous start."""

    use_global_device_ids = Attribute(BOOL, False)
    to_apply = Callee()

    def check_strictly(self) -> None:
        _require_reducer_for_each(self.to_apply, self.operands)


class AllReduce(AllReduceLike, opcode="all-reduce"):
    """The operands of a group's members, combined by `to_apply`, on each of them."""

    def check(self) -> None:
        if self.channel_id is not None and self.channel_id < 1:
            raise ShapeError(f"its channel_id must be positive, not {self.channel_id}")
        super().check()


class AllReduceStart(Effectful, AllReduceLike, opcode="all-reduce-start"):
    """The start of an all-reduce that runs beside other ops."""


class AllReduceDone(Unary, Effectful, opcode="all-reduce-done"):
    """The end of an `all-reduce-start`, and its result."""

    def infer_shape(self) -> Shape:
        return self.operand.shape


class ReduceScatter(GroupCollective, opcode="reduce-scatter"):
    """An all-reduce of which each member keeps only its own part along a dimension."""

    use_global_device_ids = Attribute(BOOL, False)
    dimensions = Attribute(INTS)
    to_apply = Callee()

    def infer_shape(self) -> Shape:
        whole, part = self._first_sizes(self.shape, self.dimensions)
        count = self._count_between(whole, part)
        axis, inputs = self.dimensions[0], self._operand_shapes()
        for shape in inputs:
            _require_split(shape, axis, count)
        return one_or_tuple([resized(each, axis, each.dims[axis] // count) for each in inputs])

    def check_strictly(self) -> None:
        _require_reducer_for_each(self.to_apply, self.operands)


class AllToAll(GroupCollective, opcode="all-to-all"):
    """An exchange of parts among the members of each group. Without `dimensions` it exchanges its
    operands, one for each member of the group."""

    dimensions = Attribute(INTS, ())

    def infer_shape(self) -> Shape:
        inputs = require_arrays(self.operands)
        if self.dimensions:
            require_length("with dimensions, its operands", inputs, 1, "the array to split")
            axis = require_one_axis(self.dimensions, inputs[0].rank)
            _require_split(inputs[0], axis, max(self.group_size, 1))
            return inputs[0]
        why = "one for each member of a group"
        require_length("without dimensions, its operands", inputs, self.group_size, why)
        for shape in inputs:
            require_similar(shape, inputs[0], "each operand", "like the first")
        return Shape.tuple_of(inputs)


class RaggedAllToAll(GroupCollective, opcode="ragged-all-to-all"):
    """An all-to-all whose parts have offsets and sizes that further operands give."""

    arity = 6

    def infer_shape(self) -> Shape:
        _, output, *tables = require_arrays(self.operands)
        for table in tables:
            require_shape(table, tables[0], "each of its offsets and sizes", "like the first")
        if tables[0].rank not in (1, 2):
            raise ShapeError(
                f"its offsets and sizes must have 1 or 2 dimensions, unlike {bare(tables[0])}"
            )
        return output


class RootedCollective(Effectful, GroupCollective):
    """A collective in which one member of each group, its root, is the source or the target.

    That is the first, unless a last operand gives for each array the root's place in the group.
    """

    has_dynamic_root: Attribute[bool | None]

    @property
    def inputs(self) -> tuple[Instruction, ...]:
        return self.operands[:-1] if self.has_dynamic_root else self.operands

    def infer_shape(self) -> Shape:
        inputs = require_arrays(self.inputs)
        if self.has_dynamic_root:
            roots = Shape(S32, [len(inputs)])
            require_shape(self.operands[-1].shape, roots, "its last operand", "each array's root")
        return one_or_tuple(inputs)


class CollectiveBroadcast(RootedCollective, opcode="collective-broadcast"):
    """The operands of each group's root, on every member."""

    has_dynamic_root = Attribute(OPTIONAL_BOOL, None)

    def _require_groups(self) -> None:
        """Its groups may leave devices out; those get zeros."""


class CollectiveReduce(RootedCollective, opcode="collective-reduce"):
    """A reduction to each group's root, whose result alone is defined."""

    use_global_device_ids = Attribute(BOOL, False)
    has_dynamic_root = Attribute(OPTIONAL_BOOL, None)
    to_apply = Callee()

    def check_strictly(self) -> None:
        _require_reducer_for_each(self.to_apply, self.inputs)


class CollectivePermuteLike(Collective):
    """A collective-permute, or its asynchronous start."""

    source_target_pairs = Attribute(INT_LISTS)
    slice_sizes = Attribute(INT_LISTS, ())

    @property
    def is_in_place(self) -> bool:
        """Whether its operands are (input, output, input offsets, output offsets)."""
        return bool(self.slice_sizes)

    def check(self) -> None:
        super().check()
        count = self.group_mode.id_count(self._config())
        for pair in self.source_target_pairs:
            if len(pair) != 2 or min(pair) < 0 or 1 < count <= max(pair):
                among = f"the module's {count}" if count > 1 else "the"
                raise ShapeError(f"{list(pair)} is no pair of {among} {self.group_mode.value}")
        allowed = 1
        if self.is_in_place:
            source, target, source_offsets, target_offsets = self._operand_shapes()
            if len(source.elements) != len(target.elements):
                raise ShapeError("its input and output must hold the same number of arrays")
            allowed = _require_offsets(source, source_offsets)
            _require_offsets(target, target_offsets)
        for side, role in enumerate(("source", "target")):
            uses = Counter(pair[side] for pair in self.source_target_pairs)
            for member, times in uses.most_common(1):
                if times > allowed:
                    raise ShapeError(
                        f"{member} may be a {role} {counted(allowed, 'time')}, not {times}"
                    )

    def _sent_and_received(self) -> tuple[Shape, Shape]:
        if self.is_in_place:
            require_length(
                "with slice_sizes, its operands",
                self.operands,
                4,
                "input, output and the offsets into each",
            )
            return self.operands[0].shape, self.operands[1].shape
        data = one_or_tuple(require_arrays(self.operands))
        return data, data


class CollectivePermute(CollectivePermuteLike, opcode="collective-permute"):
    """Each source's operand, on its target. A device that is no target gets zeros."""

    def infer_shape(self) -> Shape:
        return self._sent_and_received()[1]


class CollectivePermuteStart(Effectful, CollectivePermuteLike, opcode="collective-permute-start"):
    """The start of a collective-permute that runs beside other ops."""

    def infer_shape(self) -> Shape:
        """(what it sends, what it receives, any context that it declares)."""
        return Shape.tuple_of([*self._sent_and_received(), *self.shape.elements[2:]])


class CollectivePermuteDone(Unary, Effectful, opcode="collective-permute-done"):
    """The end of a `collective-permute-start`, and its result."""

    def infer_shape(self) -> Shape:
        return require_tuple(self.operand.shape, "its operand", least=2)[1]


def _require_reducer_for_each(reducer: Computation, inputs: Iterable[Instruction]) -> None:
    for each in inputs:
        require_reducer(reducer, [each.shape])


def _require_split(shape: Shape, axis: int, count: int) -> None:
    if shape.dims[axis] % count:
        raise ShapeError(f"dimension {axis} of {bare(shape)} does not split among {count} devices")


def _require_offsets(data: Shape, offsets: Shape) -> int:
    """The length of the first array's offsets. They are one index, or a tuple of indices."""
    if data.is_tuple:
        require_length("its offsets", offsets.elements, len(data.elements), "one for each array")
        counts = list(map(_require_offsets, data.elements, offsets.elements))
        return counts[0] if counts else 1
    many = all(element.is_tuple for element in offsets.elements) and offsets.elements
    for index in many or [offsets]:
        if not index.is_tuple or len(index.elements) != data.rank:
            raise ShapeError(
                f"an offset into {bare(data)} must be a tuple of {data.rank}, not {bare(index)}"
            )
    return len(offsets.elements)
