"""Dots that run in a wider type than their operands came in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hloopt import ops
from hloopt.analysis import flops
from hloopt.analysis.dot_precision import dot_precision
from hloopt.analysis.routes import Place, origins
from hloopt.ir import ElementType, Instruction, Phase, SourceInfo
from hloopt.ops.control import GEMM_TARGETS
from hloopt.ops.libraries import CONVOLUTION_TARGETS
from hloopt.tools.arguments import argument_name
from hloopt.tools.lint.finding import Finding, Rule
from hloopt.tools.lint.program import Program, View, array_bytes, is_annotation

_LEAST_SHARE = 0.02
_MOVING = (
    *(ops.Copy, ops.Bitcast, ops.Reshape, ops.Transpose, ops.Reverse),
    *(ops.Slice, ops.DynamicSlice, ops.Gather, ops.Pad),
)


class _Upcast(NamedTuple):
    """The conversion that widened a dot's operand. Unless `is_direct`, arithmetic follows it."""

    convert: Place
    is_direct: bool

    @property
    def narrow(self) -> ElementType:
        return self.convert.op.operands[0].shape.element_type


class _Dot(NamedTuple):
    place: Place
    runs: int
    source: SourceInfo


def _upcast_dots(program: Program) -> Iterator[Finding]:
    """A backward dot counts only with its forward one: JAX chooses a cotangent's type."""
    view = program.first
    if not any(map(_widens, view.module.instructions())) or _cannot_tell(view):
        return
    dots = list(view.occurrences(filter(_is_dot, view.module.instructions())))
    by_line: dict[str | None, list[_Dot]] = defaultdict(list)
    for place, runs in dots:
        if _is_wide_by_default(place.op):
            source = view.attribution.source(place)
            by_line[source.line].append(_Dot(place, runs, source))
    total = sum(flops(place.op) * runs for place, runs in dots) if by_line else 0
    for line, wide in by_line.items():
        forward = [each for each in wide if each.source.phase is not Phase.BACKWARD]
        found = {dot: upcasts for dot in forward if any(upcasts := _upcasts(dot.place, view))}
        if not found:
            continue
        frames = {dot.source.frame for dot in found}
        gradients = (
            x for x in wide if x.source.phase is Phase.BACKWARD and x.source.frame in frames
        )
        members = [*found, *(gradients if line else ())]
        largest = max(found, key=lambda dot: flops(dot.place.op))
        size = sum(array_bytes(x.shape) * dot.runs for dot in members for x in _factors(dot.place))
        work = sum(flops(dot.place.op) * dot.runs for dot in members)
        yield Finding(
            UPCAST_DOT.name,
            largest.source,
            size,
            *_explained(largest.place, found[largest], view),
            list(dict.fromkeys(dot.place.op for dot in members)),
            view.position,
            is_minor=work < _LEAST_SHARE * total,
        )


def _is_dot(op: Instruction) -> bool:
    if isinstance(op, ops.CustomCall):
        return len(op.operands) > 1 and op.target in (*GEMM_TARGETS, *CONVOLUTION_TARGETS)
    return isinstance(op, ops.Dot | ops.RaggedDot | ops.Convolution) and len(op.operands) > 1


def _factors(dot: Place) -> tuple[Place, Place]:
    return dot.operand(0), dot.operand(1)


def _is_wide_by_default(dot: Instruction) -> bool:
    """Whoever asks for a precision or an algorithm has chosen the type."""
    kind = dot.operands[0].shape.element_type
    return kind.is_float and kind.bits >= 32 and dot_precision(dot.attributes).is_default


def _widens(op: Instruction) -> bool:
    if not (isinstance(op, ops.Convert) and op.operands):
        return False
    narrow, wide = op.operand.shape.element_type, op.shape.element_type
    return narrow.is_float and wide.is_float and narrow.bits < wide.bits


def _upcasts(dot: Place, view: View) -> list[_Upcast | None]:
    """For each operand. XLA:CPU widens bf16 dots itself, with conversions that have no name."""
    found = [_upcast(each) for each in _factors(dot)]
    if view.has_op_names and any(each and not each.convert.op.metadata for each in found):
        return []
    return found


def _upcast(operand: Place) -> _Upcast | None:
    """None unless all of its size that goes into the operand was narrow."""
    for is_direct in (True, False):
        starts = origins(operand, _moved_from if is_direct else _computed_from)
        large = [each for each in starts if not _is_small(each)]
        if large and all(_widens(each.op) for each in large):
            return _Upcast(large[0], is_direct)
    return None


def _moved_from(place: Place) -> list[Place]:
    op = place.op
    is_reshape = isinstance(op, ops.Broadcast) and op.operands[0].shape.size == op.shape.size
    moves = isinstance(op, _MOVING) or is_reshape or is_annotation(op)
    return [place.operand()] if moves and op.operands else []


def _computed_from(place: Place) -> list[Place]:
    op = place.op
    if (op.is_elementwise or isinstance(op, ops.Concatenate)) and not _widens(op):
        return [place._replace(op=each) for each in op.operands if each.shape.element_type.is_float]
    return _moved_from(place)


def _is_small(place: Place) -> bool:
    """A scale, a bias or a mask."""
    is_number = place.shape.element_type.is_float and place.shape.size > 1
    return isinstance(place.op, ops.Broadcast | ops.Constant | ops.Iota) or not is_number


def _explained(dot: Place, upcasts: Sequence[_Upcast | None], view: View) -> tuple[str, str]:
    """The problem, and the advice."""
    known = [each for each in upcasts if each]
    culprit = min(known, key=lambda each: each.is_direct)
    narrow, wide = culprit.narrow, dot.op.operands[0].shape.element_type
    narrow_name, wide_name = (f"jnp.{x.numpy_name}" for x in (narrow, wide))
    kind = "convolution" if isinstance(dot.op, ops.Convolution) else "dot"
    problem = f"a {kind} of {narrow} data runs in {wide}"
    if not culprit.is_direct:
        line = view.attribution.source(culprit.convert).line
        return f"{problem}: an operand was widened {f'at {line}' if line else 'before it'}", (
            f"Cast both operands to {narrow_name} before the {kind}; in Flax, set the layer's "
            "dtype. If the widening is an accident: a NumPy scalar or a wider array promotes, and "
            "a Python scalar does not."
        )
    if len(known) == 2:
        return f"{problem}: both operands are widened for it", (
            f"Pass them as they are, with preferred_element_type={wide_name} if the result must be "
            "wide."
        )
    other = next(origins(_factors(dot)[upcasts.index(None)], _moved_from), None)
    name = (
        argument_name(other.op, other.leaf) if other and other.is_argument else "the other operand"
    )
    return f"{problem}: {name} is {wide}, and promotes it", (
        f"Cast {name} to {narrow_name} before the {kind}; in Flax, set the layer's dtype."
    )


def _cannot_tell(view: View) -> bool:
    return view.is_optimized and not view.has_op_names


def _gap(program: Program) -> str | None:
    if _cannot_tell(program.first):
        return "not applied: without op names, the user's conversions look like XLA's own"
    if program.first.is_optimized:
        return "the module is optimized, and XLA may have merged or dropped conversions"
    return None


UPCAST_DOT = Rule("upcast-dot", _upcast_dots, _gap)
