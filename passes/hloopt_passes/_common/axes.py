"""Following dimensions through reshapes, transposes and reductions."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from hloopt.ops import Instruction, PadDimension, reshape_groups

T = TypeVar("T")
Dims = tuple[int, ...]

NO_PADDING = PadDimension()


def pick(items: Sequence[T], axes: Iterable[int]) -> list[T]:
    return list(map(items.__getitem__, axes))


def is_sorted(axes: Sequence[int]) -> bool:
    return list(axes) == sorted(axes)


def unit_axes(dims: Dims) -> list[int]:
    return [axis for axis, size in enumerate(dims) if size == 1]


def squeezed(dims: Dims) -> Dims:
    return tuple(size for size in dims if size != 1)


def padded_axes(padding: Sequence[PadDimension]) -> list[int]:
    return [axis for axis, part in enumerate(padding) if part != NO_PADDING]


@lru_cache(maxsize=4096)
def kept_axes(before: Dims, after: Dims) -> Mapping[int, int]:
    """Where a reshape puts each dimension that it neither splits nor merges."""
    groups = reshape_groups(before, after)
    return {old[0]: new[0] for old, new in groups if len(old) == len(new) == 1}


def only_moves_units(reshape: Instruction) -> bool:
    """Whether a reshape does no more than add and drop dimensions of size 1."""
    dims = reshape.shape.dims
    return 0 not in dims and squeezed(dims) == squeezed(reshape.operands[0].shape.dims)


def axes_among_added_units(reshape: Instruction) -> list[int] | None:
    """Where the operand's dimensions go, if the reshape only adds dimensions of size 1."""
    before, after = reshape.operands[0].shape.dims, reshape.shape.dims
    kept = kept_axes(before, after)
    return list(kept.values()) if len(kept) == len(before) and 0 not in before else None
