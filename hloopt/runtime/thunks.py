"""Thunks: the steps of an executable. Each names its buffers by their slots in one table."""

from __future__ import annotations

import array
import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hloopt.evaluate.draws import RandomSource
from hloopt.ir import Array, Instruction, Shape
from hloopt.runtime.counters import Counters
from hloopt.runtime.device import DeviceMemory, Stream, Timer

_POINTER_BYTES = 8
Slots: TypeAlias = "array.array[int]"


class Place(NamedTuple):
    """Where a buffer lies in one of the executable's allocations."""

    allocation: int
    offset: int
    size: int

    def __str__(self) -> str:
        return f"{self.allocation}+{self.offset}:{self.size}"


class View(NamedTuple):
    """A buffer as a NumPy array."""

    place: Place
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @staticmethod
    def of(place: Place, shape: Shape) -> View:
        """A dynamic array is seen as its bytes, since they hold its sizes."""
        if shape.dynamic:
            return View(place, (place.size,), (1,), np.dtype(np.uint8))
        strides, stride = [0] * shape.rank, shape.element_type.byte_size
        for dim in shape.layout.minor_to_major:
            strides[dim], stride = stride, stride * shape.dims[dim]
        return View(place, shape.dims, tuple(strides), shape.element_type.dtype)

    def on(self, data: Array) -> Array:
        """`data` is the bytes of its allocation."""
        return np.ndarray(self.dims, self.dtype, data, self.place.offset, self.strides)

    def on_copy(self, data: Array) -> Array:
        """`data` is the bytes of the buffer alone."""
        return np.ndarray(self.dims, self.dtype, data, 0, self.strides)


@dataclass
class Frame:
    """One device in one call. `slots` holds each buffer's address, and lies at `table`."""

    device: int
    stream: Stream
    kernels: Mapping[str, Any]
    memory: Sequence[DeviceMemory]
    slots: Slots
    table: int
    random: RandomSource
    timers: list[tuple[Thunk, Timer]] | None = None
    counters: dict[Instruction, Counters] | None = None

    def run(self, thunks: Sequence[Thunk]) -> None:
        for thunk in thunks:
            if self.timers is None or thunk.is_transparent:
                thunk.run(self)
            else:
                with self.timing(thunk):
                    thunk.run(self)

    @contextmanager
    def timing(self, thunk: Thunk) -> Iterator[None]:
        """If this call is profiled, the block's work counts for `thunk`."""
        if self.timers is None:
            yield
            return
        with self.stream.timer() as timer:
            yield
        self.timers.append((thunk, timer))

    def array(self, view: View) -> Array:
        """The buffer itself, on a device whose memory is this machine's."""
        return view.on(self.memory[view.place.allocation].handle)

    def addresses(self, thunk: Thunk) -> list[int]:
        """Those of its buffers, on the device."""
        start = thunk.first_slot
        return self.slots[start : start + len(thunk.places)].tolist()

    def read(self, place: Place) -> Array:
        """A copy of the bytes, once the stream has computed them."""
        data = np.empty(place.size, np.uint8)
        self.stream.copy_to_host(data, self.memory[place.allocation], place.offset)
        self.stream.synchronize()
        return data

    def scalar(self, place: Place) -> int:
        """A pred or an s32."""
        data = self.read(place)
        return int(data.view(np.int32)[0] if place.size == 4 else data[0])


@dataclass(eq=False)
class Thunk(ABC):
    """One step of a program. `places` are the buffers in the slots from `first_slot` on."""

    op: Instruction
    places: Sequence[Place]
    first_slot: int

    @property
    @abstractmethod
    def title(self) -> str:
        """What runs the instruction."""

    @abstractmethod
    def run(self, frame: Frame) -> None: ...

    @property
    def nested(self) -> Mapping[str, Sequence[Thunk]]:
        return {}

    @property
    def is_transparent(self) -> bool:
        """Whether its time is best told as that of the thunks inside it."""
        return False


class CompoundThunk(Thunk):
    """A thunk that runs others."""

    @abstractmethod
    def route(self, frame: Frame) -> Iterator[Sequence[Thunk]]:
        """The sequences to run. Each must have run before the next is drawn."""

    @property
    def is_transparent(self) -> bool:
        return True

    def run(self, frame: Frame) -> None:
        for thunks in self.route(frame):
            frame.run(thunks)


