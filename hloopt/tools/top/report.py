"""Costs added up by a key."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from hloopt.ir import Frame, Instruction, Phase
from hloopt.ir.garbage import collection_paused
from hloopt.ir.user_code import USER_CODE_VARIABLE, is_library
from hloopt.ops import CustomCall
from hloopt.tools.tables import NO_LINES, percent
from hloopt.tools.top.costs import Costs, Part

GROUPINGS = "line", "scope", "phase", "opcode", "kernel"

_LISTED_INSTRUCTIONS = 20
_NOTICEABLE = 0.005
_NUMBER = re.compile(r"\d+")
_OF_PROFILE = "steps", "devices", "unmatched_seconds"

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class TopRow:
    """The parts that have one key, which is None for those that have none."""

    key: str | None
    parts: Sequence[Part]
    costs: Costs

    @property
    def flops(self) -> int:
        return round(sum(part.flops for part in self.parts))

    @property
    def dot_flops(self) -> int:
        return round(sum(part.dot_flops for part in self.parts))

    @property
    def bytes(self) -> int:
        return round(sum(part.bytes for part in self.parts))

    @cached_property
    def estimated_seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    @cached_property
    def measured_seconds(self) -> float | None:
        is_measured = self.costs.measured is not None
        return sum(part.measured_seconds for part in self.parts) if is_measured else None

    @property
    def seconds(self) -> float:
        """Measured, if there is a profile."""
        return self.estimated_seconds if self.measured_seconds is None else self.measured_seconds

    @property
    def critical_seconds(self) -> float:
        return sum(part.critical_seconds for part in self.parts)

    @property
    def bound(self) -> str | None:
        """What limits the kernels in which most of its time is spent."""
        rows = self.costs.estimate.ops
        return self.mostly(lambda part: rows[part.op].bound if part.op in rows else None)

    @property
    def frame(self) -> Frame | None:
        return self.mostly(lambda part: part.source.frame)

    @property
    def scope(self) -> str | None:
        """The costliest, with * for the numbers of layers that are alike."""
        alike: dict[str, dict[str, float]] = defaultdict(dict)
        for scope, seconds in self.seconds_by(lambda part: part.source.scope).items():
            alike[_NUMBER.sub("*", scope)][scope] = seconds
        scopes = max(alike.values(), key=lambda each: sum(each.values()), default={"": 0})
        levels = zip(*(scope.split("/") for scope in scopes), strict=True)
        names = (_NUMBER.sub("*", each[0]) if len({*each}) > 1 else each[0] for each in levels)
        return "/".join(names) or None

    @property
    def phases(self) -> dict[Phase, float]:
        found = self.seconds_by(lambda part: part.source.phase)
        return {phase: found[phase] for phase in Phase if phase in found}

    @property
    def instructions(self) -> dict[Instruction, float]:
        """The ops in which it spends its seconds, the costliest first."""
        found = self.seconds_by(lambda part: part.op)
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))

    def seconds_by(self, key: Callable[[Part], Key]) -> dict[Key, float]:
        found: dict[Key, float] = defaultdict(float)
        is_measured = self.costs.measured is not None
        for part in self.parts:
            found[key(part)] += part.measured_seconds if is_measured else part.seconds
        return found

    def mostly(self, key: Callable[[Part], Key]) -> Key | None:
        if len(self.parts) == 1:
            return key(self.parts[0])
        found = self.seconds_by(key)
        return max(found, key=found.__getitem__, default=None)

    def totals(self) -> dict[str, Any]:
        names = "flops", "dot_flops", "bytes", "estimated_seconds", "measured_seconds"
        return {name: getattr(self, name) for name in (*names, "critical_seconds", "phases")}

    def as_json(self) -> dict[str, Any]:
        frame = self.frame
        return {
            "key": self.key,
            **self.totals(),
            "bound": self.bound,
            "source": frame and str(frame),
            "scope": self.scope,
            "instructions": [op.name for op in [*self.instructions][:_LISTED_INSTRUCTIONS]],
        }


@dataclass(frozen=True)
class TopReport:
    """The rows for one of the `GROUPINGS`, the costliest first."""

    by: str
    total: TopRow
    rows: Sequence[TopRow]

    @property
    def costs(self) -> Costs:
        return self.total.costs

    @property
    def notes(self) -> list[str]:
        estimate, measurement = self.costs.estimate, self.costs.measurement
        on_profile = measurement.notes if measurement else ()
        return [*on_profile, *estimate.uncounted, *estimate.assumptions, *self._notes_on_sources()]

    def _notes_on_sources(self) -> Iterator[str]:
        total = self.total
        frames = {part.source.frame for part in total.parts}
        if frames == {None}:
            yield NO_LINES
        if self.by in ("scope", "phase") and [row.key for row in self.rows] == [None]:
            maker = "Flax modules and jax.named_scope make" if self.by == "scope" else "grad makes"
            yield f"the module has no {self.by}s, which {maker}"
        if self.by != "line" or not any(frames):
            return
        libraries = {frame for frame in frames if frame and is_library(frame)}
        theirs = total.seconds_by(lambda part: part.source.frame in libraries).get(True, 0)
        if theirs > _NOTICEABLE * total.seconds:
            yield (
                f"{percent(theirs, total.seconds)} of the time has no frame outside libraries: try "
                f"--by scope, or name a package as yours in {USER_CODE_VARIABLE}"
            )
        inferred = total.seconds_by(lambda part: part.source.is_inferred).get(True, 0)
        if inferred > _NOTICEABLE * total.seconds:
            yield (
                f"{percent(inferred, total.seconds)} of the time is in instructions that have no "
                "source line, such as copies; each counts for the line of a neighbour"
            )

    def as_json(self) -> dict[str, Any]:
        estimate, path = self.costs.estimate, self.costs.critical_path
        measurement = self.costs.measurement
        exact = {name: getattr(estimate, name) for name in ("flops", "dot_flops", "bytes")}
        return {
            "module": self.costs.module.name,
            "machine": estimate.machine.name,
            "by": self.by,
            "total": self.total.totals() | exact,
            "rows": [row.as_json() for row in self.rows],
            "critical_path": [
                {"instruction": op.name, "estimated_seconds": seconds}
                for op, seconds in path.items()
            ],
            "profile": measurement and {name: getattr(measurement, name) for name in _OF_PROFILE},
            "uncounted": estimate.uncounted,
            "notes": self.notes,
        }


def top_report(costs: Costs, by: str | None = None, depth: int | None = None) -> TopReport:
    """By default by line, or by what the module has instead. `depth` cuts scopes short."""
    by = by or _finest_grouping(costs)
    key = _key_function(costs, by, depth)
    groups: dict[Hashable, list[Part]] = defaultdict(list)
    with collection_paused():
        for part in costs.parts:
            groups[key(part)].append(part)
        rows = [TopRow(_key_text(each), parts, costs) for each, parts in groups.items()]
        rows.sort(key=lambda row: (-row.seconds, -row.estimated_seconds))
    return TopReport(by, TopRow(None, costs.parts, costs), rows)


def _finest_grouping(costs: Costs) -> str:
    if any(part.source.frame for part in costs.parts):
        return "line"
    return "scope" if any(part.source.scope for part in costs.parts) else "opcode"


def _key_function(costs: Costs, by: str, depth: int | None) -> Callable[[Part], Hashable]:
    rows = costs.estimate.ops
    keys: dict[str, Callable[[Part], Hashable]] = {
        "line": lambda part: part.source.line,
        "scope": lambda part: "/".join(part.source.scope.split("/")[:depth]) or None,
        "phase": lambda part: part.source.phase,
        "opcode": lambda part: opcode_of(part.member),
        "kernel": lambda part: rows[part.op].kernel if part.op in rows else part.op,
    }
    return keys[by]


def _key_text(key: Hashable) -> str | None:
    return key.name if isinstance(key, Instruction) else None if key is None else str(key)


def opcode_of(op: Instruction) -> str:
    """A custom call is known by its target, and a transfer is one whether it waits or not."""
    if isinstance(op, CustomCall):
        return f"custom-call {op.target}"
    return op.opcode.removesuffix("-start")
