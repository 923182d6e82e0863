"""What an estimate takes for granted or cannot time, in words for its reader."""

from collections.abc import Collection, Iterator

from hloopt import ops
from hloopt.analysis import awaits_partitioning
from hloopt.analysis.cost import first_few
from hloopt.ir import Instruction, Module
from hloopt.machine.base import DEVICES_PER_NODE, Machine
from hloopt.machine.catalog import GPUS
from hloopt.machine.gpu import Gpu
from hloopt.machine.timing import Work

_PLACEMENTS = "annotate_device_placement", "MoveToHost", "MoveToDevice"


def assumptions_about(module: Module, machine: Machine, works: Collection[Work]) -> Iterator[str]:
    """`works` are those of its ops."""
    has_transfers = any(work.devices > 1 or work.host_bytes for work in works)
    if not module.config.is_scheduled:
        overlap = ", and no transfer overlaps other work" if has_transfers else ""
        yield f"the module is not fully compiled, so its fusions are guessed{overlap}"
    if awaits_partitioning(module):
        yield (
            "the module is sharded but not yet partitioned, so one device does all the work "
            "outside shard_map, and the collectives that partitioning adds are missing"
        )
    if any(isinstance(op, ops.Conditional) for op in module.instructions()):
        yield "a conditional counts as its slowest branch"
    if any(work.nodes > 1 or work.devices > DEVICES_PER_NODE for work in works):
        yield f"the estimate assumes nodes of {DEVICES_PER_NODE} devices on a typical network"
    if not isinstance(machine, Gpu):
        yield "the estimate assumes a typical CPU, so use it only to compare"
    elif not _is_like(machine, GPUS[measured := machine.fit.measured]):
        yield f"the estimate uses constants that were fitted to the {measured}"


def _is_like(gpu: Gpu, other: Gpu) -> bool:
    """XLA's description of a GPU has another name, and figures that are not rounded."""
    is_as_fast = abs(gpu.bandwidth / other.bandwidth - 1) < 0.01
    return is_as_fast and (gpu.architecture, gpu.cores) == (other.architecture, other.cores)


def untimed(module: Module) -> Iterator[str]:
    """What has a cost that is counted, but a time that the model does not know."""
    names: dict[str, set[str]] = {}
    for op in module.instructions():
        if kind := _untimed_kind(op):
            names.setdefault(kind, set()).add(f"%{op.name}")
    return (f"{kind}: {first_few(sorted(names[kind]))}" for kind in sorted(names))


def _untimed_kind(op: Instruction) -> str | None:
    if isinstance(op, (ops.Recv, ops.Infeed)):
        return "the wait for the sender is left out"
    if isinstance(op, ops.CustomCall) and op.target in _PLACEMENTS:
        return "moves to and from the host are left out until XLA has placed them"
    return None
