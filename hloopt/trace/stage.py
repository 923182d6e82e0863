"""A Trace: the stages of one compilation, whoever ran it."""

from __future__ import annotations

import re
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, overload

from hloopt.ir import HloError, Module, did_you_mean
from hloopt.ir.journal import Change, Firing
from hloopt.ir.snapshot import Snapshot
from hloopt.trace.outputs import Output
from hloopt.trace.summary import notebook_html

if TYPE_CHECKING:
    from hloopt.machine import Machine
    from hloopt.trace.replay import Replay

INPUT = "input"
"""The name of a trace's first stage."""
XLA_IMPORT = "import into XLA"
"""The name of the step from the module that real XLA is given to its own first stage."""


class Contents:
    """A frozen module, materialised on demand and kept for as long as somebody uses it."""

    def __init__(
        self,
        load: Callable[[], Module],
        count: Callable[[], int],
        snapshot: Snapshot | None = None,
    ) -> None:
        """`load` gives the same ids each time. `count` counts instructions without loading."""
        self._load = load
        self._count = count
        self._snapshot = snapshot
        self._loaded: Callable[[], Module | None] = lambda: None

    @staticmethod
    def of(module: Module) -> Contents:
        """`module` as it is now."""
        snapshot = module.snapshot()
        count = module.instruction_count
        return Contents(lambda: Module.restore(snapshot), lambda: count, snapshot)

    @staticmethod
    def not_kept(module: Module) -> Contents:
        """Only the size of `module`, unless `pin` follows."""

        def refuse() -> Module:
            raise HloError("passes that run in place keep only their last stage's module")

        count = module.instruction_count
        return Contents(refuse, lambda: count)

    def pin(self, module: Module) -> None:
        """Keep `module`, which must have these contents, instead of materialising another."""
        module.freeze()
        self._loaded = lambda: module

    @property
    def module(self) -> Module:
        if (module := self._loaded()) is None:
            module = self._load().freeze()
            self._loaded = weakref.ref(module)
        return module

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot or self.module.snapshot()

    @property
    def is_in_memory(self) -> bool:
        """Rather than in a file, which is parsed anew when its module has been let go."""
        return self._snapshot is not None

    @cached_property
    def instruction_count(self) -> int:
        return self._count()


class Scope(NamedTuple):
    """One run through a pipeline. `serial` tells runs apart; a fixed point's rounds start at 1."""

    name: str
    serial: int
    round: int = 0


class Note(NamedTuple):
    """Why a pass left something alone. `instruction` is 0 when it concerns the whole module."""

    reason: str
    instruction: int = 0
    instruction_name: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    """The module after one pass.

    `path` is the pipelines around the pass, outermost first, and `call` its name with its options.
    `changes` is the pass's journal; it is None, like `seconds`, where only its result is known.
    A stage that changed nothing shares the previous one's `contents`. `follows_gap` says that a
    dump lacks stages just before it, whose changes therefore count as this one's. `machine` is
    the one that the pass was given. Where there is no journal, `left_alone` may know without
    loading a module that the pass did not touch an instruction, and then gives its earlier id.
    """

    name: str
    contents: Contents
    path: tuple[Scope, ...] = ()
    changed: bool = False
    call: str = ""
    seconds: float | None = None
    changes: tuple[Change, ...] | None = None
    firings: tuple[Firing, ...] = ()
    notes: tuple[Note, ...] = ()
    error: HloError | None = None
    follows_gap: bool = False
    machine: Machine | None = None
    replayer: Callable[[], Replay] | None = None
    left_alone: Callable[[int], int | None] | None = None

    @property
    def replay(self) -> Replay | None:
        """For a stage that XLA changed, hloopt's pass run on the stage before, on first use."""
        return self.replayer() if self.replayer else None

    @property
    def explained(self) -> Stage:
        """The stage that has its firings: itself, or hloopt's if a replay gives the same graph."""
        return (self.replay and self.replay.own) or self

    @property
    def module(self) -> Module:
        """Read-only: `copy()` it to change it. A failed stage raises its error instead, and
        `contents.module` is then what the pass left behind."""
        if self.error:
            raise self.error
        return self.contents.module

    @property
    def instruction_count(self) -> int:
        return self.contents.instruction_count

    @property
    def part(self) -> str:
        """The step of its pass that it ends, where XLA dumps those, as it does copy-insertion's."""
        name, _, part = self.call.partition(": ")
        return part if name == self.name else ""

    @property
    def rule_counts(self) -> Counter[str]:
        return Counter(firing.rule for firing in self.firings)

    @property
    def caveats(self) -> dict[str, str]:
        """The rules that fired in a way that can change a value, each with how."""
        return {firing.rule: firing.caveat for firing in self.firings if firing.caveat}

    def __repr__(self) -> str:
        state = ", failed" if self.error else ", changed" if self.changed else ""
        return f"<stage {self.name}{state}>"


@dataclass(frozen=True, eq=False)
class Trace(Sequence[Stage]):
    """The input, then one stage for each pass that ran, then the back end's outputs.

    A pass that failed is the last stage. `output_error` is why the outputs end early. `folder`
    holds the files of a trace that real XLA has just made, and `original` is the module that it
    was given, which its first stage only resembles.
    """

    stages: tuple[Stage, ...]
    outputs: tuple[Output, ...] = ()
    output_error: HloError | None = field(default=None, repr=False)
    folder: Path | None = None
    original: Module | None = field(default=None, repr=False)

    @overload
    def __getitem__(self, index: int) -> Stage: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Stage]: ...
    def __getitem__(self, index: int | slice) -> Stage | Sequence[Stage]:
        return self.stages[index]

    def __len__(self) -> int:
        return len(self.stages)

    @property
    def error(self) -> HloError | None:
        return self.stages[-1].error or self.output_error

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def raise_error(self) -> None:
        if self.error:
            raise self.error

    def position(self, selector: str) -> int:
        """The stage with this number, or `input`, `last`, or a pass's last change to the module."""
        if selector == "last":
            return len(self) - 1
        if re.fullmatch(r"-?[0-9]+", selector):
            if not -len(self) <= int(selector) < len(self):
                raise HloError(f"there is no stage {selector}: they run from 0 to {len(self) - 1}")
            return int(selector) % len(self)
        found = [(stage.changed, at) for at, stage in enumerate(self) if stage.name == selector]
        if not found:
            hint = did_you_mean(selector, {stage.name for stage in self})
            raise HloError(f"no stage is named '{selector}'{hint}")
        return max(found)[1]

    def until(self, position: int) -> Trace:
        """The stages up to this one, without outputs unless it is the last."""
        if position == len(self) - 1:
            return self
        return Trace(self.stages[: position + 1], original=self.original)

    def with_outputs(self, outputs: Iterable[Output]) -> Trace:
        """This trace, ended by as many of `outputs` as come before an error."""
        done: list[Output] = []
        try:
            for output in outputs:
                done.append(output)
        except HloError as error:
            return Trace(self.stages, tuple(done), error)
        return Trace(self.stages, tuple(done))
