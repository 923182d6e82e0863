"""Reading shapes and layouts. A `Shape` prints itself."""

import math
import re
from functools import lru_cache

from hloopt.ir import ElementType, Layout, Shape, did_you_mean
from hloopt.ir.element_type import ELEMENT_TYPES
from hloopt.ir.layout_details import DETAIL_ORDER
from hloopt.ir.shape import UNBOUNDED
from hloopt.text.cursor import COMMENT, WORD, Cursor, read_exactly
from hloopt.text.limits import MAX_RANK


def _parenthesised(depth: int) -> str:
    inner = f"|{_parenthesised(depth - 1)}" if depth > 1 else ""
    return rf"\((?:[^()]++{inner})*+\)"


TUPLE_TEXT = _parenthesised(4)
SHAPE_TEXT = rf"\w++\[[^\]]*+\](?:\{{[^{{}}]*+\}})?+|{TUPLE_TEXT}"
"""The extent of a shape as XLA prints it."""

_SHAPE_TEXT = re.compile(rf"(?:{SHAPE_TEXT})(?!\s*+(?:/|\{{\s*+[\d:/}}]))")
_SIZES = r"(?:[0-9]{1,9}+(?:,[0-9]{1,9}+){0,63}+)"
_PLAIN_ARRAY = re.compile(rf"(\w++)\[({_SIZES}?)\](?:\{{({_SIZES})\}})?")
_ARRAY_START = re.compile(r"\w++\[")
_INDEX_COMMENT = re.compile(r", /\*index=[0-9]++\*/")
_LAYOUT_START = re.compile(rf"\{{(?:\s++|{COMMENT})*+[\d:}}]")
_LAYOUT_BEFORE_VALUES = re.compile(r"\{[^{}]*+\}\s*+[{(\w-]")
_DETAIL = re.compile(r"(SC|[DTLESPM#*])\s*(?=\()")
_TILE_SIZE = r"(?:[1-9][0-9]{0,17}+|\*)"
_DETAIL_VALUES = {
    **dict.fromkeys("LESM", (r"\([0-9]{1,18}\)", "one number")),
    "T": (rf"(?:\({_TILE_SIZE}(?:,{_TILE_SIZE})*+\))++", "positive sizes, or *"),
}
_DEFAULT_DETAILS = ("L(1)", "E(0)", "S(0)", "M(0)")
_TYPE_NAMES = [name for name in ELEMENT_TYPES if name not in ("tuple", "buffer")]


def read_shape(cursor: Cursor) -> Shape:
    if (found := _SHAPE_TEXT.match(cursor.text, cursor.skip())) and (shape := shape_of(found[0])):
        cursor.pos = found.end()
        return shape
    return _read_new_shape(cursor)


@lru_cache(maxsize=4096)
def shape_of(text: str) -> Shape | None:
    """The shape that is exactly this text, if any. The stages of a dump repeat the same few."""
    return _plain_array(text) or _flat_tuple(text) or read_exactly(text, _read_new_shape)


def without_indices(text: str) -> str:
    return _INDEX_COMMENT.sub(", ", text)


def _plain_array(text: str) -> Shape | None:
    found = _PLAIN_ARRAY.fullmatch(text)
    if not (found and (element_type := ELEMENT_TYPES.get(found[1])) and element_type.bits):
        return None
    dims = tuple(map(int, found[2].split(","))) if found[2] else ()
    layout = _plain_layout(found[3]) if found[3] else Layout.row_major(len(dims))
    if not layout or len(layout.minor_to_major) != len(dims) or math.prod(dims) >= 2**56:
        return None
    return Shape(element_type, dims, layout)


@lru_cache(maxsize=1024)
def _plain_layout(text: str) -> Layout | None:
    order = tuple(map(int, text.split(",")))
    return Layout(order) if sorted(order) == list(range(len(order))) else None


