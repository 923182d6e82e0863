"""The shardings that the partitioner was given, in the words of a `PartitionSpec`."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from functools import cache, cached_property

from hloopt import ops
from hloopt.analysis import is_partitioned, label_of, partitioning_of
from hloopt.ir import HloError, Instruction, Mesh, Module, Shape, Sharding, SourceInfo, SourceMap
from hloopt.ir.op_names import primitive_of
from hloopt.tools.arguments import sharding_text
from hloopt.tools.collective_sources import REDUCERS
from hloopt.tools.collectives.axes import Span
from hloopt.trace import Stage, Trace

PROPAGATION_PASSES = "shardy-xla", "sharding-propagation"
_MOST_COUNTERPARTS = 64


def last_propagation(stages: Sequence[Stage]) -> Stage | None:
    return next((x for x in reversed(stages) if x.name in PROPAGATION_PASSES), None)


def unpartitioned_module(stage: Stage) -> Module | None:
    """None if it has been through a partitioner, or cannot be read."""
    with suppress(HloError):
        if not is_partitioned(module := stage.contents.module):
            return module
    return None


class GivenShardings:
    """The stage after propagation, whose instructions are found by their source.

    Each method gives nothing unless the instructions that fit all tell the same.
    """

    def __init__(self, trace: Trace, position: int, mesh: Mesh | None) -> None:
        self._stages, self._mesh = trace[: position + 1], mesh
        self._partitioning_of = cache(partitioning_of)  # it reads every parameter
        self.was_missed = False
        """Whether that stage was wanted, and a dump lacks it."""

    def of_argument(self, parameter: Instruction) -> str:
        sharding = self._sharding(parameter)
        return label_of(parameter) + (f" is {sharding_text(sharding)}" if sharding else "")

    def of_reduced(self, served: SourceInfo, span: Span, partial: Shape) -> str:
        """The operands of the op that leaves results of the shape `partial` along the span."""
        found = [op for op in self._counterparts(served) if self._reduces_along(op, span)]
        found = [op for op in found if self._has_shards_like(op, partial)] or found
        texts = {
            " and ".join(self._text(each) for each in op.operands if each.shape.rank)
            for op in found
        }
        return texts.pop() if len(texts) == 1 else ""

    def of_moved(self, served: SourceInfo, span: Span, shard: Shape) -> str:
        """The operand of which `shard` is a device's part, and the result that it is needed for."""
        pairs = {
            (self._text(operand), self._text(op) if self._sharding(op) else "")
            for op in self._counterparts(served)
            for operand in op.operands
            if self._is_split(operand, span) and self._has_shards_like(operand, shard)
        }
        if len({operand for operand, _ in pairs}) != 1:
            return ""
        operand, result = pairs.pop()
        return operand + (f", for a result {result}" if result and not pairs else "")

    def _reduces_along(self, op: Instruction, span: Span) -> bool:
        rule = ops.sharding_rule(op) if isinstance(op, REDUCERS) else None
        return rule is not None and any(
            self._is_split(operand, span, dim)
            for factor in rule.factors
            if isinstance(op, ops.Scatter) or all(place is None for place in factor.results)
            for operand, dim in zip(op.operands, factor.operands, strict=True)
            if dim is not None
        )

    def _is_split(self, op: Instruction, span: Span, dim: int | None = None) -> bool:
        """Along the span's axes, in that dimension or in any."""
        if not (sharding := self._sharding(op)):
            return False
        chosen = slice(None) if dim is None else slice(dim, dim + 1)
        if not (sharding.axes and span.axes):
            return math.prod(sharding.tiles[chosen]) > 1
        return any(x.name in span.axes for axes in sharding.axes.dims[chosen] for x in axes)

    def _text(self, op: Instruction) -> str:
        return f"{op.shape.text_without_layout} {sharding_text(self._sharding(op))}"

    def _sharding(self, op: Instruction) -> Sharding | None:
        sharding = None
        with suppress(HloError):
            sharding = self._stated_sharding(op) if op.shape.is_array else None
            if sharding and self._mesh:
                return sharding.on_mesh(self._mesh) or sharding
        return sharding

    def _counterparts(self, served: SourceInfo) -> Collection[Instruction]:
        if self._module is None:
            self.was_missed = len(self._stages) > 1
            return ()
        found = self._by_source[_identity(served)].values()
        return found if len(found) <= _MOST_COUNTERPARTS else ()

    @cached_property
    def _module(self) -> Module | None:
        stage = last_propagation(self._stages)
        return unpartitioned_module(stage) if stage else None

    @cached_property
    def _by_source(self) -> dict[Hashable, dict[Hashable, Instruction]]:
        """One of each form, since a line in an unrolled loop makes the same op many times."""
        assert self._module
        sources = SourceMap(self._module, infer=False)
        found: dict[Hashable, dict[Hashable, Instruction]] = defaultdict(dict)
        for op in self._module.instructions():
            if op.metadata and op.operands:
                with suppress(HloError):
                    arrays = [(x.shape, self._stated_sharding(x)) for x in (op, *op.operands)]
                    found[_identity(sources.of(op))].setdefault((type(op), *arrays), op)
        return found

    def _stated_sharding(self, op: Instruction) -> Sharding | None:
        """Newer XLA prints none on a tuple's element, nor on a partitioned module's parameter."""
        if op.annotations.sharding:
            return op.annotations.sharding
        if isinstance(op, ops.GetTupleElement) and (whole := self._stated_sharding(op.operand)):
            return whole.at(op.operand.shape, (op.index,))
        if isinstance(op, ops.Parameter) and op.parent.is_entry:
            stated = self._partitioning_of(op.parent.module)
            return stated.parameters[op.number].sharding if stated and stated.is_recorded else None
        return None

    def _has_shards_like(self, whole: Instruction, shard: Shape) -> bool:
        with suppress(HloError):
            if (
                (sharding := self._stated_sharding(whole))
                and whole.shape.is_array
                and shard.is_array
            ):
                return sharding.shard_shape(whole.shape).size == shard.size
        return False


def _identity(info: SourceInfo) -> Hashable:
    return info.frame, info.scope, info.phase, primitive_of(info.op_name)
