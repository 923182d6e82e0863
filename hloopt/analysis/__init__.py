"""Facts about a module: dataflow, aliasing, liveness, buffers and cost."""

from hloopt.analysis.aliasing import AliasAnalysis, Hazard
from hloopt.analysis.assignment import Allocation, BufferAssignment, BufferSlice, assign_buffers
from hloopt.analysis.attention import Attention, find_attention
from hloopt.analysis.cost import (
    TRANSCENDENTALS,
    Cost,
    bytes_accessed,
    cost,
    dot_flops,
    flops,
    known_trip_count,
    loop_trips,
    module_cost,
    module_flops,
    uncounted,
)
from hloopt.analysis.dataflow import (
    Flow,
    Value,
    arguments_for,
    dataflow,
    is_virtual,
    sequential_callees,
    sequential_computations,
)
from hloopt.analysis.devices import DeviceGrid, device_grid, device_groups, device_pairs
from hloopt.analysis.dots import DotLike, dot_sizes, is_small_dot
from hloopt.analysis.fusion_shares import fusion_shares
from hloopt.analysis.in_place import can_share_buffer, in_place_pairs
from hloopt.analysis.induction import Counter, Progression, runs_at_most_once, trip_count
from hloopt.analysis.labels import label_of
from hloopt.analysis.layouts import (
    bitcast_layout,
    bitcast_needs_details,
    placement,
    reshape_is_bitcast,
)
from hloopt.analysis.liveness import (
    LiveRange,
    MemoryProfile,
    memory_profile,
    peak_memory,
    profile_order,
    value_bytes,
)
from hloopt.analysis.loop_state import (
    KEEPS_SINGLE_TRIP,
    elements_read,
    has_explicit_state,
    invariants,
    keeps_state_shape,
    readers,
    reads_only_elements,
    slot_read_by,
)
from hloopt.analysis.partitioning import (
    PARTITIONED_MARK,
    Partitioning,
    Whole,
    awaits_partitioning,
    partitioning_between,
    partitioning_of,
    whole_of,
)
from hloopt.analysis.sharding_origins import sharding_sources, with_sharding_sources

__all__ = [
    "KEEPS_SINGLE_TRIP",
    "PARTITIONED_MARK",
    "TRANSCENDENTALS",
    "AliasAnalysis",
    "Allocation",
    "Attention",
    "BufferAssignment",
    "BufferSlice",
    "Cost",
    "Counter",
    "DeviceGrid",
    "DotLike",
    "Flow",
    "Hazard",
    "LiveRange",
    "MemoryProfile",
    "Partitioning",
    "Progression",
    "Value",
    "Whole",
    "arguments_for",
    "assign_buffers",
    "awaits_partitioning",
    "bitcast_layout",
    "bitcast_needs_details",
    "bytes_accessed",
    "can_share_buffer",
    "cost",
    "dataflow",
    "device_grid",
    "device_groups",
    "device_pairs",
    "dot_flops",
    "dot_sizes",
    "elements_read",
    "find_attention",
    "flops",
    "fusion_shares",
    "has_explicit_state",
    "in_place_pairs",
    "invariants",
    "is_small_dot",
    "is_virtual",
    "keeps_state_shape",
    "known_trip_count",
    "label_of",
    "loop_trips",
    "memory_profile",
    "module_cost",
    "module_flops",
    "partitioning_between",
    "partitioning_of",
    "peak_memory",
    "placement",
    "profile_order",
    "readers",
    "reads_only_elements",
    "reshape_is_bitcast",
    "runs_at_most_once",
    "sequential_callees",
    "sequential_computations",
    "sharding_sources",
    "slot_read_by",
    "trip_count",
    "uncounted",
    "value_bytes",
    "whole_of",
    "with_sharding_sources",
]
