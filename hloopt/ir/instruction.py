"""The base class of every op."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, KeysView, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from hloopt.ir.annotations import NO_ANNOTATIONS, Annotations
from hloopt.ir.declaration import REQUIRED, Attribute, Field, ReadOnly, read_only
from hloopt.ir.errors import Location, ShapeError
from hloopt.ir.metadata import Metadata
from hloopt.ir.shape import Shape
from hloopt.ir.wording import did_you_mean

if TYPE_CHECKING:
    from hloopt.ir.computation import Computation
    from hloopt.ir.snapshot import InstructionRecord

next_id = itertools.count(1).__next__
"""Ids of instructions and computations: unique in the process, and kept by copies of a module."""

OPCODES: dict[str, type[Instruction]] = {}

# Users are nearly half of an instruction's memory, and reading or printing a module needs none.
# So a computation finds them all when it first needs one; until then each op holds this.
_UNLINKED: dict[Instruction, None] = {}


class _Slotted(type):
    """The metaclass that keeps op classes free of a `__dict__`, without a `__slots__` in each."""

    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any], **kwds: Any) -> type:
        return super().__new__(mcs, name, bases, {"__slots__": (), **body}, **kwds)


class Instruction(metaclass=_Slotted):
    """One operation. Its fields are read-only; its computation's mutators change them.

    A subclass declares an op: `class Reverse(Unary, opcode="reverse")`, then its operands,
    attributes, traits and shape rule.
    """

    __slots__ = (
        "_annotations",
        "_called",
        "_control_predecessors",
        "_control_successors",
        "_id",
        "_metadata",
        "_name",
        "_offset",
        "_operands",
        "_parent",
        "_record",
        "_shape",
        "_users",
        "_values",
    )

    opcode: str
    arity: ClassVar[int | None] = None
    """The number of operands, or None when it varies."""
    declared_fields: ClassVar[tuple[Field, ...]] = ()
    declared_attributes: ClassVar[tuple[Attribute[Any], ...]] = ()
    _defaults: ClassVar[tuple[Any, ...]] = ()

    is_parameter: ClassVar[bool] = False
    """Its first attribute is then its number."""
    is_elementwise: ClassVar[bool] = False
    is_commutative: ClassVar[bool] = False
    is_control_flow: ClassVar[bool] = False
    """It runs its callees on whole buffers, rather than applying them inside a kernel."""
    reads_layout: ClassVar[bool] = False
    """Its value depends on its operands' layouts and on its own."""

    id: ReadOnly[int] = read_only("_id")
    name: ReadOnly[str] = read_only("_name")
    shape: ReadOnly[Shape] = read_only("_shape")
    operands: ReadOnly[tuple[Instruction, ...]] = read_only("_operands")
    called: ReadOnly[tuple[Computation, ...]] = read_only("_called")
    attribute_values: ReadOnly[tuple[Any, ...]] = read_only("_values")
    annotations: ReadOnly[Annotations] = read_only("_annotations")
    metadata: ReadOnly[Metadata | None] = read_only("_metadata")
    control_predecessors: ReadOnly[tuple[Instruction, ...]] = read_only("_control_predecessors")
    control_successors: ReadOnly[tuple[Instruction, ...]] = read_only("_control_successors")

    def __init_subclass__(cls, opcode: str = "") -> None:
        own = [field for field in vars(cls).values() if isinstance(field, Field)]
        inherited = max((getattr(base, "declared_fields", ()) for base in cls.__bases__), key=len)
        cls.declared_fields = fields = (*inherited, *own)
        cls.declared_attributes = tuple(field for field in fields if isinstance(field, Attribute))
        cls._defaults = tuple(attribute.default for attribute in cls.declared_attributes)
        callees = [field for field in fields if not isinstance(field, Attribute)]
        for group in (cls.declared_attributes, callees):
            for index, field in enumerate(group):
                field.index = index
        if opcode:
            cls.opcode = opcode
            OPCODES[opcode] = cls

    def __init__(
        self,
        name: str,
        shape: Shape,
        operands: tuple[Instruction, ...] = (),
        values: tuple[Any, ...] = (),
        called: tuple[Computation, ...] = (),
        annotations: Annotations = NO_ANNOTATIONS,
        metadata: Metadata | None = None,
        control_predecessors: tuple[Instruction, ...] = (),
        offset: int = -1,
    ) -> None:
        """An instruction in no computation yet. Passes use a `Builder` instead.

        `values` comes from `pack`; `offset` is its place in the module's source text.
        """
        self._id = next_id()
        self._name = name
        self._shape = shape
        self._operands = operands
        self._values = values
        self._called = called
        self._annotations = annotations
        self._metadata = metadata
        self._control_predecessors = control_predecessors
        self._control_successors: tuple[Instruction, ...] = ()
        self._offset = offset
        self._users = _UNLINKED
        self._parent: Computation | None = None
        self._record: InstructionRecord | None = None

    @classmethod
    def pack(cls, given: Mapping[str, Any], base: tuple[Any, ...] | None = None) -> tuple[Any, ...]:
        """Attribute values in declared order: those `given`, else `base`'s, else the defaults."""
        declared = cls.declared_attributes
        values = list(base or cls._defaults)
        for name, value in given.items():
            attribute: Any = getattr(cls, name, None)
            if not isinstance(attribute, Attribute):
                hint = did_you_mean(name, [attribute.name for attribute in declared])
                raise TypeError(f"{cls.__name__} has no attribute '{name}'{hint}")
            values[attribute.index] = None if value is None else attribute.syntax.normalize(value)
        if REQUIRED in values:
            missing = declared[values.index(REQUIRED)]
            raise TypeError(f"{cls.__name__} needs the attribute '{missing.name}'")
        return tuple(values)

    def clone(
        self,
        operands: Iterable[Instruction] | None = None,
        *,
        shape: Shape | None = None,
        called: Iterable[Computation] | None = None,
        **attributes: Any,
    ) -> Self:
        """A copy with a new id and no control edges, in no computation yet."""
        return type(self)(
            self._name,
            shape or self._shape,
            self._operands if operands is None else tuple(operands),
            self.pack(attributes, self._values) if attributes else self._values,
            self._called if called is None else tuple(called),
            self._annotations,
            self._metadata,
            offset=self._offset,
        )

    def __repr__(self) -> str:
        operands = ", ".join(f"%{operand._name}" for operand in self._operands)
        return f"%{self._name} = {self._shape} {self.opcode}({operands})"

    @property
    def attributes(self) -> dict[str, Any]:
        """Its op's attributes by name, as `Builder.make` takes them."""
        pairs = zip(self.declared_attributes, self._values, strict=True)
        return {attribute.name: value for attribute, value in pairs}

    @property
    def users(self) -> KeysView[Instruction]:
        """Each user once, as a live view: take a list of it before changing the graph."""
        if self._users is _UNLINKED and self._parent:
            self._parent._link_users()
        return self._users.keys()

    @property
    def parent(self) -> Computation:
        """The computation that holds it. A removed one raises `ValueError`."""
        if self._parent is None:
            raise ValueError(f"%{self._name} is in no computation: it was removed, or never added")
        return self._parent

    @property
    def is_removed(self) -> bool:
        """Whether it is in no computation, as after `replace` or `remove`."""
        return self._parent is None

    @property
    def is_root(self) -> bool:
        """Whether its computation returns its value."""
        return self._parent is not None and self._parent._root is self

    @property
    def location(self) -> Location | None:
        """Where it stands in the text that its module was read from."""
        module = self._parent._module if self._parent else None
        if module is None or module.source is None or self._offset < 0:
            return None
        return module.source.locate(self._offset)

    @property
    def has_control_edges(self) -> bool:
        """Whether it has a control predecessor or successor."""
        return bool(self._control_predecessors or self._control_successors)

    @property
    def is_opaque(self) -> bool:
        """Whether it holds something from a newer XLA, so that its meaning is unknown."""
        return bool(self._annotations.unknown)

    @property
    def has_own_side_effects(self) -> bool:
        """Whether it does more than compute a value, leaving aside what it calls."""
        return False

    @property
    def has_side_effects(self) -> bool:
        """Whether it or anything it calls does more than compute a value, or might."""
        if self.has_own_side_effects or self._annotations.unknown:
            return True
        return bool(self._called) and any(callee.has_side_effects for callee in self._called)

    def value_key(
        self,
        layout_sensitive: bool = True,
        callee_key: Callable[[Computation], Hashable] = lambda callee: callee,
    ) -> Hashable:
        """Equal for instructions that compute the same value from the same operands."""
        shape, operands, notes = self._shape, self._operands, self._annotations
        if not (layout_sensitive or self.reads_layout or shape.plain is shape):
            shape = shape.without_layout()
        if self.is_commutative and operands[0]._id > operands[1]._id:
            operands = operands[::-1]
        called = tuple(map(callee_key, self._called)) if self._called else ()
        extras = notes is not NO_ANNOTATIONS and notes.without_history()
        if extras == NO_ANNOTATIONS:
            extras = False
        return type(self), shape, operands, self._values, called, extras

    def infer_shape(self) -> Shape:
        """The result shape that the operands and attributes imply; raises `ShapeError`.

        An op whose result is its own to choose (reshape, convert) builds on `self.shape`.
        """
        return self._shape

    def check(self) -> None:
        """Raise `ShapeError` unless the instruction obeys its op's shape rule."""
        expected = self.infer_shape()
        if not expected.compatible(self._shape):
            raise ShapeError(
                f"its operands and attributes give {expected.text_without_layout}, "
                f"but it is declared {self._shape.text_without_layout}"
            )
