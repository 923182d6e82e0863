"""A scheduled module as thunks and buffers."""

from collections.abc import Sequence
from dataclasses import dataclass

from hloopt.analysis import BufferAssignment, DeviceGrid
from hloopt.ir import Instruction, Module, ShapeIndex, UnsupportedError
from hloopt.runtime.device import Executor
from hloopt.runtime.network import CommunicatingThunk
from hloopt.runtime.thunks import KernelThunk, Place, Thunk, walk


@dataclass(frozen=True)
class Program:
    """A scheduled module as thunks. Their scratch space is one more allocation, the last."""

    module: Module
    assignment: BufferAssignment
    thunks: Sequence[Thunk]
    slots: Sequence[Place]
    scratch_bytes: int

    @property
    def communicates(self) -> bool:
        return any(isinstance(thunk, CommunicatingThunk) for thunk in walk(self.thunks))

    @property
    def shares_tasks(self) -> bool:
        """Whether some kernel of the CPU's runs on several threads."""
        return any(type(thunk) is KernelThunk and thunk.grid > 1 for thunk in walk(self.thunks))

    def require_room(self, executor: Executor) -> None:
        """Refuse several devices whose buffers do not fit into that one's memory together."""
        count, room = DeviceGrid.declared_by(self.module).size, executor.description.memory_bytes
        sizes = (each.size for each in self.assignment.allocations if each.kind != "constant")
        own = sum(sizes) + self.scratch_bytes
        if count > 1 and room is not None and count * own > room:
            needs = f"{self.module.name} needs {own:,} bytes on each of {count:,} devices"
            raise UnsupportedError(f"{needs}, which all share this machine's {room:,}")


def place_of(assignment: BufferAssignment, op: Instruction, index: ShapeIndex = ()) -> Place:
    allocation, offset, size = assignment.slice(op, index)
    return Place(allocation.index, offset, size)
