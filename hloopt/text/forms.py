"""The attributes on a plain line, put together from pieces of text that were read before.

The caches outlive a module, because the stages of a dump repeat each other's lines.
"""

import re
from functools import lru_cache
from typing import Any

from hloopt.ir import Annotations, Instruction, Metadata
from hloopt.ir.declaration import Attribute, Callee, Field
from hloopt.ops import Collective
from hloopt.text.attributes import (
    COMMON_READERS,
    NEXT_KEY,
    annotations_and_metadata,
    declared_values,
    spellings,
)
from hloopt.text.cursor import read_exactly
from hloopt.text.metadata import CANONICAL
from hloopt.text.values import read_value

Form = tuple[tuple[Any, ...], tuple[Any, ...], Annotations, Metadata | None]
"""An instruction's attribute values, callees' names, annotations and metadata."""

_METADATA = ", metadata={"
_CHANNEL = re.compile(r", channel_id=(?!1,)([0-9]{1,9})(?=,)")


@lru_cache(maxsize=16384)
def form_of(op_class: type[Instruction], text: str) -> Form | None:
    """What the text after an op's operands says; None if it is not plain.

    Most differ from an earlier one only in their metadata, their channel, or what they call.
    """
    before, _, after = text.partition(_METADATA)
    if after and _METADATA not in after and (canonical := CANONICAL.match(after)):
        form = form_of(op_class, before)
        if form and (after := after[canonical.end() :]):
            form = form_of(op_class, before + after) if after.startswith(", ") else None
        # `Metadata(text)`, without the Python call that a NamedTuple's constructor costs.
        return form and (form[0], form[1], form[2], tuple.__new__(Metadata, (canonical[0][:-1],)))
    if (channel := _CHANNEL.match(text)) and issubclass(op_class, Collective):
        form = form_of(op_class, f", channel_id=1{text[channel.end() :]}")
        return form and ((int(channel[1]), *form[0][1:]), form[1], form[2], form[3])
    before, _, name = text.rpartition("=%")  # a last attribute that names a callee
    if name and before and "," not in name:
        form = form_of(op_class, f"{before}=%")
        if form and form[1] == ("",):
            return form[0], (name,), form[2], form[3]
    return _from_pieces(op_class, text)


def _from_pieces(op_class: type[Instruction], text: str) -> Form | None:
    start, *pieces = NEXT_KEY.split(text)
    fields, own, common = spellings(op_class), {}, {}
    for name, piece in zip(pieces[::2], pieces[1::2], strict=True):
        if type(field := fields.get(name)) is Callee:
            if field not in op_class.declared_fields:
                return None
            value = own[name] = (piece.removeprefix("%"),)
        elif field:
            value = own[name] = _value_of(field, piece)
        else:
            value = common[name] = _annotation_of(name, piece)
        if value is None:
            return None
    values, called, missing = declared_values(op_class, own)
    if missing or start or 2 * (len(own) + len(common)) != len(pieces):
        return None
    return values, called, *annotations_and_metadata(common)


@lru_cache(maxsize=4096)
def _value_of(field: Field, text: str) -> Any:
    """The value that is exactly this text, if any."""
    if not isinstance(field, Attribute):
        return None
    if field.syntax.name == "int" and text.isascii() and text.isdecimal() and len(text) < 19:
        return int(text)
    return read_exactly(text, lambda cursor: read_value(cursor, field))


@lru_cache(maxsize=1024)
def _annotation_of(name: str, text: str) -> Any:
    return read_exactly(text, COMMON_READERS[name]) if name in COMMON_READERS else None
