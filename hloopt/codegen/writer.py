"""Writing LLVM IR as text, with structured control flow.

An instruction without effects goes into the outermost scope that has its operands, and only once.
So what a loop does not change is computed before it, and LLVM has little left to optimise.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from hloopt.codegen.value import POINTER, Operand, Value, bits_of, spell, vector_of

ALIGNMENT = 64
_DEFINED = re.compile(r"^%?([\w.]+)(?: =|:$)", re.MULTILINE)
_GLOBAL = re.compile(r"@([\w.]+)")
_INLINED = re.compile(r"@([\w.]+)\(.*\) alwaysinline\n")
_LINKAGE = re.compile("^define (internal )?")
_WORD = re.compile(r"((?:(?<=%)|^)[\w.]+)", re.MULTILINE)


class IndexOverflow(Exception):
    """The error for an index whose range its function's type of indices cannot hold."""


class Scope:
    """The body of a function, a loop or a branch.

    Its code works on `lanes` elements at once. In a `divergent` scope the lanes of the vector
    unit, or the threads of a warp, already stand for different elements.
    """

    __slots__ = ("depth", "divergent", "is_branch", "lanes", "lines")

    def __init__(self, depth: int, lanes: int, divergent: bool, is_branch: bool = False) -> None:
        self.depth, self.lanes, self.divergent, self.is_branch = depth, lanes, divergent, is_branch
        self.lines: list[str] = []


