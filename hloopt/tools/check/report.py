"""A verdict for each stage of a trace."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from hloopt.evaluate.values import leaves
from hloopt.tools.check.blind import hide_everything
from hloopt.tools.check.nans import NanSource, nan_notes
from hloopt.tools.check.reference import Reference, Verdict
from hloopt.trace.summary import GAP

NOTHING_FINITE = "even before any pass, the result has no finite value to compare"


class StageCheck(NamedTuple):
    """The verdict on one stage.

    `drift` is the largest relative error against the input's result, at most 1.
    `is_inherited` says that the result is the previous stage's, but for rounding.
    `new_reference` is set where the parameters change: later stages are compared with it.
    """

    position: int
    name: str
    verdict: Verdict
    drift: float | None = None
    detail: str = ""
    is_inherited: bool = False
    new_reference: Reference | None = None
    follows_gap: bool = False

    @property
    def title(self) -> str:
        return self.name + GAP * self.follows_gap

    @property
    def is_culprit(self) -> bool:
        return self.verdict in (Verdict.WRONG, Verdict.FAILED) and not self.is_inherited

    def as_json(self) -> dict[str, Any]:
        return {
            "stage": self.position,
            "pass": self.name,
            "verdict": str(self.verdict),
            "drift": self.drift,
            "detail": self.detail or None,
            "inherited": self.is_inherited,
            "follows_gap": self.follows_gap,
        }


@dataclass(frozen=True)
class Report:
    """The result of checking a trace.

    `stages` has the stages that changed the module or failed, in order.
    """

    reference: Reference
    stages: tuple[StageCheck, ...]
    nan_source: NanSource | None = None

    @property
    def first_wrong(self) -> StageCheck | None:
        return next((stage for stage in self.stages if stage.is_culprit), None)

    @property
    def blind_spot(self) -> StageCheck | None:
        """The first unchecked stage for which no later one vouches."""
        first = None
        for stage in self.stages:
            first = (first or stage) if stage.verdict is Verdict.UNCHECKED else None
            if first and stage.new_reference:
                break
        return first

    def reference_for(self, position: int) -> Reference:
        renewed = (each.new_reference for each in self.stages[::-1] if each.position < position)
        return next(filter(None, renewed), self.reference)

    @property
    def passed(self) -> bool:
        """No stage is wrong, and the last is seen to be right. Large drift passes unless the
        user has set a tolerance."""
        verdicts = [stage.verdict for stage in self.stages]
        is_too_far = self.reference.options.has_tolerance and Verdict.LARGE_DRIFT in verdicts
        return not (self.first_wrong or is_too_far or self.blind_spot or self.shows_nothing)

    @property
    def shows_nothing(self) -> bool:
        """Whether stages were compared with a result that is all NaN or infinite."""
        arrays = list(leaves(self.reference.results[0]))
        return bool(self.stages) and hide_everything(self.reference.not_finite, arrays)

    @property
    def warning(self) -> str | None:
        return "; ".join(nan_notes(self.reference, self.nan_source)) or None

    @property
    def summary(self) -> str:
        if not self.stages:
            return "no pass changed the module"
        counts = Counter(stage.verdict for stage in self.stages)
        tally = ", ".join(f"{counts[each]} {each}" for each in Verdict if counts[each])
        if wrong := self.first_wrong:
            outcome = f"first {wrong.verdict} at stage {wrong.position}, {wrong.title}"
        elif blind := self.blind_spot:
            outcome = f"incomplete: stage {blind.position}, {blind.name}, could not be checked"
        elif self.shows_nothing:
            outcome = f"incomplete: {NOTHING_FINITE}"
        elif self.passed:
            outcome = "no pass is wrong on these inputs"
        else:
            outcome = "drift adds up beyond the tolerance"
        return f"{outcome} (verdicts: {tally})"

    def as_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "summary": self.summary,
            "warning": self.warning,
            "nan_source": self.nan_source and self.nan_source.op.name,
            "rtol": self.reference.options.rtol,
            "stages": [stage.as_json() for stage in self.stages],
        }
