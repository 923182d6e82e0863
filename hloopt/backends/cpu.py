"""The back end cpu."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hloopt.backends.compiler import Compiler
from hloopt.ir import Module, UnsupportedError
from hloopt.machine import Cpu, host_cpu
from hloopt.trace import Output

if TYPE_CHECKING:
    from hloopt.backends.compilation import Compilation
    from hloopt.codegen.targets import Target
    from hloopt.runtime import LoadedModule


class CpuCompiler(Compiler):
    """Native code for this processor, or for `target`: `TRIPLE[:CPU]`, which cannot be run."""

    name = "cpu"
    kind = "cpu"

    def __init__(self, target: str | None) -> None:
        self._target = target

    @property
    def machine(self) -> Cpu:
        return host_cpu()

    def make_target(self) -> Target:
        from hloopt.codegen.targets.cpu import CpuTarget

        return CpuTarget.named(self._target) if self._target else CpuTarget.host()

    def _compile(self, lowered: Module) -> Compilation:
        from hloopt.backends.compilation import Compilation
        from hloopt.backends.planning import Planner
        from hloopt.codegen.kernels import Kernels

        return Compilation(Planner(lowered, Kernels(self.make_target())))

    def _outputs(self, compilation: Compilation) -> Iterator[Output]:
        return compilation.outputs("cpu")

    def _load(self, lowered: Module, seed: int) -> LoadedModule:
        from hloopt.backends.cpu_loading import load

        if self._target:
            raise UnsupportedError(f"cannot run code for the target {self._target}")
        return load(lowered, seed)
