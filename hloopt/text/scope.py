"""The names that an instruction can refer to, and the errors for those it cannot."""

import re
from collections.abc import Iterable
from operator import attrgetter

from hloopt import ops
from hloopt.ir import Computation, HloError, Instruction, Shape, did_you_mean
from hloopt.ir.computation import MAIN_THREAD
from hloopt.text.cursor import NAME, Cursor

_VALUES = attrgetter("_values")


class Scope:
    """The instructions of the computation being read."""

    def __init__(self, cursor: Cursor, *, is_snippet: bool = False) -> None:
        self.is_snippet = is_snippet
        self.by_name: dict[str, Instruction] = {}
        """In the order of the text. An unnamed one has a key that is not a valid name."""
        self.parameters: list[Instruction] = []
        self._cursor = cursor
        self._root: Instruction | None = None
        self._inputs: list[Instruction] = []

    def define(self, op: Instruction, *, is_named: bool = True) -> None:
        key = op._name if is_named else f"){len(self.by_name)}"
        if (first := self.by_name.setdefault(key, op)) is not op:
            line = self._cursor.source.locate(first._offset).line
            raise self._cursor.error(f"%{op.name} is already defined, on line {line}", op._offset)
        if op.is_parameter:
            self.parameters.append(op)

    def set_root(self, op: Instruction) -> None:
        if self._root:
            raise self._cursor.error(f"there is already a ROOT, %{self._root.name}", op._offset)
        self._root = op

    def read_input(self, shape: Shape) -> Instruction | None:
        """In a snippet, an operand with a shape but no definition, or no name, is a parameter."""
        cursor = self._cursor
        found = NAME.match(cursor.text, start := cursor.skip())
        if found and found[1] in self.by_name:
            return None
        op = parameter(cursor.name() if found else f"_{len(self._inputs)}", shape, 0, start)
        self._inputs.append(op)
        self.define(op)
        return op

    def read_predecessor(self) -> Instruction | None:
        """None for one that a snippet does not show."""
        found = NAME.match(self._cursor.text, self._cursor.skip())
        if self.is_snippet and found and found[1] not in self.by_name:
            self._cursor.pos = found.end()
            return None
        return self.read_reference(self._cursor)

    def read_reference(self, cursor: Cursor) -> Instruction:
        """`%name`, or an element of it: `%name#1`."""
        found = cursor.take(NAME, "an instruction's name")
        name, start = found[1], found.start()
        if not (op := self.by_name.get(name)):
            advice = "; write its shape before it to make it a parameter" * self.is_snippet
            known = filter(NAME.fullmatch, self.by_name)
            raise undefined(cursor, found, known, "instruction", advice)
        while cursor.text.startswith("#", cursor.pos):
            cursor.pos += 1
            index = cursor.integer()
            if not (op.shape.is_tuple and 0 <= index < len(op.shape.elements)):
                message = f"%{name} is {op.shape.text_without_layout}, which has no element {index}"
                raise cursor.error(message, start)
            name = f"{name}#{index}"
            if name not in self.by_name:
                label, shape = name.replace("#", "_"), op.shape.elements[index]
                self.by_name[name] = ops.GetTupleElement(
                    label, shape, (op,), (index,), offset=start
                )
            op = self.by_name[name]
        return op

    def finish(self, name: str, thread: str = MAIN_THREAD) -> Computation:
        """Without a ROOT, the last instruction is the root."""
        if self.is_snippet:
            self._number_parameters()
        instructions = self.by_name.values()
        root = self._root or next(reversed(instructions))
        computation = Computation(name, instructions, root, thread)
        self.parameters.sort(key=_VALUES)
        for expected, op in enumerate(self.parameters):
            if (number := op._values[0]) != expected:
                problem = (
                    f"{number} is taken" if 0 <= number < expected else f"{expected} is missing"
                )
                message = f"parameters are numbered 0, 1, 2 and so on, but {problem}"
                raise self._cursor.error(message, op._offset)
        computation._parameters = tuple(self.parameters)
        computation._may_have_cycle = False  # the text has no forward references
        return computation

    def _number_parameters(self) -> None:
        """Lines cut out of a computation have only some of its parameters; the inputs follow."""
        inputs = set(self._inputs)
        declared = sorted((op for op in self.parameters if op not in inputs), key=_VALUES)
        numbers = {op._values[0] for op in declared}
        is_valid = len(numbers) == len(declared) and min(numbers, default=0) >= 0
        for number, op in enumerate([*declared, *self._inputs]):
            if is_valid or op in inputs:
                op._values = op.pack({"number": number}, op._values)


def parameter(name: str, shape: Shape, number: int, offset: int) -> Instruction:
    return ops.Parameter(name, shape, (), ops.Parameter.pack({"number": number}), offset=offset)


def undefined(
    cursor: Cursor, use: re.Match[str], known: Iterable[str], kind: str, advice: str = ""
) -> HloError:
    """Says so if the name is defined further down, as one on a cycle always is."""
    name, text = use[1], cursor.text
    start = text.rfind("\n", 0, use.start()) + 1
    end, follower = len(text), "[({]"
    if kind == "instruction":
        closing = text.find("\n}", start)
        end, follower = closing if closing >= 0 else end, "="
    definition = re.compile(rf"^[ \t]*+(?:ROOT |ENTRY )?%?{re.escape(name)}\s*{follower}", re.M)
    if later := definition.search(text, start, end):
        line = cursor.source.locate(later.start()).line
        message = f"%{name} is used before its definition on line {line} is complete"
        return cursor.error(f"{message}; HLO has no forward references or cycles", use.start())
    return cursor.error(
        f"no {kind} named %{name}{did_you_mean(name, known) or advice}", use.start()
    )
