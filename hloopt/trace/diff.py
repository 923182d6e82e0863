"""How two modules differ, whatever their names, order and metadata."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hloopt.ir import Computation, Fingerprints, Instruction, Module
from hloopt.ir.garbage import collection_paused
from hloopt.ops import Fusion
from hloopt.trace.edits import edits, rewirings
from hloopt.trace.fingerprint import comparable_values, diff_fingerprints
from hloopt.trace.header_diff import header_differences
from hloopt.trace.link import Index, names_in
from hloopt.trace.matching import match_modules
from hloopt.trace.stage import Trace


class Changed(NamedTuple):
    before: Instruction
    after: Instruction
    details: tuple[str, ...]


@dataclass(frozen=True)
class Diff:
    """The differences between two modules. `other` holds the differences that are not one
    instruction's: the header, a root."""

    before: Module
    after: Module
    added: tuple[Instruction, ...] = ()
    removed: tuple[Instruction, ...] = ()
    changed: tuple[Changed, ...] = ()
    other: tuple[str, ...] = ()

    @property
    def is_same(self) -> bool:
        return not (self.added or self.removed or self.changed or self.other)

    @property
    def opcode_counts(self) -> dict[str, tuple[int, int]]:
        """(before, after) for each opcode whose count differs."""
        old, new = (
            Counter(op.opcode for op in module.instructions())
            for module in (self.before, self.after)
        )
        return {
            name: (old[name], new[name]) for name in sorted(old | new) if old[name] != new[name]
        }


@collection_paused()
def diff_modules(before: Module, after: Module) -> Diff:
    prints = diff_fingerprints()
    header = tuple(header_differences(before, after))
    if _are_alike(before, after, prints):
        return Diff(before, after, other=header)
    matches = match_modules(before, after, prints).origins
    kept = set(matches.values())
    added = tuple(op for op in _in_order(after) if op not in matches)
    removed = tuple(op for op in _in_order(before) if op not in kept)
    changed = tuple(_changes(before, after, matches, prints))
    unexplained = (
        () if added or removed or changed else ("the computations are arranged otherwise",)
    )
    return Diff(before, after, added, removed, changed, header + unexplained)


def _are_alike(first: Module, second: Module, prints: Fingerprints) -> bool:
    old, new = (
        (prints[module.entry], Counter(prints[each] for each in module.computations()))
        for module in (first, second)
    )
    return old == new


def parting(first: Trace, second: Trace) -> tuple[int, int] | None:
    """A position in each where two compilations first differ; (0, 0) if their inputs do."""

    @collection_paused()
    def differ(positions: tuple[int, int]) -> bool:
        modules = first[positions[0]].module, second[positions[1]].module
        return any(header_differences(*modules)) or not _are_alike(*modules, diff_fingerprints())

    if differ((0, 0)):
        return 0, 0
    changes = ([at for at, stage in enumerate(each) if stage.changed] for each in (first, second))
    pairs = list(zip(*changes, strict=False))
    return next(filter(differ, pairs), None)


def _in_order(module: Module) -> Iterator[Instruction]:
    return (op for computation in module.computations() for op in computation.sequence())


def _without_renaming(old: Instruction, new: Instruction) -> tuple[Hashable, ...]:
    """`old`'s attributes, spelt as `new`'s where they mean the same."""
    if new.is_parameter and new.parent.is_fused:
        return new.attribute_values  # the order of a fusion's operands is arbitrary
    columns = (old.attribute_values, new.attribute_values, *map(comparable_values, (old, new)))
    return tuple(now if a == b else was for was, now, a, b in zip(*columns, strict=True))


def _changes(
    before: Module, after: Module, matches: Mapping[Instruction, Instruction], prints: Fingerprints
) -> Iterator[Changed]:
    old_index, new_index = Index(before.snapshot()), Index(after.snapshot())
    origin = {new.id: old.id for new, old in matches.items()}.get
    names = names_in(old_index), names_in(new_index)
    for new in _in_order(after):
        if (old := matches.get(new)) is None:
            continue
        was, now = old_index[old.id].record, new_index[new.id].record
        details = list(edits(was._replace(values=_without_renaming(old, new)), now))
        if old.parent.is_fused != new.parent.is_fused:
            details.append("fused" if new.parent.is_fused else "no longer fused")
        elif prints[old] != prints[new] and not _is_only_reordered(old, new, matches):
            details += rewirings(was, now, origin, *names)
        if new.is_root and not old.is_root and not details:
            details.append("now the root")
        for theirs, ours in zip(old.called, new.called, strict=False):
            if prints[theirs] != prints[ours] and not _continues(theirs, ours, matches):
                details.append(f"calls %{theirs.name} -> %{ours.name}")
        if details:
            yield Changed(old, new, tuple(details))


def _continues(
    old: Computation, new: Computation, matches: Mapping[Instruction, Instruction]
) -> bool:
    return any(op in matches and matches[op].parent is old for op in new.instructions)


def _is_only_reordered(
    old: Instruction, new: Instruction, matches: Mapping[Instruction, Instruction]
) -> bool:
    """Whether a fusion hands each of its parameters the same value as before."""
    if not (isinstance(old, Fusion) and isinstance(new, Fusion)):
        return False
    was = set(zip(old.body.parameters, old.operands, strict=False))
    now = zip(map(matches.get, new.body.parameters), map(matches.get, new.operands), strict=False)
    waits_for = set(map(matches.get, new.control_predecessors))
    return was == set(now) and waits_for == set(old.control_predecessors)
