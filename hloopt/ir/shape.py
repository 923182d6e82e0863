"""Shapes and their layouts."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from hloopt.ir.element_type import ELEMENT_TYPES, ElementType
from hloopt.ir.layout_details import (
    MemorySpace,
    Tile,
    Tiling,
    only_letters,
    read_details,
    tilings,
    with_number,
    with_parts_of,
)

ShapeIndex = tuple[int, ...]
"""A path into nested tuples; () is the whole value."""

UNBOUNDED = -1
"""The size of a dynamic dimension that has no bound, written `?`."""


class Layout(NamedTuple):
    """The order of dimensions in memory, and XLA's text after the colon (tiles, memory space)."""

    minor_to_major: tuple[int, ...]
    details: str = ""

    @staticmethod
    @cache
    def row_major(rank: int) -> Layout:
        """The default layout, in which the last dimension varies fastest."""
        return Layout(tuple(reversed(range(rank))))

    @property
    def major_to_minor(self) -> tuple[int, ...]:
        """The dimensions from the one that varies slowest in memory to the fastest."""
        return self.minor_to_major[::-1]

    @property
    def is_row_major(self) -> bool:
        """Whether its order of dimensions is the default one."""
        return self.minor_to_major == Layout.row_major(len(self.minor_to_major)).minor_to_major

    @property
    def tiles(self) -> tuple[Tile, ...]:
        """Outermost first: each one tiles the inside of the one before."""
        return read_details(self.details).tiles

    @property
    def is_tiled(self) -> bool:
        """Whether it has tiles."""
        return bool(self.tiles)

    @property
    def memory_space(self) -> MemorySpace:
        """The memory that holds the array."""
        return read_details(self.details).memory_space

    @property
    def element_bits(self) -> int:
        """The width that elements are packed to, or 0."""
        return read_details(self.details).element_bits

    def in_space(self, space: MemorySpace) -> Layout:
        """The same layout in another memory."""
        return Layout(self.minor_to_major, with_number(self.details, "S", space))

    def packed_to(self, bits: int) -> Layout:
        """The same, with elements of this width in memory; with 0, in whole bytes."""
        return Layout(self.minor_to_major, with_number(self.details, "E", bits))

    def placed_like(self, other: Layout) -> Layout:
        """This layout, in the memory space of `other` and with its split configs."""
        return Layout(self.minor_to_major, with_parts_of(self.details, other.details, ("S", "SC")))

    def keeping(self, *letters: str) -> Layout:
        """The same order, with only the details that XLA writes with these letters."""
        return Layout(self.minor_to_major, only_letters(self.details, letters))

    def __str__(self) -> str:
        order = ",".join(map(str, self.minor_to_major))
        return f"{{{order}:{self.details}}}" if self.details else f"{{{order}}}"


_layout_text = lru_cache(maxsize=1024)(Layout.__str__)
_interned: WeakValueDictionary[tuple[Any, ...], Shape] = WeakValueDictionary()
_interning = threading.RLock()


