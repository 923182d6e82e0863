"""The values of constants. Work is done in blocks, so that memory stays near the text's size."""

import itertools
import math
import re
from collections.abc import Iterator
from functools import lru_cache

from hloopt.ir import PRED, Array, Literal, Shape
from hloopt.ir.arrays import np
from hloopt.text.cursor import COMMENT, Cursor, read_exactly
from hloopt.text.limits import MAX_ARRAY_RANK, MAX_TEXT_BYTES
from hloopt.text.numbers import NumberError, read_numbers, read_row, write_numbers
from hloopt.text.plain_literals import plain_literal
from hloopt.text.shapes import read_array_shape

ELIDED = "{...}"
SMALL = 10
"""XLA always prints the values of an array with no more elements than this."""
_SHORT_TEXT = 4096
_BLOCK = 1 << 16

_WORD = r"-?nan\(\w*+\)|[\w.+-]++"
_SCALAR = re.compile(_WORD)
_TOKEN = re.compile(rf"(?:\s++|{COMMENT})*+({_WORD}|(?s:.)|$)")
_UP_TO_PARENTHESIS = re.compile(r"[^)]*+")
_WITH_PAIRS = re.compile(r"(?:[^()]++|\([^()]*+\))*+")
_INDEX_COMMENT = re.compile(r"/\*i\d+=\d+\*/ ?")
_LINE_BREAK = re.compile(r"\n\s*+")
_PAIRS_AS_ROWS = str.maketrans("()", "{}")
_ONLY_PUNCTUATION = dict.fromkeys(map(ord, "0123456789+-.eEinfa "))
_NO_BRACES = dict.fromkeys(map(ord, "{}"), " ")
_VALUE_AFTER_BRACE = re.compile(r"\}(?! *+(?:[,}]|$))")
_VALUE_BEFORE_BRACE = re.compile(r"\{(?:(?<=[^ ,{]\{)|(?<=[^,{] \{))")


def read_literal(cursor: Cursor, shape: Shape) -> Literal:
    """The values of a constant whose shape is known."""
    if cursor.accept(ELIDED):
        return _elided(shape)
    if shape.is_tuple:
        return _read_tuple(cursor, shape)
    if not shape.is_array or shape.rank > MAX_ARRAY_RANK or min(shape.dims, default=0) < 0:
        raise cursor.error(f"a constant cannot have the shape {shape}")
    if cursor.sees(f"{shape.element_type.text}["):
        _skip_repeated_shape(cursor, shape)
    if not shape.dims:
        values = _read_any_array(cursor, shape)
    elif not cursor.sees("{"):
        values = _read_first_element(cursor, shape)
    elif (values := _read_plain_array(cursor, shape)) is None:
        values = _read_any_array(cursor, shape)
    try:
        return Literal(shape, None if values is None else values.reshape(shape.dims))
    except ValueError:  # empty, with other dimensions whose product overflows
        raise cursor.error(f"a constant cannot have the shape {shape}") from None


def _skip_repeated_shape(cursor: Cursor, shape: Shape) -> None:
    """Older XLA writes `constant(f32[2] {1, 2})`."""
    start = cursor.pos
    if not read_array_shape(cursor, before_values=True).compatible(shape):
        raise cursor.error(f"expected the elements of {shape.text_without_layout}", start)


def short_literal(shape: Shape, text: str) -> Literal | None:
    """The array that is exactly this text, if it is short. An elided one is never shared."""
    if text == ELIDED:
        return _elided(shape)
    is_plain = shape.is_array and len(text) < _SHORT_TEXT and ("{" in text or not shape.dims)
    return _short_literal(shape, text) if is_plain else None


@lru_cache(maxsize=4096)
def _short_literal(shape: Shape, text: str) -> Literal | None:
    literal = plain_literal(shape, text) or read_exactly(
        text, lambda cursor: read_literal(cursor, shape)
    )
    return literal if literal and not literal.is_elided else None


