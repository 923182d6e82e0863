"""The judge: a module's result, as the standard that other results are held to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hloopt import ops
from hloopt.analysis import device_grid
from hloopt.evaluate import (
    Limits,
    Observer,
    Value,
    evaluate,
    evaluate_replicated,
    mismatch,
    with_fake_constants,
)
from hloopt.evaluate.values import leaves, type_of, widen
from hloopt.ir import Array, HloError, Instruction, Module, UnsupportedError
from hloopt.tools.check.allowance import Allowance
from hloopt.tools.check.blind import BlindSpot, describe, first_to_reach, name_results, not_finite
from hloopt.tools.check.devices import Shares, Sharing
from hloopt.tools.check.distance import Gap, are_equal, is_inexact
from hloopt.tools.check.options import CheckOptions, naming_flags
from hloopt.tools.check.rounding import Trial
from hloopt.tools.check.widening import Widened

Results = tuple[Value, ...]
"""One for each device."""

_MOST_TRIALS = 12
_WIDENING = 8
_LOOP_FACTOR, _SPARE_ITERATIONS = 4, 100
_LOOSE = "rounding alone moves it so far that a gross error would pass too"


class Verdict(StrEnum):
    SAME = "same"
    DRIFT = "drift"
    """Different, by no more than rounding explains."""
    LARGE_DRIFT = "large drift"
    """Explained by rounding, which is so large here that it could hide a fault."""
    WRONG = "wrong"
    UNCHECKED = "unchecked"
    FAILED = "failed"
    """The pass raised, or left an invalid module."""


class Judgement(NamedTuple):
    """A verdict on a result, with its grounds."""

    verdict: Verdict
    drift: float | None = None
    """The largest relative error, at most 1."""
    detail: str = ""
    loose: tuple[BlindSpot, ...] = ()
    """The arrays that make it large drift."""


class Reference:
    """The judge of other forms of `module`. It evaluates it at once, or raises `HloError`.

    Each array is judged by its own `Allowance`, unless the user has set a tolerance. The evaluation
    in f64 and the trials are made only when, and for as long as, a result needs them to pass.
    """

    def __init__(
        self,
        module: Module,
        options: CheckOptions,
        arguments: Shares | None = None,
    ) -> None:
        self.options = options
        self.module = options.runnable(module)
        self._faked = _elided(module)  # `runnable` has refused them unless they may be faked
        self._partitions = device_grid(module).partitions
        self.arguments = arguments or options.arguments(module)
        self.results = self._run(self.module, self.arguments, options.limits, None)
        self._arrays = list(leaves(self.results))
        self.result_count = len(self._arrays) // len(self.results)
        self._trials = iter(range(_MOST_TRIALS))
        self._has_samples = False
        self._why_no_samples = ""

    def evaluate(self, module: Module, observer: Observer | None = None) -> Results:
        """Another form of the module, on the same arguments, or on their shards."""
        sharing, limits = Sharing(self.module, module), self.options.limits
        shares, partitions = sharing.split(self.arguments), sharing.grid.partitions
        results = self._run(self._with_values(module), shares, limits, observer, partitions)
        return sharing.join(results, self.results)

    def on_devices_of(self, module: Module) -> Reference:
        """A judge of each device's own result, if `module` is a partitioned form of this one's."""
        sharing = Sharing(self.module, module)
        shares = sharing.split(self.arguments)
        return (
            Reference(self._with_values(module), self.options, shares) if sharing.splits else self
        )

    def widened(self, module: Module) -> Widened:
        return Widened(self._with_values(module))

    def evaluate_wide(self, widened: Widened, observer: Observer | None = None) -> Results:
        arguments = list(map(widened.arguments, self.arguments))
        return self._run(widened.module, arguments, self._wide_limits, observer)

    def judge(self, got: Results) -> Judgement:
        if _forms(got) != _forms(self.results):
            return Judgement(Verdict.WRONG, 1.0, self._other_form(got))
        pairs = list(zip(leaves(got), self._arrays, strict=True))
        differing = [at for at, pair in enumerate(pairs) if not are_equal(*pair).all()]
        if not differing:
            if any(_signs_differ(*pair) for pair in pairs):
                return Judgement(Verdict.DRIFT, 0.0, "a zero changed its sign")
            return Judgement(Verdict.SAME, 0.0)
        drift = max(Gap.between(*pairs[at]).largest for at in differing)
        with np.errstate(all="ignore"):
            if wrong := self.wrong_arrays(got):
                return self._refusal(wrong, [mine for mine, _ in pairs], drift)
            is_strict = self.options.has_tolerance
            loose = [at for at in differing if not is_strict and self._allowances[at].is_loose]
        spots = tuple(
            BlindSpot(n, _LOOSE) for n in sorted({at % self.result_count for at in loose})
        )
        verdict = Verdict.LARGE_DRIFT if spots else Verdict.DRIFT
        return Judgement(verdict, drift, "; ".join(describe(spots, self.result_count)), spots)

    def wrong_arrays(self, got: Results, near: Results | None = None) -> list[int]:
        """The places, among all devices' arrays, of those that rounding does not explain.

        With `near`, it is their distance from that result that must be within rounding.
        """
        arrays, wanted = list(leaves(got)), list(leaves(near or self.results))
        if not _forms(got) == _forms(near or got) == _forms(self.results):
            return list(range(len(arrays)))
        wrong = [at for at, mine in enumerate(arrays) if not are_equal(mine, wanted[at]).all()]
        if self.options.has_tolerance:
            return [at for at in wrong if self.beyond_tolerance(arrays[at], wanted[at])]
        with np.errstate(all="ignore"):
            while True:
                wrong = [
                    at
                    for at in wrong
                    if not self._allowances[at].accepts(arrays[at], wanted[at] if near else None)
                ]
                if not wrong or not self._add_trial():
                    return wrong

    def beyond_tolerance(self, got: Array, want: Array, what: str = "the result") -> str | None:
        """How two arrays differ by more than the user's `rtol` and `atol`."""
        return mismatch(got, want, rtol=self.options.rtol, atol=self.options.atol, what=what)

    def errors_against_f64(self, got: Results) -> list[tuple[float, float] | None]:
        """For each float array that differs, its relative error and the input's own."""
        pairs = enumerate(zip(leaves(got), self._arrays, strict=True))
        with np.errstate(all="ignore"):
            return [
                (
                    self._allowances[at].relative_error(mine),
                    self._allowances[at].relative_error(own),
                )
                if is_inexact(own) and not are_equal(mine, own).all()
                else None
                for at, (mine, own) in pairs
            ]

    @cached_property
    def not_finite(self) -> list[BlindSpot]:
        return list(not_finite([list(leaves(each)) for each in self.results]))

    def _with_values(self, module: Module) -> Module:
        elided = _elided(module)
        if strangers := elided - self._faked:
            raise UnsupportedError(
                f"the constant %{min(strangers)[0]} is elided, and is not one of the input's; "
                "dump again with --xla_dump_large_constants"
            )
        return with_fake_constants(module, limits=self.options.limits) if elided else module

    def _run(
        self,
        module: Module,
        arguments: Shares,
        limits: Limits,
        observer: Observer | None,
        partitions: int = 0,
    ) -> Results:
        seed = self.options.seed
        with naming_flags():
            if len(arguments) == 1:
                return (
                    evaluate(module, arguments[0], limits=limits, seed=seed, observer=observer),
                )
            return tuple(
                evaluate_replicated(
                    module,
                    arguments,
                    partitions=partitions or self._partitions,
                    limits=limits,
                    seed=seed,
                    observer=observer,
                )
            )

    @cached_property
    def _wide_limits(self) -> Limits:
        """A loop that waits for a float to settle may never end once it is rounded otherwise."""
        limits = replace(self.options.limits, bytes=_WIDENING * self.options.limits.bytes)
        loops = [op for op in self.module.instructions() if isinstance(op, ops.While)]
        if all(map(_counts_integers, loops)):
            return limits
        tests, count = {loop.condition.root for loop in loops}, 0

        def counting(
            device: int, op: Instruction, operands: Sequence[Value], value: Value
        ) -> Value:
            nonlocal count
            count += op in tests
            return value

        self.evaluate(self.module, counting)
        return replace(limits, loop_iterations=_LOOP_FACTOR * count + _SPARE_ITERATIONS)

    @cached_property
    def _widened(self) -> Widened:
        return self.widened(self.module)

    def _sample(self, observer: Observer | None) -> Iterator[tuple[int, Array]]:
        """The arrays of an evaluation in f64, if it ends, but for any whose size has changed."""
        try:
            arrays = leaves(self.evaluate_wide(self._widened, observer))
        except HloError as error:
            self._why_no_samples = error.message
            return
        self._has_samples = True
        yield from ((at, x) for at, x in enumerate(arrays) if x.shape == self._arrays[at].shape)

    @cached_property
    def _allowances(self) -> list[Allowance]:
        exact = dict(self._sample(None))
        return [Allowance(own, exact.get(at, own)) for at, own in enumerate(self._arrays)]

    def _add_trial(self) -> bool:
        if (number := next(self._trials, None)) is not None:
            for at, array in self._sample(Trial(self._widened.own_shapes, number)):
                self._allowances[at].add(array)
        return number is not None

    def _refusal(self, wrong: Sequence[int], arrays: Sequence[Array], drift: float) -> Judgement:
        drawn = first_to_reach(self.module, lambda op: isinstance(op, ops.Rng))
        certain = [at for at in wrong if not drawn[at % self.result_count]]
        if not certain:
            reason = "the results differ, but may: XLA does not fix the numbers that rng draws"
            return Judgement(Verdict.UNCHECKED, None, reason)
        device, number = divmod(at := certain[0], self.result_count)
        what = f"on device {device}, " * (len(self.results) > 1)
        what += name_results([number], self.result_count)
        others = sorted({each % self.result_count for each in certain} - {number})
        rest = f"; wrong too: {name_results(others, self.result_count)}" if others else ""
        if self.options.has_tolerance:
            detail = self.beyond_tolerance(arrays[at], self._arrays[at], what)
            return Judgement(Verdict.WRONG, drift, f"{detail}{rest}")
        detail = self._allowances[at].describe(arrays[at], what) + rest
        if self._has_samples or self._allowances[at].is_beyond_rounding(arrays[at]):
            return Judgement(Verdict.WRONG, drift, detail)
        reason = f"the module cannot be evaluated in f64 ({self._why_no_samples})"
        return Judgement(Verdict.UNCHECKED, None, f"{detail}; that may be rounding, but {reason}")

    def _other_form(self, got: Results) -> str:
        for device, pair in enumerate(zip(got, self.results, strict=True)):
            if _forms(pair[0]) != _forms(pair[1]):
                return f"on device {device}, " * (len(got) > 1) + str(mismatch(*pair))
        return ""


def _counts_integers(loop: ops.While) -> bool:
    test = loop.condition.root
    return isinstance(test, ops.Compare) and test.operands[0].shape.element_type.is_integer


def _elided(module: Module) -> set[tuple[str, str]]:
    return {
        (op.name, op.shape.text_without_layout)
        for op in module.instructions()
        if isinstance(op, ops.Constant) and op.literal.is_elided
    }


def _forms(value: Value) -> object:
    return tuple(map(_forms, value)) if isinstance(value, tuple) else (value.dtype, value.shape)


def _signs_differ(got: Array, want: Array) -> bool:
    if not type_of(want).is_float:
        return False
    return bool(((np.signbit(widen(got)) != np.signbit(widen(want))) & (want == 0)).any())
