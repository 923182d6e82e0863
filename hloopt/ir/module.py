"""A module: computations, one of them the entry."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from hloopt.ir.computation import MAIN_THREAD, Computation
from hloopt.ir.config import ModuleConfig, Signature
from hloopt.ir.declaration import ReadOnly, read_only
from hloopt.ir.errors import HloError, Source
from hloopt.ir.instruction import Instruction, next_id
from hloopt.ir.journal import COMPUTATION, MODULE, REMOVED, Change, Journal
from hloopt.ir.metadata import Frame, StackFrames
from hloopt.ir.names import NameUniquer
from hloopt.ir.snapshot import Snapshot, restore_computations, snapshot_computation
from hloopt.ir.walk import depth_first
from hloopt.ir.wording import did_you_mean

if TYPE_CHECKING:
    import networkx as nx


class FrozenError(ValueError):
    """A mutator's refusal, before it has changed anything."""


class Module:
    """A whole program."""

    name: ReadOnly[str] = read_only("_name")
    entry: ReadOnly[Computation] = read_only("_entry")
    config: ReadOnly[ModuleConfig] = read_only("_config")

    def __init__(
        self,
        name: str,
        computations: Iterable[Computation],
        entry: Computation,
        config: ModuleConfig | None = None,
        stack_frames: StackFrames | None = None,
        source: Source | None = None,
    ) -> None:
        self._name = name
        self._entry = entry
        self._config = config or ModuleConfig()
        self._computations = dict.fromkeys(computations)
        self._names: NameUniquer | None = None
        self._order: list[Computation] | None = None
        self._is_frozen = False
        self.stack_frames = stack_frames or StackFrames()
        self.source = source
        self.journal = Journal()
        for computation in self._computations:
            computation._module = self

    @staticmethod
    def empty(name: str, entry_name: str = "main") -> Module:
        """A module whose entry is yet to be filled by a `Builder`."""
        entry = Computation(entry_name)
        return Module(name, [entry], entry)

    def __repr__(self) -> str:
        return f"<module {self._name}, {self.instruction_count} instructions>"

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from hloopt import text

        return text.notebook_html(self)

    def to_text(self, large_constants: bool = True, **options: bool) -> str:
        """The module as XLA prints it, with every constant's values.

        Without `large_constants` the large ones are `{...}`, as in XLA's dumps. `options` are
        those of `hloopt.text.PrintOptions`.
        """
        from hloopt import text

        return text.print_module(self, text.PrintOptions(large_constants, **options))

    def computations(self) -> list[Computation]:
        """A new list of all computations, each after those it calls, in XLA's order."""
        if self._order is None:
            self._order = self._callees_first()
        return self._order.copy()

    def _callees_first(self) -> list[Computation]:
        callees: dict[Computation, list[Computation]] = {}
        for caller in {op.parent for callee in self._computations for op in callee._callers}:
            callees[caller] = [
                callee
                for op in caller._instructions
                if op._called
                for callee in (op._called[::-1] if op.opcode == "while" else op._called)
            ]
        # The second round reaches only computations that call each other in a ring.
        starts = [*(start for start in self._computations if not start._callers), *callees]
        return depth_first(starts, lambda caller: callees.get(caller, ()))

    def instructions(self) -> Iterator[Instruction]:
        """Every instruction of every computation, in no particular order."""
        return chain.from_iterable(each._instructions for each in self._computations)

    @property
    def instruction_count(self) -> int:
        """The number of instructions in all its computations."""
        return sum(len(computation._instructions) for computation in self._computations)

    @property
    def has_dynamic_shapes(self) -> bool:
        """Whether any instruction has a dynamic dimension."""
        return any(shape.is_dynamic for shape in {op._shape for op in self.instructions()})

    @property
    def signature(self) -> Signature:
        """The entry's shapes, with the header's layouts wherever those still fit."""
        shapes = [parameter.shape for parameter in self._entry.parameters]
        shapes.append(self._entry.root.shape)
        if (declared := self._config.entry_computation_layout) is not None:
            wanted = (*declared.parameters, declared.result)
            if len(wanted) == len(shapes):
                pairs = zip(wanted, shapes, strict=True)
                shapes = [want if want.compatible(have) else have for want, have in pairs]
        return Signature(tuple(shapes[:-1]), shapes[-1])

    @property
    def call_graph(self) -> nx.MultiDiGraph[Computation]:
        """A live, read-only view. Edges run from caller to callee, keyed by the instruction."""
        from hloopt.ir.graph import call_graph  # networkx is slow to import

        return call_graph(self)

    def find(self, name: str) -> Instruction:
        """The instruction of that name; the entry's, if several computations have one."""
        name = name.removeprefix("%")
        for op in (*self._entry._instructions, *self.instructions()):
            if op._name == name:
                return op
        hint = did_you_mean(name, (op._name for op in self.instructions()))
        raise HloError(f"{self._name} has no instruction named '{name}'{hint}")

    def call_stack(self, op: Instruction) -> list[Frame]:
        """The Python frames that made `op`, innermost first."""
        return self.stack_frames.call_stack(op.metadata)

    def unique_name(self, wanted: str) -> str:
        """Claim `wanted`, or the same with another numeric suffix."""
        return (self._names or self._collect_names()).claim(wanted)

    def _collect_names(self) -> NameUniquer:
        taken = [op._name for op in self.instructions()]
        self._names = NameUniquer(taken + [each._name for each in self._computations])
        return self._names

    def add_computation(self, name: str, execution_thread: str = MAIN_THREAD) -> Computation:
        """A new, empty computation. It needs a root before the pass ends."""
        computation = Computation(self.unique_name(name), execution_thread=execution_thread)
        self._log(Change(COMPUTATION, computation.id))
        self._computations[computation] = None
        computation._module = self
        return computation

    def clone_computation(self, original: Computation, name: str = "") -> Computation:
        """A copy that shares the original's callees, but for those a single caller must own."""
        copy = self.add_computation(name or f"{original.name}.clone", original.execution_thread)
        clones: dict[Instruction, Instruction] = {}
        for op in original.sequence():
            clone = op.clone([clones[each] for each in op._operands], called=self.callees_for(op))
            clones[op] = copy.add(clone, clone_of=op)
            for before in op._control_predecessors:
                copy.add_control_edge(clones[before], clone)
        copy.set_root(clones[original.root])
        return copy

    def callees_for(self, op: Instruction) -> tuple[Computation, ...]:
        """What a clone of `op` calls: a fused or async computation has a single caller."""
        if op._called and op.opcode in ("fusion", "async-start"):
            return tuple(self.clone_computation(callee) for callee in op._called)
        return op._called

    def remove_computation(self, computation: Computation) -> None:
        """Remove one that nothing calls and that is not the entry."""
        if computation._callers or computation is self._entry:
            raise ValueError(f"cannot remove %{computation.name}: it is still in use")
        self._log(Change(COMPUTATION, computation.id))
        for op in computation._instructions:
            self._log(Change(REMOVED, computation.id, op._id))
            for callee in op._called:
                callee._callers.pop(op, None)
            op._parent = None
        del self._computations[computation]
        computation._module = None

    def remove_unused(self, candidates: Iterable[Computation]) -> None:
        """Remove those that nothing calls, and in turn the computations that only they called."""
        pending = list(candidates)
        while pending:
            computation = pending.pop()
            if computation._module is self and not (computation._callers or computation.is_entry):
                pending += computation.callees
                self.remove_computation(computation)

    def set_entry(self, computation: Computation) -> None:
        """Make `computation` the entry."""
        if computation is not self._entry:
            self._log(Change(COMPUTATION, computation.id))
            self._entry = computation

    def configure(self, **fields: Any) -> None:
        """Change fields of `config`."""
        config = dataclasses.replace(self._config, **fields)
        if config != self._config:
            self._log(Change(MODULE))
            self._config = config

    def _log(self, change: Change) -> None:
        if self._is_frozen:
            raise FrozenError("a stage's module cannot change; work on `module.copy()`")
        if self._names is None:
            self._collect_names()  # before any is removed, so that no name is ever used twice
        journal = self.journal
        journal.changes.append(change)
        if journal.on_change:
            journal.on_change(change)
        self._order = None

    def renumber(self, id_of: Callable[[str, str], int]) -> Module:
        """Give a freshly read module its ids, by (computation name, instruction name or "")."""
        for computation in self._computations:
            computation._id, computation._record = id_of(computation._name, ""), None
            for op in computation._instructions:
                op._id, op._record = id_of(computation._name, op._name), None
        return self

    @property
    def is_frozen(self) -> bool:
        """Whether it is read-only, as a stage's module is."""
        return self._is_frozen

    def freeze(self) -> Module:
        """Make every mutator refuse from now on."""
        self._is_frozen = True
        return self

    def snapshot(self) -> Snapshot:
        """An immutable picture that shares whatever has not changed with the previous one."""
        records = tuple(map(snapshot_computation, self._computations))
        header = self._config, self.stack_frames, self.source
        return Snapshot(self._name, records, self._entry.id, *header)

    @staticmethod
    def restore(snapshot: Snapshot) -> Module:
        """A new module with the contents and the ids of a snapshot."""
        computations = restore_computations(snapshot.computations)
        header = snapshot.config, snapshot.stack_frames, snapshot.source
        return Module(snapshot.name, computations.values(), computations[snapshot.entry], *header)

    def copy(self) -> Module:
        """An independent module with the same ids and names."""
        return Module.restore(self.snapshot())

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would recurse along operands and overflow the stack.
        return _unpickle, (self.snapshot(),)


def _unpickle(snapshot: Snapshot) -> Module:
    """Ids from another process could collide with this one's, so all are new."""
    return Module.restore(snapshot).renumber(lambda computation, instruction: next_id())
