"""The time that XLA:GPU expects of an instruction alone, and fused with one of its operands."""

import math
from collections import defaultdict
from collections.abc import Hashable

from hloopt import ops
from hloopt.ir import Instruction
from hloopt.machine import Gpu
from hloopt_passes._common.arrays import is_pointwise
from hloopt_passes._common.gpu_config import TRITON, custom_kind, gpu_config
from hloopt_passes._common.xla_traits import is_elementwise
from hloopt_passes.fusion._merging import members_of
from hloopt_passes.gpu_fusion._heroes import WARP, source_order
from hloopt_passes.gpu_fusion._kernel import Kernel
from hloopt_passes.gpu_fusion._launches import Launch, launch_of
from hloopt_passes.gpu_fusion._times import CACHE_LINE, kernel_ticks, read_ticks, transfer_ticks
from hloopt_passes.gpu_fusion._work import Work, bytes_read, work_of
from hloopt_passes.triton._tiling import Tiling, best_tiling, given_tiling


def is_triton(op: Instruction) -> bool:
    """Whether it is a Triton fusion without a dot, which other ops can join."""
    return custom_kind(op) == TRITON


class Estimates:
    """Estimates in ticks, without launches. They are kept until `forget` is told of a change."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._works: dict[Instruction, Work] = {}
        self._kernels: dict[Instruction, dict[Instruction, Kernel]] = defaultdict(dict)
        self._alone: dict[Instruction, float] = {}
        self._strides: dict[Instruction, bool] = {}
        self._tilings: dict[Hashable, Tiling] = {}

    def forget(self, op: Instruction) -> None:
        for known in (self._works, self._kernels, self._alone, self._strides):
            known.pop(op, None)
        for user in op.users:
            self._kernels[user].pop(op, None)
            self._kernels[user].pop(user, None)
            if user in self._works and len(self._works[user].reads) != len(user.operands):
                self.forget(user)  # a fusion beside a new one loses its repeated operands

    def work(self, op: Instruction) -> Work:
        if op not in self._works:
            work, tiled = work_of(op), self._tiled(op)
            self._works[op] = work._replace(flops=tiled.flops) if tiled else work
        return self._works[op]

    def kernel(self, *parts: Instruction) -> Kernel:
        known = self._kernels[parts[-1]]
        if parts[0] not in known:
            known[parts[0]] = Kernel(*parts)
        return known[parts[0]]

    def alone(self, op: Instruction) -> float:
        if op not in self._alone:
            kernel, work = self.kernel(op), self.work(op)
            loads = [(x, bytes_read(op, work, x)) for x in op.operands]
            tiled = self._tiled(op)
            ticks = tiled.ticks if tiled else self._ticks(kernel, work.flops, loads, work.written)
            self._alone[op] = ticks
        return self._alone[op]

    def best_tiling(self, producer: Instruction, consumer: Instruction) -> Tiling | str:
        """The search is dear, and the layers of a model ask the same again."""
        kernel = self.kernel(producer, consumer)
        found = self._tilings.get(form := kernel.form()) or best_tiling(self.gpu, kernel)
        if isinstance(found, Tiling):
            self._tilings[form] = found
        return found

    def _tiled(self, op: Instruction) -> Tiling | None:
        tiling = _tiling(op)
        return tiling and given_tiling(self.gpu, self.kernel(op), *tiling)

    def fused(self, producer: Instruction, consumer: Instruction, *, keeps: bool = False) -> float:
        """`keeps` has it write the producer's result too."""
        first, second, kernel = (
            self.work(producer),
            self.work(consumer),
            self.kernel(producer, consumer),
        )
        uses = self.uses(producer, consumer)
        loads = []
        for x in kernel.inputs:
            both = round(bytes_read(producer, first, x) * uses[0]) + bytes_read(consumer, second, x)
            loads.append((x, both - round(x.shape.byte_size * self._shared(producer, consumer, x))))
        flops = first.flops * sum(uses) + second.flops
        return self._ticks(kernel, flops, loads, second.written + keeps * first.written)

    def uses(self, producer: Instruction, consumer: Instruction) -> list[float]:
        """How often the consumer needs each element, at each place where it reads the producer."""
        pairs = zip(consumer.operands, self.work(consumer).reads, strict=True)
        return [share for x, share in pairs if x is producer]

    def _shared(self, producer: Instruction, consumer: Instruction, x: Instruction) -> float:
        """How often the two would read the same element of `x` at once."""
        if x not in producer.operands or x not in consumer.operands:
            return 0
        if not is_elementwise(producer):
            walks = self.work(producer).walks
            if not (walks and walks[producer.operands.index(x)].keys() & walks[-1].keys()):
                return 0
        if not (walks := self.work(consumer).walks):
            return is_elementwise(consumer)
        one, other = (walks[consumer.operands.index(each)] for each in (x, producer))
        return sum(share for op, share in one.items() if op in other)

    def is_strided(self, kernel: Kernel) -> bool:
        """Whether neighbouring threads read far apart, and so waste most of each cache line."""
        for part in kernel.parts:
            if part not in self._strides:
                self._strides[part] = any(map(_moves_minor_dimension, members_of(part)))
        if any(self._strides[part] for part in kernel.parts) and not self._is_tiled(kernel):
            return True
        is_pair = len(kernel.parts) == 2 and kernel.emitter == "reduction"
        return is_pair and all(self.kernel(part).reductions for part in kernel.parts)

    def _is_tiled(self, kernel: Kernel) -> bool:
        return kernel.emitter == "transpose" and not any(map(is_triton, kernel.parts))

    def _ticks(
        self, kernel: Kernel, flops: float, loads: list[tuple[Instruction, int]], written: int
    ) -> int:
        gpu, launch, is_strided = self.gpu, self._launch(kernel), self.is_strided(kernel)
        transfers = [transfer_ticks(written, gpu.bandwidth)]
        for x, total in loads:
            width = x.shape.element_type.byte_size if x.shape.is_array else 4
            efficiency = width / CACHE_LINE if is_strided else 1
            transfers.append(read_ticks(gpu, launch.blocks, x.shape.byte_size, total, efficiency))
        return kernel_ticks(gpu, launch, flops, transfers)

    def _launch(self, kernel: Kernel) -> Launch:
        for tile, warps in filter(None, map(_tiling, kernel.parts)):
            counts = (
                -(-size // step)
                for size, step in zip(kernel.roots[0].shape.dims, tile, strict=False)
            )
            return Launch(max(math.prod(counts), 1), warps * WARP)
        return launch_of(self.gpu, kernel)


def _tiling(op: Instruction) -> tuple[list[int], int] | None:
    """The output tile and the warps of a Triton fusion."""
    if is_triton(op):
        match gpu_config(op, "fusion_backend_config").get("block_level_fusion_config"):
            case {"output_tiles": [{"sizes": list(sizes)}, *_], "num_warps": warps}:
                return [max(int(size), 1) for size in sizes], int(warps)
    return None


def _moves_minor_dimension(op: Instruction) -> bool:
    """Of real data: what a broadcast or iota gives is not read from memory."""
    if not (isinstance(op, ops.Copy | ops.Transpose) and op.shape.is_array):
        return False
    source = op.operand
    while len(source.operands) == 1 and (is_pointwise(source) or isinstance(source, ops.Bitcast)):
        source = source.operands[0]
    is_moved = source_order(op)[:1] != op.operand.shape.memory_order[:1]
    return is_moved and not isinstance(source, ops.Broadcast | ops.Iota)
