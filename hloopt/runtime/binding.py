"""Giving a program its buffers for one call, and reading its result from them.

The kernels before a call have usually pushed Python out of the caches, and each line here then
takes about a microsecond. So all that is the same for every call is worked out once.
"""

import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hloopt import ops
from hloopt.analysis import Allocation
from hloopt.evaluate.arguments import check_arguments
from hloopt.evaluate.storage import from_bytes, to_bytes
from hloopt.evaluate.values import Value, build_value, literal_value
from hloopt.ir import Array, Shape
from hloopt.runtime.device import DeviceMemory, Executor, Stream
from hloopt.runtime.program import Program, place_of
from hloopt.runtime.thunks import Frame, Slots

_NO_MEMORY = DeviceMemory(0, 0, None)
_NUMPY_VALUES = np.ndarray, np.generic


class Buffers(NamedTuple):
    """Those of one device. `slots` holds each buffer's address, and lies at `table`."""

    memory: list[DeviceMemory]
    slots: Slots
    table: int


class _Form:
    """How an array of some shape becomes bytes, and the other way round."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self._dims, self._dtype = shape, shape.dims, shape.element_type.dtype
        self._is_plain = shape is shape.plain

    def bytes_of(self, x: Array) -> Array:
        """A view, if `x` is stored so already."""
        if self._is_plain and (flags := x.flags).c_contiguous and flags.aligned:
            return np.frombuffer(x, np.uint8)
        return to_bytes(x, self._shape)

    def array_in(self, data: Array, offset: int) -> Array:
        if self._is_plain:
            return np.ndarray(self._dims, self._dtype, data, offset)
        return from_bytes(data[offset:], self._shape)


class Binder:
    """It holds a program's constants, and the temporaries that earlier calls left."""

    def __init__(self, program: Program, executor: Executor) -> None:
        self._program, self._executor = program, executor
        allocations, entry = program.assignment.allocations, program.module.entry
        self._signature = [
            (op.shape.element_type.dtype, op.shape.dims) if op.shape.is_array else None
            for op in entry.parameters
        ]
        self._arguments = [
            (each, each.op.number, _form_of(each))
            for each in allocations
            if isinstance(each.op, ops.Parameter) and each.kind == "parameter"
        ]
        self._results_memory = [
            (each.index, executor.result_allocator(each.size))
            for each in allocations
            if each.kind == "output" or (each.kind == "parameter" and each.is_written)
        ]
        self._slots_in: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for slot, place in enumerate(program.slots):
            self._slots_in[place.allocation].append((slot, place.offset))
        self._renewed = [x.index for x in allocations if x.kind in ("parameter", "output")]
        self._result_shape = shape = entry.root.shape
        self._results = [
            (place_of(program.assignment, entry.root, index), _Form(leaf))
            for index, leaf in shape.leaves()
            if leaf.is_array
        ]
        self._is_flat_tuple = shape.is_tuple and all(each.is_array for each in shape.elements)
        stream = executor.stream_for_call()
        self._constants = {
            each.index: executor.upload(stream, _form_of(each).bytes_of(_part(value, each)))
            for each in allocations
            if each.kind == "constant" and isinstance(each.op, ops.Constant)
            for value in [literal_value(each.op.literal)]
        }
        stream.synchronize()
        # Fresh pages cost more than most kernels, so each call leaves its temporaries to the next.
        self._spares: list[Buffers] = []

    def bind(self, arguments: Sequence[Any], stream: Stream) -> Buffers:
        """Buffers that hold these arguments, and have fresh memory for the result."""
        given = [isinstance(x, _NUMPY_VALUES) and (x.dtype, x.shape) for x in arguments]
        if given != self._signature:
            arguments = check_arguments(self._program.module, arguments)
        try:
            buffers = self._spares.pop()
        except IndexError:
            buffers = self._new_buffers()
        executor, (memory, slots, _) = self._executor, buffers
        for index, allocate in self._results_memory:
            memory[index] = allocate()
        for allocation, number, form in self._arguments:
            data = form.bytes_of(_part(arguments[number], allocation))
            if allocation.is_written:
                stream.copy_to_device(memory[allocation.index], data)
            else:
                memory[allocation.index] = executor.upload(stream, data)
        for index in self._renewed:
            address = memory[index].address
            for slot, offset in self._slots_in[index]:
                slots[slot] = address + offset
        return buffers

    def recycle(self, frame: Frame) -> None:
        """Keep the temporaries of a frame that has run. Its result can still be read."""
        memory = list(frame.memory)
        for index in self._renewed:
            memory[index] = _NO_MEMORY
        self._spares.append(Buffers(memory, frame.slots, frame.table))

    def result(self, frame: Frame) -> Value:
        """Buffer assignment gives each array an allocation of its own, made for this call."""
        download, stream, memory = self._executor.download, frame.stream, frame.memory
        arrays = [
            form.array_in(download(stream, memory[place.allocation]), place.offset)
            for place, form in self._results
        ]
        if self._result_shape.is_array:
            return arrays[0]
        if self._is_flat_tuple:
            return tuple(arrays)
        remaining = iter(arrays)
        return build_value(self._result_shape, lambda _: next(remaining))

    def _new_buffers(self) -> Buffers:
        program, allocate = self._program, self._executor.allocate
        arena = allocate(program.assignment.temporary_bytes)
        memory = [
            arena if each.kind == "temporary" else self._constants.get(each.index, _NO_MEMORY)
            for each in program.assignment.allocations
        ]
        memory.append(allocate(program.scratch_bytes))
        addresses = (memory[place.allocation].address + place.offset for place in program.slots)
        slots = array.array("Q", addresses)
        return Buffers(memory, slots, slots.buffer_info()[0])


def _form_of(allocation: Allocation) -> _Form:
    assert allocation.op is not None
    return _Form(allocation.op.shape.at(allocation.shape_index))


def _part(value: Value, allocation: Allocation) -> Array:
    """The allocation's array in the value of its op."""
    for position in allocation.shape_index:
        value = value[position]
    return np.asarray(value)
