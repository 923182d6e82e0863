"""Choosing what a picture shows, so that it stays legible and quick to lay out."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from hloopt.ir import Computation, HloError, Instruction, Module, did_you_mean
from hloopt.ops import Broadcast, Constant, Fusion, GetTupleElement
from hloopt.trace.link import Link

# Clusters open by themselves while the picture stays this small.
_COMFORTABLE_NODES = 160
_WIDE_TUPLE = 8
# Past these, graphviz takes more than a few seconds. It makes a node for each rank an edge spans.
_MAX_NODES = 2000
_MAX_EDGE_SPAN = 15_000


@dataclass(frozen=True)
class View:
    """Which part of a module to draw. Instructions and computations are given by name.

    `expand` and `collapse` take names of instructions, opcodes, or "all". `changes` colours the
    picture by what a pass did: it is the module before the pass, and the link from it.
    """

    around: str | None = None
    depth: int = 2
    between: tuple[str, str] | None = None
    computation: str | None = None
    expand: Collection[str] = ()
    collapse: Collection[str] = ()
    changes: tuple[Module, Link] | None = None
    changed_by: str = "the pass"

    @property
    def is_whole(self) -> bool:
        return not (self.around or self.between or self.computation or self.changes)


@dataclass
class Selection:
    """The instructions to draw. `outer` holds the instructions that are drawn outside any other's
    cluster."""

    outer: list[Instruction]
    focus: set[Instruction] = field(default_factory=set)
    expanded: set[Instruction] = field(default_factory=set)

    def everything(self) -> list[Instruction]:
        inner = (
            op for caller in self.expanded for each in caller.called for op in each.instructions
        )
        return [*self.outer, *inner]

    @property
    def is_drawable(self) -> bool:
        nodes = [op for op in self.everything() if not is_inlined(op)]
        return len(nodes) <= _MAX_NODES and _edge_span(nodes) <= _MAX_EDGE_SPAN


def is_inlined(op: Instruction) -> bool:
    """Whether it is written into its users' boxes: edges from it would only tangle the picture."""
    if op.is_root or op.has_control_edges:
        return False
    match op:
        case Constant():
            return op.shape.is_scalar and bool(op.users)
        case Broadcast(Constant() as constant):
            return constant.shape.is_scalar and bool(op.users)
        case GetTupleElement(whole):
            return whole.is_parameter and len(whole.shape.elements) > _WIDE_TUPLE
    return False


def is_edge(op: Instruction) -> bool:
    """Whether it is a get-tuple-element, drawn as a label on the edges from its tuple."""
    return isinstance(op, GetTupleElement) and not (op.is_root or op.has_control_edges)


def select(module: Module, view: View) -> Selection:
    selection = _select_outer(module, view)
    _expand(module, selection, view)
    return selection


def _select_outer(module: Module, view: View) -> Selection:
    if view.around:
        centres = _with_fusions_around(module.find(view.around))
        return Selection(_in_order(_neighbourhood(centres[-1:], view.depth)), set(centres))
    if view.between:
        ends = [module.find(name) for name in view.between]
        return Selection(_in_order(_paths(*ends)), set(ends))
    if view.computation:
        return Selection(_find_computation(module, view.computation).post_order())
    if view.changes:
        touched = _touched(module, *view.changes)
        is_small = module.instruction_count <= _COMFORTABLE_NODES
        if touched and not (is_small and all(op.parent.is_entry for op in touched)):
            return Selection(_in_order(_neighbourhood(touched, 1)))
    return Selection(module.entry.post_order())


def _touched(module: Module, before: Module, link: Link) -> list[Instruction]:
    """What a pass made or changed, and what is left in the place of, or before, what it removed."""
    removed = (op for op in before.instructions() if op.id in link.removals)
    survivors = (link.heir(operand.id) for op in removed for operand in op.operands)
    ids = {*link.events, *link.replacements.values(), *survivors}
    return [_outside_fusions(op) for op in module.instructions() if op.id in ids]


def _with_fusions_around(op: Instruction) -> list[Instruction]:
    chain = [op]
    while chain[-1].parent.is_fused:
        chain.append(next(iter(chain[-1].parent.callers)))
    return chain


def _outside_fusions(op: Instruction) -> Instruction:
    return _with_fusions_around(op)[-1]


def _in_order(ops: Collection[Instruction]) -> list[Instruction]:
    computations = sorted({op.parent for op in ops}, key=lambda each: each.id)
    return [op for each in computations for op in each.post_order() if op in ops]


def _neighbourhood(centres: Iterable[Instruction], depth: int) -> set[Instruction]:
    """What is within `depth` steps upstream or downstream."""
    import networkx as nx

    found: set[Instruction] = set()
    for centre in centres:
        graph = centre.parent.graph
        for directed in (graph, graph.reverse(copy=False)):
            found.update(nx.single_source_shortest_path_length(directed, centre, depth))
    return found


def _paths(first: Instruction, second: Instruction) -> set[Instruction]:
    import networkx as nx

    if first.parent is not second.parent:
        first, second = _outside_fusions(first), _outside_fusions(second)
    if first.parent is not second.parent:
        raise HloError(
            f"%{first.name} is in %{first.parent.name} and %{second.name} in "
            f"%{second.parent.name}: a path stays within one computation"
        )
    graph = first.parent.graph
    for start, end in ((first, second), (second, first)):
        if end in (downstream := nx.descendants(graph, start) | {start}):
            return downstream & nx.ancestors(graph, end) | {end}
    raise HloError(f"neither of %{first.name} and %{second.name} depends on the other")


def _find_computation(module: Module, name: str) -> Computation:
    by_name = {computation.name: computation for computation in module.computations()}
    if (name := name.removeprefix("%")) not in by_name:
        raise HloError(f"no computation is named '{name}'{did_you_mean(name, by_name)}")
    return by_name[name]


def _expand(module: Module, selection: Selection, view: View) -> None:
    """Open clusters from the outside in: those asked for, and each level that fits whole."""
    for name in {*view.expand, *view.collapse} - {"all", "fusion", "while", "call", "conditional"}:
        module.find(name)
    drawn = {op.parent for op in selection.outer}
    room = _COMFORTABLE_NODES - _node_count(selection.outer)
    level = sorted(selection.outer, key=lambda op: op not in selection.focus)
    while callers := [op for op in level if op.is_control_flow or isinstance(op, Fusion)]:
        callees = {callee for op in callers for callee in op.called} - drawn
        fits = sum(_node_count(callee.instructions) for callee in callees) <= room
        level = []
        for op in callers:
            if drawn.isdisjoint(op.called) and _is_open(op, view, fits or op in selection.focus):
                selection.expanded.add(op)
                drawn.update(op.called)
                level += (each for callee in op.called for each in callee.post_order())
        room -= _node_count(level)


def _is_open(op: Instruction, view: View, default: bool) -> bool:
    for word in (op.name, f"%{op.name}", op.opcode, "all"):
        if word in view.collapse or word in view.expand:
            return word not in view.collapse
    return default


def _node_count(ops: Iterable[Instruction]) -> int:
    boxed = (op for op in ops if not (is_inlined(op) or is_edge(op)))
    return sum(not (op.is_parameter and op.parent.is_fused) for op in boxed)


def _edge_span(nodes: Collection[Instruction]) -> int:
    """The total length of the edges, with each node as late as its users allow."""
    heights: dict[Instruction, int] = {}
    span = 0
    for op in reversed(_in_order(set(nodes))):
        users = [heights[user] for user in op.users if user in heights]
        heights[op] = max(users, default=0) + 1
        span += sum(heights[op] - height for height in users)
    return span
