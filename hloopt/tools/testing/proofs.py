"""Holding each rewrite of a test to a proof."""

from collections.abc import Iterator

from hloopt.tools.prove import Prover, Rewrite, Verdict, prove_trace
from hloopt.tools.prove.report import details
from hloopt.tools.testing.outcomes import Failure, Outcome
from hloopt.trace import Trace


def is_proved(prover: Prover, outcome: Outcome, trace: Trace) -> Iterator[Failure]:
    """A rewrite that cannot be decided, or holds only in this module, passes with a note."""
    if outcome.case.directives("NO-COMPARE"):
        return
    for each in prove_trace(trace, outcome.execution.settings, prover):
        answer = each.answer
        outcome.proofs.append(answer.category)
        if complaint := complaint_about_rewrite(each):
            yield Failure(outcome.case.first_hlo_line, complaint, "\n".join(details(answer)))
        elif answer.verdict is Verdict.UNKNOWN or answer.hidden_difference:
            outcome.notes.append(f"{each.culprit} is {answer.headline}")


def complaint_about_rewrite(rewrite: Rewrite) -> str | None:
    """How it does more than its rule admits, if it does."""
    answer = rewrite.answer
    if answer.verdict is Verdict.REFUTED and not rewrite.caveat:
        return f"{rewrite.culprit} is {answer.headline}"
    if answer.difference and rewrite.claims_exact():
        return f"{rewrite.culprit} changes the rounding, so it needs exact=False"
    return None
