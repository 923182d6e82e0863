"""A module as one graph of values, seen through its fusions and single-use calls."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from hloopt.ir import Computation, Frame, Instruction, Metadata, Module
from hloopt.ops import Broadcast, Call, Fusion, GetTupleElement, Tuple
from hloopt.trace.fingerprint import comparable_values


class Source(NamedTuple):
    op_name: str
    frame: Frame | None

    def continues(self, earlier: "Source") -> bool:
        """Inlining puts the call's name before an op's, and gives it the call's frame if needed."""
        if not (earlier.op_name or earlier.frame):
            return False
        return earlier.frame in (None, self.frame) and self.op_name.endswith(earlier.op_name)


class FlatView:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.computations = module.computations()
        self._values: dict[Instruction, Instruction] = {}
        self._sources: dict[Metadata | None, Source] = {}
        self._operands: dict[Instruction, list[Instruction]] = {}
        self._users: dict[Instruction, list[Instruction]] = {}
        self._forms: dict[Instruction, Hashable] = {}
        outer = (each for each in self.computations if not _is_inner(each))
        self.order = list(self._in_order(outer))

    @cached_property
    def places(self) -> dict[Instruction, int]:
        """Each instruction's index in `order`."""
        return {op: place for place, op in enumerate(self.order)}

    @cached_property
    def _aliases(self) -> dict[Instruction, list[Instruction]]:
        aliases = defaultdict(list)
        for op, value in self._values.items():
            aliases[value].append(op)
        return aliases

    def users(self, value: Instruction) -> list[Instruction]:
        """Those that have it among their `operands`, in order."""
        if (users := self._users.get(value)) is None:
            holders = [] if value in self._values else [value, *self._aliases.get(value, ())]
            found = {user for holder in holders for user in holder.users}
            users = self._users[value] = sorted(found, key=self.places.__getitem__)
        return users

    @cached_property
    def receivers(self) -> dict[Instruction, list[Instruction]]:
        """For a value, the parameters that get it in computations with several callers."""
        receivers = defaultdict(list)
        for call in (op for op in self.order if isinstance(op, Call) and op not in self._values):
            for parameter, value in zip(
                call.called[0].parameters, self.operands(call), strict=False
            ):
                receivers[value].append(parameter)
        return receivers

    def _in_order(self, computations: Iterable[Computation]) -> Iterator[Instruction]:
        """Post order, with an inner computation just before its caller."""
        for computation in computations:
            for op in computation.post_order():
                if op.called and _is_inner(body := op.called[0]):
                    for parameter, operand in zip(body.parameters, op.operands, strict=False):
                        self._values[parameter] = self.value(operand)
                    yield from self._in_order([body])
                    self._values[op] = self.value(body.root)
                elif isinstance(op, GetTupleElement) and op.operand in self._values:
                    outputs = self.value(op.operand)
                    if isinstance(outputs, Tuple) and op.index < len(outputs.operands):
                        self._values[op] = self.value(outputs.operands[op.index])
                yield op

    def value(self, op: Instruction) -> Instruction:
        """The instruction that really computes `op`'s value."""
        return self._values.get(op, op)

    def operands(self, op: Instruction) -> list[Instruction]:
        if (values := self._operands.get(op)) is None:
            values = self._operands[op] = [self._values.get(each, each) for each in op.operands]
        return values

    def is_plumbing(self, op: Instruction) -> bool:
        """A parameter that only hands a value to an inner computation."""
        return op.is_parameter and op in self._values

    def is_leaf(self, op: Instruction) -> bool:
        """A constant, an iota or a broadcast of one: so alike that only users tell them apart."""
        if isinstance(op, Broadcast):
            op = self.value(op.operand)
        return not op.operands and not op.is_parameter

    def form(self, op: Instruction) -> Hashable:
        """All that is local to an instruction but its layout, name and metadata."""
        if (form := self._forms.get(op)) is None:
            form = self._forms[op] = type(op), op.shape.plain, comparable_values(op)
        return form

    def leaf_value(self, leaf: Instruction) -> Hashable:
        return tuple(map(self.form, (leaf, *self.operands(leaf))))

    def source(self, op: Instruction) -> Source:
        if (source := self._sources.get(op.metadata)) is None:
            frame = next(iter(self.module.call_stack(op)), None)
            source = Source(op.metadata.op_name if op.metadata else "", frame)
            self._sources[op.metadata] = source
        return source


def _is_inner(computation: Computation) -> bool:
    callers = computation.callers
    return len(callers) == 1 and isinstance(next(iter(callers)), Fusion | Call)
