from collections.abc import Hashable

from hloopt.ir import Computation, Instruction, Module
from hloopt.ops import Constant, Domain, GetTupleElement, Iota, PartitionId, ReplicaId, Tuple
from hloopt.rewrite import Fingerprints, fusion_of, module_pass


@module_pass("cse")
def cse(module: Module, *, layout_sensitive: bool = False, fusions_only: bool = False) -> None:
    """Keep one of each group of instructions that compute the same value.

    Layouts count only with `layout_sensitive`, or where a bitcast reads them. Ops with side
    effects or control edges stay. Equal iotas count as the same operand, but are merged only
    within one user, since they are cheaper to compute again than to keep. `fusions_only` leaves
    alone what is in no fusion.
    """
    fingerprints = Fingerprints()
    for computation in module.computations():
        if fusions_only and not computation.is_fused:
            continue
        if len(computation.instructions) > len(computation.parameters) + 1:  # unlike most reducers
            _Sweep(computation, fingerprints, layout_sensitive).run()
        _read_repeated_outputs_once(computation)


class _Sweep:
    def __init__(
        self, computation: Computation, fingerprints: Fingerprints, layout_sensitive: bool
    ) -> None:
        self._computation = computation
        self._fingerprints = fingerprints
        self._layout_sensitive = layout_sensitive
        self._first: dict[Hashable, Instruction] = {}
        self._first_iota: dict[Instruction, Instruction] = {}
        self._iota_users: set[Instruction] = set()
        # An operand's only user has no twin, and needs no key until that operand gains users.
        self._only_users: dict[Instruction, Instruction] = {}

    def run(self) -> None:
        computation = self._computation
        # A constant must not join two sharding domains.
        has_domains = Domain in map(type, computation.instructions)
        for op in computation.post_order():
            if not (operands := op.operands):
                if isinstance(op, Iota):
                    self._note_iota(op)
                if not _is_repeatable_source(op) or (has_domains and isinstance(op, Constant)):
                    continue
            elif len(operands[0].users) == 1 and op not in self._iota_users:
                self._only_users[operands[0]] = op
                continue
            if _is_movable(op):
                self._visit(op)

    def _visit(self, op: Instruction) -> None:
        twin = self._find_twin(op)
        if twin is not op and self._computation.can_replace(op, twin) and not _must_fuse(op):
            self._merge(op, twin)
        elif op in self._iota_users:
            self._merge_iota_operands(op)

    def _note_iota(self, op: Iota) -> None:
        if not (op.has_control_edges or op.is_opaque):
            self._first_iota[op] = self._first.setdefault(op.value_key(self._layout_sensitive), op)
            self._iota_users.update(user for user in op.users if not user.reads_layout)

    def _find_twin(self, op: Instruction) -> Instruction:
        """The first op with the same value, which may be `op` itself."""
        first, probe = self._first, self._with_first_iotas(op)
        twin = first.setdefault(probe.value_key(self._layout_sensitive, _any_callee), op)
        if twin is op or not op.called:
            return twin
        # Comparing callees is dear, so it waits until all else is equal.
        for each in (twin, op):
            key = self._with_first_iotas(each).value_key(
                self._layout_sensitive, self._fingerprints.__getitem__
            )
            found = first.setdefault(key, each)
        return found

    def _with_first_iotas(self, op: Instruction) -> Instruction:
        if op not in self._iota_users:
            return op
        return op.clone(self._first_iota.get(each, each) for each in op.operands)

    def _merge(self, op: Instruction, twin: Instruction) -> None:
        computation = self._computation
        if causes := op.annotations.causes:
            notes = twin.annotations
            computation.update(twin, annotations=notes.with_causes((*notes.causes, *causes)))
        if (user := self._only_users.pop(twin, None)) and _is_movable(user):
            self._find_twin(user)
        computation.replace_uses(op, twin)
        computation.remove(op)
        if op in self._iota_users:
            computation.remove_dead(op.operands)
        computation.fired("duplicate", op, twin)

    def _merge_iota_operands(self, op: Instruction) -> None:
        own: dict[Instruction, Instruction] = {}
        before = op.operands
        after = tuple(own.setdefault(self._first_iota.get(each, each), each) for each in before)
        if after != before:
            self._computation.set_operands(op, after)
            self._computation.remove_dead(before)
            self._computation.fired("duplicate_iota", op, op)


def _is_movable(op: Instruction) -> bool:
    return not (op.has_side_effects or op.has_control_edges)


def _must_fuse(op: Instruction) -> bool:
    """It belongs to one fusion to be, which a second user would break up."""
    return op.annotations.frontend_attribute("MUST_FUSE") is not None


def _any_callee(callee: Computation) -> None:
    return None


def _is_repeatable_source(op: Instruction) -> bool:
    """Other ops without operands, such as a custom call, may give a new value each time."""
    return (
        isinstance(op, (Constant, PartitionId, ReplicaId))
        or op.annotations.frontend_attribute("_xla_cse_safe_zero_operand") == "true"
    )


def _read_repeated_outputs_once(computation: Computation) -> None:
    """Where a fusion returns a value twice, all read the first, so that dce can drop the other."""
    if not isinstance(computation.root, Tuple) or not (fusion := fusion_of(computation)):
        return
    outputs = computation.root.operands
    for user in fusion.users:
        if isinstance(user, GetTupleElement) and not fusion.output_to_operand_aliasing:
            first = outputs.index(outputs[user.index])
            fusion.parent.update(user, index=first, why="duplicate_fusion_output")
