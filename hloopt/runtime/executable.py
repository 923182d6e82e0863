"""A compiled module, ready to be called."""

from __future__ import annotations

import copy
import itertools
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hloopt.analysis import DeviceGrid
from hloopt.evaluate.draws import RandomSource
from hloopt.evaluate.values import Value
from hloopt.ir import HloError, Instruction
from hloopt.runtime.binding import Binder
from hloopt.runtime.counters import Counters
from hloopt.runtime.device import Executor, Timer
from hloopt.runtime.distribution import Distribution, LoadedModule
from hloopt.runtime.network import Network
from hloopt.runtime.program import Program
from hloopt.runtime.threads import thread_pool
from hloopt.runtime.thunks import Frame, Thunk, is_native


class Executable(LoadedModule):
    """A compiled module, as a function from NumPy arrays to fresh ones.

    Several threads may call it at once. All the devices in its header run on the one `executor`.
    """

    def __init__(
        self,
        program: Program,
        executor: Executor,
        addresses: Mapping[str, int],
        code: object,
        seed: int = 0,
    ) -> None:
        """`addresses` are those of the kernels, which stay loaded while `code` lives.

        Random numbers follow from `seed` and the number of the call.
        """
        self._seed, self._calls = seed, itertools.count()
        self.program, self.executor, self._code = program, executor, code
        self.distribution = Distribution(program.module, DeviceGrid.declared_by(program.module))
        self._device_count, self._communicates = self.device_count, program.communicates
        self._is_native = is_native(program.thunks)
        self._threads = thread_pool() if program.shares_tasks else None
        self._kernels = {symbol: executor.kernel_at(at) for symbol, at in addresses.items()}
        self._binder = Binder(program, executor)

    @property
    def temporary_bytes(self) -> int:
        return self.program.assignment.temporary_bytes + self.program.scratch_bytes

    def with_thunks(self, thunks: Sequence[Thunk]) -> Executable:
        """A copy that runs other thunks on the same buffers. They may launch any of the kernels,
        even those inside a compiled loop."""
        other = copy.copy(self)
        other.program, other._is_native = replace(self.program, thunks=thunks), is_native(thunks)
        return other

    def on_devices(self, arguments_per_device: Sequence[Sequence[Any]]) -> list[Value]:
        frames = self._frames(arguments_per_device)
        self._run(frames)
        return [self._binder.result(frame) for frame in frames]

    def seconds(self, *arguments: Any) -> float:
        """The time of one run, without moving the arguments to the device or the results back."""
        frames = self._frames(self.distribution.split(arguments))
        frames[0].stream.synchronize()
        started = time.perf_counter()
        self._run(frames)
        return time.perf_counter() - started

    def profile(self, *arguments: Any) -> dict[Instruction, float]:
        """The seconds of each instruction in one run, summed over the devices. A loop compiled
        whole counts as one."""
        timers = list[tuple[Thunk, Timer]]()
        frames = self._frames(self.distribution.split(arguments))
        for frame in frames:
            frame.timers = timers
        self._run(frames)
        seconds: dict[Instruction, float] = defaultdict(float)
        for thunk, timer in timers:
            seconds[thunk.op] += timer.seconds
        return dict(seconds)

    def count(self, *arguments: Any) -> dict[Instruction, Counters]:
        """What the kernels of each instruction do in one run, summed over the devices. Only a
        simulated GPU counts."""
        counters = dict[Instruction, Counters]()
        frames = self._frames(self.distribution.split(arguments))
        for frame in frames:
            frame.counters = counters
        self._run(frames)
        return counters

    def _frames(self, arguments_per_device: Sequence[Sequence[Any]]) -> list[Frame]:
        """The devices share one stream, since they take turns."""
        if len(arguments_per_device) != self._device_count:
            wanted = f"a list of arguments for each of its {self._device_count} devices"
            name = self.program.module.name
            raise HloError(f"{name} takes {wanted}, not {len(arguments_per_device)}")
        stream, call, frames = self.executor.stream_for_call(), next(self._calls), []
        for device, arguments in enumerate(arguments_per_device):
            random, buffers = (
                RandomSource(self._seed, call, device),
                self._binder.bind(arguments, stream),
            )
            frames.append(Frame(device, stream, self._kernels, *buffers, random))
        return frames

    def _run(self, frames: Sequence[Frame]) -> None:
        if self._threads:
            self._threads.prepare()
        if self._is_native:
            self._run_thunks(frames)
        else:
            with np.errstate(all="ignore"):
                self._run_thunks(frames)
        frames[0].stream.synchronize()
        if self._threads:
            self._threads.rest()
        for frame in frames:
            self._binder.recycle(frame)

    def _run_thunks(self, frames: Sequence[Frame]) -> None:
        if self._communicates:
            Network(frames).run(self.program.thunks)
        else:
            for frame in frames:
                frame.run(self.program.thunks)
