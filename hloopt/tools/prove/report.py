"""Answers as lines of text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from textwrap import shorten

from hloopt.ir import Module
from hloopt.text.printer import print_instruction
from hloopt.tools.prove.answer import MODULE_ONLY, Answer, Kind, Verdict, together
from hloopt.tools.prove.stages import Rewrite

_WIDTH, _SHOWN_INPUTS, _SHOWN_INSTRUCTIONS = 160, 12, 12


def details(answer: Answer) -> Iterator[str]:
    """What goes below the headline: the counter-example, or what a proof assumes."""
    inputs = list(answer.input_lines())
    shown = [x for x in inputs if len(inputs) <= _SHOWN_INPUTS or not x.endswith("all 0")]
    yield from _at_most(shown, _SHOWN_INPUTS, "inputs")
    if zeros := len(inputs) - len(shown):
        yield f"{zeros:,} {'other ' * bool(shown)}inputs are all 0"
    if answer.is_cut_out and answer.modules:
        old, new = (_lines(each) for each in answer.modules)
        for title, own, other in (("only before", old, new), ("only after", new, old)):
            lines = [f"  {line}" for line in own if line not in other]
            yield from [f"{title}:", *_at_most(lines, _SHOWN_INSTRUCTIONS, "instructions")]
    if answer.kind is Kind.REALS and answer.difference:
        yield f"the rounding changes: on one input, {answer.difference}"
    yield from (f"assumes: {each}" for each in answer.assumes)


def _lines(module: Module) -> list[str]:
    ops = (op for op in module.entry.post_order() if op.is_root or not op.is_parameter)
    texts = ("ROOT " * op.is_root + print_instruction(op) for op in ops)
    return [shorten(each, _WIDTH, placeholder=" ...") for each in texts]


def _at_most(lines: list[str], count: int, noun: str) -> list[str]:
    more = len(lines) - count
    return [*lines[:count], f"... and {more:,} more {noun}"] if more > 0 else lines


def describe(rewrites: Sequence[Rewrite], verbose: bool = False) -> Iterator[str]:
    """For each rule, the first rewrite of each verdict but a plain proof, the refuted ones last."""
    groups = defaultdict(list)
    for number, each in enumerate(rewrites):
        if verbose or each.answer.verdict is not Verdict.PROVED or each.answer.hidden_difference:
            # Without a rule's name, two refuted places may be two faults.
            fault = "" if each.rule else each.answer.difference
            groups[number if verbose else (each.culprit, each.answer.verdict, fault)].append(each)
    order = list(Verdict).index
    for first, *others in sorted(groups.values(), key=lambda x: order(x[0].answer.verdict)):
        more = f", and {len(others):,} more" * bool(others)
        yield f"{first.culprit} ({first.place}{more}) is {first.answer.headline}"
        if first.answer.verdict is not Verdict.PROVED:
            yield from (f"  {line}" for line in details(first.answer))
        if first.caveat and first.answer.verdict is Verdict.REFUTED:
            yield f"  the rule is marked as a shortcut: {first.caveat}"
    proofs = (each.answer for each in rewrites if each.answer.verdict is Verdict.PROVED)
    yield from (f"the proofs assume: {each}" for each in together(proofs).assumes)


def summary(rewrites: Sequence[Rewrite]) -> str:
    return summary_of([each.answer.category for each in rewrites])


def summary_of(rewrites: Sequence[str]) -> str:
    """Of rewrites that are given by their answers' `category`."""
    counts = Counter(rewrites)
    names = {
        Kind.BIT_EXACT: "proved bit-exact",
        Kind.REALS: "proved over the reals",
        MODULE_ONLY: "proved for this module only",
        Verdict.UNKNOWN: "unknown",
        Verdict.REFUTED: "refuted",
    }
    parts = [f"{counts[key]:,} {name}" for key, name in names.items() if counts[key]]
    total = f"{len(rewrites):,} rewrite{'s' * (len(rewrites) != 1)}"
    return f"{total}: {', '.join(parts)}" if parts else "no pass changed what is computed"
