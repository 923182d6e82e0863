"""This machine's processor as a device."""

from __future__ import annotations

import ctypes
import platform
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from hloopt.ir import Array, HloError
from hloopt.machine.cpu import physical_memory, usable_cores
from hloopt.runtime.device import DeviceDescription, DeviceMemory, Event, Executor, Stream
from hloopt.runtime.threads import thread_pool

_ALIGNMENT = 64
_KEPT_RESULT_BYTES = range(1 << 16, 1 << 26)
_KEPT_RESULTS = 2
"""One call's result is often the next one's argument."""
_Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


class HostEvent(Event):
    def __init__(self) -> None:
        self._reached = threading.Event()
        self._time = 0.0

    def reach(self) -> None:
        self._time = time.perf_counter()
        self._reached.set()

    @property
    def is_reached(self) -> bool:
        return self._reached.is_set()

    def synchronize(self) -> None:
        self._reached.wait()

    def seconds_since(self, earlier: HostEvent) -> float:
        return self._time - earlier._time


class InlineStream(Stream):
    """A stream that does its work at once, on the caller's thread."""

    def call(self, function: Callable[[], object]) -> None:
        function()

    def copy_to_device(self, target: DeviceMemory, source: Array, offset: int = 0) -> None:
        target.check(offset, source.size)
        self.call(lambda: np.copyto(target.handle[offset : offset + source.size], source))

    def copy_to_host(self, target: Array, source: DeviceMemory, offset: int = 0) -> None:
        source.check(offset, target.size)
        self.call(lambda: np.copyto(target, source.handle[offset : offset + target.size]))

    def copy(self, target: int, source: int, size: int) -> None:
        self.call(partial(ctypes.memmove, target, source, size))

    def launch(self, kernel: Any, tasks: int, arguments: int) -> None:
        if tasks == 1:
            kernel(arguments, 0)
        else:
            thread_pool().share_tasks(kernel, arguments, tasks)

    def record(self) -> Event:
        event = HostEvent()
        event.reach()
        return event

    def wait(self, event: Event) -> None:
        self.call(event.synchronize)

    def synchronize(self) -> None:
        pass


class ThreadStream(InlineStream):
    """A stream with a thread of its own. After an error it only passes events."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "hloopt-stream")
        self._error: Exception | None = None

    def call(self, function: Callable[[], object]) -> None:
        self._thread.submit(self._attempt, function)

    def _attempt(self, function: Callable[[], object]) -> None:
        try:
            if self._error is None:
                function()
        except Exception as error:
            self._error = error

    def launch(self, kernel: Any, tasks: int, arguments: int) -> None:
        self.call(partial(super().launch, kernel, tasks, arguments))

    def record(self) -> Event:
        event = HostEvent()
        self._thread.submit(event.reach)
        return event

    def synchronize(self) -> None:
        self.record().synchronize()
        error, self._error = self._error, None
        if error:
            raise error


def describe_host(name: str) -> DeviceDescription:
    return DeviceDescription(name, platform.machine(), usable_cores(), physical_memory())


def _address_of(array: Array) -> int:
    """The first field of NumPy's `PyArrayObject`. `array.ctypes` takes three times as long."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def allocate_aligned(size: int) -> tuple[int, Array]:
    """The address of a new block, and its bytes."""
    try:
        block = np.empty(size + _ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise HloError(f"out of memory: cannot allocate {size:,} bytes") from None
    address = _address_of(block)
    skipped = -address % _ALIGNMENT
    return address + skipped, block[skipped : skipped + size]


class _ResultBlocks:
    """The blocks of a result's last few values, each used again once no array views it.

    The C library gives freed blocks of such sizes back to the system, and touching new pages takes
    longer than most kernels.
    """

    def __init__(self, allocate: Callable[[], DeviceMemory]) -> None:
        self._allocate, self._lock = allocate, threading.Lock()
        self._blocks: deque[tuple[DeviceMemory, weakref.ref[Array]]] = deque(maxlen=_KEPT_RESULTS)

    def take(self) -> DeviceMemory:
        with self._lock:
            for position, (block, user) in enumerate(self._blocks):  # noqa: B007
                if user() is None:
                    del self._blocks[position]
                    break
            else:
                block = self._allocate()
            # Since its own base is no array, every view of this one refers to it.
            data = np.asarray(block.handle.data)
            self._blocks.append((block, weakref.ref(data)))
        return DeviceMemory(block.address, block.size, data)


class HostExecutor(Executor):
    """The host as a device. A block's handle is its bytes as an array, so nothing is copied."""

    def __init__(self) -> None:
        super().__init__(describe_host("host"))
        self._inline = InlineStream()

    def _allocate(self, size: int) -> tuple[int, Any]:
        return allocate_aligned(size)

    def _free(self, memory: DeviceMemory) -> None:
        pass  # the array lives for as long as a result views it

    def result_allocator(self, size: int) -> Callable[[], DeviceMemory]:
        allocate = super().result_allocator(size)
        return _ResultBlocks(allocate).take if size in _KEPT_RESULT_BYTES else allocate

    def create_stream(self) -> Stream:
        return ThreadStream()

    def stream_for_call(self) -> Stream:
        return self._inline

    def kernel_at(self, address: int) -> Any:
        return _Kernel(address)

    def upload(self, stream: Stream, data: Array) -> DeviceMemory:
        return DeviceMemory(_address_of(data), data.size, data)

    def download(self, stream: Stream, memory: DeviceMemory) -> Array:
        stream.synchronize()
        data: Array = memory.handle
        return data