class Unit:
    """An LLVM module."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.definitions: dict[str, str] = {}
        self._tables: dict[bytes, str] = {}

    def table(self, data: bytes) -> str:
        """The name of a constant that holds `data`."""
        if (name := self._tables.get(data)) is None:
            name = self._tables[data] = f"@table.{len(self._tables)}"
            escaped = "\\" + data.hex("\\")
            self.declarations[name[1:]] = (
                f'{name} = private constant [{len(data)} x i8] c"{escaped}", align {ALIGNMENT}'
            )
        return name

    def text(self) -> str:
        declarations = "\n".join(self.declarations.values())
        return "\n\n".join([declarations, *self.definitions.values()]) + "\n"

    def excerpt(self, symbols: Iterable[str], linked: Container[str]) -> str:
        """The text of a module with these functions and what they use. It only declares the
        other functions in `linked`, unless they are to be inlined."""
        parts = {symbol: self.definitions[symbol] for symbol in symbols}
        bodies, declared = list(parts.values()), {}
        for body in bodies:
            inlined = set(_INLINED.findall(body))
            for symbol in _GLOBAL.findall(body):
                if symbol in parts:
                    continue
                if (definition := self.definitions.get(symbol)) is None:
                    declared[symbol] = self.declarations[symbol]
                elif symbol in linked and symbol not in inlined:
                    header = definition[: definition.index(" {\n")]
                    declared[symbol] = header.replace("define", "declare", 1)
                else:
                    parts[symbol] = _LINKAGE.sub("define internal ", definition)
                    bodies.append(definition)
        return "\n".join((declared | parts).values())


class Function:
    """The body of a function. One that has a result must `leave` with it."""

    rounds_halves = False
    """Whether the machine rounds an f32 to f16 or bf16 itself, with no library call."""
    rounds_f16 = False
    """The same for f16 alone."""

    def __init__(self, unit: Unit, index_type: str) -> None:
        self.unit = unit
        self.index_type = index_type
        self.top = Scope(0, 1, divergent=False)
        self._open = [self.top]
        self._allocas: list[str] = []
        self._known: dict[str, Value] = {}
        self._integers: dict[tuple[str, int], Value] = {}
        self._serial = itertools.count().__next__

    @property
    def scope(self) -> Scope:
        return self._open[-1]

    def finish(self, header: str) -> None:
        """Add the function to its unit. `header` is its `define` line, without the brace."""
        last = "ret void" if " void @" in header else "unreachable"
        lines = (*self._allocas, *self.top.lines, last)
        body = "\n".join([line if line[-1] == ":" else f"  {line}" for line in lines])
        symbol = _GLOBAL.findall(header)[0]
        self.unit.definitions[symbol] = f"{header} {{\nentry:\n{body}\n}}"

    def sees(self, scope: Scope) -> bool:
        """Whether the values of `scope` can be used here."""
        return scope.depth < len(self._open) and self._open[scope.depth] is scope

    def home(self, scopes: Iterable[Scope]) -> Scope:
        """Where something that depends on `scopes` belongs. It leaves a branch only for the sake
        of leaving a loop."""
        depth = 0
        for scope in scopes:
            if scope.depth > depth:
                depth = scope.depth
        while depth + 1 < len(self._open) and self._open[depth + 1].is_branch:
            depth += 1
        return self._open[depth]

    def around(self, scope: Scope) -> Scope:
        return self._open[scope.depth - 1]

    def named(self, type: str, text: str, lanes: int = 1) -> Value:
        """A value that exists everywhere: an argument, a global or a constant expression."""
        return Value(self, self.top, type, lanes, text)

    def constant(self, type: str, number: float) -> Value:
        if not isinstance(number, int):  # as keys, 0.0 and -0.0 would be one
            return Value(self, self.top, type, 1, spell(type, number), number)
        if (known := self._integers.get((type, number))) is None:
            known = Value(self, self.top, type, 1, spell(type, number), number)
            self._integers[type, number] = known
        return known

    def require_range(self, *bounds: int) -> None:
        """Raise `IndexOverflow` unless these fit an index, with their signs."""
        if max(map(abs, bounds)).bit_length() >= bits_of(self.index_type):
            raise IndexOverflow

    def index(self, number: Operand) -> Value:
        return number if isinstance(number, Value) else self.constant(self.index_type, number)

    def steps(self, type: str, lanes: int, step: int = 1) -> Value:
        """The vector 0, step, 2 * step..."""
        items = ", ".join(f"{type} {spell(type, lane * step)}" for lane in range(lanes))
        return self.named(type, f"<{items}>", lanes)

    def pure(self, type: str, lanes: int, text: str, *operands: Value) -> Value:
        """An instruction that is safe to run early, and gives the same result whenever it runs."""
        known = self._known.get(text)
        if known is None or not self.sees(known.scope):
            scope = self.home([operand.scope for operand in operands])
            known = self._known[text] = self._define(scope, type, lanes, text)
        return known

    def effect(self, type: str, lanes: int, text: str) -> Value:
        """An instruction that must run just here."""
        return self._define(self._open[-1], type, lanes, text)

    def statement(self, text: str) -> None:
        self._open[-1].lines.append(text)

    def _define(self, scope: Scope, type: str, lanes: int, text: str) -> Value:
        name = f"%v{self._serial()}"
        scope.lines.append(f"{name} = {text}")
        return Value(self, scope, type, lanes, name)

    def call_text(self, symbol: str, result: str, *arguments: Value) -> str:
        """The text of a call of an external function, which this declares."""
        if symbol not in self.unit.declarations:
            types = ", ".join(vector_of(each.type, each.lanes) for each in arguments)
            self.unit.declarations[symbol] = f"declare {result} @{symbol}({types})"
        return f"call {result} @{symbol}({', '.join(map(str, arguments))})"

    def call(self, symbol: str, type: str, lanes: int, *arguments: Value) -> Value:
        """A call of an external function that has no effects."""
        text = self.call_text(symbol, vector_of(type, lanes), *arguments)
        return self.pure(type, lanes, text, *arguments)

    def address(self, base: Value, type: str, offset: Operand) -> Value:
        offset = self.index(offset)
        if offset.constant == 0:
            return base
        return self.pure(POINTER, 1, f"getelementptr {type}, {base}, {offset}", base, offset)

    def addresses_in(self, table: Value, count: int) -> list[Value]:
        """The pointers that `table` holds."""
        slots = (self.address(table, POINTER, slot) for slot in range(count))
        return [self.pure(POINTER, 1, f"load ptr, {slot}", slot) for slot in slots]

    def stack(self, type: str, count: int = 1) -> Value:
        """Room on the stack, whose contents belong to the current scope."""
        name = f"%s{self._serial()}"
        room = type if count == 1 else f"[{count} x {type}], align {ALIGNMENT}"
        self._allocas.append(f"{name} = alloca {room}")
        return Value(self, self.scope, POINTER, 1, name)

    @contextmanager
    def at(self, scope: Scope) -> Iterator[None]:
        """Write into an enclosing scope, ahead of the loops that are open inside it."""
        inner = self._open[scope.depth + 1 :]
        del self._open[scope.depth + 1 :]
        yield
        self._open += inner

    @contextmanager
    def _nested(self, lanes: int, divergent: bool, is_branch: bool = False) -> Iterator[Scope]:
        outer = self.scope
        divergent = divergent or outer.divergent or lanes > 1
        self._open.append(Scope(outer.depth + 1, max(lanes, outer.lanes), divergent, is_branch))
        yield self.scope
        self._open.pop()

    @contextmanager
    def once(self, value: Operand, lanes: int = 1, *, divergent: bool = False) -> Iterator[Value]:
        """A scope like that of a loop with a single iteration, whose counter is `value`."""
        value = self.index(value)
        with self._nested(lanes, divergent) as scope:
            yield Value(self, scope, value.type, 1, value.text, value.constant)
        self.scope.lines += scope.lines

    @contextmanager
    def loop(
        self, start: Operand, stop: Operand, step: int = 1, lanes: int = 1, divergent: bool = False
    ) -> Iterator[Value]:
        """Count from `start` while below `stop`. The body runs at least once."""
        if not isinstance(stop, Value):
            self.require_range(int(stop) + step)
        name, type = f"i{self._serial()}", self.index_type
        with self._nested(lanes, divergent) as scope:
            yield Value(self, scope, type, 1, f"%{name}")
        first, limit = self.index(start).text, self.index(stop).text
        phi = f"phi {type} [{first}, %{name}.start], [%{name}.next, %{name}.step]"
        self.scope.lines += (
            f"br label %{name}.start",
            f"{name}.start:",
            f"br label %{name}.body",
            f"{name}.body:",
            *self._counter(name, phi),
            *scope.lines,
            f"br label %{name}.step",
            f"{name}.step:",
            f"%{name}.next = add nsw {type} %{name}, {step}",
            f"%{name}.more = icmp slt {type} %{name}.next, {limit}",
            f"br i1 %{name}.more, label %{name}.body, label %{name}.end",
            f"{name}.end:",
        )

    def _counter(self, name: str, phi: str) -> list[str]:
        """The lines that define a loop's counter."""
        return [f"%{name} = {phi}"]

    @contextmanager
    def unrolled(self, count: int) -> Iterator[Value]:
        """A divergent loop from 0 whose body is written once, and then copied for each iteration.
        LLVM's own unrolling comes too late for it to share what several loops load."""
        counter = f"i{self._serial()}"
        with self._nested(1, divergent=True) as scope:
            yield Value(self, scope, self.index_type, 1, f"%{counter}")
        body = "\n".join([f"%{counter} = add {self.index_type} 0, ITERATION", *scope.lines])
        own, words = set(_DEFINED.findall(body)), _WORD.split(body)
        for number in range(count):
            copy = "".join(f"{word}.{number}" if word in own else word for word in words)
            self.scope.lines += copy.replace("ITERATION", str(number), 1).splitlines()

    @contextmanager
    def forever(self) -> Iterator[str]:
        """A loop that ends at a `leave_unless` with the label given here."""
        name = f"loop{self._serial()}"
        with self._nested(1, divergent=False) as scope:
            yield f"{name}.end"
        again = f"br label %{name}"
        self.scope.lines += (again, f"{name}:", *scope.lines, again, f"{name}.end:")

    def leave(self, result: Value | None = None) -> None:
        """Return from the function."""
        self.scope.lines += (
            f"ret {'void' if result is None else result}",
            f"unreached{self._serial()}:",
        )

    def leave_unless(self, condition: Value, label: str) -> None:
        name = f"stay{self._serial()}"
        self.scope.lines += (f"br {condition}, label %{name}, label %{label}", f"{name}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        name = f"if{self._serial()}"
        with self._nested(1, divergent=False, is_branch=True) as scope:
            yield
        self.scope.lines += (
            f"br {condition}, label %{name}, label %{name}.end",
            f"{name}:",
            *scope.lines,
            f"br label %{name}.end",
            f"{name}.end:",
        )


class Variable:
    """A value that loops and branches can change. By default it has its scope's lanes."""

    def __init__(self, initial: Value, lanes: int = 0) -> None:
        self._function = function = initial.function
        self._type, self._lanes = initial.type, lanes or function.scope.lanes
        # LLVM takes a vector of 10 lanes apart where it outlives a branch, but not one of 16.
        self._room = 1 << (self._lanes - 1).bit_length()
        self._place = function.stack(vector_of(self._type, self._room))
        self.set(initial)

    def get(self) -> Value:
        text = f"load {vector_of(self._type, self._room)}, {self._place}"
        value = self._function.effect(self._type, self._room, text)
        return value if self._room == self._lanes else value.shuffle(range(self._lanes))

    def set(self, value: Value) -> None:
        if value.lanes not in (1, self._room):
            value = value.padded(self._room)
        self._function.statement(f"store {value.splat(self._room)}, {self._place}")
