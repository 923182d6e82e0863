"""Arguments that could give their memory to a result, and donations that came to nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from hloopt import ops
from hloopt.analysis import flops, in_place_pairs
from hloopt.analysis.cost import first_few
from hloopt.analysis.routes import Place, handed_from
from hloopt.ir import Instruction, Phase, Shape, ShapeIndex, SourceInfo
from hloopt.ops.control import GEMM_TARGETS
from hloopt.tools.arguments import Argument
from hloopt.tools.lint.finding import Finding, Rule
from hloopt.tools.lint.program import Program, View, array_bytes, is_annotation

_LEAST_SHARE = 0.02
_KEEPING = (ops.Copy, ops.Bitcast, ops.Reshape, ops.Transpose, ops.Convert)
_UPDATING = (ops.Add, ops.Subtract, ops.Select, ops.Maximum, ops.Minimum, ops.Clamp)


def _undonated(program: Program) -> Iterator[Finding]:
    """Only arguments that come back updated: whether the caller still needs others is unknown."""
    first, last = program.first, program.last
    updates = _updated_arguments(first)
    wholes, shards = _free_results(first), _free_results(last)
    groups: dict[str, list[tuple[Argument, Argument]]] = defaultdict(list)
    resharded: dict[str, list[Argument]] = defaultdict(list)
    for whole, shard in program.argument_pairs:
        if shard.is_donated or (whole.op, whole.leaf) not in updates:
            continue
        is_whole_free, fits = _claim(wholes, whole.shape), _claim(shards, shard.shape)
        if fits or (is_whole_free and last.module.config.num_partitions > 1):
            groups[whole.python_name].append((whole, shard))
            resharded[whole.python_name] += [] if fits else [whole]
    for name, pairs in groups.items():
        arguments = _largest_first([whole for whole, _ in pairs])
        size = sum(last.device_bytes(shard) for _, shard in pairs)
        what = name or _names(arguments)
        problem = f"{what} comes back updated, so both the old and the new one take memory"
        advice = f"If the caller no longer needs the old {what}, donate it: " + (
            f'jax.jit(..., donate_argnames="{name}").' if name.isidentifier() else "donate_argnums."
        )
        if resharded[name]:
            advice += (
                " Also set out_shardings, since the result is not sharded like the argument: "
                f"{_names(_largest_first(resharded[name]))}."
            )
        source = first.attribution.credited(updates[arguments[0].op, arguments[0].leaf])
        yield _finding(
            UNDONATED, last, [shard for _, shard in pairs], source, size, problem, advice
        )


def _updated_arguments(view: View) -> dict[tuple[Instruction, ShapeIndex], Place]:
    """The arguments that a result is a new version of, each with that result."""
    root, found = view.module.entry.root, {}
    seen: set[Place] = set()
    for leaf, _ in root.shape.leaves():
        pending = [result := Place(root, leaf)]
        while pending:
            if (place := pending.pop()) not in seen:
                seen.add(place)
                if place.is_argument:
                    found[place.op, place.leaf] = result
                pending += handed_from(place) or _older_versions(place, view)
    return found


def _older_versions(place: Place, view: View) -> list[Place]:
    """The operands that its instruction adds to, scales, overwrites in part, or only moves."""
    op = place.op
    if isinstance(op, ops.CustomCall) and op.target not in GEMM_TARGETS and flops(op):
        return []  # a factorisation overwrites its input, and is no new version of it
    if pairs := [pair for pair in in_place_pairs(op) if pair.output_index == place.leaf]:
        return [place.operand(number, leaf) for _, number, leaf in pairs]
    if isinstance(op, (*_KEEPING, ops.DynamicUpdateSlice, ops.Scatter)) or is_annotation(op):
        return [place.operand(0, place.leaf)] if op.operands else []
    is_scaled = isinstance(op, ops.Multiply | ops.Divide) and any(map(_is_scalar, op.operands))
    if not (is_scaled or isinstance(op, _UPDATING)):
        return []
    if view.attribution.source(place).phase is Phase.BACKWARD:  # the gradient of a weight decay
        return []
    return [place._replace(op=each) for each in op.operands]


def _is_scalar(op: Instruction) -> bool:
    return isinstance(op, ops.Broadcast) and all(each.shape.size == 1 for each in op.operands)


def _results(view: View) -> Iterator[tuple[ShapeIndex, Shape]]:
    """Those that have not been given an argument's buffer."""
    taken = {alias.output_index for alias in view.module.config.input_output_alias}
    return (each for each in view.module.signature.result.leaves() if each[0] not in taken)


