"""The quick way through instructions that stand one to a line, as XLA prints them.

A line is cut into parts with one regular expression, and each part is looked up among the texts
that the general readers have already read. Any doubt, and any error, is left to those readers.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from operator import itemgetter

from hloopt.ir import NO_ANNOTATIONS, Computation, Instruction, Shape
from hloopt.ir.instruction import OPCODES
from hloopt.ops import Constant, Parameter
from hloopt.text.cursor import IDENTIFIER, Cursor
from hloopt.text.forms import form_of
from hloopt.text.implied import INCOMPLETE, complete
from hloopt.text.literals import short_literal
from hloopt.text.scope import Scope
from hloopt.text.shapes import TUPLE_TEXT, shape_of, without_indices

_SHAPE_AND_OPCODE = rf"[^(]++(?<=[a-z0-9])|(?:{TUPLE_TEXT}|[^ ]++) [^(]++"
# The empty alternative ends a run of lines at the first that does not fit. The bound keeps the
# work linear when many instructions share a line.
_LINE = re.compile(
    rf"\n *+(ROOT |(?!ROOT ))%?+({IDENTIFIER}) = ({_SHAPE_AND_OPCODE})"
    r"\(([^)]*+)\)(.{0,4096}+)(?=\n\s*+[\w%}])|",
    re.ASCII,
)

Operands = tuple[Instruction, ...]


def read_lines(cursor: Cursor, scope: Scope, computations: Mapping[str, Computation]) -> None:
    """As many as can be read, from the end of a line. This is most of the parser's time."""
    by_name, separator = scope.by_name, ", %"
    for line in _LINE.finditer(cursor.text, cursor.pos):
        is_root, name, head_text, inside, tail = line.groups()
        if (head := _head_of(head_text)) is None:
            break
        shape, op_class, arity, is_incomplete = head
        if (form := form_of(op_class, tail)) is None or name in by_name:
            break
        values, called, notes, metadata = form
        if called:
            try:
                called = tuple(map(computations.__getitem__, called))
            except KeyError:
                break
        operands: Operands | None = ()
        if op_class is Parameter or op_class is Constant:
            value = _number(inside) if op_class is Parameter else short_literal(shape, inside)
            if value is None:
                break
            values = (value, *values)
        elif (names := inside.removeprefix("%")) in by_name:
            operands = (by_name[names],)
        else:
            first, _, second = names.partition(separator)
            if second in by_name and first in by_name:
                operands = (by_name[first], by_name[second])
            elif inside:
                operands = _operands(inside, by_name)
                separator = ", %" if "%" in inside else ", "  # JAX prints no sign
        if operands is None or (arity != len(operands) and arity is not None):
            break
        # Python specialises the constructor for one class, and is slow when it sees many.
        op = by_name[name] = Instruction(
            name, shape, operands, values, called, notes, metadata, (), line.start(2)
        )
        op.__class__ = op_class
        if is_incomplete or notes is not NO_ANNOTATIONS:
            complete(op)
        if op_class is Parameter:
            scope.parameters.append(op)
        if is_root:
            scope.set_root(op)
    cursor.pos = line.start()


@lru_cache(maxsize=4096)
def _head_of(text: str | None) -> tuple[Shape, type[Instruction], int | None, bool] | None:
    """What `f32[2] add` says: the shape, the op, its arity, and whether it needs completing."""
    shape_text, _, opcode = (text or "").rpartition(" ")
    if (op_class := OPCODES.get(opcode)) and (shape := shape_of(shape_text)):
        return shape, op_class, op_class.arity, op_class in INCOMPLETE
    return None


@lru_cache(maxsize=4096)
def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and text.isascii() and len(text) < 10 else None


def _operands(text: str, by_name: dict[str, Instruction]) -> Operands | None:
    """Several names; each may follow a `/*index=5*/` or, as older XLA prints it, its shape."""
    text = without_indices(text) if "*" in text else text
    names = text.removeprefix("%").replace(", %", ", ").split(", ")
    if names[0] in by_name and len(names) > 1:
        try:
            found: Operands = itemgetter(*names)(by_name)
        except KeyError:
            return None
        return found
    operands = []
    for each in text.split(", "):
        shape, _, name = each.rpartition(" ")
        if not (op := by_name.get(name.removeprefix("%"))) or shape_of(shape) is not op._shape:
            return None
        operands.append(op)
    return tuple(operands)