def _flat_tuple(text: str) -> Shape | None:
    if not (text.startswith("(") and text.endswith(")")) or "/*" in (text := without_indices(text)):
        return None
    parts = text[1:-1].split(", ")
    known = {part: _ARRAY_START.match(part) and shape_of(part) for part in set(parts)}
    elements = list(filter(None, map(known.get, parts)))
    return Shape.tuple_of(elements) if len(elements) == len(parts) else None


def _read_new_shape(cursor: Cursor) -> Shape:
    if cursor.sees("("):
        with cursor.nested():
            return Shape.tuple_of(cursor.items("()", read_shape))
    if cursor.accept("b("):
        with cursor.nested():
            contents = read_shape(cursor)
        cursor.expect(")")
        return Shape(ElementType.BUFFER, elements=[contents])
    return read_array_shape(cursor)


def read_array_shape(cursor: Cursor, *, before_values: bool = False) -> Shape:
    """With `before_values`, braces are a layout only if something follows them."""
    word = cursor.take(WORD, "a shape")
    if word[0] not in _TYPE_NAMES:
        hint = did_you_mean(word[0].lower(), _TYPE_NAMES)
        problem = "unknown element type" if cursor.sees("[") else "expected a shape, found"
        raise cursor.error(f"{problem} '{word[0]}'{hint}", word.start())
    sizes = cursor.items("[]", _read_size)
    if len(sizes) > MAX_RANK:
        raise cursor.error(f"this shape has more than {MAX_RANK} dimensions", word.start())
    end, layout = cursor.pos, None
    layout_start = _LAYOUT_BEFORE_VALUES if before_values else _LAYOUT_START
    if layout_start.match(cursor.text, cursor.skip()):
        layout = _read_layout(cursor, len(sizes))
    else:
        cursor.pos = end
    element_type = ELEMENT_TYPES[word[0]]
    if sizes and not element_type.bits:
        raise cursor.error(f"a {element_type} has no dimensions", word.start())
    dims, dynamic = zip(*sizes, strict=True) if sizes else ((), ())
    shape = Shape(element_type, dims, layout, dynamic)
    if abs(shape.size) * element_type.byte_size >= 2**63:
        raise cursor.error("the size of this shape in bytes does not fit in 64 bits", word.start())
    return shape


def _read_size(cursor: Cursor) -> tuple[int, bool]:
    if cursor.accept("?"):
        return UNBOUNDED, True
    is_bound = cursor.accept("<=")
    if cursor.sees("-"):
        raise cursor.error("a dimension cannot have a negative size")
    return cursor.integer(), is_bound


def _read_layout(cursor: Cursor, rank: int) -> Layout:
    start = cursor.pos
    cursor.expect("{")
    order: list[int] = []
    while not (cursor.sees(":") or cursor.sees("}")):
        if order:
            cursor.expect(",")
        order.append(cursor.integer())
    details = _read_details(cursor) if cursor.accept(":") else ""
    cursor.expect("}")
    if sorted(order) != list(range(rank)):
        raise cursor.error(f"a layout must name each of the shape's {rank} dimensions once", start)
    return Layout(tuple(order), details)


def _read_details(cursor: Cursor) -> str:
    """Tiles, memory space and the like, without those at their defaults."""
    details: dict[str, str] = {}
    while not cursor.sees("}"):
        letter = cursor.take(_DETAIL, "a part of a layout, such as T(8,128) or S(1)")[1]
        text = letter
        while cursor.sees("("):
            text += "".join(cursor.bracketed().split())
        pattern, wanted = _DETAIL_VALUES.get(letter, (".*", ""))
        if not re.fullmatch(pattern, text.removeprefix(letter)):
            raise cursor.error(f"{letter}(...) in a layout takes {wanted}", cursor.pos - 1)
        if text not in _DEFAULT_DETAILS:
            details[letter] = text
    return "".join(details.get(letter, "") for letter in DETAIL_ORDER)
