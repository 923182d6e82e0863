"""Proving the rewrites of passes and dumps, from the command line."""

import importlib.util
import json

import pytest

import hloopt
from hloopt.cli import main
from hloopt.driver import Settings
from hloopt.evaluate import evaluate
from hloopt.rewrite.plugins import unload_plugin
from hloopt.tools.check.inputs import read_arguments
from hloopt.tools.prove import Prover, changes, decision, prove_trace
from hloopt.trace import Contents, Stage, Trace

PLUGIN = '''
from hloopt import RuleSet
from hloopt.ops import Abs, Divide

hasty = RuleSet("hasty", "Rules that are right only at times.")

@hasty.rule(Abs)
def drop_abs(op, b):
    """|x| -> x"""
    return op.operand

@hasty.rule(Divide)
def use_reciprocal(op, b):
    """x / 3 -> x * (1 / 3)"""
    return b.multiply(op.lhs, b.full(op.shape, 1 / 3))
'''
SQUARE = "ENTRY main { x = %s[4] parameter(0)  s = multiply(x, x)  ROOT a = abs(s) }"


@pytest.fixture
def prove(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hasty.py").write_text(PLUGIN)

    def run(text, *flags, command=("prove", "--passes=hasty")):
        (tmp_path / "m.hlo").write_text(text)
        status = main([*command, "m.hlo", "--plugin=hasty.py", *flags])
        return status, capsys.readouterr().out

    yield run
    unload_plugin((tmp_path / "hasty.py").resolve())


def test_a_rule_that_is_right_in_its_context_is_proved(prove):
    status, text = prove(SQUARE % "f16")
    assert status == 0 and text.endswith("1 rewrite: 1 proved bit-exact\nverdict: proved\n")


def test_a_wrong_rule_that_its_users_hide_is_proved_for_that_module_only(prove):
    text = "ENTRY main { x = s8[] parameter(0)  a = abs(x)  ROOT s = multiply(a, a) }"
    _, report = prove(text)
    assert "hasty/drop_abs (stage 1, %a in %main) is proved for this module only: cut out" in report
    assert "1 rewrite: 1 proved for this module only" in report
    assert json.loads(prove(text, "--json")[1])["hidden_difference"]
    _, report = prove(f"// RUN: hloopt %s --passes=hasty\n{text}", "--prove", command=["test"])
    assert "hasty/drop_abs is proved for this module only" in report


def test_a_refuted_rule_is_named_and_its_input_saved(prove):
    status, text = prove(SQUARE % "s16", "--json", "-o", "bad.npz")
    report = json.loads(text)
    assert (status, report["verdict"], report["rule"]) == (1, "refuted", "hasty/drop_abs")
    assert not report["is_cut_out"]
    module = hloopt.load("m.hlo")
    [x] = read_arguments(module, ["bad.npz"], [module.entry.parameters[0].shape])
    assert x.tolist() == report["inputs"][0]
    assert (x * x).min() < 0


def test_in_a_large_module_the_answer_is_for_the_cut_out(prove, monkeypatch):
    monkeypatch.setattr(changes, "_SMALL_MODULE", 1)
    status, text = prove(SQUARE % "s16", "-o", "bad.npz")
    assert status == 1
    assert "hasty/drop_abs (stage 1, %a in %main) is refuted for the cut-out alone" in text
    before, after = (hloopt.load(f"bad.{side}.hlo") for side in ("before", "after"))
    inputs = read_arguments(before, ["bad.npz"], [op.shape for op in before.entry.parameters])
    assert (evaluate(before, inputs) != evaluate(after, inputs)).any()


def test_identical_firings_are_proved_once_and_ctrl_c_keeps_them(prove, monkeypatch):
    calls, decide = [], decision.decide

    def counted(before, *rest):
        calls.append(before)
        if before.entry.root.shape.element_type.is_signed:
            raise KeyboardInterrupt
        return decide(before, *rest)

    monkeypatch.setattr(decision, "decide", counted)
    lines = [f"p{n} = f32[4] parameter({n})  d{n} = divide(p{n}, c)" for n in range(3)]
    status, text = prove(
        f"""ENTRY main {{ c = f32[4] constant({{3, 3, 3, 3}})  {" ".join(lines)}
        i = s32[] parameter(3)  a = abs(i)  ROOT t = tuple(d0, d1, d2, a) }}"""
    )
    assert (status, len(calls)) == (130, 2)
    assert "3 proved over the reals\nverdict: unknown; the rest is not checked" in text


def test_tests_fail_where_a_rule_does_more_than_it_admits(prove):
    third = "ENTRY main { x = f32[] parameter(0)  c = f32[] constant(3)  ROOT d = divide(x, c) }"
    cases = "\n// -----\n".join([SQUARE % "f16", SQUARE % "s16", third])
    text = f"// RUN: hloopt %s --passes=hasty --split-input-file\n{cases}"
    assert prove(text, command=["test"])[0] == 0
    status, report = prove(text, "--prove", command=["test"])
    assert status == 1
    assert "hasty/drop_abs is refuted" in report
    assert "hasty/use_reciprocal changes the rounding, so it needs exact=False" in report
    assert "1 passed, 2 failed" in report


def test_without_z3_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(hloopt.HloError, match="`prove` extra"):
        Prover()


def verdicts_of_dump(name, before, after):
    stages = (
        Stage(title, Contents.of(hloopt.parse(text)), changed=True)
        for title, text in (("input", before), (name, after))
    )
    return [each.answer for each in prove_trace(Trace(tuple(stages)), Settings(), Prover())]


def test_stages_without_firings_are_compared():
    start = "ENTRY main { x = s32[8] parameter(0)  i = s32[] parameter(1)  j = s32[] parameter(2)"
    nested = """w = s32[3] dynamic-slice(x, i), dynamic_slice_sizes={3}
        ROOT p = s32[2] dynamic-slice(w, j), dynamic_slice_sizes={2} }"""
    merged = "k = add(i, j)  ROOT q = s32[2] dynamic-slice(x, k), dynamic_slice_sizes={2} }"
    [answer] = verdicts_of_dump("algsimp", f"{start} {nested}", f"{start} {merged}")
    assert (answer.verdict, answer.is_cut_out, len(answer.inputs)) == ("refuted", False, 3)


def test_every_user_of_a_replaced_instruction_counts():
    def text(step):
        return f"""ENTRY main {{ x = s32[] parameter(0)  zero = s32[] constant(0)  {step}
            a = and(V, zero)  b = not(V)  ROOT t = tuple(a, b) }}""".replace("V", step[0])

    answers = verdicts_of_dump("some-pass", text("u = negate(x)"), text("v = not(x)"))
    assert [each.verdict for each in answers] == ["refuted"]


def test_a_change_that_another_makes_up_for_is_not_blamed(monkeypatch):
    monkeypatch.setattr(changes, "_SMALL_MODULE", 1)
    text = "ENTRY main { x = s32[] parameter(0)  a = %s(x)  ROOT b = %s(a) }"
    answers = verdicts_of_dump("some-pass", text % ("not", "not"), text % ("negate", "negate"))
    assert "refuted" not in [each.verdict for each in answers]


@pytest.mark.parametrize(
    ("after", "verdicts"),
    [
        ("r = not(x)  n = negate(r)  ROOT u = abs(n)", {"unknown", "proved"}),
        ("m = copy(x)  r = not(m)  ROOT u = abs(r)", {"refuted"}),
    ],
)
def test_a_name_that_another_instruction_took_is_not_blamed(monkeypatch, after, verdicts):
    monkeypatch.setattr(changes, "_SMALL_MODULE", 1)
    text = "ENTRY main { x = s32[] parameter(0)  %s }"
    before = "a = negate(x)  r = not(a)  ROOT u = abs(r)"
    answers = verdicts_of_dump("algsimp", text % before, text % after)
    assert {each.verdict for each in answers} == verdicts


def test_two_faults_of_one_stage_each_get_their_own_input():
    text = "ENTRY main { x = s8[] parameter(0)  y = s8[] parameter(1)  %s }"
    before = text % "a = abs(x)  b = abs(y)  ROOT t = tuple(a, b)"
    after = text % "c = copy(x)  d = copy(y)  ROOT t = tuple(c, d)"
    answers = verdicts_of_dump("algsimp", before, after)
    assert [each.difference.split(" was")[0] for each in answers] == ["result 0", "result 1"]
