from hloopt.analysis import (
    KEEPS_SINGLE_TRIP,
    has_explicit_state,
    invariants,
    keeps_state_shape,
    readers,
)
from hloopt.ir import Module
from hloopt.ops import Builder, Constant, Domain, PointToPoint, Recv, Send, While
from hloopt.rewrite import (
    decline,
    each_op,
    eliminate_dead_code,
    in_layout_of,
    inline,
    is_shared,
    may_inline,
    module_pass,
    runs_any,
    trip_count,
)
from hloopt_passes.control_flow._dropping import drop_dead_slots, drop_repeated_slots
from hloopt_passes.control_flow._reforming import drop_constant_slots, flatten_state, merge_counters
from hloopt_passes.control_flow._restating import replace_loop

_STATE_STEPS = (drop_repeated_slots, flatten_state, drop_dead_slots, drop_constant_slots)


@module_pass("simplify-while-loops")
def simplify_while_loops(module: Module) -> None:
    """Shrink the state of while loops, and remove those that run at most once.

    A loop gets the first of these that applies, so the pass belongs in a `fix(...)`:
    drop repeated elements; flatten nested tuples; drop dead elements; drop constant elements;
    move unchanging scalar constants inside, then inline a loop of at most one iteration, or else
    derive all its integer counters from one. Dead code goes afterwards.

    A loop stays as it is if it shares its body or condition (see flatten-call-graph) or is marked
    xla_disable_while_loop_dce="true".
    """
    changes = len(module.journal.changes)
    for loop in list(each_op(module, While)):
        if loop.is_removed or not keeps_state_shape(loop):
            continue
        if any(map(is_shared, loop.called)):
            decline(loop, "it shares its body or condition; run flatten-call-graph first")
        elif loop.annotations.frontend_attribute("xla_disable_while_loop_dce") == "true":
            decline(loop, "it is marked xla_disable_while_loop_dce")
        else:
            _simplify(loop)
    if len(module.journal.changes) > changes:
        eliminate_dead_code(module)


def _simplify(loop: While) -> None:
    is_replaceable = not (loop.has_control_edges or _carries_transfer(loop))
    if is_replaceable and any(step(loop) for step in _STATE_STEPS):
        return
    if runs_any(loop, PointToPoint):
        decline(loop, "it sends or receives, so it must match a loop on another device")
        return
    _propagate_constants(loop)
    if is_replaceable and not _remove_short_loop(loop) and not runs_any(loop, Domain):
        merge_counters(loop)


def _carries_transfer(loop: While) -> bool:
    """A transfer in flight must reach its end in one piece, and by one path."""
    elements = (*loop.operand.operands, *loop.body.root.operands)
    return any(isinstance(op, Send | Recv) or op.opcode.endswith("-start") for op in elements)


def _propagate_constants(loop: While) -> None:
    if not has_explicit_state(loop):
        return
    firsts = [(slot, loop.operand.operands[slot]) for slot in invariants(loop.body)]
    for computation in loop.called:
        by_slot = readers(computation)
        for slot, first in firsts:
            if isinstance(first, Constant) and first.shape.is_scalar:
                for reader in by_slot.get(slot, ()):
                    if reader.users or reader.is_root:
                        constant = in_layout_of(reader, Builder(computation).clone(first))
                        computation.replace_uses(reader, constant, why="propagate_constant")


def _remove_short_loop(loop: While) -> bool:
    trips = None if loop.condition.has_side_effects else trip_count(loop, most_simulated=1)
    if trips == 0:
        replace_loop(loop, loop.operand, "no_trip")
    elif trips == 1 and _may_inline_body(loop):
        replace_loop(loop, inline(loop, loop.body, loop.operands, Builder.at(loop)), "one_trip")
    return loop.is_removed


def _may_inline_body(loop: While) -> bool:
    # The loop's operand orders the body's side effects after what came before.
    skip = loop.annotations.frontend_attribute(KEEPS_SINGLE_TRIP)
    return may_inline(loop) and skip != "true" and not loop.has_side_effects
