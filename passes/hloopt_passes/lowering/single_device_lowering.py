from hloopt import ops
from hloopt.analysis import DeviceGrid, device_grid, partitioning_of, placement
from hloopt.evaluate import ANNOTATION_TARGETS, joined_axis
from hloopt.ir import Instruction, MemorySpace, Module, Shape, ShapeIndex
from hloopt.ops import AsyncStep, Builder, Collective
from hloopt.rewrite import bypass, decline, instructions_under, module_pass

_GROUPED = ops.AllReduce, ops.AllGather, ops.ReduceScatter, ops.AllToAll, ops.RootedCollective
_DONE = ops.AllReduceDone, ops.AllGatherDone, ops.CollectivePermuteDone, ops.CopyDone, ops.AsyncDone
_KINDS = ops.CustomCall, ops.ReplicaId, ops.PartitionId, ops.CollectivePermute, *_GROUPED, *_DONE


@module_pass("single-device-lowering")
def single_device_lowering(module: Module) -> None:
    """Prepare a module to run in order on each of its devices.

    The header gets the number of devices that the module needs. Annotating custom calls go; a
    result that one of them moves to the host is there in the signature. The TopK and ConcatBitcast
    custom calls become ops. Asynchronous copies and calls become plain ops. If the module is for
    one device, so do its ids and its collectives.
    """
    _declare_placement(module)
    _declare_devices(module)
    is_alone = DeviceGrid.declared_by(module).size == 1
    for op in [op for op in module.instructions() if isinstance(op, _KINDS)]:
        if op.is_removed or op.is_opaque:
            continue
        b = Builder.at(op)
        starts = _starts_of(op) if isinstance(op, _DONE) else []
        new = _plain(starts[-1] if starts else op, op, b, is_alone)
        if new is None:
            b.computation.remove_dead(b.created[::-1])
            if is_alone and not isinstance(op, ops.CustomCall):
                decline(op, "it involves other devices")
            continue
        bypass(op, new)
        for start in starts:
            b.computation.remove(start)
        module.remove_unused(callee for each in (op, *starts) for callee in each.called)
        b.computation.fired("drop_" + op.opcode.replace("-", "_"), op, new)


def _declare_devices(module: Module) -> None:
    """Later passes may remove the collectives and the shardings that tell."""
    replicas, partitions = device_grid(module)
    module.configure(replica_count=replicas, num_partitions=partitions)
    if (stated := partitioning_of(module)) and stated.knows_result(module):
        stated.record(module)


def _declare_placement(module: Module) -> None:
    """Write the signature in the header, where it outlasts the instructions that give it."""

    def placed(shape: Shape, index: ShapeIndex) -> Shape:
        if shape.is_tuple:
            parts = enumerate(shape.elements)
            return Shape.tuple_of(placed(part, (*index, at)) for at, part in parts)
        if shape.is_array and _is_moved_to_host(module.entry.root, index):
            return shape.with_layout(shape.layout.in_space(MemorySpace.HOST))
        return shape

    signature = module.signature._replace(result=placed(module.signature.result, ()))
    has_details = any(leaf.layout.details for _, leaf in signature.result.leaves())
    if has_details and signature != module.config.entry_computation_layout:
        module.configure(entry_computation_layout=signature)


def _is_moved_to_host(op: Instruction, index: ShapeIndex) -> bool:
    """Whether the last annotation of where that part of `op` is kept says the host."""
    while True:
        match op:
            case ops.Tuple() if index:
                op, index = op.operands[index[0]], index[1:]
            case ops.GetTupleElement(whole, index=element):
                op, index = whole, (element, *index)
            case ops.Call():
                op = op.to_apply.root
            case ops.OptimizationBarrier():
                op = op.operands[0]
            case ops.CustomCall() if (space := placement(op)) is not None:
                return space.is_host
            case ops.CustomCall(operands=(x,)) if op.target in ANNOTATION_TARGETS:
                op = x
            case _:
                return False


def _starts_of(done: Instruction) -> list[Instruction]:
    """From the step before `done` back to the start, if nothing else uses them."""
    chain = [done.operands[0]]
    while isinstance(chain[-1], AsyncStep):
        chain.append(chain[-1].operands[0])
    is_private = all(len(step.users) == 1 and not step.is_root for step in chain)
    return chain if is_private and chain[-1].opcode.endswith("-start") else []


def _plain(op: Instruction, last: Instruction, b: Builder, is_alone: bool) -> Instruction | None:
    """`last` gives the result that `op` starts on, and is `op` itself if that is synchronous."""
    match op:
        case ops.AsyncStart():
            return b.inline(op.body, op.operands) if _may_inline(op, is_alone) else None
        case ops.CopyStart():
            return b.make(ops.Copy, op.operand, shape=last.shape)
        case ops.CustomCall(target="TopK") if (k := ops.top_k_of(op)) is not None:
            return b.make(ops.TopK, op.operands[0], k=k)
        case ops.CustomCall(target="ConcatBitcast") if (axis := joined_axis(op)) is not None:
            return b.concatenate(op.operands, axis)
        case ops.CustomCall():
            return _operands_as(op, last, b) if op.target in ANNOTATION_TARGETS else None
        case ops.ReplicaId() | ops.PartitionId() if is_alone:
            return b.full(op.shape, 0)
        case ops.CollectivePermute() | ops.CollectivePermuteStart() if is_alone:
            if op.source_target_pairs == ((0, 0),) and not op.is_in_place:
                return _operands_as(op, last, b)
        case ops.GroupCollective() if is_alone and op.replica_groups.groups in ((), ((0,),)):
            return _operands_as(op, last, b)
    return None


def _may_inline(op: ops.AsyncStart, is_alone: bool) -> bool:
    """A single collective has an asynchronous form of its own; a group of them runs one by one."""
    if isinstance(op.body.root, Collective) and not is_alone:
        return False
    effects = (each for each in instructions_under(op) if each.has_own_side_effects)
    return all(isinstance(each, (Collective, *_DONE)) for each in effects)


def _operands_as(op: Instruction, last: Instruction, b: Builder) -> Instruction | None:
    data = op.inputs if isinstance(op, ops.RootedCollective) else op.operands
    is_single = len(data) == 1 and data[0].shape.compatible(last.shape)
    value = data[0] if is_single else b.tuple(data)
    return value if value.shape.compatible(last.shape) else None
