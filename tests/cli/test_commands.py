import json

import ml_dtypes
import numpy as np
import pytest
from jaxlib import _hlo

import hloopt
from hloopt.driver.loading import example_names

SUBTRACT = """ENTRY main {{
  x.1 = {0}[2] parameter(0)
  y.1 = {0}[2] parameter(1)
  ROOT gap = {0}[2] subtract(x.1, y.1)
}}"""
WRONG = """
from hloopt import RuleSet
from hloopt.ops import Subtract

@RuleSet("wrong").rule(Subtract)
def add_instead(op, b):
    return b.add(op.lhs, op.rhs)
"""


@pytest.mark.parametrize("name", example_names())
def test_real_xla_reads_every_stage_of_a_dump_run(cli, tmp_path, name):
    status, out, _ = cli("dump", f"example:{name}")
    assert status == 0 and " ".join(out.split()).startswith("stage pass ops before ops after time")
    folder = tmp_path / "dumps" / name
    stages = [*folder.glob("*.before_*.txt"), *folder.glob("*after_optimizations.txt")]
    assert len(stages) > 5
    assert {_hlo.hlo_module_from_text(file.read_text()).name for file in stages} == {f"jit_{name}"}
    assert {"llvm", "asm"} <= {output.stage for output in hloopt.open_dump(folder).outputs}


def test_one_bad_module_does_not_stop_a_dump_run_nor_is_an_old_one_overwritten(cli, tmp_path):
    words = [
        "dump",
        "example:softmax",
        "missing.hlo",
        "example:softmax",
        "--html",
        "--json",
        "--jobs=2",
    ]
    status, out, _ = cli(*words, "--platform=transforms", "--passes=algsimp")
    first, missing, second = json.loads(out)
    assert status == 1 and "missing.hlo" in missing["error"]
    assert {first["folder"], second["folder"]} == {"dumps/softmax", "dumps/softmax-2"}
    assert first["passes"][0]["after"] < first["passes"][0]["before"]
    assert (tmp_path / first["folder"] / "module_0000.jit_softmax.trace.html").exists()


def test_a_folder_of_modules_goes_into_one_dump_without_mixing(cli, write, tmp_path):
    for name in "abc":
        write(f"in/{name}.hlo", f"HloModule {name}\n{SUBTRACT.format('f32')}")
    write("in/bad.hlo", "ENTRY")
    status, out, err = cli("dump", "in", "-o", "out", "--jobs=3", "--platform=transforms")
    assert status == 1 and out.endswith("3 of 4 modules passed\nfailed: in/bad.hlo\n")
    assert "bad.hlo:1:" in err
    assert {hloopt.open_dump("out", number)[0].module.name for number in range(3)} == set("abc")
    assert not list((tmp_path / "out").glob(".*"))


@pytest.mark.parametrize("platform", ["cpu", "interpreter"])
@pytest.mark.parametrize("name", example_names())
def test_the_examples_run(cli, name, platform):
    status, out, _ = cli("run", f"example:{name}", f"--platform={platform}", "--json")
    report = json.loads(out)
    assert status == 0 and report["results"]
    assert report["matches"] is (None if platform == "interpreter" else True)


def test_inputs_by_name_by_order_and_as_literals(cli, write, tmp_path):
    file = write("m.hlo", SUBTRACT.format("bf16"))
    x, y = np.array([5, 7], ml_dtypes.bfloat16), np.array([1, 2], ml_dtypes.bfloat16)
    np.savez("named.npz", y=y, x=x)
    np.savez("ordered.npz", x, y)
    for inputs in (["named.npz"], ["ordered.npz"], ["bf16[2] {5, 7}", "bf16[2] {1, 2}"]):
        assert (
            cli("run", file, "-o", "out.npz", *(f"--input={each}" for each in inputs)).status == 0
        )
        assert np.load("out.npz")["arr_0"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["f32[2] {1, 2}"], "takes 2 arrays"),
        (["f32[2] {1, 2}", "f64[2] {1, 2}"], "float64"),
        (["m.hlo"], "not a .npz"),
        (["gone.npz"], "gone.npz: No such file"),
    ],
)
def test_wrong_inputs_are_named(cli, write, inputs, message):
    file = write("m.hlo", SUBTRACT.format("f32"))
    status, _, err = cli("run", file, *(f"--input={each}" for each in inputs))
    assert status == 1 and message in err


def test_a_wrong_pass_fails_the_run(cli, write):
    file, plugin = write("m.hlo", SUBTRACT.format("f32")), write("wrong.py", WRONG)
    status, out, _ = cli("run", file, "--plugin", plugin, "--passes=wrong")
    assert status == 1 and "MISMATCH" in out


