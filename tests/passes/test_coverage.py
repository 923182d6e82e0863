"""Every built-in pass and rule has its cases."""

from dataclasses import replace

from hloopt.rewrite import RuleSet, run_passes
from hloopt.rewrite.explain import explain
from hloopt.tools.testing import Coverage
from hloopt_passes.core.algsimp import algsimp
from tests.passes import reference
from tests.passes.cases import all_outcomes
from tests.passes.reference import built_in_passes


def test_every_rule_fires_and_every_pass_changes_some_case():
    coverage = Coverage()
    for outcome in all_outcomes():
        coverage.see(outcome.execution)
    assert coverage.unfired == []
    changing = {x.name for each in all_outcomes() for x in each.execution.trace if x.changed}
    assert {each.name for each in built_in_passes()} - changing == set()


def test_every_pass_and_rule_is_documented():
    passes = built_in_passes()
    rules = [rule for each in passes if isinstance(each, RuleSet) for rule in each.rules.values()]
    assert [each.name for each in (*passes, *rules) if not each.doc] == []


def test_the_generated_files_are_current():
    hint = "run `python -m tests.passes.reference`"
    assert reference.EXAMPLES.read_text(encoding="utf-8") == reference.examples_text(), hint
    assert reference.REFERENCE.read_text(encoding="utf-8") == reference.reference_text(), hint


def test_every_pass_and_rule_is_explained_with_an_example():
    names = [each.name for each in built_in_passes()]
    names += [f"{p.name}/{rule}" for p in built_in_passes() for rule in getattr(p, "rules", ())]
    assert [name for name in names if "\nAfter:\n" not in explain(name)] == []


def test_no_operand_class_hides_a_match_from_algsimp(monkeypatch):
    def firings():
        traces = (run_passes(module, "algsimp{fast_math=true}") for module in modules)
        return [[(x.rule, x.instruction_name) for x in trace[-1].firings] for trace in traces]

    modules = [
        trace[0].module
        for trace in (outcome.execution.trace for outcome in all_outcomes())
        if any(stage.name == "algsimp" for stage in trace)
    ]
    filtered = firings()
    unfiltered = {name: replace(rule, of=()) for name, rule in algsimp.rules.items()}
    monkeypatch.setattr(algsimp, "rules", unfiltered)
    assert firings() == filtered
    assert sum(map(len, filtered)) > len(algsimp.rules)
