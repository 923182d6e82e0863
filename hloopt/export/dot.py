"""A selection of instructions as a graphviz graph."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import graphviz

from hloopt.export.boxes import WIDTH, box_label, box_tooltip, inline_text, summary_of_callees
from hloopt.export.selection import Selection, View, is_edge, is_inlined
from hloopt.export.style import CHANGE_COLOURS, FONT, MUTED, clip, colour_of, label, legend
from hloopt.ir import Instruction, Module, SourceMap
from hloopt.ops import Conditional, Fusion, GetTupleElement, Parameter
from hloopt.trace.link import Event, Link

_MOST_DETAILS = 5
_FEWEST_REMOVED = 100
_OPERANDS_IN_A_ROW = 8


def new_graph(title: str) -> graphviz.Digraph:
    return graphviz.Digraph(
        "hlo",
        graph_attr={
            "label": label(title, [], []),
            "labelloc": "t",
            "fontname": FONT,
            "nodesep": "0.2",
            "ranksep": "0.3",
            "nslimit": "20",  # bounds the time that placing nodes takes
            "tooltip": " ",
        },
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "color": MUTED,
            "fontname": FONT,
            "fontsize": "11",
            "margin": "0.1,0.04",
            "height": "0.3",
        },
        edge_attr={"color": MUTED, "arrowsize": "0.6", "fontname": FONT, "fontsize": "8"},
    )


class Box(NamedTuple):
    """What a node or a cluster stands for, and what the pass did to it."""

    op: Instruction
    event: Event | None


class Picture:
    """A drawing: its `graph`, and in `boxes` its nodes and clusters by their ids there."""

    def __init__(self, module: Module, selection: Selection, view: View) -> None:
        self.graph = new_graph(module.name)
        self.boxes: dict[str, Box] = {}
        self._nodes: dict[Instruction, str] = {}
        self._selection = selection
        self._sources = SourceMap(module, infer=False)
        self._events = view.changes[1].events if view.changes else None
        self._shown = set(selection.everything())
        self._numbers = itertools.count()
        groups = itertools.groupby(selection.outer, key=lambda op: op.parent)
        for computation, ops in groups:
            if computation.is_entry:
                self._add_nodes(self.graph, ops)
            else:
                self._add_cluster(self.graph, f"%{computation.name}", "#fbfbfc", ops)
        for op in self._nodes:
            self._add_edges(op)
        if view.changes:
            self._add_removed(*view.changes)
            self.graph.attr(label=legend(f"{module.name}: what {view.changed_by} did"))

    def _is_highlighted(self, op: Instruction) -> bool:
        return op in self._selection.focus or self._change_colour(op) is not None

    def _has_box(self, op: Instruction) -> bool:
        return self._passes_to(op) is None and (self._is_highlighted(op) or not is_inlined(op))

    def _passes_to(self, op: Instruction) -> Instruction | None:
        """Edges run straight through get-tuple-elements, and in and out of an open fusion."""
        expanded = self._selection.expanded
        if isinstance(op, Fusion):
            return op.body.root if op in expanded and op.body.root.operands else None
        if op in self._selection.focus:
            return None
        if isinstance(op, Parameter):
            caller = next(iter(op.parent.callers), None)
            is_open = isinstance(caller, Fusion) and caller in expanded
            is_fed = caller and is_open and op.number < len(caller.operands)
            return caller.operands[op.number] if caller and is_fed else None
        is_label = is_edge(op) and not is_inlined(op) and not self._is_highlighted(op)
        return op.operands[0] if is_label and op.operands[0] in self._shown else None

    def _source(self, op: Instruction) -> Instruction:
        return self._trace_back(op)[0]

    def _trace_back(self, op: Instruction) -> tuple[Instruction, str]:
        """Where an edge from `op` starts, and the tuple elements it picks on the way."""
        picked = ""
        while (earlier := self._passes_to(op)) is not None:
            picked = f"#{op.index}{picked}" if isinstance(op, GetTupleElement) else picked
            op = earlier
        return op, picked

    def _add_nodes(self, graph: graphviz.Digraph, ops: Iterable[Instruction]) -> None:
        for op in ops:
            if op in self._selection.expanded:
                for callee in dict.fromkeys(op.called):
                    is_fusion = isinstance(op, Fusion)
                    title = f"%{op.name}" if is_fusion else f"%{callee.name} of %{op.name}"
                    fill = self._change_colour(op) or ("#eef3fb" if is_fusion else "#f7f7f4")
                    self._add_cluster(graph, title, fill, callee.post_order(), caller=op)
            if self._has_box(op):
                self._add_node(graph, op)

    def _add_cluster(
        self,
        graph: graphviz.Digraph,
        title: str,
        fill: str,
        ops: Iterable[Instruction],
        caller: Instruction | None = None,
    ) -> None:
        with graph.subgraph(name=f"cluster_{next(self._numbers)}") as cluster:
            cluster.attr(
                label=label(clip(title, 2 * WIDTH), [], []),
                style="rounded,filled",
                fillcolor=f"{fill}80",
                color=MUTED,
                penwidth="3" if caller in self._selection.focus else "0.6",
                fontsize="10",
                labeljust="l",
                tooltip=box_tooltip(caller, self._sources) if caller else " ",
                id=self._new_box(caller) if caller else f"c{next(self._numbers)}",
            )
            self._add_nodes(cluster, ops)

    def _new_box(self, op: Instruction, removal: Event | None = None) -> str:
        number = f"n{next(self._numbers)}"
        self.boxes[number] = Box(op, removal or (self._events or {}).get(op.id))
        return number

    def _change_colour(self, op: Instruction) -> str | None:
        event = self._events and self._events.get(op.id)
        return CHANGE_COLOURS[event.kind] if event else None

    def _add_node(self, graph: graphviz.Digraph, op: Instruction) -> None:
        self._nodes[op] = node = self._new_box(op)
        details = list(self._details(op))
        if len(details) > _MOST_DETAILS + 1:
            details[_MOST_DETAILS:] = [f"and {len(details) - _MOST_DETAILS} more"]
        fill = colour_of(op) if self._events is None else self._change_colour(op) or "white"
        graph.node(
            node,
            box_label(op, details),
            id=node,
            fillcolor=fill,
            tooltip=box_tooltip(op, self._sources),
            penwidth="3" if op in self._selection.focus else "1",
            peripheries="2" if op.is_root and not op.parent.is_fused else "1",
        )

    def _details(self, op: Instruction) -> Iterator[str]:
        if op.called and op not in self._selection.expanded:
            yield summary_of_callees(op)
        hidden = 0
        for position, operand in enumerate(map(self._source, op.operands)):
            if is_inlined(operand) and not (operand in self._shown and self._has_box(operand)):
                yield f"operand {position} = {inline_text(operand)}"
            else:
                hidden += operand not in self._shown
        counts = {"operands": hidden, "users": sum(user not in self._shown for user in op.users)}
        yield from (f"{what} not shown: {count}" for what, count in counts.items() if count)

    def _add_edges(self, op: Instruction) -> None:
        is_open = op in self._selection.expanded
        is_numbered = 1 < len(op.operands) <= 3 and not (op.is_commutative or op.called)
        labels: dict[tuple[Instruction, Instruction], list[str]] = {}
        for position, operand in enumerate(op.operands):
            source, picked = self._trace_back(operand)
            for target in self._targets(op, position) if is_open else [op]:
                text = " ".join(filter(None, (picked, str(position) * is_numbered)))
                labels.setdefault((source, target), []).append(text)
        # Many operands in one row make a picture very wide, so they are staggered.
        rows = 1 + len(labels) // _OPERANDS_IN_A_ROW
        for number, ((source, target), texts) in enumerate(labels.items()):
            text = f"x{len(texts)}" if len(texts) > 3 else ", ".join(filter(None, texts))
            self._edge(
                source,
                target,
                label=f" {text}" if text else None,
                minlen=str(1 + number % rows) if rows > 1 else None,
            )
        for before in op.control_predecessors:
            self._edge(before, op, style="dotted", color="#c2410c")
        for callee in op.called if is_open else ():
            self._edge(callee.root, op, style="dashed")

    def _targets(self, caller: Instruction, position: int) -> list[Instruction]:
        """Where an operand of an open call, loop or conditional leads."""
        if isinstance(caller, Conditional):
            inner = [caller.branches[position - 1].parameters[0]] if position else []
        else:
            # XLA's verifier lets a fusion have more operands than parameters.
            inner = [op for each in caller.called for op in each.parameters[position:][:1]]
        return [op for op in inner if op in self._nodes] or [caller]

    def _edge(self, source: Instruction, target: Instruction, **style: str | None) -> None:
        if tail := self._nodes.get(self._source(source)):
            self.graph.edge(tail, self._nodes[target], **style)

    def _add_removed(self, before: Module, link: Link) -> None:
        """What the pass removed, joined to its neighbours that are still there."""
        by_id = {op.id: self._nodes.get(self._source(op)) for op in self._shown}
        gone = [
            op
            for op in before.instructions()
            if op.id in link.removals and not (op.is_parameter and not op.parent.is_entry)
        ]
        room = max(len(self._nodes), _FEWEST_REMOVED)
        shown = {op: self._new_box(op, link.removals[op.id]) for op in gone[:room]}
        style = {"style": "rounded,filled,dashed", "fillcolor": CHANGE_COLOURS["removed"]}
        sources = SourceMap(before, infer=False)
        for op, node in shown.items():
            tooltip = box_tooltip(op, sources)
            self.graph.node(node, box_label(op, []), id=node, tooltip=tooltip, **style)
            for operand in dict.fromkeys(op.operands):
                if tail := shown.get(operand) or by_id.get(link.heir(operand.id) or 0):
                    self.graph.edge(tail, node, style="dashed", color="#d9480f")
            for user in op.users:
                if head := by_id.get(link.heir(user.id) or 0):
                    self.graph.edge(node, head, style="dashed", color="#d9480f")
        if len(gone) > len(shown):
            self.graph.node("more", f"{len(gone) - len(shown)} more removed", **style)