def test_a_result_that_is_all_rounding_noise_is_no_mismatch(cli, write):
    noise = write(
        "noise.hlo",
        """ENTRY main {
          x = f32[4096] parameter(0)
          same = log(exponential(x))
          same_again = log-plus-one(exponential-minus-one(x))
          ROOT nothing = subtract(same, same_again)
        }""",
    )
    status, out, _ = cli("run", noise, "--json")
    assert (status, json.loads(out)["verdict"]) == (0, "large drift")
    assert cli("run", noise, "--rtol=1e-4").status == 1


def test_a_difference_does_not_pass_because_the_module_has_an_rng(cli, write):
    text = """ENTRY main {
      low = f32[] constant(1)
      high = f32[] constant(2)
      drawn = f32[8] rng(low, high), distribution=rng_uniform
      ROOT opposite = f32[8] negate(drawn)
    }"""
    plugin = """
        from hloopt import RuleSet, ops
        RuleSet("lose-sign").rule(ops.Negate)(lambda op, b: op.operand)
    """
    words = write("m.hlo", text), "--plugin", write("p.py", plugin), "--passes=lose-sign"
    status, out, _ = cli("run", *words, "--json")
    assert (status, json.loads(out)["verdict"]) == (1, "unchecked")


def test_an_elided_constant_runs_only_when_faked(cli, write):
    file = write("m.hlo", "ENTRY main { w = f32[20] constant({...})  ROOT n = f32[20] negate(w) }")
    status, _, err = cli("run", file)
    assert status == 1 and "--xla_dump_large_constants" in err
    assert cli("run", file, "--fake-constants").status == 0


def test_diff_of_files_and_of_stages(cli):
    assert cli("diff", "example:softmax", "example:softmax")[:2] == (
        0,
        "the same, up to names, order and metadata\n",
    )
    status, out, _ = cli("diff", "example:softmax@algsimp", "--passes=algsimp", "--json")
    report = json.loads(out)
    assert status == 1 and report["opcodes"]["reshape"] == [4, 0] and report["removed"]
    assert "flops" in cli("diff", "example:softmax@input", "example:softmax@last").out


def test_why_on_a_file_and_on_its_dump_agree(cli):
    cli("dump", "example:softmax", "--platform=transforms", "--passes=algsimp", "-o", "out")
    direct = cli("why", "example:softmax", "broadcast", "%exp.1", "--passes=algsimp", "--json").out
    made, kept = json.loads(direct)
    assert (made["created_by"], kept["created_by"], kept["source"]) == (
        "algsimp",
        "input",
        "examples.py:13",
    )
    assert cli("why", "out", "broadcast", "%exp.1", "--json").out == direct
    assert "created by  algsimp/" in cli("why", "out", "broadcast").out


def test_graph_formats_and_xlas_picture_flags(cli, tmp_path):
    assert cli("graph", "example:mlp_train").out.startswith("digraph")
    assert cli("graph", "example:softmax@algsimp", "--diff", "-o", "g.svg").status == 0
    assert "<svg" in (tmp_path / "g.svg").read_text()
    assert cli("graph", "example:softmax", "-o", "g.bmp").status == 2
    assert "<svg" in cli("example:softmax", "--stage=html").out
    cli("example:softmax", "--xla_dump_to=d", "--xla_dump_hlo_as_dot", "--xla_dump_hlo_as_html")
    assert {file.suffix for file in (tmp_path / "d").glob("*before_opt*")} == {
        ".txt",
        ".dot",
        ".html",
    }


def test_real_xla_as_the_engine(cli, tmp_path):
    assert cli("dump", "example:mlp_train", "--engine=xla", "-o", "out").status == 0
    trace = hloopt.open_dump(tmp_path / "out")
    assert {"algsimp", "fusion", "copy-insertion"} <= {stage.name for stage in trace}
    ops = list(trace[-1].module.instructions())
    copies = [op.name for op in ops if op.opcode == "copy"]
    (tanh,) = (op.name for op in ops if op.opcode == "tanh")
    first, *others = json.loads(cli("why", "out", tanh, *copies, "--json").out)
    assert (first["created_by"], first["source"]) == ("input", "examples.py:26")
    assert {each["created_by"] for each in others} <= {"copy-insertion", "layout-assignment"}


def test_real_xla_partitions_a_module_that_only_its_shardings_say_is_sharded(cli, write):
    text = "ENTRY main { x = f32[8] parameter(0), sharding={devices=[4]<=[4]}  ROOT y = sine(x) }"
    status, out, _ = cli(write("sharded.hlo", text), "--engine=xla")
    assert status == 0 and "num_partitions=4" in out and "all-gather(" in out
