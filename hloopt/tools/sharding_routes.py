"""The way by which a sharding came from the user's annotation to an instruction."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hloopt import ops
from hloopt.analysis import label_of, sharding_sources
from hloopt.ir import Instruction, Sharding, source_info
from hloopt.tools.arguments import sharding_text
from hloopt.tools.collectives.shardings import last_propagation, unpartitioned_module
from hloopt.tools.origins import Origin
from hloopt.trace import Trace
from hloopt.trace.descent import collectives_in

# In a cause, as `label_of` writes them. A path is known only by the words that follow it.
_LABEL = re.compile(r"%[\w.-]*\w|argument \d+|[^ ]+(?= is | has |, whose )")
_SHOWN_AT_EACH_END = 3


class _Array(NamedTuple):
    """An instruction of the stage after propagation, or one array of its tuple."""

    name: str
    op: Instruction
    sharding: Sharding

    @property
    def spec(self) -> str:
        return sharding_text(self.sharding)


class Route(NamedTuple):
    """The arrays from one to the annotation that its sharding follows from."""

    path: tuple[_Array, ...]

    @property
    def annotation(self) -> str:
        """What the user wrote, and where."""
        name, op, _ = self.path[-1]
        if op.is_parameter and op.parent.is_entry:
            label = label_of(op)
            return f"{'the argument ' * (' ' not in label)}{label}{name.removeprefix(op.name)}"
        if op is op.parent.module.entry.root or name.startswith("out_sharding"):
            return f"the result %{name}"
        where = f" at {line}" if (line := source_info(op).line) else ""
        if _is_spec_of_shard_map(op):
            return f"a spec of the shard_map{where}"
        return f"the {'constraint' if _is_constraint(op) else 'annotation on'} %{name}{where}"

    def __str__(self) -> str:
        first, *others = self.path
        text = f"%{first.name} is {first.spec}"
        if not others:
            return f"{text}: it is {self.annotation}"
        names = [f"%{each.name}" for each in reversed(others[:-1])]
        if len(names) > 2 * _SHOWN_AT_EACH_END + 1:
            middle = slice(_SHOWN_AT_EACH_END, -_SHOWN_AT_EACH_END)
            names[middle] = [f"{len(names[middle])} more"]
        through = f", through {', '.join(names)}" if names else ""
        return f"{text}, from {self.annotation}, which is {others[-1].spec}{through}"

    def as_json(self) -> dict[str, Any]:
        first, last = self.path[0], self.path[-1]
        return {
            "instruction": first.name,
            "sharding": first.spec,
            "annotation": self.annotation,
            "annotated_sharding": last.spec,
            "source": source_info(last.op).line,
            "path": [each.name for each in self.path],
        }


def recorded_causes(op: Instruction) -> list[str]:
    """What hloopt's partitioner said of the collectives that `op` is, wraps or waits for."""
    causes = (cause for each in (op, *collectives_in(op)) for cause in each.annotations.causes)
    return list(dict.fromkeys(causes))


def routes_of(
    trace: Trace, position: int, op: Instruction, origins: Iterable[Origin]
) -> list[Route]:
    """One to each annotation behind its sharding, or behind those that called for a collective."""
    origins, stages = list(origins), trace[: position + 1]
    stage, causes = last_propagation(stages), recorded_causes(op)
    has_lead = op.annotations.sharding or causes or any(x.made_for for x in origins)
    if not (stage or has_lead) or not (module := unpartitioned_module(stage or stages[-1])):
        return []
    by_name = {each.name: each for each in module.instructions()}
    arguments = {label_of(each): each.name for each in module.entry.parameters}
    labels = (label for cause in causes for label in _LABEL.findall(cause))
    named = [arguments.get(x, x[1:]) for x in labels if x in arguments or x.startswith("%")]
    served = [by_name[name] for origin in origins for name in origin.made_for if name in by_name]
    if not named:  # partial results, which the operands' shardings bring about
        named = [each.name for user in served for each in user.operands]
    names = dict.fromkeys([op.name, *named, *(each.name for each in served)])
    by_annotation: dict[str, Route] = {}
    for array in (x for name in names if name in by_name for x in _arrays(by_name[name])):
        for route in _routes(array, by_name):
            by_annotation.setdefault(route.path[-1].name, route)
    return list(by_annotation.values())


def _arrays(op: Instruction) -> list[_Array]:
    leaves = op.annotations.sharding.leaves if op.annotations.sharding else ()
    return [_Array(op.name + f"#{at}" * op.shape.is_tuple, op, x) for at, x in enumerate(leaves)]


def _find(name: str, by_name: dict[str, Instruction]) -> _Array | None:
    op = by_name.get(name.partition("#")[0])
    return next((each for each in _arrays(op) if each.name == name), None) if op else None


def _routes(start: _Array, by_name: dict[str, Instruction]) -> Iterator[Route]:
    origins, op = sharding_sources(start.sharding), start.op
    if not origins and ((op.parent.is_entry and op.is_parameter) or _is_constraint(op)):
        yield Route((start,))
    for origin in filter(None, (_find(name, by_name) for name in origins)):
        path, each = {start.name: start}, start
        while each.name != origin.name:
            via = sharding_sources(each.sharding).get(origin.name, origin.name)
            each = origin if via in path else _find(via, by_name) or origin
            path[each.name] = each
        yield Route(tuple(path.values()))


def _is_constraint(op: Instruction) -> bool:
    names = "constraint", "in_spec", "out_spec", "out_sharding"
    return isinstance(op, ops.Copy | ops.CustomCall) and op.name.partition(".")[0] in names


def _is_spec_of_shard_map(op: Instruction) -> bool:
    calls = (each for each in (op, *op.users) if isinstance(each, ops.CustomCall))
    return any(each.target.startswith("SPMD") for each in calls)