def read_literal_with_shape(cursor: Cursor) -> Literal:
    if cursor.sees("("):
        with cursor.nested():
            return Literal.tuple_of(cursor.items("()", read_literal_with_shape))
    return read_literal(cursor, read_array_shape(cursor, before_values=True))


def _elided(shape: Shape) -> Literal:
    return Literal(shape, elements=tuple(map(_elided, shape.elements)))


def _read_tuple(cursor: Cursor, shape: Shape) -> Literal:
    if shape.elements:
        cursor.accept(shape.text_without_layout)  # older XLA repeats it
    cursor.expect("(")
    elements = []
    for index, element in enumerate(shape.elements):
        if index:
            cursor.expect(",")
        elements.append(read_literal(cursor, element))
    cursor.expect(")")
    return Literal(shape, elements=tuple(elements))


def _read_first_element(cursor: Cursor, shape: Shape) -> Array:
    """XLA takes a lone value as an array's first element, and leaves the others zero."""
    start = cursor.pos
    first = _read_any_array(cursor, Shape(shape.element_type))
    if first is None or not 0 < shape.byte_size <= MAX_TEXT_BYTES:
        raise cursor.error(f"expected '{{' and the elements of {shape.text_without_layout}", start)
    if shape.size > 1 and any(first.tobytes()):
        message = "one value for an array sets only its first element, as in XLA; the others are 0"
        cursor.warn_once(message, start)
    values = np.zeros(shape.size, first.dtype)
    values[0] = first[0]
    return values


def _read_plain_array(cursor: Cursor, shape: Shape) -> Array | None:
    """An array as XLA prints it, without a step for each token; else None."""
    is_complex = shape.element_type.is_complex
    extent = _WITH_PAIRS if is_complex else _UP_TO_PARENTHESIS
    found = extent.match(cursor.text, cursor.skip())
    if not found or not 0 < shape.size < len(found[0]):
        return None
    text = _LINE_BREAK.sub(" ", found[0]) if "\n" in found[0] else found[0]
    text = _INDEX_COMMENT.sub("", text) if shape.rank > 3 else text
    punctuation = "(,)" if is_complex else ""
    for size in reversed(shape.dims):
        punctuation = f"{{{(punctuation + ',') * (size - 1)}{punctuation}}}"
    if text.translate(_ONLY_PUNCTUATION) != punctuation:
        return None
    text = text.translate(_PAIRS_AS_ROWS) if is_complex else text
    if _VALUE_AFTER_BRACE.search(text) or _VALUE_BEFORE_BRACE.search(text):
        return None
    try:
        blocks = [read_row(row, shape.element_type.component) for row in _rows(text)]
    except ValueError:
        return None
    cursor.pos = found.end()
    return np.concatenate(blocks).view(shape.element_type.dtype)


def _rows(text: str) -> Iterator[str]:
    start = 0
    while start <= len(text):
        end = text.find(",", start + _BLOCK)
        end = len(text) if end < 0 else end
        yield text[start:end].translate(_NO_BRACES)
        start = end + 1


def _read_any_array(cursor: Cursor, shape: Shape) -> Array | None:
    """The flat values, however they are spaced, or None if `...` stands for some of them."""
    tokens = _value_tokens(cursor, shape)
    blocks: list[Array] = []
    is_elided = False
    while block := list(itertools.islice(tokens, _BLOCK)):
        words = [token[1] for token in block]
        is_elided = is_elided or "..." in words
        try:
            if not is_elided:
                blocks.append(read_numbers(words, shape.element_type))
        except NumberError as error:
            raise cursor.error(str(error), block[error.index].start(1)) from None
    if is_elided:
        return None
    return np.concatenate(blocks) if blocks else np.empty(0, shape.element_type.dtype)


