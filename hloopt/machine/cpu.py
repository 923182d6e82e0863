"""CPUs, and the one that this process runs on."""

import os
from dataclasses import dataclass
from functools import cache

from hloopt.ir import F32
from hloopt.machine.base import GIGA, KIB, Link, Machine, Route, Tuning

_TUNING = Tuning(
    launch_seconds=0,
    op_cycles=2,
    division_cycles=8,
    transcendental_cycles=32,
    cache_speedup=3,
    kernel_share=1,
)
_CORE_BANDWIDTH, _CORE_CACHE = 10 * GIGA, 512 * KIB


@dataclass(frozen=True)
class Cpu(Machine):
    """A CPU. `lanes` is the f32 elements of a vector, and `handover_seconds` the time to pass
    from one of its devices to another."""

    lanes: int = 8
    first_cache_bytes: int = 32 * KIB
    handover_seconds: float = 135e-6

    @property
    def cached_elements(self) -> int:
        """How many of f32 fit in the second-level cache of one core."""
        return self.cache_bytes // self.cores // F32.byte_size

    @property
    def tuning(self) -> Tuning:
        return _TUNING

    def link(self, devices: int, nodes: int = 1, route: Route = "ring") -> Link:
        """Its devices are threads, which copy through memory."""
        return Link(self.bandwidth / self.cores, self.handover_seconds)


def usable_cores() -> int:
    # A container or taskset may leave fewer than the machine has; only Linux can tell.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def physical_memory() -> int | None:
    if not hasattr(os, "sysconf"):
        return None
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@cache
def host_cpu() -> Cpu:
    """This machine's cores and memory, with the speeds and caches of a typical core."""
    cores = usable_cores()
    return Cpu(
        name="cpu",
        cores=cores,
        fpus_per_core=16,
        clock_ghz=2.0,
        bandwidth=cores * _CORE_BANDWIDTH,
        cache_bytes=cores * _CORE_CACHE,
        memory_bytes=physical_memory() or 2**63,
    )
