"""How the time of a loop that was compiled whole divides among its instructions.

Such a loop is one call, so it is timed as one. The shares come from another run, in which its first
iterations go kernel by kernel.
"""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from hloopt.evaluate import Value
from hloopt.ir import Instruction
from hloopt.runtime import Executable
from hloopt.runtime.thunks import ConditionalThunk, Frame, Thunk, WhileThunk, walk

_STEPS_PER_LOOP = 5_000
_MOST_STEPS = 200_000
_OVERHEAD = 0.95
"""Of the cheapest step, which is mostly the call from Python."""

Shares = dict[Instruction, float]


class _EnoughError(Exception):
    """Ends a run in which an inner loop takes too many steps."""


def shares_in_loops(
    executable: Executable, arguments: Sequence[Value]
) -> dict[Instruction, Shares]:
    """For each compiled loop that ran, the share of its time that each instruction takes."""
    program, samples = executable.program, list[_Sample]()
    if not any(map(_is_compiled_loop, walk(program.thunks))):
        return {}
    stepped = executable.with_thunks(list(_sampled(program.thunks, samples)))
    with contextlib.suppress(_EnoughError):
        stepped(*arguments)
    return {sample.op: sample.shares() for sample in samples if sample.times}


def _is_compiled_loop(thunk: Thunk) -> bool:
    return isinstance(thunk, WhileThunk) and bool(thunk.symbol)


def _sampled(
    thunks: Sequence[Thunk], samples: list[_Sample], inside: _Sample | None = None
) -> Iterator[Thunk]:
    def each(inner: Sequence[Thunk]) -> list[Thunk]:
        return list(_sampled(inner, samples, inside))

    for thunk in thunks:
        match thunk:
            case WhileThunk() if thunk.symbol:
                samples.append(_Sample(thunk))
                yield samples[-1]
            case WhileThunk():
                yield replace(thunk, condition=each(thunk.condition), body=each(thunk.body))
            case ConditionalThunk():
                yield replace(thunk, branches=list(map(each, thunk.branches)))
            case _:
                yield _Timed(thunk.op, (), 0, thunk, inside) if inside else thunk


class _Sample(Thunk):
    """A compiled loop whose first steps are timed one by one."""

    title = "sample"

    def __init__(self, loop: WhileThunk) -> None:
        super().__init__(loop.op, loop.places, loop.first_slot)
        self.times: dict[Thunk, list[float]] = defaultdict(list)
        self.steps = 0
        self._loop = loop
        self._condition = list(_sampled(loop.condition, [], self))
        self._body = list(_sampled(loop.body, [], self))

    def run(self, frame: Frame) -> None:
        while self.steps < _STEPS_PER_LOOP:
            frame.run(self._condition)
            if not frame.scalar(self.places[0]):
                return
            frame.run(self._body)
        self._loop.run(frame)

    def shares(self) -> Shares:
        typical = {thunk: median(times) for thunk, times in self.times.items()}
        overhead = _OVERHEAD * min(typical.values())
        seconds: Shares = defaultdict(float)
        for thunk, times in self.times.items():
            seconds[thunk.op] += (typical[thunk] - overhead) * len(times)
        total = sum(seconds.values()) or 1.0
        return {op: own / total for op, own in seconds.items()}


@dataclass(eq=False)
class _Timed(Thunk):
    """One step of a `_Sample`."""

    step: Thunk
    sample: _Sample
    title = "timed"

    def run(self, frame: Frame) -> None:
        started = time.perf_counter()
        self.step.run(frame)
        frame.stream.synchronize()
        self.sample.times[self.step].append(time.perf_counter() - started)
        self.sample.steps += 1
        if self.sample.steps > _MOST_STEPS:
            raise _EnoughError
