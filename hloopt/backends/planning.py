"""From a scheduled module to thunks and the kernels that they launch."""

import math
from collections.abc import Iterator, Sequence

from hloopt import ops
from hloopt.analysis import DeviceGrid, assign_buffers, is_virtual
from hloopt.backends.collective_planning import CollectivePlanner, involves_devices
from hloopt.backends.library import library_call
from hloopt.backends.native_loops import compile_loops
from hloopt.backends.requirements import require_matching_buffers, require_no_host, require_plain
from hloopt.codegen.kernels import Kernel, Kernels
from hloopt.codegen.kernels.decomposition import is_small_decomposition
from hloopt.codegen.kernels.matmul import is_routine_dot
from hloopt.ir import S32, BackendConfig, Computation, Instruction, Module, Shape, ShapeIndex
from hloopt.runtime.program import Program, place_of
from hloopt.runtime.threads import MOST_TASKS
from hloopt.runtime.thunks import (
    ConditionalThunk,
    CopyThunk,
    KernelThunk,
    LibraryThunk,
    Place,
    Thunk,
    View,
    WhileThunk,
)

_PARTITIONS = "outer_dimension_partitions"


def _arrays(op: Instruction) -> list[tuple[Instruction, ShapeIndex]]:
    return [(op, index) for index, shape in op.shape.leaves() if shape.is_array]


def _is_plain_padding(op: ops.CustomCall) -> bool:
    """Whether a `PadToStatic` or `SliceToDynamic` only moves bytes."""
    sides = Shape.tuple_of(each.shape for each in op.operands), Shape.tuple_of([op.shape])
    whole, parts = ([leaf for _, leaf in side.leaves()] for side in sides)
    if op.target == "SliceToDynamic":
        whole, parts = parts, whole
    if len(whole) != 1 or not whole[0].dynamic:
        return False
    return parts == [whole[0].plain, *[Shape(S32)] * whole[0].rank]


def _tasks(op: Instruction) -> int:
    """What `thread-task-assigner` gave it."""
    try:
        partitions = BackendConfig.read(op.annotations.backend_config).fields[_PARTITIONS]
        return min(max(math.prod(map(int, partitions)), 1), MOST_TASKS)
    except (ValueError, LookupError, TypeError):
        return 1


class Planner:
    """For the CPU. A GPU's overrides `finish`, `library_thunk` and `kernel_thunk`."""

    def __init__(self, module: Module, kernels: Kernels) -> None:
        for op in module.instructions():
            require_plain(op)
        self.module, self.kernels = module, kernels
        self.assignment = assign_buffers(module)
        self.collectives = CollectivePlanner(self.assignment, DeviceGrid.declared_by(module))
        self.slots: list[Place] = []
        self.scratch_bytes = 0

    def program(self) -> Program:
        thunks = self.sequence(self.module.entry)
        self.finish(thunks)
        return Program(self.module, self.assignment, thunks, self.slots, self.scratch_bytes)

    def finish(self, thunks: Sequence[Thunk]) -> None:
        compile_loops(thunks, self.kernels)

    def library_thunk(self, op: Instruction, views: Sequence[View]) -> Thunk | None:
        has_kernel = is_small_decomposition(op) or is_routine_dot(op)
        if has_kernel or (call := library_call(op, views)) is None:
            return None
        places, first_slot = self.slotted([view.place for view in views])
        return LibraryThunk(op, places, first_slot, *call)

    def kernel_thunk(self, op: Instruction, places: Sequence[Place], kernel: Kernel) -> Thunk:
        return KernelThunk(op, *self.slotted(places), kernel.symbol, kernel.grid)

    def sequence(self, computation: Computation) -> list[Thunk]:
        for op in computation.instructions:
            require_matching_buffers(op)
        working = (op for op in computation.sequence() if not is_virtual(op))
        return [thunk for op in working for thunk in self._thunks(op)]

    def slotted(self, places: Sequence[Place]) -> tuple[Sequence[Place], int]:
        self.slots += places
        return places, len(self.slots) - len(places)

    def _place(self, op: Instruction, index: ShapeIndex = ()) -> Place:
        return place_of(self.assignment, op, index)

    def _thunks(self, op: Instruction) -> Iterator[Thunk]:
        match op:
            case ops.Call():
                yield from self.sequence(op.to_apply)
            case ops.While():
                verdict = self.slotted([self._place(op.condition.root)])
                yield WhileThunk(op, *verdict, self.sequence(op.condition), self.sequence(op.body))
            case ops.Conditional():
                selector = self.slotted([self._place(op.selector)])
                yield ConditionalThunk(op, *selector, list(map(self.sequence, op.branches)))
            case ops.CustomCall(target="PadToStatic" | "SliceToDynamic") if _is_plain_padding(op):
                yield from self._padding_copies(op)
            case ops.Copy() if op.shape is op.operand.shape or op.shape.dynamic:
                for _, index in _arrays(op):
                    places = self._place(op.operand, index), self._place(op, index)
                    if places[0] != places[1] and places[0].size:
                        yield CopyThunk(op, *self.slotted(places))
            case _ if involves_devices(op):
                yield from filter(None, [self.collectives.thunk(op)])
            case _:
                require_no_host(op)
                yield from self.library_or_kernels(op)

    def _padding_copies(self, op: ops.CustomCall) -> Iterator[Thunk]:
        """Between a dynamic array, and a static one with its sizes that together fill it."""
        is_padding = op.target == "PadToStatic"
        whole = self._place(op.operands[0] if is_padding else op)
        parts = _arrays(op) if is_padding else [(each, ()) for each in op.operands]
        offset = whole.offset
        for part in (self._place(*each) for each in parts):
            inside = Place(whole.allocation, offset, part.size)
            offset += part.size
            if part.size:
                yield CopyThunk(op, *self.slotted((inside, part) if is_padding else (part, inside)))

    def library_or_kernels(self, op: Instruction) -> Iterator[Thunk]:
        results = _arrays(op)
        if not (op.has_side_effects or any(op.shape.at(index).size for _, index in results)):
            return
        arrays = [array for operand in op.operands for array in _arrays(operand)] + results
        places = [self._place(*array) for array in arrays]
        if not isinstance(op, ops.Fusion):
            shapes = (each.shape.at(index) for each, index in arrays)
            if thunk := self.library_thunk(op, list(map(View.of, places, shapes))):
                yield thunk
                return
        for kernel in self.kernels.of(op, tasks=_tasks(op)):
            self.scratch_bytes = max(self.scratch_bytes, kernel.scratch_bytes)
            scratch = Place(len(self.assignment.allocations), 0, kernel.scratch_bytes)
            yield self.kernel_thunk(op, [*places, scratch], kernel)
