"""Whether two modules are the same graph, and which of their instructions then correspond."""

import itertools
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache

from hloopt.ir import Annotations, BackendConfig, Computation, Instruction, Module, reachable
from hloopt.trace.fingerprint import comparable_annotations, comparable_values

# Like metadata, it says where an instruction came from. Passes hand it on in differing ways.
_SPMD_MARK = "is_spmd_generated"


class Values:
    """Hashes that are equal for what computes the same value in the same way, across modules.

    Names, order, dead code and which equal instructions are shared do not count.
    """

    def __init__(self) -> None:
        # Only what is local to an instruction is kept, so that all stages of a dump fit.
        self._forms: dict[Hashable, int] = defaultdict(itertools.count().__next__)
        self._notes = cache(_comparable)

    def of(self, module: Module) -> int:
        known: dict[Computation | Instruction, int] = {}
        value, forms, notes = known.__getitem__, self._forms, self._notes
        for computation in module.computations():
            for op in (order := computation.post_order()):
                form = forms[type(op), op.shape, comparable_values(op), notes(op.annotations)]
                known[op] = hash((form, *map(value, op.operands)))
                if op.called or op.control_predecessors:
                    after = frozenset(map(value, op.control_predecessors))
                    known[op] = hash((known[op], after, *map(value, op.called)))
            effects = sorted([known[op] for op in order if op.has_side_effects])
            known[computation] = hash((known[computation.root], *effects))
        return known[module.entry]


def _comparable(annotations: Annotations) -> Hashable:
    if (text := annotations.backend_config) and (config := BackendConfig.editable(text)):
        annotations = annotations._replace(backend_config=json.dumps(config, sort_keys=True))
    stated = tuple(each for each in annotations.frontend_attributes if each[0] != _SPMD_MARK)
    return comparable_annotations(annotations._replace(frontend_attributes=stated))


def counterparts(one: Module, other: Module) -> list[tuple[Instruction, Instruction]]:
    """The instructions in the same places of two modules that have the same `Values`."""

    def inputs(pair: tuple[Instruction, Instruction]) -> Iterable[tuple[Instruction, Instruction]]:
        ours, theirs = ([*op.operands, *(each.root for each in op.called)] for op in pair)
        return zip(ours, theirs, strict=True)

    return list(reachable([(one.entry.root, other.entry.root)], inputs))
