"""A computation: a graph of instructions, and the only way to change one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, KeysView, Sequence
from functools import cached_property
from itertools import chain, filterfalse
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from hloopt.ir.annotations import NO_ANNOTATIONS, Annotations
from hloopt.ir.control_edges import hand_over_control_edges
from hloopt.ir.declaration import ReadOnly, read_only
from hloopt.ir.errors import ShapeError
from hloopt.ir.instruction import Instruction, next_id
from hloopt.ir.journal import ADDED, COMPUTATION, EDITED, REMOVED, REPLACED, REWIRED, Action, Change
from hloopt.ir.metadata import Metadata
from hloopt.ir.shape import Shape
from hloopt.ir.substitution import Substituter
from hloopt.ir.walk import depth_first, reachable

if TYPE_CHECKING:
    import networkx as nx

    from hloopt.ir.module import Module
    from hloopt.ir.snapshot import ComputationRecord

Op = TypeVar("Op", bound=Instruction)

MAIN_THREAD = "main"
"""The `execution_thread` of a computation that names none."""
_OPERANDS, _USERS = attrgetter("_operands"), attrgetter("_users")


class Computation:
    """Instructions with parameters and a root.

    Every mutator writes the module's journal. Giving one `why="name"` ends a rewrite of that
    name, which takes in all the changes since the previous one: give it to the last step, when
    the module is valid again.
    """

    id: ReadOnly[int] = read_only("_id")
    name: ReadOnly[str] = read_only("_name")
    execution_thread: ReadOnly[str] = read_only("_execution_thread")

    def __init__(
        self,
        name: str,
        instructions: Iterable[Instruction] = (),
        root: Instruction | None = None,
        execution_thread: str = MAIN_THREAD,
    ) -> None:
        """Adopt instructions that belong to no computation. Passes use `Builder.nested`."""
        self._id = next_id()
        self._name = name
        self._execution_thread = execution_thread
        self._root = root
        self._instructions: dict[Instruction, None] = dict.fromkeys(instructions)
        self._callers: dict[Instruction, None] = {}
        self._module: Module | None = None
        self._record: ComputationRecord | None = None
        self._post_order: list[Instruction] | None = None
        self._parameters: tuple[Instruction, ...] | None = None
        self._has_side_effects: bool | None = None
        self._has_users = False
        self._may_have_cycle = True
        self._adopt(self._instructions)

    def _adopt(self, instructions: Iterable[Instruction]) -> None:
        successors: dict[Instruction, list[Instruction]] = {}
        for op in instructions:
            op._parent = self
            if op._called or op._control_predecessors:
                for callee in op._called:
                    callee._callers[op] = None
                for predecessor in op._control_predecessors:
                    successors.setdefault(predecessor, []).append(op)
        for predecessor, own in successors.items():
            predecessor._control_successors += tuple(own)

    def _link_users(self) -> None:
        # Filled before they are handed out, since threads may share a frozen module.
        users: dict[Instruction, dict[Instruction, None]] = {op: {} for op in self._instructions}
        for op in users:
            for operand in op._operands:
                users[operand][op] = None
        for op, own in users.items():
            op._users = own
        self._has_users = True

    def __repr__(self) -> str:
        return f"<computation %{self._name}, {len(self._instructions)} instructions>"

    @property
    def module(self) -> Module:
        """The module that it belongs to."""
        if self._module is None:
            raise ValueError(f"%{self._name} is in no module: it was removed, or never added")
        return self._module

    @property
    def root(self) -> Instruction:
        """The instruction whose value it returns."""
        if self._root is None:
            raise ShapeError(f"the computation %{self._name} has no root")
        return self._root

    @property
    def instructions(self) -> KeysView[Instruction]:
        """A live view, in the order they were added."""
        return self._instructions.keys()

    @property
    def parameters(self) -> tuple[Instruction, ...]:
        """In order of their numbers."""
        if self._parameters is None:
            found = [op for op in self._instructions if op.is_parameter]
            self._parameters = tuple(sorted(found, key=lambda op: op._values[0]))
        return self._parameters

    @property
    def callers(self) -> KeysView[Instruction]:
        """The instructions that call it, as a live view."""
        return self._callers.keys()

    @property
    def callees(self) -> list[Computation]:
        """The computations that its instructions call, once for each call."""
        return [callee for op in self._instructions for callee in op._called]

    @property
    def is_entry(self) -> bool:
        """Whether it is its module's entry."""
        return self._module is not None and self._module._entry is self

    @property
    def is_fused(self) -> bool:
        """Whether it is the body of a fusion."""
        return any(caller.opcode == "fusion" for caller in self._callers)

    @property
    def has_side_effects(self) -> bool:
        """Whether any of its instructions has side effects."""
        if self._has_side_effects is None:
            self._has_side_effects = False  # ends the search if a faulty pass made it recursive
            self._has_side_effects = any(op.has_side_effects for op in self._instructions)
        return self._has_side_effects

    @property
    def graph(self) -> nx.MultiDiGraph[Instruction]:
        """A live, read-only view. Edges run from operand to user, keyed by the operand's position;
        a control edge has the key "control"."""
        from hloopt.ir.graph import instruction_graph  # networkx is slow to import

        return instruction_graph(self)

    def to_networkx(self) -> nx.MultiDiGraph[Instruction]:
        """A copy of `graph` to change. Nodes have `name`, `opcode`, `shape`, `source` (the user's
        "file:line", or None), `scope` and the whole `stack`."""
        from hloopt.ir.graph import instruction_graph_copy

        return instruction_graph_copy(self)

    def dead_ends(self) -> list[Instruction]:
        """The instructions without users, among which is usually the root."""
        if self._has_users:
            return list(filterfalse(_USERS, self._instructions))
        used = set(chain.from_iterable(map(_OPERANDS, self._instructions)))
        return list(filterfalse(used.__contains__, self._instructions))

    def post_order(self) -> list[Instruction]:
        """A new list of all instructions, each after those it depends on, in XLA's order."""
        if self._post_order is None:
            order = depth_first(self.dead_ends())
            if len(order) != len(self._instructions):
                order = depth_first(self._instructions)  # finds the cycle that has no way out
            self._post_order, self._may_have_cycle = order, False
        return self._post_order.copy()

    def require_acyclic(self) -> None:
        """Raise `HloError` if an instruction depends on itself."""
        if self._may_have_cycle:
            self.post_order()

    def sequence(self) -> list[Instruction]:
        """The order to print and run in: the schedule if the module has one, else post order.

        An instruction added since scheduling goes just before the first one that needs it.
        """
        if self._module is not None and self._module.config.is_scheduled and not self.is_fused:
            return depth_first(self._instructions)
        return self.post_order()

    def can_remove(self, op: Instruction) -> bool:
        """Whether nothing needs `op`: not a user, a control edge, a caller or the outside world."""
        if op is self._root or op.is_parameter or op.users:
            return False
        return not (op.has_control_edges or op.has_side_effects)

    def can_replace(self, old: Instruction, new: Instruction) -> bool:
        """Whether `new` has `old`'s shape, and its layout too where a user reads that."""
        if old._shape is new._shape:
            return True
        return old._shape.compatible(new._shape) and not any(
            user.reads_layout for user in old.users
        )

    def add(self, op: Op, *, clone_of: Instruction | None = None) -> Op:
        """Take in a new instruction, under a name that is unique in the module."""
        if op._parent is not None:
            raise ValueError(f"%{op._name} is already in %{op._parent._name}")
        self._require_own(op._operands)
        self._log(ADDED, op, clone_of)
        op._name = self.module.unique_name(op._name)
        self._instructions[op] = None
        op._users = {}
        for operand in op._operands:
            operand._users[op] = None
        op._parent = self
        if op._called or op._control_predecessors:
            self._adopt((op,))
        self._forget_summaries(op)
        return op

    def remove(self, op: Instruction, *, why: str = "") -> None:
        """Remove an unused instruction. The order that its control edges gave is kept."""
        self._require_own((op,))
        if op._users or op is self._root:
            raise ValueError(f"cannot remove %{op._name}: it is still in use")
        self._log(REMOVED, op)
        if op._control_predecessors or op._control_successors:
            for before in op._control_predecessors:
                for after in op._control_successors:
                    self.add_control_edge(before, after)
            self.drop_control_edges(op)
        self._forget_summaries(op)
        for operand in op._operands:
            operand._users.pop(op, None)
        for callee in op._called:
            callee._callers.pop(op, None)
        del self._instructions[op]
        op._parent = None
        if why:
            self.fired(why, op)

    def remove_dead(
        self,
        candidates: Iterable[Instruction],
        is_dead: Callable[[Instruction], bool] | None = None,
    ) -> None:
        """Remove those that nothing needs, and in turn the operands that only they needed."""
        pending, is_dead = list(candidates), is_dead or self.can_remove
        while pending:
            op = pending.pop()
            if op._parent is self and not op._users and is_dead(op):
                self.remove(op)
                pending += op._operands

    def replace(
        self,
        old: Instruction,
        new: Instruction,
        *,
        sparing: Collection[Instruction] = (),
        why: str = "",
    ) -> None:
        """Put `new` in the place of `old`, and remove `old` with the operands only it needed.

        `new` takes over the control edges, and the metadata, sharding, frontend attributes and
        origin where it has none. `old` stays if it is a parameter, or if `new` or one of `sparing`
        still reads it.
        """
        if old is new:
            return
        if not self.can_replace(old, new):
            raise ShapeError(f"cannot replace {old!r} with {new!r}: their shapes differ")
        self._require_own((old, new))
        self._inherit(old, new)
        self._log(REPLACED, old, new)
        if old is self._root:
            self.set_root(new)
        users = list(filterfalse(sparing.__contains__, old._users))
        self._rewire(users, old, new)
        if not old._users and not old.is_parameter:
            if old._control_predecessors or old._control_successors:
                hand_over_control_edges(old, new, users)
            self.remove(old)
            self.remove_dead(old._operands)
        if why:
            self.fired(why, old, new)

    @cached_property
    def _substitute(self) -> Substituter:
        return Substituter()

    def _inherit(self, old: Instruction, new: Instruction) -> None:
        if new.is_parameter:
            return  # its annotations are part of the computation's signature
        if old._metadata and not new._metadata:
            self.update(new, metadata=old._metadata)
        if (theirs := old._annotations) is not NO_ANNOTATIONS:
            own = new._annotations
            merged = own._replace(
                sharding=own.sharding or theirs.sharding,
                frontend_attributes=own.frontend_attributes or theirs.frontend_attributes,
                origin=own.origin or theirs.origin,
            )
            self.update(new, annotations=merged)

    def replace_uses(
        self,
        old: Instruction,
        new: Instruction,
        users: Iterable[Instruction] | None = None,
        *,
        root: bool | None = None,
        why: str = "",
    ) -> None:
        """Make `users` read `new` instead of `old`; by default, every user but `new` itself.

        If `old` is the root, `root` says whether `new` takes that place. It may be left out only
        where the answer is plain: every use moves, and the result keeps its shape.
        """
        self._require_own((old, new))
        if old is self._root and root is None:
            _require_plain_handover(old, new, moves_every_use=users is None)
        if users is None:
            self._log(REPLACED, old, new)
        if old is self._root and root is not False:
            self.set_root(new)
        is_acyclic = not self._may_have_cycle
        self._rewire(list(old._users if users is None else users), old, new)
        if is_acyclic and new._operands == old._operands and not new._control_predecessors:
            self._may_have_cycle = False  # a twin depends on none of the users that it takes over
        self.fired(why, old, new)

    def _rewire(self, users: list[Instruction], old: Instruction, new: Instruction) -> None:
        for user in users:
            if user is not new and user in old._users:
                self._log(REWIRED, user)
                user._operands = self._substitute(user._operands, old, new)
                del old._users[user]
                new._users[user] = None

    def set_operands(
        self, op: Instruction, operands: Iterable[Instruction], *, why: str = ""
    ) -> None:
        """Give `op` other operands. Its shape stays as it is."""
        operands = tuple(operands)
        if operands == op._operands:
            return
        self._require_own((op, *operands))
        self._log(REWIRED, op)
        for dropped in set(op._operands).difference(operands):
            del dropped._users[op]
        op._operands = operands
        for operand in operands:
            operand._users[op] = None
        self.fired(why, op, op)

    def set_operand(
        self, op: Instruction, index: int, operand: Instruction, *, why: str = ""
    ) -> None:
        """Give `op` another operand at `index`. Its shape stays as it is."""
        operands = list(op._operands)
        operands[index] = operand
        self.set_operands(op, operands, why=why)

    def update(
        self,
        op: Instruction,
        *,
        name: str | None = None,
        shape: Shape | None = None,
        called: Iterable[Computation] | None = None,
        annotations: Annotations | None = None,
        metadata: Metadata | None = None,
        why: str = "",
        **attributes: Any,
    ) -> None:
        """Change an instruction in place. Setting what it already has is no change."""
        self._require_own((op,))
        fields = (
            op._name if name in (None, op._name) else self.module.unique_name(str(name)),
            shape or op._shape,
            op._called if called is None else tuple(called),
            annotations or op._annotations,
            metadata or op._metadata,
            op.pack(attributes, op._values) if attributes else op._values,
        )
        before = op._name, op._shape, op._called, op._annotations, op._metadata, op._values
        # Equal shardings may still differ in their metadata, or in the names of axes.
        if fields == before and str(fields[3].sharding) == str(op._annotations.sharding):
            return
        self._log(EDITED, op)
        self._forget_summaries(op)
        for callee in op._called:
            callee._callers.pop(op, None)
        op._name, op._shape, op._called, op._annotations, op._metadata, op._values = fields
        for callee in op._called:
            callee._callers[op] = None
        self._forget_summaries(op)
        self.fired(why, op, op)

    def remove_parameter(self, parameter: Instruction) -> None:
        """Remove an unused parameter and renumber the later ones. Callers are the pass's job."""
        parameters = self.parameters
        position = parameters.index(parameter)
        self.remove(parameter)
        for number, later in enumerate(parameters[position + 1 :], position):
            self.update(later, number=number)

    def set_root(self, op: Instruction, *, why: str = "") -> None:
        """Make `op` the instruction whose value it returns."""
        if op is not self._root:
            self._require_own((op,))
            self._log(COMPUTATION)
            self._root = op
            self.fired(why, op, op)

    def rename(self, name: str) -> None:
        """Give it this name, with another numeric suffix if that one is taken."""
        if name != self._name:
            self._log(COMPUTATION)
            self._name = self.module.unique_name(name)

    def reorder(self, sequence: Sequence[Instruction]) -> None:
        """Set the order of `instructions`, which in a scheduled module is the schedule."""
        if len(sequence) != len(self._instructions) or self._instructions.keys() != set(sequence):
            raise ValueError(f"an order for %{self._name} must hold each instruction once")
        if list(sequence) != list(self._instructions):
            self._log(COMPUTATION)
            self._instructions.clear()  # views of it stay live
            self._instructions.update(dict.fromkeys(sequence))

    def add_control_edge(self, before: Instruction, after: Instruction) -> None:
        """Make `after` wait for `before`, although it does not read it."""
        if before is not after and before not in after._control_predecessors:
            self._require_own((before, after))
            self._log(REWIRED, after)
            after._control_predecessors += (before,)
            before._control_successors += (after,)

    def remove_control_edge(self, before: Instruction, after: Instruction) -> None:
        """Stop `after` from waiting for `before`."""
        self._log(REWIRED, after)
        after._control_predecessors = _without(after._control_predecessors, before)
        before._control_successors = _without(before._control_successors, after)

    def drop_control_edges(self, op: Instruction) -> None:
        """Remove every control edge into and out of `op`."""
        for before in op._control_predecessors:
            self._log(REWIRED, op)
            before._control_successors = _without(before._control_successors, op)
        for after in op._control_successors:
            self._log(REWIRED, after)
            after._control_predecessors = _without(after._control_predecessors, op)
        op._control_predecessors = op._control_successors = ()

    def move_control_edges(self, old: Instruction, new: Instruction) -> None:
        """Give `new` the control edges of `old`, without closing a cycle.

        Where `new` already runs on the other side of an edge, the edge passes to `old`'s
        neighbours instead, so that everything else keeps its order.
        """
        hand_over_control_edges(old, new, old.users)

    def fired(self, why: str, op: Instruction, replacement: Instruction | None = None) -> None:
        """End a rewrite called `why` that concerned `op`. An empty name does nothing."""
        if why:
            self.module.journal.fire(why, op._id, op._name, replacement._id if replacement else 0)

    def _require_own(self, instructions: Iterable[Instruction]) -> None:
        """Every mutator starts here, and may read `_users` afterwards."""
        if not self._has_users:
            self._link_users()
        for op in instructions:
            if op._parent is not self:
                raise ValueError(f"%{op._name} is not an instruction of %{self._name}")

    def _log(
        self, action: Action, op: Instruction | None = None, other: Instruction | None = None
    ) -> None:
        """Journal a change about to happen, and drop what was derived from the old state."""
        fields = action, self._id, op._id if op else 0, other._id if other else 0
        change = tuple.__new__(Change, fields)  # twice as fast as calling it
        (self._module or self.module)._log(change)
        self._record = self._post_order = None
        if action is REWIRED:
            self._may_have_cycle = True
        if op:
            op._record = None

    def _forget_summaries(self, op: Instruction) -> None:
        if op.is_parameter:
            self._parameters = None
        if self._has_side_effects is not None and op.has_side_effects:
            for computation in reachable([self], _callers_with_summaries):
                computation._has_side_effects = None


def _callers_with_summaries(callee: Computation) -> list[Computation]:
    return [op.parent for op in callee._callers if op.parent._has_side_effects is not None]


def _require_plain_handover(root: Instruction, new: Instruction, moves_every_use: bool) -> None:
    advice = f"pass root=True to return %{new._name} instead, or root=False to keep it"
    if not moves_every_use:
        raise ValueError(f"%{root._name} is the root, which is none of its users; {advice}")
    if not root._shape.compatible(new._shape):
        shapes = f"{root._shape.text_without_layout} to {new._shape.text_without_layout}"
        raise ShapeError(
            f"replacing the root %{root._name} changes the result from {shapes}; {advice}"
        )


def _without(ops: tuple[Instruction, ...], dropped: Instruction) -> tuple[Instruction, ...]:
    if dropped not in ops:
        return ops
    position = ops.index(dropped)
    return ops[:position] + ops[position + 1 :]
