"""What the prover says of two modules."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from hloopt.evaluate import Value
from hloopt.evaluate.values import bits_of, leaves, type_of, widen
from hloopt.ir import Array, Module

MODULE_ONLY = "module-only"
_SHOWN_ELEMENTS = 8
_MOST_IN_JSON = 1 << 20


class Verdict(StrEnum):
    """From the best to the worst."""

    PROVED = "proved"
    UNKNOWN = "unknown"
    REFUTED = "refuted"


class Kind(StrEnum):
    """What a proof shows."""

    BIT_EXACT = "bit-exact"
    REALS = "reals"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(Verdict).index, default=Verdict.PROVED)


class ProofLimits(NamedTuple):
    """The most that one comparison may take. `steps` counts z3's own work, and so gives the same
    verdicts on every machine."""

    seconds: float | None = 10.0
    steps: int | None = None
    tries_reals: bool = True
    """z3 does not count all its steps over the reals, so turn them off where there is no clock."""


@dataclass(frozen=True)
class Answer:
    """A verdict, with a proof's `kind`, the `cause` of an unknown, or a counter-example.

    `inputs` are the arguments on which `modules` differ, and `difference` says how. If
    `is_cut_out`, those are parts of the real modules, in which such values may never occur.
    Other answers have a `difference` too, if the rounding was seen to change.
    """

    verdict: Verdict
    kind: Kind | None = None
    assumes: tuple[str, ...] = ()
    cause: str = ""
    difference: str = ""
    inputs: list[Value] | None = field(default=None, repr=False)
    modules: tuple[Module, Module] | None = field(default=None, repr=False)
    is_cut_out: bool = False
    is_final: bool = False
    """Of an unknown: whether more context would only take longer."""
    hidden_difference: str = ""
    """Of a proof: how the rewrite differs when it is cut out, which only this module hides."""

    @property
    def category(self) -> str:
        """What a summary counts it as."""
        return MODULE_ONLY if self.hidden_difference else self.kind or self.verdict

    @property
    def headline(self) -> str:
        if self.hidden_difference:
            return f"proved for this module only: cut out, {self.hidden_difference}"
        if self.verdict is Verdict.PROVED:
            return "proved over the reals" if self.kind is Kind.REALS else "proved bit-exact"
        where = " for the cut-out alone" * self.is_cut_out
        return f"{self.verdict}{where}: {self.cause or self.difference}"

    def input_lines(self) -> Iterator[str]:
        """The counter-example, with only the elements of a large array that are not zero."""
        parameters = self.modules[0].entry.parameters if self.modules else ()
        for op, value in zip(parameters, self.inputs or (), strict=False):
            for (index, shape), array in zip(op.shape.leaves(), leaves(value), strict=True):
                name = f"%{op.name}{''.join(f'#{each}' for each in index)}"
                if shape.is_array:
                    yield f"{name} = {shape.text_without_layout} {_brief(array)}"

    def as_json(self) -> dict[str, Any]:
        parameters = self.modules[0].entry.parameters if self.modules else ()
        return {
            "verdict": self.verdict,
            "kind": self.kind,
            "assumes": self.assumes,
            "cause": self.cause or None,
            "difference": self.difference or None,
            "inputs": None if self.inputs is None else [*map(_as_json, self.inputs)],
            "input_names": None if self.inputs is None else [op.name for op in parameters],
            "is_cut_out": self.is_cut_out,
            "hidden_difference": self.hidden_difference or None,
        }


def unknown(cause: str) -> Answer:
    return Answer(Verdict.UNKNOWN, cause=cause)


def together(proofs: Iterable[Answer]) -> Answer:
    """One proof from those of the parts."""
    parts = list(proofs)
    kind = Kind.REALS if any(each.kind is Kind.REALS for each in parts) else Kind.BIT_EXACT
    assumes = dict.fromkeys(text for each in parts for text in each.assumes)
    difference = next((each.difference for each in parts if each.difference), "")
    hidden = next(filter(None, (each.hidden_difference for each in parts)), "")
    return Answer(
        Verdict.PROVED, kind, tuple(assumes), difference=difference, hidden_difference=hidden
    )


def is_set(array: Array) -> Array:
    """Where it has a bit set, so -0 counts."""
    if array.dtype.kind == "c":
        return np.asarray(is_set(array.real.copy()) | is_set(array.imag.copy()))
    return np.asarray(bits_of(array) != 0)


def _brief(array: Array) -> str:
    if array.size <= _SHOWN_ELEMENTS:
        return _literal(array)
    places = np.argwhere(is_set(array))
    if not len(places):
        return "all 0"
    if array.tobytes() == array.flat[0].tobytes() * array.size:
        return f"all {array.flat[0]!s}"
    shown = [f"{at} = {array[tuple(at)]!s}" for at in places[:_SHOWN_ELEMENTS].tolist()]
    more = len(places) - len(shown)
    return f"0, but for {', '.join(shown)}" + f" and {more:,} more" * bool(more)


def _literal(array: Array) -> str:
    return f"{{{', '.join(map(_literal, array))}}}" if array.ndim else str(array[()]).lower()


def _as_json(value: Value) -> Any:
    """JSON has no NaN, infinity or complex number, so those are text."""
    if isinstance(value, tuple):
        return [*map(_as_json, value)]
    if value.size > _MOST_IN_JSON:
        return None
    if type_of(value).is_complex:
        return value.astype(str).tolist()
    spell = np.frompyfunc(lambda x: x if math.isfinite(x) else str(x), 1, 1)
    return np.asarray(spell(widen(value).astype(object)), object).tolist()
