"""A back end: a pipeline, the stages that follow it, and a way to run the result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from hloopt.evaluate.constants import require_constants
from hloopt.evaluate.values import Value
from hloopt.ir import HloError, Module, UnsupportedError, did_you_mean
from hloopt.ir.garbage import collection_paused
from hloopt.machine import Machine
from hloopt.ops import verify
from hloopt.rewrite import Pipeline, parse_pipeline, run_passes
from hloopt.rewrite.blame import BUILT_IN, packages_with_passes
from hloopt.trace import Output

if TYPE_CHECKING:
    from hloopt.backends.llvm_steps import LlvmStep
    from hloopt.runtime import LoadedModule

Runner = Callable[..., Value]

_ALIASES = {"llvm-after-optimizations": "llvm", "hlo-backend": "hlo"}
_runnable: WeakSet[Module] = WeakSet()


def _require_runnable(module: Module) -> None:
    """Verify it strictly, unless it is read-only and has passed before."""
    if module not in _runnable:
        verify(module, strict=True)
        if module.is_frozen:
            _runnable.add(module)


class Backend(ABC):
    """The interpreter, or one of the compilers."""

    name: str

    @property
    @abstractmethod
    def machine(self) -> Machine:
        """What its passes tune for."""

    @abstractmethod
    def _load(self, lowered: Module, seed: int) -> LoadedModule: ...

    @property
    def dump_name(self) -> str:
        """What XLA puts before `_after_optimizations` in the names of its files."""
        return self.name

    @property
    def stages(self) -> tuple[str, ...]:
        return "hlo", "html"

    def pipeline(self, passes: str | Pipeline | None = None) -> Pipeline:
        """The whole pipeline; or `passes`, and then only the lowering that cannot be left out."""
        if isinstance(passes, Pipeline):
            return passes
        return parse_pipeline(passes or "", machine=self.machine)

    def lower(
        self, module: Module, passes: str | Pipeline | None = None, exact: bool = False
    ) -> Module:
        """`module` after `pipeline(passes)`."""
        verify(module, strict=True)
        if not (pipeline := self.pipeline(passes)).steps:
            return module
        run = partial(run_passes, passes=pipeline, machine=self.machine, exact=exact, in_place=True)
        if passes is None and packages_with_passes == {BUILT_IN}:
            # Checking after each of hloopt's own passes only tells which of them is at fault.
            with suppress(HloError):
                _require_runnable(lowered := run(module.copy(), verifies=False)[-1].module)
                return lowered
        return run(module.copy())[-1].module

    def outputs(self, lowered: Module) -> Iterator[Output]:
        """The stages that follow the last HLO. Each text is made when it is first read."""
        return iter(())

    def llvm_steps(self, lowered: Module, instruction: str) -> list[LlvmStep]:
        """The kernel of the instruction of that name, after each LLVM pass that changes it."""
        raise UnsupportedError(f"the platform {self.name} generates no code")

    def check_stage(self, stage: str) -> None:
        if stage not in self.stages:
            hint = did_you_mean(stage, self.stages) or f"; it has {', '.join(self.stages)}"
            raise HloError(f"the platform {self.name} has no stage '{stage}'{hint}")

    def emit(self, lowered: Module, stage: str) -> str:
        self.check_stage(stage)
        stage = _ALIASES.get(stage, stage)
        if stage == "hlo":
            return lowered.to_text()
        if stage == "html":
            from hloopt.export import draw

            return draw(lowered, "html").decode()
        return next(output.text for output in self.outputs(lowered) if output.stage == stage)

    def load(self, lowered: Module, seed: int = 0) -> LoadedModule:
        """A function from the module's arguments to its result. `seed` feeds `rng`."""
        _require_runnable(lowered)
        require_constants(lowered)
        with collection_paused():
            return self._load(lowered, seed)
