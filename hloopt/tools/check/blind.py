"""The parts of a result about which a comparison shows nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from hloopt import ops
from hloopt.codegen.kernels.decomposition import is_lu
from hloopt.evaluate.custom_call import ANNOTATION_TARGETS
from hloopt.ir import Array, Computation, Instruction, Module, Shape
from hloopt.tools.check.distance import is_inexact

_MOSTLY = 0.5
_MOST_NAMED = 8
_ONLY_MOVING = *ANNOTATION_TARGETS, "AllocateBuffer", "PadToStatic", "SliceToDynamic"

_Reach: TypeAlias = "Instruction | tuple[_Reach, ...] | None"
_Test = Callable[[Instruction], bool]


class BlindSpot(NamedTuple):
    """An array of the result, by its number, that is not confirmed: whole, or only in part."""

    result: int
    reason: str
    is_whole: bool = True


def describe(spots: Iterable[BlindSpot], count: int) -> list[str]:
    """A sentence for each reason. The result has `count` arrays."""
    by_reason = defaultdict(list)
    for spot in spots:
        by_reason[spot.reason].append(spot.result)
    return [f"{name_results(numbers, count)}: {reason}" for reason, numbers in by_reason.items()]


def name_results(numbers: Sequence[int], count: int) -> str:
    if count == 1:
        return "the result"
    rest = f" and {len(numbers) - _MOST_NAMED} more" * (len(numbers) > _MOST_NAMED)
    return f"result{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_MOST_NAMED]))}{rest}"


def hide_everything(spots: Iterable[BlindSpot], arrays: Sequence[Array]) -> bool:
    """Whether there are spots, and they leave no array with elements."""
    hidden = {spot.result for spot in spots if spot.is_whole}
    return bool(hidden) and all(n in hidden or not x.size for n, x in enumerate(arrays))


def not_finite(per_device: Sequence[Sequence[Array]]) -> Iterator[BlindSpot]:
    """A NaN equals any other. A few infinities, as of a mask, are values like the rest."""
    for number, arrays in enumerate(zip(*per_device, strict=True)):
        if not (is_inexact(arrays[0]) and (size := sum(x.size for x in arrays))):
            continue
        nans = sum(np.count_nonzero(np.isnan(x)) for x in arrays)
        hidden = size - sum(np.count_nonzero(np.isfinite(x)) for x in arrays)
        if nans or hidden > _MOSTLY * size:
            kind = "NaN" if nans == hidden else "NaN or infinite" if nans else "infinite"
            amount = "all" if hidden == size else f"{hidden:,} of {size:,}"
            against = "NaN against NaN" if nans else "infinity against infinity"
            verb = "is" if hidden == 1 < size else "are"
            reason = f"{amount} elements {verb} {kind}, and {against} shows nothing"
            yield BlindSpot(number, reason, hidden == size)


def shared_with_interpreter(module: Module, lowered: Module) -> Iterator[BlindSpot]:
    """The results that compiled code takes from the interpreter, at run time or by folding."""
    routines = first_to_reach(lowered, _calls_interpreter)
    computed = first_to_reach(module, _computes), first_to_reach(lowered, _computes)
    varying = first_to_reach(module, lambda op: op.is_parameter and op.parent.is_entry)
    rows = zip(routines, *computed, varying, strict=False)
    for number, (routine, before, after, argument) in enumerate(rows):
        if routine:
            name = routine.target if isinstance(routine, ops.CustomCall) else routine.opcode
            reason = (
                f"compiled code calls the interpreter's own routine for %{routine.name} ({name}), "
                "so that function is compared with itself; only the code around it is checked"
            )
            yield BlindSpot(number, reason)
        elif before and not (after or argument):
            reason = "it was folded to a constant, so the interpreter is compared with itself"
            yield BlindSpot(number, reason)


def _calls_interpreter(op: Instruction) -> bool:
    if isinstance(op, ops.CustomCall):
        return op.target not in _ONLY_MOVING and not is_lu(op)
    return isinstance(op, ops.Rng)


def _computes(op: Instruction) -> bool:
    carriers = ops.Constant, ops.Parameter, ops.Copy, ops.Bitcast, ops.Fusion, ops.Call
    return not isinstance(op, (*carriers, ops.Tuple, ops.GetTupleElement))


def first_to_reach(module: Module, test: _Test) -> list[Instruction | None]:
    """For each array of the result, an instruction that meets `test` and that it may depend on."""
    inside: dict[Computation, Instruction | None] = {}
    for computation in module.computations():
        found = (_itself_or_inside(op, test, inside) for op in computation.instructions)
        inside[computation] = next(filter(None, found), None)
    reach: dict[Instruction, _Reach] = {}
    for op in module.entry.post_order():
        operands = tuple(reach[each] for each in op.operands)
        if isinstance(op, ops.Tuple):
            reach[op] = operands
        elif isinstance(op, ops.GetTupleElement) and isinstance(operands[0], tuple):
            reach[op] = operands[0][op.index]
        else:
            reach[op] = _first(operands) or _itself_or_inside(op, test, inside)
    return list(_per_array(reach[module.entry.root], module.entry.root.shape))


def _itself_or_inside(
    op: Instruction, test: _Test, inside: dict[Computation, Instruction | None]
) -> Instruction | None:
    return op if test(op) else next(filter(None, map(inside.get, op.called)), None)


def _first(reach: _Reach) -> Instruction | None:
    return next(filter(None, map(_first, reach)), None) if isinstance(reach, tuple) else reach


def _per_array(reach: _Reach, shape: Shape) -> Iterator[Instruction | None]:
    if isinstance(reach, tuple):
        for pair in zip(reach, shape.elements, strict=True):
            yield from _per_array(*pair)
    else:
        yield from (reach for _ in shape.leaves())
