import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hloopt import ops
from hloopt.analysis import (
    Flow,
    MemoryProfile,
    cost,
    dataflow,
    in_place_pairs,
    is_virtual,
    profile_order,
    sequential_callees,
    sequential_computations,
    value_bytes,
)
from hloopt.ir import Computation, Instruction, Module, depth_first
from hloopt.ops import Collective
from hloopt.rewrite import decline, module_pass


class _Gap(NamedTuple):
    """The result of `op` lies unread after step `start`, until step `end`."""

    op: Instruction
    size: int
    start: int
    end: int


@module_pass("rematerialization")
def rematerialization(module: Module, *, memory_limit_bytes: int = 0) -> None:
    """Compute values again rather than keep them live across the schedule's peak.

    It stops when the peak is within `memory_limit_bytes` or can fall no further. An op is
    repeated only where its operands are live in any case, so the peak never grows.
    """
    if not module.config.is_scheduled:
        decline(None, "it has no schedule; run hlo-memory-scheduler first")
        return
    if _fits_all_at_once(module, memory_limit_bytes):
        return
    while _lower_peak(module, memory_limit_bytes):
        pass


def _fits_all_at_once(module: Module, limit: int) -> bool:
    """A bound on the peak that is far quicker to find than the peak."""
    shapes = [op.shape for each in sequential_computations(module) for op in each.instructions]
    shapes += (*module.signature.parameters, module.signature.result)  # they may have tiles
    arrays = [leaf for shape in shapes for _, leaf in shape.leaves() if not leaf.is_unbounded]
    return sum(array.padded_byte_size for array in arrays) <= limit


def _lower_peak(module: Module, limit: int) -> bool:
    """Work on the outermost computation that can help, of those that run at the peak."""
    flows, profiles = dataflow(module), dict[Computation, MemoryProfile]()
    for computation, flow in flows.items():
        profiles[computation] = profile_order(flow, _with_names_late(computation), profiles)
    computation, peak = module.entry, profiles[module.entry].peak_bytes
    while peak > limit:
        flow, profile = flows[computation], profiles[computation]
        if gaps := _choose(flow, profile, profile.peak_bytes - (peak - limit)):
            _recompute(computation, list(profile.steps), gaps)
            return True
        if not (callees := sequential_callees(profile.steps[profile.peak_step])):
            if limit:
                decline(None, f"its peak stays at {peak} bytes, over the limit of {limit}")
            break
        computation = max(callees, key=lambda callee: profiles[callee].peak_bytes)
    return False


def _with_names_late(computation: Computation) -> list[Instruction]:
    """The schedule, with each bitcast and tuple just before the first op that needs it."""
    order = computation.sequence()
    return depth_first([*itertools.filterfalse(is_virtual, order), *order])


def _choose(flow: Flow, profile: MemoryProfile, limit: int) -> list[_Gap]:
    """Gaps to empty, the cheapest for its size first, while they lower the highest step."""
    gaps = sorted(_gaps(flow, profile), key=lambda gap: sum(cost(gap.op)) / gap.size**2)
    starts, ends = np.array([(gap.start, gap.end) for gap in gaps], int).reshape(-1, 2).T
    is_open = np.ones(len(gaps), bool)
    live = np.array(profile.live_bytes, object if profile.peak_bytes >= 2**63 else np.int64)
    chosen: list[_Gap] = []
    needed: set[Instruction] = set()
    emptied: set[Instruction] = set()
    while live[peak := live.argmax()] > limit:
        # The repeated op runs just before its gap's end, which must not be a peak itself.
        helps = (starts < peak) & (peak < ends) & (live[ends] < live[peak])
        (covering,) = (is_open & helps).nonzero()
        if not covering.size:
            break
        is_open[covering[0]] = False
        gap = gaps[covering[0]]
        sources = {value.op for value in flow.read.get(gap.op, ())}
        if gap.op not in needed and sources.isdisjoint(emptied):
            chosen.append(gap)
            needed |= sources
            emptied.add(gap.op)
            live[gap.start + 1 : gap.end] -= gap.size
    return chosen


def _gaps(flow: Flow, profile: MemoryProfile) -> Iterator[_Gap]:
    step = {op: number for number, op in enumerate(profile.steps)}
    overwritten = {value.overwrites for value in flow.values()}
    returned = set(flow.outputs.values())
    # A result may take a parameter's buffer, unless that is the entry's and is not donated.
    is_donating = not flow.computation.is_entry or flow.computation.module.config.input_output_alias
    last_step = {value: step[op] for op in profile.steps for value in flow.read.get(op, ())}
    for value in flow.values():
        if value.is_constant or value in returned or (value.op.is_parameter and not is_donating):
            last_step[value] = len(step)
    for op in filter(_can_repeat, profile.steps):
        value, sources = flow.value(op), flow.read.get(op, ())
        if value in returned or not value_bytes(value) or not overwritten.isdisjoint(sources):
            continue
        available = min((last_step[source] for source in sources), default=len(step))
        uses = sorted(step[user] for user in op.users)
        renamed = min((step[user] for user in op.users if is_virtual(user)), default=len(step))
        for start, end in itertools.pairwise([step[op], *uses]):
            if start < renamed and start + 1 < end <= available:
                yield _Gap(op, value_bytes(value), start, end)


def _can_repeat(op: Instruction) -> bool:
    if is_virtual(op) or not op.shape.is_array or op.has_side_effects or op.has_control_edges:
        return False
    if op.is_control_flow or op.opcode.endswith("-done"):
        return False
    return not (isinstance(op, Collective | ops.Copy | ops.CustomCall) or in_place_pairs(op))


def _recompute(computation: Computation, order: list[Instruction], gaps: list[_Gap]) -> None:
    step = {op: float(number) for number, op in enumerate(order)}
    for op, _, _, end in sorted(gaps, key=lambda gap: -gap.end):
        if later := [user for user in op.users if step[user] >= end]:
            again = op
            if len(later) < len(op.users):
                again = ops.Builder.at(op).clone(op)
                computation.update(again, name=f"{op.name}.remat")
                computation.replace_uses(op, again, later, root=False, why="recompute")
            step[again] = end - 0.5
    computation.reorder(sorted(step, key=step.__getitem__))
