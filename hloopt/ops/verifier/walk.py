"""The walk over instructions. It runs after every pass, so it remembers what it found valid."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

from hloopt.ir import NO_ANNOTATIONS, Computation, Instruction, Module, ShapeError
from hloopt.ops.base import Operation
from hloopt.ops.collective import AllGather, AllReduce, AllToAll, CollectivePermute, ReduceScatter
from hloopt.ops.structure import Constant
from hloopt.ops.verifier import calls, header
from hloopt.ops.verifier.faults import fault
from hloopt.ops.verifier.forms import check_form
from hloopt.ops.verifier.placement import Agreements, Rule, placement_rules
from hloopt.ops.verifier.sharding import check_sharding

_MAX_REMEMBERED_FORMS = 16_384  # a large language model has up to about 3,000
_WITH_CHANNELS = {AllGather, AllReduce, AllToAll, CollectivePermute, ReduceScatter}


def verify(
    module: Module, computations: Iterable[Computation] | None = None, *, strict: bool = False
) -> None:
    """Raise `HloError` at the first fault.

    Given `computations`, only those and the module's header are looked at. After a change, give
    the computations that it touched and those that call them. `strict` also refuses what XLA's
    verifier lets through but cannot be run, such as a loop whose body changes the state's shape.
    """
    known = module._computations
    chosen = list(known) if computations is None else [c for c in computations if c in known]
    Walk(module, strict).check(chosen)


@lru_cache(maxsize=4)
def _valid_forms(replicas: int, partitions: int, strict: bool) -> dict[Hashable, tuple[Rule, ...]]:
    """Each form found valid, with the rules that depend on where it stands.

    A form is all that a shape rule reads; those of collectives read the device counts too.
    """
    return {}


def _all_instructions(computation: Computation) -> Iterable[Instruction]:
    return computation._instructions


class Walk:
    """One check of a module. `placed` collects the ids of the instructions whose validity depends
    on more than themselves and their operands."""

    def __init__(self, module: Module, strict: bool = False) -> None:
        self.module = module
        self.strict = strict
        self.partitions = module.config.num_partitions
        self.valid_forms = _valid_forms(module.config.replica_count, self.partitions, strict)
        self.agreements = Agreements()
        self.signatures: dict[Computation, Hashable] = {}
        self.placed: set[int] = set()

    def check(
        self,
        computations: Sequence[Computation],
        suspects_in: Callable[[Computation], Iterable[Instruction]] = _all_instructions,
    ) -> None:
        calls.check_nesting(computations)
        for computation in computations:
            self._check_instructions(suspects_in(computation))
            computation.require_acyclic()
            calls.check_computation(computation)
        header.check_header(self.module)

    def _check_instructions(self, instructions: Iterable[Instruction]) -> None:
        # Slots are read directly, and the common arities spelt out: this loop is all the cost.
        rules_of = self.valid_forms.get
        form: tuple[Hashable, ...]
        try:
            for op in instructions:
                kind, operands, values = type(op), op._operands, op._values
                if op._annotations is not NO_ANNOTATIONS:
                    if op._annotations.unknown:
                        continue
                    if op._annotations.sharding:
                        check_sharding(op._annotations.sharding, op._shape, self.partitions)
                if kind in _WITH_CHANNELS and values[0]:  # each has its own, and any will do
                    values = min(values[0], 1), *values[1:]
                if not operands:
                    # A literal's values are slow to hash, and no rule reads them.
                    form = kind, op._shape, values[0].shape if kind is Constant else values
                elif len(operands) == 1:
                    form = kind, op._shape, values, operands[0]._shape
                elif len(operands) == 2:
                    form = kind, op._shape, values, operands[0]._shape, operands[1]._shape
                else:
                    form = kind, op._shape, values, *[each._shape for each in operands]
                if op._called:
                    form = form, *map(self._signature, op._called)
                if (rules := rules_of(form)) is None:
                    rules = self._learn(op, form)
                if rules:
                    self.placed.add(op._id)
                    for rule in rules:
                        rule(op, self.agreements)
        except ShapeError as error:
            raise fault(op, error.message) from None

    def _signature(self, callee: Computation) -> Hashable:
        if (signature := self.signatures.get(callee)) is None:
            signature = callee.root._shape, *[each._shape for each in callee.parameters]
            self.signatures[callee] = signature
        return signature

    def _learn(self, op: Instruction, form: Hashable) -> tuple[Rule, ...]:
        if not isinstance(op, Operation):  # opaque
            return ()
        check_form(op)
        if self.strict:
            op.check_strictly()
        if len(self.valid_forms) >= _MAX_REMEMBERED_FORMS:
            self.valid_forms.clear()
        rules = self.valid_forms[form] = placement_rules(op)
        return rules
