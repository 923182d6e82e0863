"""The source of the random numbers of one call of a module, shared by every platform."""

from __future__ import annotations  # or naming np.random would import it, slowly

from functools import cached_property

import numpy as np

from hloopt import ops
from hloopt.evaluate.values import convert, widen
from hloopt.ir import Array

_FIRST_COUNTER = 0x7012395  # XLA's
_SEED_SPACING = 0x9E3779B97F4A7C15  # odd, so no two seeds below 2^64 start at one counter


class RandomSource:
    """The numbers that follow from a seed, for one call on one device. Calls count from 0."""

    def __init__(self, seed: int = 0, call: int = 0, device: int = 0) -> None:
        self._entropy = seed, device, call
        self._counter = _FIRST_COUNTER + (seed * _SEED_SPACING + call << 64)

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self._entropy)

    def draw(self, op: ops.Rng, a: Array, b: Array) -> Array:
        """The result of an `rng`. XLA fixes the distribution only, not the numbers."""
        element_type, dims = op.shape.element_type, op.shape.dims
        if not element_type.is_float:
            low, high = int(a), int(b) - element_type.is_integer
            whole = self._generator.integers(low, max(low, high), dims, widen(a).dtype, True)
            return convert(np.asarray(whole), element_type)
        if op.distribution == "rng_normal":
            normal = float(a) + float(b) * self._generator.standard_normal(dims)
            return convert(np.asarray(normal), element_type)
        half_a, half_b = float(a) / 2, float(b) / 2  # b - a may overflow
        uniform = 2 * (half_a + (half_b - half_a) * self._generator.random(dims))
        rounded = convert(np.asarray(uniform), element_type)
        # Rounding must not reach the open end.
        return np.where(widen(rounded) < widen(b), rounded, convert(a, element_type))

    def advance(self, delta: int) -> Array:
        """The 128-bit counter as u64[2], low half first, before it moves on by `delta`."""
        high, low = divmod(self._counter % 2**128, 2**64)
        self._counter += delta
        return np.array([low, high], np.uint64)
