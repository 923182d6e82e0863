"""How far one array of a result may lie from its true value."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hloopt.evaluate.comparison import describe_difference
from hloopt.evaluate.elementwise import to_double
from hloopt.evaluate.values import type_of
from hloopt.ir import Array
from hloopt.tools.check.distance import (
    are_equal,
    finite,
    is_inexact,
    root_mean_square,
    smallest_step,
)
from hloopt.tools.check.rounding import AMPLIFICATION

_ELEMENT_MARGIN = 2.0
_ARRAY_MARGIN = 1.25
_PEER_MARGIN = 1.25
_LOST = 0.25
"""An element that moves by this share of itself has cancelled, or jumped to another value."""


class _Bounds(NamedTuple):
    reach: Array
    """For each element, the furthest that rounding was seen to take it."""
    typical: float
    """The largest root mean square of a sample's errors, each in units of its `reach`."""


class Allowance:
    """The errors that rounding explains in one array, learnt from samples.

    The first sample is `own`, the interpreter's array, beside `exact`, the one computed in f64.
    Each trial adds another. An array passes if no element's error stands out from that element's
    samples, and its errors together are no larger than some sample's.
    """

    def __init__(self, own: Array, exact: Array) -> None:
        self._own, self._exact = own, exact
        self._truth = own
        if is_inexact(own):
            self._truth = np.where(np.isfinite(exact), exact, to_double(own))
            self._samples = [AMPLIFICATION * finite(_distance(own, self._truth))]
        else:
            self._samples = [_distance(exact, own)]

    def add(self, trial: Array) -> None:
        self._samples.append(finite(_distance(trial, self._truth)))
        vars(self).pop("_bounds", None)

    def accepts(self, got: Array, near: Array | None = None) -> bool:
        """With `near`, whether `got` is as close to that as it should be to the truth."""
        excess = self.excess(got, near)
        is_each_close = excess.max(initial=0) <= _ELEMENT_MARGIN
        return bool(
            is_each_close and root_mean_square(excess) <= _ARRAY_MARGIN * self._bounds.typical
        )

    def excess(self, got: Array, near: Array | None = None) -> Array:
        """Each element's error over its reach. A NaN or an infinity that is new has no bound."""
        if near is not None:
            return _ratio(_distance(got, near), self._bounds.reach)
        error = _distance(got, self._truth)
        error = np.where(are_equal(got, self._own), 0, error)
        if is_inexact(got):
            # More precision may avoid an overflow, and so give what f64 does.
            is_mended = ~np.isfinite(self._own) & are_equal(got, self._exact)
            error = np.where(is_mended, 0, error)
        return _ratio(error, self._bounds.reach)

    def is_beyond_rounding(self, got: Array) -> bool:
        """Whether no trial could help: it has a NaN or an infinity too many, or one too few."""
        if not is_inexact(got):
            return False
        is_finite = np.isfinite(got) & np.isfinite(self._truth)
        return bool(self.excess(got)[~is_finite].any())

    @property
    def is_loose(self) -> bool:
        """Whether a gross error would pass: half the true values, or most integers changed."""
        if not is_inexact(self._own):
            return bool(np.mean(self._bounds.reach > 0) > 0.5)
        return self.accepts(np.asarray(self._truth / 2), self._truth)

    def relative_error(self, got: Array) -> float:
        """The root mean square of its errors against f64, over that of the values."""
        error, size = root_mean_square(_distance(got, self._truth)), root_mean_square(self._truth)
        return error / size if size else float(error > 0)

    def describe(self, got: Array, what: str) -> str:
        """A sentence on an array that does not pass, which `what` names."""
        excess = self.excess(got)
        if not (wrong := excess > _ELEMENT_MARGIN).any():
            wrong = excess > self._bounds.typical
        sentence = describe_difference(what, got, self._own, wrong, int(excess.argmax()))
        if self.is_beyond_rounding(got) or not is_inexact(got):
            return sentence
        mine, own = self.relative_error(got), self.relative_error(self._own)
        errors = f"{mine:.1e}, and {own:.1e} for the original module"
        return f"{sentence} (the relative error against f64 is {errors})"

    @cached_property
    def _bounds(self) -> _Bounds:
        reach = np.asarray(np.max(self._samples, axis=0))
        if not is_inexact(self._own):
            reach = np.where(reach > 0, reach.max(initial=0), 0)
            return _Bounds(reach, max(root_mean_square(_ratio(x, reach)) for x in self._samples))
        own, size = type_of(self._own), finite(np.abs(self._truth))
        last_place = np.maximum(own.epsilon * size, smallest_step(own))
        is_lost = reach > _LOST * size
        reach = np.maximum(reach, last_place)
        reach = np.maximum(reach, _PEER_MARGIN * _typical_of_peers(reach, size))
        reach = np.where(is_lost, reach.max(where=is_lost, initial=0), reach)
        samples = (*self._samples, last_place / _ARRAY_MARGIN)
        return _Bounds(reach, max(root_mean_square(_ratio(x, reach)) for x in samples))


def _distance(got: Array, want: Array) -> Array:
    """Infinite where one is finite and the other is not."""
    gap = np.abs(to_double(got) - to_double(want))
    if not is_inexact(want):
        gap = np.maximum(gap, 1)  # doubles cannot tell all 64-bit integers apart
    return np.where(are_equal(got, want), 0, np.where(np.isnan(gap), np.inf, gap))


def _ratio(error: Array, reach: Array) -> Array:
    return np.where(error == 0, 0, error / reach)


def _typical_of_peers(reach: Array, size: Array) -> Array:
    """The geometric mean of `reach` over the elements with the same exponent.

    A few samples may all leave one element nearly in place, but not its peers. Larger elements,
    such as those that a mask fills in, are no peers, and a few that jump hardly move this mean.
    """
    exponents = np.frexp(size.ravel())[1]
    groups = np.where(size.ravel() == 0, 0, exponents - exponents.min(initial=0) + 1)
    means = np.bincount(groups, np.log(reach.ravel())) / np.bincount(groups)
    return np.asarray(np.exp(means)[groups].reshape(reach.shape))
