"""The part of `hloopt run`'s report that compares its result with the interpreter's."""

from collections.abc import Iterable, Iterator
from typing import Any

from hloopt.evaluate.values import leaves
from hloopt.tools.check import Reference, Verdict
from hloopt.tools.check.blind import BlindSpot, describe, hide_everything, name_results
from hloopt.tools.check.nans import nan_notes, nan_source
from hloopt.tools.check.reference import Results


def compare(results: Results, reference: Reference, shared: Iterable[BlindSpot]) -> dict[str, Any]:
    """`shared` are the arrays that came from the interpreter's own code."""
    verdict, _, detail, loose = reference.judge(results)
    fails = verdict in (Verdict.WRONG, Verdict.UNCHECKED)
    arrays, spots = list(leaves(results[0])), [*shared, *loose]
    source = nan_source(reference)
    notes = describe(spots, len(arrays)) + nan_notes(reference, source)
    spots += reference.not_finite
    if not any(array.size for array in arrays):
        notes = ["the result has no elements"]
    is_empty = hide_everything(spots, arrays) or not any(array.size for array in arrays)
    if is_empty and not fails:
        verdict = Verdict.LARGE_DRIFT if loose else Verdict.UNCHECKED
        detail = "; ".join(notes)
    report = _report(False if fails else None if is_empty else True, verdict, detail, notes)
    if not (fails or reference.options.has_tolerance):
        errors, count = reference.errors_against_f64(results), len(arrays)
        worst = enumerate(max(filter(None, errors[n::count]), default=None) for n in range(count))
        report["errors"] = [{"result": n, "error": e[0], "own_error": e[1]} for n, e in worst if e]
    return report | {
        "rtol": reference.options.rtol,
        "unconfirmed": sorted({spot.result for spot in spots}),
        "nan_source": source and source.op.name,
    }


def nothing_to_compare() -> dict[str, Any]:
    reason = "the interpreter ran the module as given, so it would be compared with itself"
    return _report(None, Verdict.UNCHECKED, reason, [reason])


def _report(
    matches: bool | None, verdict: Verdict, detail: str, notes: list[str]
) -> dict[str, Any]:
    return {
        "matches": matches,
        "mismatch": detail if matches is False else None,
        "verdict": verdict,
        "detail": detail,
        "notes": notes,
    }


def tell(report: dict[str, Any]) -> Iterator[str]:
    if report["matches"] is False:
        is_wrong = report["verdict"] is Verdict.WRONG
        headline = "MISMATCH with" if is_wrong else "not confirmed by"
        yield f"{headline} the interpreter: {report['detail']}"
        return
    if report["matches"] is None:
        yield "not confirmed by the interpreter:"
    else:
        yield f"matches the interpreter ({_grounds(report)})" + ", except:" * bool(report["notes"])
    yield from (f"  {note}" for note in report["notes"])


def _grounds(report: dict[str, Any]) -> str:
    if "errors" not in report:
        return "within your tolerance"
    confirmed = [each for each in report["errors"] if each["result"] not in report["unconfirmed"]]
    if not confirmed:
        return "exactly" if report["verdict"] is Verdict.SAME else "but for rounding"
    worst, count = max(confirmed, key=lambda each: each["error"]), len(report["results"])
    where = f" in {name_results([worst['result']], count)}" * (count > 1)
    own = f"the interpreter's is {worst['own_error']:.1e}"
    return f"the relative error against f64 is {worst['error']:.1e}{where}; {own}"
