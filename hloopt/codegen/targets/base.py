"""The hooks that a target gives the emitter."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hloopt.codegen.element import Element
from hloopt.codegen.loops import Nest
from hloopt.codegen.value import Value
from hloopt.codegen.writer import Function, Unit

Combine = Callable[[Element, Element], Element]


@dataclass
class Grid:
    """How many copies of a kernel run side by side: a CPU's tasks, or a GPU's threads.

    `allowed` is the most tasks worth starting on a CPU; `size` grows to what the kernel uses.
    A kernel that `rarely_runs` should be short rather than fast.
    """

    allowed: int = 1
    size: int = 1
    rarely_runs: bool = False


class Target(ABC):
    """A kind of processor that kernels are written for. A kernel spreads its outer loops over a
    grid. Each member of that may be a team, which sweeps inner loops together: the lanes of a
    vector, or the threads of a warp.

    `spread` and `sweep` yield once for each copy of the loops' body that is to be written.
    """

    triple: str
    cpu: str
    features: str = ""
    code_level = 2
    """LLVM's level of optimisation for machine code."""
    assembly_stage: str
    buffer_alignment: int
    stack_bytes: int
    """How much a kernel may keep on its stack for one row or tile."""
    slow_float_extremes = False
    """Whether a float's maximum, with its NaNs and signed zeros, takes several instructions."""

    @abstractmethod
    def index_type(self, largest: int) -> str:
        """The type of indices in a kernel whose arrays have at most so many elements."""

    def new_function(self, unit: Unit, largest: int) -> Function:
        return Function(unit, self.index_type(largest))

    @abstractmethod
    def open_kernel(
        self, function: Function, symbol: str, buffer_count: int
    ) -> tuple[str, list[Value]]:
        """The kernel's `define` line, and the addresses of its buffers."""

    @abstractmethod
    def math(self, name: str, *arguments: Value) -> Value:
        """A function of the C library, such as `exp`, on f32 or f64."""

    @abstractmethod
    def spread(self, function: Function, grid: Grid, nest: Nest, width: int) -> Iterator[None]:
        """Run independent iterations. `width` is the bytes of the widest element, or 0 to keep
        the body scalar."""

    @abstractmethod
    def alone(self, function: Function) -> Iterator[None]:
        """Run a body once in the whole grid."""

    @abstractmethod
    def sweep(self, function: Function, nest: Nest, lanes: int) -> Iterator[Value | None]:
        """Share out the iterations among the team. Where it yields a condition, a member for
        which that fails only repeats another's iteration, and must drop its result."""

    @abstractmethod
    def team_lanes(self, nest: Nest, width: int) -> int:
        """The lanes for `sweep`."""

    @abstractmethod
    def merge(self, partials: Sequence[Element], combine: Combine) -> Element:
        """Combine all that the members of the team hold. Each gets the result."""

    def check(self, unit: Unit) -> None:  # noqa: B027
        """Raise `UnsupportedError` if something that `unit` needs is missing."""

    @abstractmethod
    def optimize(self, module: Any, machine: Any) -> None:
        """Turn a parsed llvmlite module into what the code generator gets."""
