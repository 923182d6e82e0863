"""The thunks of the instructions that involve other devices."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from hloopt import ops
from hloopt.analysis import BufferAssignment, DeviceGrid, device_groups, device_pairs
from hloopt.backends.exchanges import exchange_of
from hloopt.backends.reducers import Reducers
from hloopt.codegen.elemental import unsupported
from hloopt.ir import HloError, Instruction, Shape, ShapeIndex
from hloopt.ops.collective import AllGatherLike, CollectivePermuteLike
from hloopt.runtime import collectives
from hloopt.runtime.collectives import Peers
from hloopt.runtime.program import place_of
from hloopt.runtime.thunks import Place, Thunk, View

_SECOND_HALVES = (
    *(ops.AllGatherDone, ops.AllReduceDone, ops.CollectivePermuteDone),
    *(ops.AsyncStep, ops.SendDone),
)
_TUPLE_STARTS = ops.AllGatherStart, ops.CollectivePermuteStart, ops.AsyncStart
_KINDS = ops.Collective, ops.PointToPoint, ops.ReplicaId, ops.PartitionId, *_SECOND_HALVES


class _Buffers(NamedTuple):
    """The first fields of a thunk that exchanges data."""

    op: Instruction
    places: Sequence[Place]
    first_slot: int
    topic: Hashable
    operands: Sequence[View]
    results: Sequence[View]
    contexts: Sequence[View]


def involves_devices(op: Instruction) -> bool:
    return isinstance(op.body.root if isinstance(op, ops.AsyncStart) else op, _KINDS)


class CollectivePlanner:
    """The start of an asynchronous pair does all the work, but for a recv."""

    def __init__(self, assignment: BufferAssignment, grid: DeviceGrid) -> None:
        self._assignment, self._grid = assignment, grid
        self._groups: dict[Hashable, Peers] = {}
        self.reducers = Reducers()

    def thunk(self, op: Instruction) -> Thunk | None:
        """For an op that `involves_devices`; None if it has nothing to do."""
        inner = op.body.root if isinstance(op, ops.AsyncStart) else op
        match inner:
            case ops.ReplicaId() | ops.PartitionId() if inner is op:
                places = [place_of(self._assignment, op)]
                return collectives.IdThunk(op, places, 0, self._grid.partitions)
            case ops.PointToPoint(is_host_transfer=True):
                raise unsupported(op, "it exchanges data with a host program")
            case ops.GroupCollective():
                return self._group_thunk(op, inner)
            case CollectivePermuteLike():
                return self._permute_thunk(op, inner)
            case _ if inner is not op:
                raise unsupported(op, f"{inner.opcode} cannot run asynchronously")
            case ops.Send():
                sent, contexts = self._views(op.operands[0]), self._views(op, (1,))
                buffers = _buffers(op, _transfer_topic(op), sent, (), contexts)
                return collectives.SendThunk(*buffers, self._peers(inner)[1])
            case ops.Recv():
                buffers = _buffers(op, None, (), self._views(op, (0,)), self._views(op, (1,)))
                return collectives.RecvThunk(*buffers, self._peers(inner)[0])
            case ops.RecvDone():
                context, received = self._views(op.operands[0], (1,)), self._views(op, (0,))
                buffers = _buffers(op, _transfer_topic(op), context, received, ())
                return collectives.RecvDoneThunk(*buffers)
        return None

    def _views(self, op: Instruction, index: ShapeIndex = ()) -> list[View]:
        return [
            View.of(place_of(self._assignment, op, index + leaf), shape)
            for leaf, shape in op.shape.at(index).leaves()
            if shape.is_array
        ]

    def _collective_buffers(self, op: Instruction, inner: ops.Collective) -> _Buffers:
        """`op` is the collective `inner`, or the async-start around it."""
        operands = inner.operands
        if inner is not op:
            arguments = dict(zip(inner.parent.parameters, op.operands, strict=False))
            if not arguments.keys() >= set(operands):
                raise unsupported(op, "its computation must be one collective on its operands")
            operands = tuple(arguments[each] for each in operands)
        is_start = isinstance(op, _TUPLE_STARTS)
        spare = range(2, len(op.shape.elements) if is_start else 0)
        topic = (
            inner.opcode.removesuffix("-start"),
            tuple(each.shape.plain for each in operands),
            getattr(inner, "dimensions", ()),
            tuple(self.reducers.fingerprints[each] for each in inner.called),
        )
        return _buffers(
            op,
            topic,
            [view for each in operands for view in self._views(each)],
            self._views(op, (1,) if is_start else ()),
            [view for at in spare for view in self._views(op, (at,))],
        )

    def _group_thunk(self, op: Instruction, inner: ops.GroupCollective) -> Thunk:
        buffers, key = self._collective_buffers(op, inner), (inner.group_mode, inner.replica_groups)
        if key not in self._groups:
            self._groups[key] = {x: own for own in device_groups(inner, self._grid) for x in own}
        groups = self._groups[key]
        _require_group_size(inner, buffers, len(next(iter(groups.values()), ())))
        inputs = inner.inputs if isinstance(inner, ops.RootedCollective) else inner.operands
        combines = [self.reducers.of(each, x.shape) for each in inner.called for x in inputs]
        name, exchange = inner.opcode.removesuffix("-start"), exchange_of(inner, combines)
        may_sit_out = isinstance(inner, ops.CollectiveBroadcast)
        return collectives.GroupThunk(*buffers, name, groups, exchange, may_sit_out)

    def _permute_thunk(self, op: Instruction, inner: CollectivePermuteLike) -> Thunk:
        buffers, sizes = self._collective_buffers(op, inner), None
        if inner.is_in_place:
            sizes = inner.slice_sizes[0]
            if len(inner.slice_sizes) > 1 or len(buffers.operands) != 2 + 2 * len(sizes):
                raise unsupported(op, "in place, it can move only one slice of one array")
        return collectives.PermuteThunk(*buffers, *self._peers(inner), sizes)

    def _peers(self, op: CollectivePermuteLike | ops.Send | ops.Recv) -> tuple[Peers, Peers]:
        """Whom each device receives from, and whom it sends to."""
        sources, targets = defaultdict(list), defaultdict(list)
        for source, target in device_pairs(op, self._grid):
            sources[target].append(source)
            targets[source].append(target)
        return sources, targets


def _buffers(op: Instruction, topic: Hashable, *views: Sequence[View]) -> _Buffers:
    return _Buffers(op, [view.place for own in views for view in own], 0, topic, *views)


def _transfer_topic(op: Instruction) -> Shape:
    """Transfers between two devices pair up in order, whatever their channels."""
    return op.shape.elements[0].plain


def _require_group_size(op: ops.GroupCollective, buffers: _Buffers, size: int) -> None:
    """The verifier cannot, where the header leaves the number of devices open."""
    operand, result, fits = buffers.operands[0].dims, buffers.results[0].dims, True
    match op:
        case AllGatherLike(dimensions=(axis,)):
            fits = result[axis] == operand[axis] * size
        case ops.ReduceScatter(dimensions=(axis,)):
            fits = operand[axis] == result[axis] * size
        case ops.AllToAll(dimensions=(axis,)):
            fits = operand[axis] % size == 0
        case ops.AllToAll():
            fits = len(op.operands) == size
        case ops.RaggedAllToAll():
            fits = op.operands[2].shape.size % size == 0
    if not fits:
        message = f"the shapes of {op.opcode} %{op.name} do not fit a group of {size}"
        raise HloError(f"{message}; set replica_count or num_partitions in the header", op.location)
