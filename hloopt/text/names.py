"""Names made unique as XLA's parser does it: in the text, they are local to a computation."""

import re
from collections.abc import Sequence
from operator import attrgetter

from hloopt.ir import Computation, Instruction
from hloopt.ir.element_type import ELEMENT_TYPES

_NUMBERED = re.compile(r"(.+)\.([0-9]{1,18})")
_PADDED = re.compile(r"\.0[0-9]")
_RESERVED = ELEMENT_TYPES.keys() - {"tuple", "buffer"}


def sanitized(name: str) -> str:
    """XLA keeps the names of types, and most that start with two underscores, for itself."""
    if name in _RESERVED:
        return f"{name}_"
    return f"a{name[1:]}" if name.startswith("__") and not name.startswith("__xla_") else name


def are_unique(names: list[str]) -> bool:
    """To XLA, `x`, `x.0` and `x.00` are one name."""
    lines = "\n".join(["", *names, ""])
    if "\n__" in lines or _PADDED.search(lines):
        return False
    distinct = set(names)
    stems = (part.rpartition("\n")[2] for part in lines.split(".0\n")[:-1])
    return len(distinct) == len(names) and distinct.isdisjoint([*_RESERVED, *stems])


def make_unique(named: Sequence[Instruction | Computation]) -> None:
    """Give each later holder of a name the lowest number that is still free."""
    names: list[str] = list(map(attrgetter("_name"), named))
    if are_unique(names):
        return
    taken: set[tuple[str, int]] = set()
    lowest_free: dict[str, int] = {}
    for each, name in zip(named, map(sanitized, names), strict=True):
        numbered = _NUMBERED.fullmatch(name)
        stem, number = (numbered[1], int(numbered[2])) if numbered else (name, 0)
        if (stem, number) in taken:
            number = lowest_free.get(stem, 0)
            while (stem, number) in taken:
                number += 1
            lowest_free[stem] = number
        taken.add((stem, number))
        each._name = f"{stem}.{number}" if number or numbered else stem