def _free_results(view: View) -> Counter[Shape]:
    """By shape, less those that the donors will take."""
    free = Counter(shape.without_layout() for _, shape in _results(view))
    return free - Counter(each.shape.without_layout() for each in _donors(view))


def _donors(view: View) -> list[Argument]:
    return [each for each in view.arguments if each.is_donated and each.result is None]


def _claim(free: Counter[Shape], shape: Shape) -> bool:
    free[key := shape.without_layout()] -= 1
    return free[key] >= 0


def _unused(program: Program) -> Iterator[Finding]:
    """Until XLA has matched donors with results, those for which no result has the size."""
    first, last = program.first, program.last
    sizes = Counter(array_bytes(shape) for _, shape in _results(last) if not last.is_compiled)
    updates = None
    groups: dict[str, list[tuple[Argument, Argument]]] = defaultdict(list)
    for whole, shard in program.argument_pairs:
        if shard.is_donated and shard.result is None:
            sizes[size := array_bytes(shard.shape)] -= 1
            if sizes[size] < 0:
                groups[whole.python_name].append((whole, shard))
    for name, pairs in groups.items():
        updates = updates or _updated_arguments(first)
        arguments = _largest_first([whole for whole, _ in pairs])
        largest, what = arguments[0], name or _names(arguments)
        result = updates.get((largest.op, largest.leaf))
        source = first.attribution.credited(result or Place(largest.op, largest.leaf))
        size = sum(last.device_bytes(shard) for _, shard in pairs)
        problem = f"no result can take the memory of the donated {_names(arguments)}"
        advice = _why_unused(what, largest, result)
        yield _finding(UNUSED, last, [shard for _, shard in pairs], source, size, problem, advice)


def _why_unused(what: str, argument: Argument, result: Place | None) -> str:
    taken = argument.shape.text_without_layout
    if result is None:
        return (
            f"No result is left with the shape {taken}. Return the updated {what} in the shape and "
            "dtype that it came in, or stop donating it."
        )
    if not result.shape.compatible(argument.shape):
        return (
            f"{argument.name} goes in as {taken} and comes back as "
            f"{result.shape.text_without_layout}. Pass and return {what} in one shape and dtype."
        )
    return (
        f"{argument.name} comes back with another sharding or memory kind. Give the result that of "
        f"{what}, with out_shardings."
    )


def _largest_first(arguments: Sequence[Argument]) -> list[Argument]:
    return sorted(arguments, key=lambda each: -array_bytes(each.shape))


def _names(arguments: Sequence[Argument]) -> str:
    return first_few([each.name for each in arguments])


def _finding(
    rule: Rule,
    view: View,
    arguments: Sequence[Argument],
    source: SourceInfo,
    size: int,
    problem: str,
    advice: str,
) -> Finding:
    is_minor = size < _LEAST_SHARE * view.argument_bytes
    parameters = list(dict.fromkeys(each.op for each in arguments))
    return Finding(rule.name, source, size, problem, advice, parameters, view.position, is_minor)


def _unused_gap(program: Program) -> str | None:
    if not program.last.is_compiled and _donors(program.last):
        return "XLA has not matched donations with results yet, so only their sizes were compared"
    return None


UNDONATED = Rule("undonated-argument", _undonated)
UNUSED = Rule("unused-donation", _unused, _unused_gap)
