"""Inlining a computation at the place that runs it, and outlining instructions into a new one."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from hloopt.ir import Computation, Instruction, Module, depth_first
from hloopt.ops import Builder
from hloopt.rewrite.annotations import annotate
from hloopt.rewrite.editing import in_layout_of

StandIns = dict[Instruction, Sequence[Instruction]]

_ORIGIN_NAME = re.compile(r'\{"((?:[^"\\]|\\.)*)"')


def may_inline(op: Instruction) -> bool:
    """Whether a call may be inlined: its author has not asked for it to stay a unit."""
    return op.annotations.frontend_attribute("inlineable") not in ("false", "xla_late")


def inline(
    site: Instruction, callee: Computation, arguments: Sequence[Instruction], b: Builder
) -> Instruction:
    """Clone `callee` beside `site`, under its control edges, and return the clone of the root.

    `site` itself is left for the caller to replace.
    """
    pairs = zip(callee.parameters, arguments, strict=True)
    arguments = [in_layout_of(parameter, argument) for parameter, argument in pairs]
    first = len(b.created)
    root = b.inline(callee, arguments)
    clones = b.created[first:]
    if site.has_control_edges:
        _order_like(site, clones)
    for clone in clones:
        if clone.annotations.origin:
            _trace_origin_through(site, clone)
    return root


def _order_like(site: Instruction, clones: Sequence[Instruction]) -> None:
    for clone in clones:
        for before in site.control_predecessors:
            site.parent.add_control_edge(before, clone)
        if clone.has_side_effects:
            for after in site.control_successors:
                site.parent.add_control_edge(clone, after)


def _trace_origin_through(site: Instruction, clone: Instruction) -> None:
    """An origin is a path of calls, so it is lost where the call has none."""
    if "synthetic_call" in site.annotations.origin:
        return
    origin = ""
    if call := _ORIGIN_NAME.search(site.annotations.origin):
        name = call[1]
        origin = _ORIGIN_NAME.sub(lambda own: f'{{"{name}/{own[1]}"', clone.annotations.origin)
    annotate(clone, origin=origin)


@contextmanager
def keeping_schedule(module: Module, computation: Computation) -> Iterator[StandIns]:
    """A context manager for replacing ops in a scheduled computation.

    Fill the dict that it yields with each old op's replacements, which then take its place in the
    schedule.
    """
    stand_ins: StandIns = {}
    schedule = computation.sequence() if module.config.is_scheduled else []
    yield stand_ins
    if schedule and stand_ins:
        expanded = depth_first(schedule, lambda op: stand_ins.get(op, ()))
        order = [op for op in expanded if op not in stand_ins and not op.is_removed]
        computation.reorder(list(dict.fromkeys((*order, *computation.instructions))))


def outline(
    b: Builder,
    name: str,
    members: Sequence[Instruction],
    outputs: Sequence[Instruction],
    inputs: Iterable[Instruction] = (),
) -> tuple[Computation, list[Instruction]]:
    """A new computation of clones of `members`, which lists operands first, and its arguments.

    It returns `outputs`, in a tuple if there are several. Its parameters are what the members read
    from outside, in the order of `inputs` if given.
    """
    inner = b.nested(name)
    inner.metadata = None
    read, inside = (each for op in members for each in op.operands), set(members)
    arguments = [each for each in dict.fromkeys((*inputs, *read)) if each not in inside]
    clones: dict[Instruction, Instruction] = {
        op: inner.parameter(op.shape, f"param_{number}") for number, op in enumerate(arguments)
    }
    for op in members:
        clones[op] = inner.clone(op, [clones[each] for each in op.operands])
    results = [clones[op] for op in outputs]
    return inner.finish(results[0] if len(results) == 1 else inner.tuple(results)), arguments