@dataclass(eq=False)
class KernelThunk(Thunk):
    symbol: str
    grid: int

    @property
    def title(self) -> str:
        return f"kernel {self.symbol}" + f" x{self.grid}" * (self.grid > 1)

    def run(self, frame: Frame) -> None:
        arguments = frame.table + _POINTER_BYTES * self.first_slot
        frame.stream.launch(frame.kernels[self.symbol], self.grid, arguments)


class CopyThunk(Thunk):
    """A copy from its first buffer to its second."""

    title = "copy"

    def run(self, frame: Frame) -> None:
        source, target = frame.addresses(self)
        frame.stream.copy(target, source, self.places[0].size)


@dataclass(eq=False)
class LibraryThunk(Thunk):
    """A call of `function(random, *operands, *results)` on the host's arrays."""

    name: str
    function: Callable[..., object]
    views: Sequence[View]

    @property
    def title(self) -> str:
        return self.name

    def run(self, frame: Frame) -> None:
        arrays = list(map(frame.array, self.views))
        frame.stream.call(lambda: self.function(frame.random, *arrays))


@dataclass(eq=False)
class WhileThunk(CompoundThunk):
    """A loop. Its buffer is the condition's result. `symbol` is that of the loop as one CPU kernel.

    That returns now and then, so that Ctrl-C is seen. Its argument is two words: the address of
    the buffer table, and where to go on from, which starts as 1 and which it sets to 0 at the end.
    """

    condition: Sequence[Thunk]
    body: Sequence[Thunk]
    symbol: str = ""

    @property
    def title(self) -> str:
        return f"while, compiled as {self.symbol}" if self.symbol else "while"

    @property
    def nested(self) -> Mapping[str, Sequence[Thunk]]:
        return {"condition": self.condition, "body": self.body}

    @property
    def is_transparent(self) -> bool:
        return not self.symbol

    def route(self, frame: Frame) -> Iterator[Sequence[Thunk]]:
        if self.symbol:
            words = (ctypes.c_uint64 * 2)(frame.table, 1)
            while words[1]:
                frame.stream.launch(frame.kernels[self.symbol], 1, ctypes.addressof(words))
                frame.stream.synchronize()
            return
        yield self.condition
        while frame.scalar(self.places[0]):
            yield self.body
            yield self.condition


@dataclass(eq=False)
class ConditionalThunk(CompoundThunk):
    """A choice of a branch. Its buffer is the selector: a pred, whose true is branch 0, or an
    index. One that is out of range means the last branch."""

    branches: Sequence[Sequence[Thunk]]
    title = "conditional"

    @property
    def nested(self) -> Mapping[str, Sequence[Thunk]]:
        return {f"branch {number}": branch for number, branch in enumerate(self.branches)}

    def route(self, frame: Frame) -> Iterator[Sequence[Thunk]]:
        selector = frame.scalar(self.places[0])
        number = int(not selector) if self.places[0].size == 1 else selector
        yield self.branches[number if 0 <= number < len(self.branches) else -1]


def walk(thunks: Sequence[Thunk]) -> Iterator[Thunk]:
    for thunk in thunks:
        yield thunk
        for inner in thunk.nested.values():
            yield from walk(inner)


def is_native(thunks: Sequence[Thunk]) -> bool:
    """Whether they are only the CPU's kernels, copies and control flow."""
    kinds = KernelThunk, CopyThunk, WhileThunk, ConditionalThunk
    return all(type(thunk) in kinds for thunk in walk(thunks))


def describe(thunks: Sequence[Thunk], indent: str = "") -> Iterator[str]:
    """A line for each thunk, with its buffers as allocation+offset:size."""
    for thunk in thunks:
        buffers = ", ".join(str(place) for place in thunk.places if place.size)
        yield f"{indent}%{thunk.op.name}: {thunk.title} ({buffers})"
        for label, inner in thunk.nested.items():
            yield f"{indent}  {label}:"
            yield from describe(inner, indent + "    ")
