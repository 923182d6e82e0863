"""Following an instruction through a dump without parsing the stages that left it alone."""

import pytest

import hloopt
from hloopt.dumping import stage_files
from hloopt.trace.lineage import Lineage

X, ROOT = "%x = f32[] parameter(0)", "ROOT %y = f32[] negate(%a)"
SINE = "%a = f32[] sine(%x)"


def history(tmp_path, *bodies):
    """The stages that touch %y."""
    for at, lines in enumerate(bodies):
        body = "".join(f"  {line}\n" for line in (X, *lines))
        text = f"HloModule m{at}\n\nENTRY %main (x: f32[]) -> f32[] {{\n{body}}}\n"
        (tmp_path / f"module_0001.m.{at:04}.p.after_p{at}.before_p{at + 1}.txt").write_text(text)
    trace = hloopt.open_dump(tmp_path)
    last = trace[-1].module.find("y").id
    steps = Lineage(trace).past(last, len(trace) - 1)
    return [(step.position, step.event.kind) for step in steps]


def test_stages_with_the_same_line_are_not_parsed(tmp_path, monkeypatch):
    parsed = []

    def parse(text, name):
        parsed.append(text.split()[1])
        return hloopt.parse(text)

    monkeypatch.setattr(stage_files, "parse", parse)
    named = ROOT + ', metadata={op_name="y"}'
    bodies = [SINE], [SINE, ROOT], [SINE, named], [SINE, ROOT], [SINE, ROOT]
    assert history(tmp_path, *bodies) == [(1, "created")]
    assert set(parsed) == {"m0", "m1", "m4"}


def test_an_operand_that_only_kept_its_name_is_a_change(tmp_path):
    assert history(tmp_path, [SINE, ROOT], ["%a = f32[] cosine(%x)", ROOT]) == [(1, "changed")]


def test_an_unreadable_stage_is_passed_over(tmp_path):
    broken = [SINE, "%b = f32[] negate(%nothing)", ROOT]
    with pytest.warns(hloopt.HloWarning, match="skipping stage 1"):
        assert history(tmp_path, [SINE, "ROOT %y = f32[] negate(%x)"], broken, [SINE, ROOT]) == [
            (2, "changed")
        ]
