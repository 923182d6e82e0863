"""Reading computations."""

import re
from functools import cached_property

from hloopt.ir import Computation, Shape
from hloopt.ir.computation import MAIN_THREAD
from hloopt.text.attributes import UNNAMED
from hloopt.text.cursor import IDENTIFIER, NAME, Cursor
from hloopt.text.instructions import CalleeNotShown, InstructionReader
from hloopt.text.lines import read_lines
from hloopt.text.scope import Scope, undefined
from hloopt.text.shapes import SHAPE_TEXT, TUPLE_TEXT, read_shape, shape_of

_NAMED_START = re.compile(rf"(?:ROOT\s+)?%?{IDENTIFIER}\s*=")
_INSTRUCTION_START = re.compile(rf"{_NAMED_START.pattern}|\w+\[|\(")
_PARAMETERS = re.compile(TUPLE_TEXT)
_ANOTHER_COMPUTATION = re.compile(r"\n\}[^\n]*+\s*+[^\s/]")
_END_AND_HEADING = re.compile(
    rf"\n\}}\n++(ENTRY |(?!ENTRY |HloModule ))%?({IDENTIFIER})"
    rf"(?: {TUPLE_TEXT} -> ({SHAPE_TEXT}))? \{{(?=\n)"
)
"""The usual way from one computation into the next. Real modules have thousands of tiny ones."""


class ComputationReader:
    """The reader of a module's computations. `computations` holds those read so far, with the
    unnamed ones that instructions imply."""

    def __init__(self, cursor: Cursor) -> None:
        self.computations: list[Computation] = []
        self._cursor = cursor
        self._by_name: dict[str, Computation] = {}
        self._instructions = InstructionReader(
            cursor, self._by_name, self._read_callee, self.computations.append
        )

    def sees_instruction(self) -> bool:
        return bool(_INSTRUCTION_START.match(self._cursor.text, self._cursor.skip()))

    def read_snippet(self) -> Computation:
        """Instructions with no computation around them."""
        scope = self._instructions.scope = Scope(self._cursor, is_snippet=True)
        if not _NAMED_START.match(self._cursor.text, self._cursor.pos):
            self._instructions.read_unnamed()
        self._instructions.read_rest(scope)
        self.computations.insert(0, scope.finish(UNNAMED))  # so that it keeps that name
        return self.computations[0]

    def read_all(self) -> Computation:
        """Read to the end, and return the entry: the last one, if none is marked."""
        cursor, entry = self._cursor, None
        start, heading = cursor.skip(), self._read_heading()
        while True:
            is_entry, name, result = heading
            if is_entry and entry:
                raise cursor.error(f"there is already an ENTRY computation, %{entry.name}", start)
            if name in self._by_name and name != UNNAMED:
                raise cursor.error(f"the computation %{name} is already defined", start)
            scope = Scope(cursor)
            read_lines(cursor, scope, self._by_name)
            following = _END_AND_HEADING.match(cursor.text, cursor.pos)
            next_result = shape_of(following[3]) if following and following[3] else None
            if following and scope.by_name and (next_result or not following[3]):
                last = scope.finish(name)
            else:
                following, last = None, self._read_rest(scope).finish(name, self._read_thread())
            if result and result is not last.root._shape:
                self._check_result(last, result, start)
            self._by_name[name] = self._add(last)
            entry = last if is_entry else entry
            if following:
                heading = bool(following[1]), following[2], next_result
                start, cursor.pos = following.start(1), following.end()
            elif cursor.at_end():
                return entry or last
            else:
                start, heading = cursor.pos, self._read_heading()

    def _check_result(self, computation: Computation, declared: Shape, offset: int) -> None:
        if not declared.compatible(actual := computation.root.shape):
            message = (
                f"%{computation.name} is declared to return {declared.text_without_layout}, "
                f"but its root %{computation.root.name} is {actual.text_without_layout}"
            )
            raise self._cursor.error(message, offset)

    def _add(self, computation: Computation) -> Computation:
        self.computations.append(computation)
        return computation

    def _read_heading(self) -> tuple[bool, str, Shape | None]:
        """Whether it is the entry, its name and its result. XLA too ignores the parameters."""
        cursor, result = self._cursor, None
        if cursor.sees("HloModule "):
            message = "a second module starts here; separate modules with a line `// -----`"
            raise cursor.error(f"{message} and pass --split-input-file")
        is_entry = cursor.accept_word("ENTRY")
        name = UNNAMED if cursor.sees("{") else cursor.name("a computation")  # as in a fingerprint
        if cursor.sees("("):
            if not cursor.match(_PARAMETERS):
                cursor.bracketed()
            cursor.expect("->")
            result = read_shape(cursor)
        cursor.expect("{")
        return is_entry, name, result

    def _read_rest(self, scope: Scope) -> Scope:
        self._instructions.read_rest(scope)
        if not scope.by_name:
            message = "a computation needs at least one instruction"
            raise self._cursor.error(message, self._cursor.pos - 1)
        return scope

    def _read_thread(self) -> str:
        cursor, thread = self._cursor, MAIN_THREAD
        while cursor.accept(","):
            start = cursor.skip()
            if (name := cursor.key()) == "execution_thread":
                thread = cursor.string()
            else:
                cursor.any_value()
                cursor.warn_once(f"unknown attribute '{name}' of a computation is dropped", start)
        return thread

    @cached_property
    def _is_only_computation(self) -> bool:
        """Whether the text holds just the one being read, as an excerpt of a dump does."""
        cursor = self._cursor
        return not self._by_name and not _ANOTHER_COMPUTATION.search(cursor.text, cursor.pos)

    def _read_callee(self, cursor: Cursor) -> Computation:
        if cursor.accept("{"):
            with cursor.nested():
                return self._add(self._read_rest(Scope(cursor)).finish(UNNAMED))
        found = cursor.take(NAME, "a computation's name")
        if callee := self._by_name.get(found[1]):
            return callee
        is_printed = found[0].startswith("%")  # rather than typed, and perhaps mistyped
        if self._instructions.scope.is_snippet or (is_printed and self._is_only_computation):
            raise CalleeNotShown
        raise undefined(cursor, found, self._by_name, "computation")
