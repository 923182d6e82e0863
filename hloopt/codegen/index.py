"""Symbolic indices: sums of loop counters, quotients and run-time values, with their bounds.

A remainder is written `x - n * (x // n)`, so an index that is taken apart by a reshape and put
together again by a load cancels down to what it was, and no division is left.

The terms of such a sum may be far larger than the sum. That does no harm: integers wrap around, so
a sum comes out right in any type that holds its own range. Only a division needs its true
numerator, and simplifying never gives one a wider range than some index had already.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from hloopt.codegen.value import Value
from hloopt.ir import Shape

if TYPE_CHECKING:
    from hloopt.codegen.loops import Loop

# Indices may cover this many times their array, or else this range, before they are wrapped.
_MOST_STRAYING, _HARMLESS_RANGE = 1 << 12, 1 << 28


class Axis:
    """A counter from 0 to `size` - 1, which `loop` runs."""

    __slots__ = ("high", "loop", "size")
    low = 0
    loop: Loop

    def __init__(self, size: int) -> None:
        self.size, self.high = size, size - 1


class Quotient:
    """A numerator that is never negative, over a constant.

    Quotients nest, and each is used several times. So equal ones are one object, which lists the
    `leaves` and the `quotients` in it, and nothing has to walk an expression as a tree.
    """

    __slots__ = ("__weakref__", "divisor", "high", "leaves", "low", "numerator", "quotients")

    def __init__(self, numerator: Index, divisor: int) -> None:
        self.numerator, self.divisor = numerator, divisor
        self.low: int = numerator.low // divisor
        self.high: int = numerator.high // divisor
        self.leaves, self.quotients = numerator.leaves(), numerator.quotients()

    @staticmethod
    def of(numerator: Index, divisor: int) -> Quotient:
        key = numerator, numerator.low, numerator.high, divisor
        return _QUOTIENTS.get(key) or _QUOTIENTS.setdefault(key, Quotient(numerator, divisor))


_QUOTIENTS: WeakValueDictionary[tuple[Index, int, int, int], Quotient] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Computed:
    """A number that is known only at run time."""

    value: Value
    low: int
    high: int


Atom = Axis | Quotient | Computed


class Index:
    """An affine index: `constant` plus each atom times its factor. It lies between `low` and
    `high`, inclusive."""

    __slots__ = ("_hash", "constant", "high", "low", "terms")

    def __init__(
        self, terms: dict[Atom, int], constant: int = 0, bounds: tuple[int, int] | None = None
    ) -> None:
        self.terms, self.constant = terms, constant
        low = high = constant
        for atom, factor in terms.items():
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
        self.low, self.high = (max(low, bounds[0]), min(high, bounds[1])) if bounds else (low, high)
        self._hash = 0

    @staticmethod
    def of(atom: Atom) -> Index:
        return Index({}, atom.low) if atom.low == atom.high else Index({atom: 1})

    def __hash__(self) -> int:
        self._hash = self._hash or hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Index)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            bounds = self.low + other, self.high + other
            return Index(self.terms, self.constant + other, bounds) if other else self
        return weighted_sum((self, other), (1, 1))

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        return weighted_sum((self,), (factor,))

    def __floordiv__(self, divisor: int) -> Index:
        if divisor == 1:
            return self
        bounds = self.low // divisor, self.high // divisor
        if bounds[0] == bounds[1]:
            return Index({}, bounds[0])
        whole, rest = self._split(divisor)
        if not self._is_as_narrow(rest):
            whole, rest = Index({}, bounds[0]), self - bounds[0] * divisor
        return (whole + rest._irreducible_quotient(divisor)).bounded(*bounds)

    def __mod__(self, divisor: int) -> Index:
        return (self - self // divisor * divisor).bounded(0, divisor - 1)

    def bounded(self, low: int, high: int) -> Index:
        """The same index, which is known to lie in this range too."""
        return Index(self.terms, self.constant, (max(self.low, low), min(self.high, high)))

    def _split(self, unit: int) -> tuple[Index, Index]:
        """(a, b) such that this is a * unit + b, where b's lower bound is from 0 to unit - 1."""
        whole = Index({atom: n // unit for atom, n in self.terms.items() if n % unit == 0})
        rest = Index({atom: n for atom, n in self.terms.items() if n % unit}, self.constant)
        rest = rest.bounded(self.low - whole.high * unit, self.high - whole.low * unit)
        carry = rest.low // unit
        return whole + carry, rest - carry * unit

    def _is_as_narrow(self, part: Index) -> bool:
        """Whether some of its terms have no wider a range than it or one of its numerators. They
        may, when the other terms are what cancels them."""
        known = [self, *(atom.numerator for atom in self.terms if isinstance(atom, Quotient))]
        return any(part.high - part.low <= each.high - each.low for each in known)

    def _irreducible_quotient(self, divisor: int) -> Index:
        if self.high < divisor:
            return ZERO
        for unit in sorted({math.gcd(n, divisor) for n in self.terms.values()}, reverse=True):
            whole, rest = self._split(unit)
            if 1 < unit < divisor and rest.high < unit:
                return whole.bounded(self.low // unit, self.high // unit) // (divisor // unit)
        match list(self.terms.items()):
            case [(Quotient(numerator=numerator, divisor=inner), 1)] if self.constant == 0:
                return numerator // (inner * divisor)
        return Index.of(Quotient.of(self, divisor))

    def leaves(self) -> tuple[Axis | Computed, ...]:
        """The atoms that it depends on, through any quotients."""
        groups = (atom.leaves if isinstance(atom, Quotient) else (atom,) for atom in self.terms)
        return tuple({leaf: None for group in groups for leaf in group})

    def quotients(self) -> tuple[Quotient, ...]:
        """Those in its numerators too."""
        own = (atom for atom in self.terms if isinstance(atom, Quotient))
        return tuple({each: None for atom in own for each in (atom, *atom.quotients)})


ZERO = Index({})
Indices = tuple[Index, ...]


def computed(value: Value, size: int) -> Index:
    """A run-time number from 0 to `size` - 1."""
    return Index.of(Computed(value, 0, size - 1))


def weighted_sum(indices: Iterable[Index], weights: Iterable[int]) -> Index:
    terms: dict[Atom, int] = {}
    constant = low = high = 0
    for index, weight in zip(indices, weights, strict=True):
        if index is ZERO or not weight:
            continue
        for atom, factor in index.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * weight
        constant += index.constant * weight
        low += weight * (index.low if weight > 0 else index.high)
        high += weight * (index.high if weight > 0 else index.low)
    return Index({atom: factor for atom, factor in terms.items() if factor}, constant, (low, high))


def strides_of(dims: Sequence[int]) -> list[int]:
    """Row-major."""
    return [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]


@lru_cache(maxsize=1024)
def _weights(dims: tuple[int, ...], order: Sequence[int]) -> tuple[int, ...]:
    """Each dimension's stride, if `order` goes from major to minor. One of size 1 gets 0."""
    strides = dict(zip(order, strides_of([dims[axis] for axis in order]), strict=True))
    return tuple(strides[axis] if size > 1 else 0 for axis, size in enumerate(dims))


def flatten(index: Sequence[Index], dims: Sequence[int]) -> Index:
    if len(dims) == 1 and dims[0] > 1:
        return index[0]
    return weighted_sum(index, _weights(tuple(dims), range(len(dims))))


def unflatten(flat: Index, dims: Sequence[int]) -> Indices:
    total = math.prod(dims)
    return tuple(
        ZERO if size == 1 else flat // stride if size * stride == total else flat // stride % size
        for size, stride in zip(dims, strides_of(dims), strict=True)
    )


def reshape(index: Sequence[Index], dims: Sequence[int], new_dims: Sequence[int]) -> Indices:
    """The same element under `new_dims`. Runs of dimensions that map onto each other are taken
    one at a time, which keeps the others simple."""
    if [size for size in dims if size != 1] == [size for size in new_dims if size != 1]:
        moved = (at for at, size in zip(index, dims, strict=True) if size != 1)
        return tuple(ZERO if size == 1 else next(moved) for size in new_dims)
    result: list[Index] = []
    start = 0
    for stop in range(1, len(dims) + 1):
        size, end = math.prod(dims[start:stop]), len(result)
        while math.prod(new_dims[len(result) : end]) < size:
            end += 1
        if math.prod(run := new_dims[len(result) : end]) == size:
            result += unflatten(flatten(index[start:stop], dims[start:stop]), run)
            start = stop
    return (*result, *[ZERO] * (len(new_dims) - len(result)))


def confined(index: Indices, dims: Sequence[int]) -> Indices:
    """The same element, if it is one of the array's, at an index that stays near the array.

    A pad reads at the positions of its padding too, and each later stride would multiply how far
    outside those lie.
    """
    pairs = list(zip(index[::-1], dims[::-1], strict=False))
    for at, size in pairs:
        if at.low < 0 or at.high >= size:
            break
    else:
        return index
    spanned = math.prod(max(at.high + 1, size) - min(at.low, 0) for at, size in pairs)
    if spanned <= max(_MOST_STRAYING * math.prod(dims), _HARMLESS_RANGE):
        return index
    wrapped = [at % (1 << (size - 1).bit_length()) for at, size in pairs]
    return (*index[: len(index) - len(pairs)], *wrapped[::-1])


def offset_of(index: Indices, shape: Shape) -> Index:
    """Where an element lies in memory, counted in elements."""
    return weighted_sum(index, _weights(shape.dims, shape.layout.major_to_minor))


def placed(rank: int, *groups: tuple[Iterable[int], Iterable[Index]]) -> Indices:
    """An index from (dimensions, their indices) pairs; other dimensions get 0."""
    result = [ZERO] * rank
    for dimensions, indices in groups:
        for dimension, index in zip(dimensions, indices, strict=True):
            result[dimension] = index
    return tuple(result)