def _value_tokens(cursor: Cursor, shape: Shape) -> Iterator[re.Match[str]]:
    """The words of the elements, while checking the braces. As in XLA, commas are optional."""
    counts: list[int] = []
    while token := _TOKEN.match(cursor.text, cursor.pos):
        symbol, cursor.pos = token[1], token.start(1)
        if symbol == "," and counts:
            cursor.pos += 1
        elif symbol == "..." and counts:
            counts[-1], cursor.pos = shape.dims[len(counts) - 1], token.end()
            yield token
        elif symbol == "}" and counts:
            if counts[-1] != shape.dims[len(counts) - 1]:
                raise cursor.error(_wrong_count(shape, len(counts) - 1, str(counts[-1])))
            counts.pop()
            cursor.pos += 1
        else:
            if counts:
                counts[-1] += 1
                if counts[-1] > shape.dims[len(counts) - 1] and symbol not in ")":
                    raise cursor.error(_wrong_count(shape, len(counts) - 1, "more"))
            if len(counts) == shape.rank:
                yield from _element_tokens(cursor, shape)
            elif cursor.accept("{"):
                counts.append(0)
            else:
                raise cursor.expected(f"'{{' for dimension {len(counts)} of {shape.plain}")
        if not counts:
            return


def _element_tokens(cursor: Cursor, shape: Shape) -> Iterator[re.Match[str]]:
    for before in "(," if shape.element_type.is_complex else [""]:
        cursor.expect(before)
        token = _TOKEN.match(cursor.text, cursor.pos)
        if not token or not _SCALAR.fullmatch(token[1]):
            raise cursor.expected(f"an element of {shape.text_without_layout}")
        cursor.pos = token.end()
        yield token
    if shape.element_type.is_complex:
        cursor.expect(")")


def _wrong_count(shape: Shape, axis: int, found: str) -> str:
    size = shape.dims[axis]
    return f"dimension {axis} of {shape.text_without_layout} has {size} elements, not {found}"


def write_literal(literal: Literal, *, with_shape: bool = False) -> str:
    shape = literal.shape
    has_values = not literal.is_elided or not all(each.is_elided for each in literal.elements)
    if shape.is_tuple and (has_values or with_shape):
        parts = (write_literal(element, with_shape=with_shape) for element in literal.elements)
        return f"( {', '.join(parts)} )"
    prefix = f"{shape} " if with_shape else ""
    if literal.is_elided or not shape.is_array:
        return prefix + ELIDED
    if literal.spelling:
        return prefix + literal.spelling
    if not shape.dims and shape.element_type is PRED:
        return prefix + ("true" if literal.array else "false")
    flat = np.ascontiguousarray(literal.array).reshape(-1)
    blocks = (flat[start : start + _BLOCK] for start in range(0, flat.size, _BLOCK))
    words = itertools.chain.from_iterable(write_numbers(b, shape.element_type) for b in blocks)
    return prefix + (_write_nested(words, shape.dims) if shape.dims else next(words))


def _write_nested(words: Iterator[str], dims: tuple[int, ...], axis: int = 0, at: int = 0) -> str:
    """One pair of braces; `at` is its index in the pair around it."""
    size = dims[axis]
    if axis == len(dims) - 1:
        counts = [_BLOCK] * (math.ceil(size / _BLOCK) - 1) + [(size - 1) % _BLOCK + 1] * (size > 0)
        row = ", ".join([", ".join(itertools.islice(words, count)) for count in counts])
        return f"{{ {row} }}" if axis and size > 1 else f"{{{row}}}"
    if axis == len(dims) - 2 and 0 < dims[-1] <= _BLOCK:
        rows = _write_rows(words, size, dims[-1])
    else:
        rows = ", ".join([_write_nested(words, dims, axis + 1, index) for index in range(size)])
    if len(dims) > 3 and axis:
        return f"{{ /*i{axis - 1}={at}*/{' ' if size else ''}{rows} }}"
    return f"{{ {rows} }}"


def _write_rows(words: Iterator[str], count: int, width: int) -> str:
    """Many short rows, without a step for each."""
    row = f"{{ {', '.join(['%s'] * width)} }}" if width > 1 else "{%s}"
    step = _BLOCK // width
    blocks = (min(step, count - start) for start in range(0, count, step))
    return ", ".join(
        [", ".join([row] * rows) % tuple(itertools.islice(words, rows * width)) for rows in blocks]
    )
