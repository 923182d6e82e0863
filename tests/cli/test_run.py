import json
from pathlib import Path

import numpy as np
import pytest

import hloopt
from tests.tools.debugging import LOOP

NEGATE = "ENTRY main {{ x = {0}[3] parameter(0)  ROOT y = {0}[3] negate(x) }}"
NAN = "x = f32[8] parameter(0)  bad = f32[8] log(negate(exponential(x)))"
QR = """x = f32[8,8] parameter(0)
  qr = (f32[8,8], f32[8]) custom-call(x), custom_call_target="Qr"
  bad = f32[8,8] get-tuple-element(qr), index=0"""
FOLDED = "x = f32[8] parameter(0)  bad = f32[2] cosine(f32[2] constant({1, 2}))"
BLIND = [(NAN, "NaN starts at %bad"), (QR, "own routine for %qr"), (FOLDED, "folded")]


@pytest.mark.parametrize(("body", "words"), BLIND)
def test_a_comparison_that_shows_nothing_is_no_match(cli, write, body, words):
    file = write("m.hlo", f"ENTRY main {{ {body} }}")
    status, out, _ = cli("run", file)
    assert status == 0 and words in out and "not confirmed" in out and "matches" not in out
    assert json.loads(cli("run", file, "--json").out)["matches"] is None
    assert "right too" not in cli("bisect", file).out


@pytest.mark.parametrize(("body", "words"), BLIND)
def test_the_part_that_shows_nothing_is_named(cli, write, body, words):
    file = write("m.hlo", f"ENTRY main {{ {body}  ROOT both = tuple(sine(x), bad) }}")
    out = cli("run", file).out
    assert "matches the interpreter" in out and "except:\n  result 1: " in out and words in out


def test_the_interpreter_is_not_compared_with_itself(cli, write):
    file = write("m.hlo", NEGATE.format("f32"))
    assert "compared with itself" in cli("run", file, "--platform=interpreter", "--passes=dce").out


@pytest.mark.parametrize("command", ["run", "reduce"])
@pytest.mark.parametrize("output", ["m.hlo", "link", "in.npz"])
def test_no_input_is_overwritten(cli, write, command, output):
    write("m.hlo", NEGATE.format("f32"))
    np.savez("in.npz", np.ones(3, np.float32))
    Path("link").symlink_to("m.hlo")
    before = Path(output).read_bytes()
    finished = cli(command, "m.hlo", "--input=in.npz", "-o", output)
    assert finished.status and "the input" in finished.err and Path(output).read_bytes() == before


@pytest.mark.parametrize("output", ["o.hlo", "o.npy", "o.json", "o.txt"])
def test_results_are_not_saved_under_the_name_of_another_format(cli, output):
    status, _, err = cli("run", "example:softmax", "-o", output)
    assert status == 1 and ".npz" in err and not Path(output).exists()


@pytest.mark.parametrize("kind", ["bf16", "f8e4m3fn", "f8e5m2", "s4", "f16"])
def test_narrow_results_load_as_numbers_and_go_back_in(cli, write, kind):
    run = "run", write("m.hlo", NEGATE.format(kind)), "--platform=interpreter"
    assert cli(*run, f"--input={kind}[3] {{1, -2, 3}}", "-o", "o.npz").status == 0
    assert np.load("o.npz")["arr_0"].tolist() == [-1, 2, -3]
    assert cli(*run, "--input=o.npz", "-o", "p.npz.gz").status == 0
    assert cli(*run, "--input=p.npz.gz", "-o", "q.npz").status == 0
    assert np.load("q.npz")["arr_0"].tolist() == [-1, 2, -3]


def test_an_input_is_never_rounded_in_silence(cli, write):
    np.save("x.npy", np.float32([1, 2, 1.001]))
    status, _, err = cli("run", write("m.hlo", NEGATE.format("bf16")), "--input=x.npy")
    assert status == 1 and "bf16 cannot hold" in err


def test_rng_follows_the_seed(cli, write):
    text = """ENTRY main { a = f32[] constant(0)  b = f32[] constant(1)
      ROOT r = f32[4] rng(a, b), distribution=rng_uniform }"""
    assert cli("run", write("m.hlo", text), "--seed=5", "-o", "o.npz").status == 0
    drawn = [hloopt.compile(hloopt.parse(text), "interpreter", seed=seed)() for seed in (0, 5)]
    assert [np.array_equal(np.load("o.npz")["arr_0"], each) for each in drawn] == [False, True]


def test_a_profile_has_rows_inside_a_compiled_loop(cli, write):
    rows = json.loads(cli("run", write("m.hlo", LOOP), "--profile", "--json").out)["profile"]
    assert len([row for row in rows if row["loop"]]) > 1
    assert not any(row["runner"].startswith("while") for row in rows)
    assert sum(row["share"] for row in rows) == pytest.approx(1)


def test_a_profile_of_a_dump_says_whose_code_ran(cli):
    assert cli("dump", "example:softmax", "-o", "d").status == 0
    out = cli("run", "d", "--profile").out
    assert "hloopt's own code" in out and "the dump's kernels did not run" in out


def test_values_are_printed_without_padding(cli, write):
    file = write("n.hlo", "ENTRY main { x = f32[2] parameter(0)  y = negate(x) }")
    assert "f32[2] [1.5, -22.25]\n" in cli("run", file, "--input", "f32[2] {-1.5, 22.25}").out


def test_the_xla_engine_is_refused_with_the_command_that_checks_it(cli):
    assert "hloopt bisect --engine=xla" in cli("run", "example:softmax", "--engine=xla").err
