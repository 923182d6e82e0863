"""The devices that a collective joins, by the names of the mesh's axes."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from hloopt import ops
from hloopt.analysis import partitioning_of
from hloopt.ir import HloError, Instruction, Mesh, Module
from hloopt.ir.devices import Ints, runs_of
from hloopt.ops.collective import GroupMode
from hloopt.trace import Trace


class Span(NamedTuple):
    """The axes along which the devices of a group differ, and how many they are.

    `is_partial` says that a group has only some of the devices along those axes.
    """

    axes: tuple[str, ...]
    devices: int
    is_partial: bool = False

    def __str__(self) -> str:
        if not self.axes:
            return f"{self.devices} devices" if self.devices > 1 else "no mesh"
        return ",".join(self.axes) + f" (in groups of {self.devices})" * self.is_partial


def users_mesh(trace: Trace, module: Module) -> Mesh | None:
    """The mesh as the user named it. XLA's partitioner drops it, so the input is asked first."""
    if (partitioning := partitioning_of(module)) and partitioning.is_recorded and partitioning.mesh:
        return partitioning.mesh
    for each in (trace[0].contents, None):
        try:
            mesh = ops.mesh_of(each.module if each else module)
        except HloError:
            continue
        if mesh and not all(axis.name.startswith("axis_") for axis in mesh.axes):  # XLA's own
            return mesh
    return None


def span_of(op: Instruction, mesh: Mesh | None) -> Span:
    config = op.parent.module.config
    if not isinstance(op, ops.GroupCollective | ops.CollectivePermuteLike):
        return Span((), 2)
    if op.group_mode is GroupMode.CROSS_REPLICA and config.num_partitions > 1:
        mesh = None
    if isinstance(op, ops.CollectivePermuteLike):
        return Span(_varying_axes(mesh, op.source_target_pairs) if mesh else (), 2)
    if mesh is None:
        return Span((), op.group_size)
    groups = op.replica_groups.groups
    if not groups or op.group_mode is GroupMode.CROSS_REPLICA_AND_PARTITION:
        groups = (tuple(mesh.devices),)
    axes, whole = _varying_axes(mesh, groups), 1
    for name in axes:
        whole *= mesh.axis(name).size
    return Span(axes, len(groups[0]), len(groups[0]) < whole)


@lru_cache(maxsize=256)
def _varying_axes(mesh: Mesh, groups: Iterable[Ints]) -> tuple[str, ...]:
    positions = {device: at for at, device in enumerate(mesh.devices)}
    if any(device not in positions for group in groups for device in group):
        return ()
    runs = runs_of([axis.size for axis in mesh.axes])
    return tuple(
        axis.name
        for axis, (size, stride) in zip(mesh.axes, runs, strict=True)
        if any(len({positions[x] // stride % size for x in group}) > 1 for group in groups)
    )