class Shape:
    """An array, tuple, token or buffer shape. Shapes are interned: equal shapes are one object.

    `dynamic` is empty for a static array; otherwise it marks the `dims` that are only bounds.
    """

    __slots__ = (
        "__weakref__",
        "_plain",
        "dims",
        "dynamic",
        "element_type",
        "elements",
        "is_array",
        "is_dynamic",
        "is_tuple",
        "layout",
        "rank",
        "size",
        "text",
    )
    element_type: ElementType
    dims: tuple[int, ...]
    layout: Layout
    dynamic: tuple[bool, ...]
    elements: tuple[Shape, ...]
    is_array: bool
    is_dynamic: bool
    """Whether a size of any of its arrays is known only at run time."""
    is_tuple: bool
    rank: int
    size: int
    text: str
    _plain: Shape | None

    def __new__(
        cls,
        element_type: ElementType,
        dims: Iterable[int] = (),
        layout: Layout | None = None,
        dynamic: Iterable[bool] = (),
        elements: Iterable[Shape] = (),
    ) -> Shape:
        dims, dynamic = tuple(dims), tuple(dynamic)
        layout = layout or Layout.row_major(len(dims))
        key = (element_type, dims, layout, dynamic if any(dynamic) else (), tuple(elements))
        if (shape := _interned.get(key)) is None:
            with _interning:
                shape = _interned.setdefault(key, cls._create(*key))
        return shape

    @classmethod
    def _create(
        cls,
        element_type: ElementType,
        dims: tuple[int, ...],
        layout: Layout,
        dynamic: tuple[bool, ...],
        elements: tuple[Shape, ...],
    ) -> Shape:
        self = object.__new__(cls)
        self.element_type, self.layout = element_type, layout
        self.dims = dims = tuple(map(int, dims))  # passes hand in NumPy integers
        self.dynamic, self.elements = dynamic, elements
        self.is_array = element_type.bits > 0
        self.is_dynamic = bool(dynamic) or True in [element.is_dynamic for element in elements]
        self.is_tuple = element_type is ElementType.TUPLE
        self.rank, self.size = len(dims), math.prod(dims)
        self.text = self._format()
        self._plain = None
        return self

    @staticmethod
    def tuple_of(elements: Iterable[Shape]) -> Shape:
        """The shape of a tuple with these elements."""
        return Shape(ElementType.TUPLE, elements=elements)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shape, (self.element_type, self.dims, self.layout, self.dynamic, self.elements)

    def __repr__(self) -> str:
        return self.text

    @property
    def text_without_layout(self) -> str:
        """Its text without layouts, such as `f32[2,3]`."""
        if self.elements:
            return self._enclosing(part.text_without_layout for part in self.elements)
        return self.text.partition("{")[0]

    def _enclosing(self, parts: Iterable[str]) -> str:
        return f"{'' if self.is_tuple else 'b'}({join_with_indices(parts)})"

    def _format(self) -> str:
        if self.is_tuple or self.elements:
            return self._enclosing(part.text for part in self.elements)
        sizes = list(map(str, self.dims))
        for axis, is_dynamic in enumerate(self.dynamic):
            if is_dynamic:
                sizes[axis] = "?" if self.dims[axis] == UNBOUNDED else f"<={sizes[axis]}"
        layout = _layout_text(self.layout) if sizes or self.layout.details else ""
        return f"{self.element_type.text}[{','.join(sizes)}]{layout}"

    @property
    def is_token(self) -> bool:
        """Whether it is a token, which orders side effects and holds no data."""
        return self.element_type is ElementType.TOKEN

    @property
    def is_scalar(self) -> bool:
        """Whether it is an array of rank 0."""
        return self.is_array and not self.dims

    @property
    def is_unbounded(self) -> bool:
        """Whether any of its arrays has a dynamic size without a bound."""
        return UNBOUNDED in self.dims or any(element.is_unbounded for element in self.elements)

    @property
    def byte_size(self) -> int:
        """Bytes of all its arrays, without the padding of tiles."""
        if not self.is_array:
            return sum(element.byte_size for element in self.elements)
        if self.layout.details and (bits := self.layout.element_bits):
            return (self.size * bits + 7) // 8
        return self.size * self.element_type.byte_size

    @property
    def padded_byte_size(self) -> int:
        """Bytes of the buffers of all its arrays, with the padding of tiles and tails.

        As on XLA's CPU and GPU, a dynamic array ends in an s32 for the size of each dimension.
        """
        if not self.is_array:
            return sum(element.padded_byte_size for element in self.elements)
        if self.dynamic and not read_details(self.layout.details).metadata_bytes:
            return self.static.padded_byte_size + self.rank * ElementType.S32.byte_size
        if not self.layout.details:
            return self.size * self.element_type.byte_size
        details = read_details(self.layout.details)
        count = self.padded_size + -self.padded_size % details.tail_alignment
        bits = details.element_bits or 8 * self.element_type.byte_size
        return (count * bits + 7) // 8 + details.metadata_bytes

    @property
    def memory_order(self) -> list[int]:
        """An array's axes from minor to major, but for those of size 1, whose place is moot."""
        return [axis for axis in self.layout.minor_to_major if self.dims[axis] != 1]

    @property
    def padded_size(self) -> int:
        """Elements of an array, with the padding of its tiles."""
        return math.prod(self.tilings[-1].padded) if self.layout.is_tiled else self.size

    @property
    def tilings(self) -> list[Tiling]:
        """The steps from an array, its dimensions in the order of memory, to its tiled form."""
        return tilings([self.dims[axis] for axis in self.layout.major_to_minor], self.layout.tiles)

    @property
    def is_packed(self) -> bool:
        """Whether its layout gives each element another width than its whole bytes."""
        return self.layout.element_bits not in (0, 8 * self.element_type.byte_size)

    @property
    def packed_type(self) -> ElementType | None:
        """The type that a packed array's elements are stored as, if any type has their width."""
        bits, own = self.layout.element_bits, self.element_type
        if not self.is_packed or (bits < 8 and 8 % bits):
            return None
        if own is ElementType.PRED or own.is_integer:
            return ELEMENT_TYPES.get(f"{'s' if own.is_signed else 'u'}{bits}")
        return own if bits == own.bits else None

    @property
    def is_dense(self) -> bool:
        """Whether none of its arrays is tiled or packed."""
        if not self.is_array:
            return all(element.is_dense for element in self.elements)
        return not (self.layout.details and (self.layout.is_tiled or self.is_packed))

    @property
    def plain(self) -> Shape:
        """The same element types and sizes, static and row-major."""
        if self._plain is None:
            elements = [element.plain for element in self.elements]
            self._plain = Shape(self.element_type, self.dims, elements=elements)
        return self._plain

    @property
    def static(self) -> Shape:
        """The same, with each dynamic dimension at its bound."""
        return self.map_arrays(lambda array: Shape(array.element_type, array.dims, array.layout))

    def compatible(self, other: Shape) -> bool:
        """Whether the two are equal but for layouts and dynamic marks."""
        return self is other or self.plain is other.plain

    def without_layout(self) -> Shape:
        """The same shape with every array row-major."""
        return self.map_arrays(lambda array: array.with_layout(None))

    def with_type(self, element_type: ElementType) -> Shape:
        """The same array with another element type."""
        if element_type is self.element_type and self.is_array:
            return self
        layout = self.layout
        if layout.details and element_type.bits != self.element_type.bits:
            layout = layout.packed_to(0)
        return Shape(element_type, self.dims, layout, self.dynamic)

    def with_dims(self, dims: Iterable[int]) -> Shape:
        """A static, row-major array of the same element type."""
        return Shape(self.element_type, dims)

    def with_layout(self, layout: Layout | None) -> Shape:
        """The same array in another layout; for None, row-major."""
        return Shape(self.element_type, self.dims, layout, self.dynamic)

    def map_arrays(self, change: Callable[[Shape], Shape]) -> Shape:
        """The same nesting of tuples, with `change` applied to each array."""
        if self.is_tuple:
            return Shape.tuple_of(element.map_arrays(change) for element in self.elements)
        return change(self) if self.is_array else self

    def at(self, index: Iterable[int]) -> Shape:
        """The part of a tuple at an index; for `()`, itself."""
        shape = self
        for position in index:
            shape = shape.elements[position]
        return shape

    def leaves(self, index: ShapeIndex = ()) -> Iterator[tuple[ShapeIndex, Shape]]:
        """Every part that is not a tuple, with its index, from left to right."""
        if not self.is_tuple:
            yield index, self
            return
        for position, element in enumerate(self.elements):
            yield from element.leaves((*index, position))


TOKEN = Shape(ElementType.TOKEN)
"""The shape of a token."""


def join_with_indices(parts: Iterable[str]) -> str:
    """A comma-separated list with XLA's `/*index=5*/` before every fifth item."""
    items = list(parts)
    for index in range(5, len(items), 5):
        items[index] = f"/*index={index}*/{items[index]}"
    return ", ".join(items)
