"""The one interface to whatever makes a trace."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from hloopt.driver.settings import TRANSFORMS, Settings
from hloopt.driver.source import Source
from hloopt.ir import HloError, HloWarning, Module
from hloopt.trace import Stage, Trace

if TYPE_CHECKING:
    from hloopt.backends import Backend
    from hloopt.backends.backend import Runner
    from hloopt.dumping.profiles.measurement import Measurement
    from hloopt.machine import Machine

OnStage = Callable[[Stage], None]
Prepare = Callable[[Module], Module]


@dataclass(frozen=True)
class Producer(ABC):
    """The maker of a source's trace: hloopt's passes, real XLA, or a reader of what is stored."""

    source: Source
    settings: Settings
    estimated_gpu: str | None = None
    """The GPU to estimate for, where that is not the one that is compiled for."""

    compiles: ClassVar[bool] = False
    """Whether the trace is made now, rather than read from where it is stored."""

    @property
    @abstractmethod
    def title(self) -> str:
        """Whose trace it is, in a word or two."""

    @abstractmethod
    def traces(
        self, prepare: Prepare | None = None, on_stage: OnStage | None = None, split: bool = False
    ) -> Iterator[Trace]:
        """One for each of the source's modules. `prepare` may replace one before it is compiled."""

    def trace(self, prepare: Prepare | None = None, on_stage: OnStage | None = None) -> Trace:
        return next(self.traces(prepare, on_stage))

    def results(self, split: bool = False) -> Iterator[Trace]:
        """Like `traces`, but perhaps without any module other than the one that is asked for."""
        return self.traces(split=split)

    def again(self, trace: Trace, on_stage: OnStage | None = None) -> Trace:
        """What these settings make of the input of `trace`."""
        return trace

    @property
    @abstractmethod
    def engine(self) -> Engine:
        """The producer that compiles this source afresh."""

    @property
    def backend(self) -> Backend | None:
        """hloopt's back end, if that is what makes the trace's code."""
        return None

    @property
    def selector(self) -> str | None:
        """The stage of the trace that the user asked for."""
        return self.source.stage

    def position_in(self, trace: Trace) -> int:
        return trace.position(self.selector or "last")

    def machine_for(self, trace: Trace) -> Machine:
        """The machine to estimate for: the one that the user named, or else the trace's own."""
        from hloopt.machine import DEFAULT_GPU, find_gpu

        if self.estimated_gpu:
            return find_gpu(self.estimated_gpu)
        if own := self._own_machine(trace):
            return own
        profile = self.source.read_profile() if self.source.profile else None
        return profile.machine if profile and profile.machine else find_gpu(DEFAULT_GPU)

    def _own_machine(self, trace: Trace) -> Machine | None:
        return self.settings.machine

    def measurement(self, module: Module) -> Measurement | None:
        """The times that the source's profile gives `module`; None if it has no profile.

        One that only lies in a dump's folder may be of something else, which is no error.
        """
        source = self.source
        if source.profile_location is None:
            return None
        from hloopt.dumping.profiles.measurement import measure

        try:
            profile = source.read_profile()
            return measure(profile, module, source.module) if profile else None
        except HloError as error:
            if source.profile or not (source.is_folder or self.compiles):
                raise
            warnings.warn(f"no times are measured: {error}", HloWarning, stacklevel=1)
            return None

    def with_outputs(self, trace: Trace, eagerly: bool = False) -> Trace:
        """`trace`, ended by the back end's outputs. If `eagerly`, each text is made now, so that
        one that fails ends the trace."""
        return trace

    def emit(self, trace: Trace, stage: str) -> str:
        """The text of one of the back end's stages."""
        wanted = stage.removesuffix("-after-optimizations")
        if texts := [output.text for output in trace.outputs if output.stage == wanted]:
            return "\n".join(texts)
        held = dict.fromkeys(("hlo", "html", *(output.stage for output in trace.outputs)))
        raise HloError(f"the dump has no stage '{stage}'; it has {', '.join(held)}")

    @abstractmethod
    def load(self, trace: Trace, seed: int = 0) -> Runner | None:
        """A function that runs the trace's generated code; None if there is none."""

    def with_source(self, source: Source) -> Self:
        return replace(self, source=source)

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))

    def on_cpu_by_default(self) -> Self:
        """For commands that need stages to look at: the CPU pipeline, if nothing else is asked."""
        is_idle = self.settings.platform == TRANSFORMS and self.settings.passes is None
        return self.with_settings(platform="cpu") if is_idle else self

    def arguments(self) -> list[str]:
        """The command-line words that ask for this trace."""
        return [*self.source.arguments(), *self.settings.arguments()]


class Engine(Producer):
    """A producer that compiles, and so can be given other modules than its source's."""

    compiles = True

    @abstractmethod
    def run(self, module: Module, on_stage: OnStage | None = None) -> Trace: ...

    def traces(
        self, prepare: Prepare | None = None, on_stage: OnStage | None = None, split: bool = False
    ) -> Iterator[Trace]:
        for module in self.source.modules(split):
            yield self.run(prepare(module) if prepare else module, on_stage)

    def again(self, trace: Trace, on_stage: OnStage | None = None) -> Trace:
        return self.run(trace.original or trace[0].contents.module, on_stage)

    @property
    def engine(self) -> Engine:
        return self

    @property
    def selector(self) -> str | None:
        """After a folder, `@STAGE` has chosen the input."""
        return None if self.source.is_folder else self.source.stage

    def arguments(self) -> list[str]:
        return [*super().arguments(), f"--platform={self.settings.platform}"]
