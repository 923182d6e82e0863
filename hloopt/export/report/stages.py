"""The text of every stage that changed the module, and each instruction's way through them."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hloopt.export.pages import WITHOUT_METADATA, Json, event_text
from hloopt.ir import Computation, HloError, HloWarning, Module, SourceMap
from hloopt.ir.garbage import collection_paused
from hloopt.ops import AsyncStart
from hloopt.text import computation_lines, header_lines, printed_computations
from hloopt.trace import Stage, Trace
from hloopt.trace.lineage import Lineage
from hloopt.trace.link import Link
from hloopt.trace.summary import CAVEAT, GAP


class Milestone(NamedTuple):
    """What the stage at `position` did to an instruction, which has that `line` there."""

    position: int
    line: int
    kind: str
    name: str
    note: str


class History(NamedTuple):
    """An instruction's milestones, the first being its creation or its place in the input.

    For a collective that took the place of others, `began` has the creations that it goes back to.
    """

    milestones: tuple[Milestone, ...]
    began: tuple[Milestone, ...] = ()


def beginnings(collectives: Iterable[History]) -> tuple[Milestone, ...]:
    """The creations that these go back to, each once."""
    firsts = (first for each in collectives for first in each.began or each.milestones[:1])
    return tuple(dict.fromkeys(firsts))


class Placement(NamedTuple):
    """A module's stage, and the line and history of each of its instructions, by id."""

    position: int
    lines: Mapping[int, int]
    histories: Mapping[int, History]


class StageIndex:
    """All stages, with each distinct line, source and computation stored once.

    `placements` has the `last` module that can be read, and those of the `wanted` that are stages.
    With `replays`, each stage is replayed while its module and the one before are loaded.
    """

    def __init__(self, trace: Trace, wanted: Collection[Module], replays: bool) -> None:
        self._trace = trace
        self.placements: dict[Module, Placement] = {}
        self.last: Module | None = None
        self._lineage = Lineage(trace)
        self._contents: dict[int, Json] = {}
        self._sources: dict[tuple[str | None, str], int] = {(None, ""): 0}
        self._lines: dict[tuple[str, int, str], int] = {}
        self._blocks: dict[tuple[int, ...], int] = {}
        self._printed: dict[int, int] = {}
        placement = Placement(0, {}, {})
        for position, module in _modules(trace):
            with collection_paused():
                placement = self._add(position, module, placement)
            if replays and (replay := trace[position].replayer):
                replay()
            self.last = module
            if module in wanted:
                self.placements[module] = placement
        if self.last:
            self.placements[self.last] = placement

    def summaries(self, passes: Iterable[Mapping[str, Any]]) -> list[Json]:
        """`passes` are the trace's `changing_passes`."""
        accounts = {each["stage"]: each for each in passes}
        return [_summary(at, self._trace[at], accounts.get(at, {})) for at in self._contents]

    def as_json(self) -> Json:
        return {
            "sources": list(self._sources),
            "lines": [line[:2] for line in self._lines],
            "blocks": list(self._blocks),
            "contents": self._contents,
        }

    def _add(self, position: int, module: Module, previous: Placement) -> Placement:
        sources = SourceMap(module, infer=False)
        blocks = [self._block([self._line(header_lines(module)[0])])]
        lines: dict[int, int] = {}
        for computation in printed_computations(module):
            numbers = self._lines_of(computation, sources)
            blocks.append(self._block(numbers))
            lines.update(zip((op.id for op in computation.sequence()), numbers[1:], strict=False))
        wrapped = _wrapped_lines(module, lines)
        changes = _changes(self._lineage.link(position), self._printed, lines, wrapped)
        self._contents[position] = {"blocks": blocks} | changes
        self._printed, lines = lines, lines | wrapped
        return Placement(position, lines, self._histories(position, module, lines, previous))

    def _lines_of(self, computation: Computation, sources: SourceMap) -> list[int]:
        heading, *texts, end = computation_lines(computation, WITHOUT_METADATA)
        numbers = [self._line(heading)]
        for op, text in zip(computation.sequence(), texts, strict=True):
            info = sources.of(op)
            source = self._sources.setdefault((info.line, info.op_name), len(self._sources))
            numbers.append(self._line(text, source, computation.name))
        return [*numbers, self._line(end)]

    def _line(self, text: str, source: int = 0, owner: str = "") -> int:
        return self._lines.setdefault((text, source, owner), len(self._lines))

    def _block(self, lines: list[int]) -> int:
        return self._blocks.setdefault(tuple(lines), len(self._blocks))

    def _histories(
        self, position: int, module: Module, lines: Mapping[int, int], previous: Placement
    ) -> dict[int, History]:
        link, earlier = self._lineage.link(position), previous.histories
        histories = {}
        for op in module.instructions():
            history, event = earlier.get(link.origin(op.id) or 0), link.events.get(op.id)
            if event or not history:
                kind, note = (event.kind, event_text(event)) if event else ("present", "")
                milestone = Milestone(position, lines[op.id], kind, op.name, note)
                milestones, began = history or History(())
                history = History((*milestones, milestone), began)
            histories[op.id] = history
        for number, descent in self._lineage.descents(position).items() if link.events else ():
            own = histories[number]
            forerunners = [earlier[each] for each in descent.forerunners if each in earlier]
            if own.milestones[0].position < position:
                forerunners.insert(0, own)
            histories[number] = own._replace(began=beginnings(forerunners))
        return histories


def _modules(trace: Trace) -> Iterator[tuple[int, Module]]:
    """Of the stages worth showing, by position."""
    for position, stage in enumerate(trace):
        if position == 0 or stage.changed or stage.error:
            try:
                yield position, stage.contents.module
            except HloError as error:
                warnings.warn(f"leaving out stage {position}: {error}", HloWarning, stacklevel=1)


def _summary(position: int, stage: Stage, account: Mapping[str, Any]) -> Json:
    caveats = account.get("caveats", stage.caveats)
    return {
        "position": position,
        "name": stage.call or stage.name,
        "path": [each.name + f", round {each.round}" * bool(each.round) for each in stage.path],
        "count": stage.instruction_count,
        "seconds": stage.seconds,
        "error": stage.error and str(stage.error),
        "gap": GAP * stage.follows_gap,
        "caveats": [f"{rule} {CAVEAT}: {caveat}" for rule, caveat in caveats.items()],
        "rules": [f"{rule} x{count}" for rule, count in account.get("rules", {}).items()],
        "replay": account.get("replay"),
    }


def _wrapped_lines(module: Module, printed: Mapping[int, int]) -> dict[int, int]:
    """What an `async-start` wraps is printed as a part of it, and so has its line."""
    return {
        inner.id: printed[op.id]
        for op in module.instructions()
        if isinstance(op, AsyncStart) and op.id in printed
        for inner in op.body.instructions
        if inner.id not in printed
    }


def _changes(
    link: Link, previous: Mapping[int, int], current: Mapping[int, int], wrapped: Mapping[int, int]
) -> Json:
    """The mappings give the line of each instruction, by its id."""
    events = {
        wrapped[op]: [None, event.kind, event_text(event)]
        for op, event in link.events.items()
        if op in wrapped and event.kind == "changed"
    } | {
        current[op]: [previous.get(link.origin(op) or 0), event.kind, event_text(event)]
        for op, event in link.events.items()
        if op in current
    }
    removed = [
        [previous[op], event_text(event)] for op, event in link.removals.items() if op in previous
    ]
    return {"events": list(events.items()), "removed": removed}
