"""What the runtime needs of a device, after XLA's StreamExecutor."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from hloopt.ir import Array, HloError, UnsupportedError


@dataclass(frozen=True)
class DeviceDescription:
    """What a device says of itself. `memory_bytes` is None where it is not known."""

    name: str
    architecture: str
    cores: int
    memory_bytes: int | None


@dataclass
class AllocatorStats:
    allocations: int = 0
    bytes_in_use: int = 0
    peak_bytes_in_use: int = 0
    largest_allocation: int = 0


class DeviceMemory:
    """A block of a device's memory. It is given back when the last reference to it goes.

    `handle` is the executor's own object for the block.
    """

    __slots__ = ("_release", "address", "handle", "size")

    def __init__(
        self,
        address: int,
        size: int,
        handle: Any,
        release: Callable[[DeviceMemory], None] | None = None,
    ) -> None:
        self.address, self.size, self.handle, self._release = address, size, handle, release

    def __del__(self) -> None:
        if self._release:
            self._release(self)

    def check(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise HloError(f"bytes {offset} to {offset + size} are outside a block of {self.size}")


class Event(ABC):
    """A point in the work of a stream."""

    @property
    @abstractmethod
    def is_reached(self) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Block until the stream has got there."""

    @abstractmethod
    def seconds_since(self, earlier: Self) -> float:
        """Both events have been reached."""


class Stream(ABC):
    """Work that runs in the order it was given. A method may return before its work is done, so
    what it was handed must stay unchanged until then. Arrays are contiguous bytes."""

    @abstractmethod
    def copy_to_device(self, target: DeviceMemory, source: Array, offset: int = 0) -> None: ...

    @abstractmethod
    def copy_to_host(self, target: Array, source: DeviceMemory, offset: int = 0) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: int, size: int) -> None:
        """Between two addresses of the device."""

    def launch(self, kernel: Any, tasks: int, arguments: int) -> None:
        """Run a CPU kernel once for each task. `arguments` is the address of its buffer table."""
        raise UnsupportedError("only the host runs the CPU's kernels")

    @abstractmethod
    def call(self, function: Callable[[], object]) -> None:
        """Run a Python function in its turn."""

    @abstractmethod
    def record(self) -> Event:
        """An event after all the work given so far."""

    @abstractmethod
    def wait(self, event: Event) -> None:
        """Hold back later work until `event`, which may be another stream's."""

    @abstractmethod
    def synchronize(self) -> None:
        """Block until all the work is done, and raise the first error that it met."""

    def timer(self) -> Timer:
        return Timer(self)


class Timer:
    """A stopwatch for the work that a `with` block gives to a stream."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __enter__(self) -> Self:
        self._start = self._stream.record()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop = self._stream.record()

    @property
    def seconds(self) -> float:
        self._stop.synchronize()
        return self._stop.seconds_since(self._start)


class Executor(ABC):
    """One device."""

    def __init__(self, description: DeviceDescription) -> None:
        self.description = description
        self._stats = AllocatorStats()
        # The collector may free a block while this thread is counting another.
        self._counting = threading.RLock()

    @property
    def allocator_stats(self) -> AllocatorStats:
        with self._counting:
            return replace(self._stats)

    def allocate(self, size: int) -> DeviceMemory:
        """Uninitialised memory, aligned to at least 64 bytes."""
        address, handle = self._allocate(size)
        memory = DeviceMemory(address, size, handle, self._release)
        with self._counting:
            stats = self._stats
            stats.allocations += 1
            stats.bytes_in_use += size
            stats.peak_bytes_in_use = max(stats.peak_bytes_in_use, stats.bytes_in_use)
            stats.largest_allocation = max(stats.largest_allocation, size)
        return memory

    def result_allocator(self, size: int) -> Callable[[], DeviceMemory]:
        """A source of blocks for one result of a module, which asks for one in each call."""
        return partial(self.allocate, size)

    def _release(self, memory: DeviceMemory) -> None:
        with self._counting:
            self._stats.bytes_in_use -= memory.size
        self._free(memory)

    @abstractmethod
    def _allocate(self, size: int) -> tuple[int, Any]:
        """The address and the handle of a new block."""

    @abstractmethod
    def _free(self, memory: DeviceMemory) -> None: ...

    @abstractmethod
    def create_stream(self) -> Stream: ...

    def stream_for_call(self) -> Stream:
        """A stream for a caller that is going to wait for it."""
        return self.create_stream()

    def kernel_at(self, address: int) -> Any:
        """What a stream launches, for code that has been loaded."""
        raise UnsupportedError(f"{self.description.name} launches no kernels")

    def upload(self, stream: Stream, data: Array) -> DeviceMemory:
        """Memory with these bytes, to be read only."""
        memory = self.allocate(data.size)
        stream.copy_to_device(memory, data)
        return memory

    def download(self, stream: Stream, memory: DeviceMemory) -> Array:
        """The bytes of a block that the device is done with."""
        data = np.empty(memory.size, np.uint8)
        stream.copy_to_host(data, memory)
        stream.synchronize()
        return data
