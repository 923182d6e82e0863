"""Why passes treated an instruction as they did: from their own notes, a replay, or XLA's log."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from hloopt.ir import Instruction
from hloopt.ops import Bitcast, Fusion, GetTupleElement
from hloopt.trace import Note
from hloopt.trace.lineage import Lineage, Step

Evidence = Literal["pass", "replay", "log"]

_LABELS = {"pass": "", "replay": " (replayed)", "log": " (XLA's log)"}
_FUSING = "fusion", "priority-fusion", "multi_output_fusion", "kernel-fusion", "gpu-kernel-fusion"
_DECIDING = *_FUSING, "layout-assignment", "copy-insertion"
"""The passes that are replayed even for an instruction that they did not touch."""


class Reason(NamedTuple):
    """A pass's note on an instruction. `is_cause` says that it tells why the instruction exists."""

    position: int
    pass_name: str
    text: str
    evidence: Evidence
    is_cause: bool

    @property
    def author(self) -> str:
        return self.pass_name + _LABELS[self.evidence]

    @property
    def is_about_fusion(self) -> bool:
        return self.pass_name in _FUSING


def explained(lineage: Lineage, step: Step) -> Step:
    """A step of XLA's, with the rule that a replay of its stage fired there."""
    replay = lineage.trace[step.position].replay
    if not (replay and replay.events):
        return step
    trace, instruction, at = lineage.trace, step.instruction, step.position
    while trace[at].part and at + 1 < len(trace) and step.event.kind != "removed":
        at += 1  # the replay knows the instruction as the last part of the pass left it
        instruction = lineage.link(at).heir(instruction) or 0
    if own := replay.events.get(instruction):
        return step._replace(event=step.event._replace(rule=own.rule, caveat=own.caveat))
    return step


def replayed_positions(lineage: Lineage, lifetime: range, steps: Iterable[Step]) -> list[int]:
    """The stages of XLA's that bear on an instruction."""
    trace, touching = lineage.trace, {step.position for step in steps}
    wanted = touching | {at for at in lifetime if trace[at].name in _DECIDING}
    return [at for at in sorted(wanted) if trace[at].replayer]


def identities(lineage: Lineage, position: int, op: Instruction) -> dict[int, set[int]]:
    """Its ids at each stage since it was made. A fusion stands for its root too."""
    found: dict[int, set[int]] = {}
    for each in (op, op.body.root) if isinstance(op, Fusion) else (op,):
        for at, number in lineage.identities(each.id, position):
            found.setdefault(at, set()).add(number)
    return found


def reasons_for(
    lineage: Lineage, ids: set[int], replayed: Iterable[int], creator: int | None
) -> list[Reason]:
    """On the instructions of these ids. `creator` is the stage that made them, if one did."""
    trace = lineage.trace
    found: dict[tuple[str, str, Evidence], Reason] = {}
    for position, evidence, notes in _notes(lineage, replayed):
        stage = trace[position]
        made_it = creator is not None and (
            position == creator or (stage.replayer and stage.replayer is trace[creator].replayer)
        )
        for note in notes:
            if note.instruction in ids:
                text = note.reason.removeprefix("needed because ")
                is_cause = text != note.reason or (bool(made_it) and stage.name not in _FUSING)
                reason = Reason(position, stage.name, text, evidence, is_cause)
                found.setdefault(reason[1:4], reason)
    return list(found.values())


def _notes(
    lineage: Lineage, replayed: Iterable[int]
) -> Iterator[tuple[int, Evidence, Iterable[Note]]]:
    for position, stage in enumerate(lineage.trace):
        yield position, "pass", stage.notes
    for position in replayed:
        if replay := lineage.trace[position].replay:
            yield position, "log", replay.logged
            yield position, "replay", replay.notes


def feeds(producer: Instruction, consumer: Instruction) -> bool:
    """Whether `consumer` reads the result of `producer`, as it is or seen another way."""
    for operand in consumer.operands:
        while isinstance(operand, Bitcast | GetTupleElement) and operand is not producer:
            operand = operand.operands[0]
        if operand is producer:
            return True
    return False
