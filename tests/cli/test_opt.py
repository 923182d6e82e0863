import io
import json
import subprocess
import sys

import pytest

import hloopt

DEAD = """HloModule m
ENTRY main {
  x = f32[12] parameter(0)
  unused = f32[12] sine(x)
  w = f32[12] constant({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12})
  ROOT sum = f32[12] add(x, w)
}
"""
PLUGIN = '''
from hloopt import RuleSet
from hloopt.ops import Add

mine = RuleSet("mine", "Subtract instead.")

@mine.rule(Add)
def flip(op, b, *, really: bool = True):
    """x + y -> x - y"""
    return b.subtract(op.lhs, op.rhs) if really else 1 / 0
'''


@pytest.fixture
def file(write):
    return write("m.hlo", DEAD)


def test_passes_print_the_module_as_xla_does(cli, file):
    expected = hloopt.run_passes(hloopt.parse(DEAD), "dce")[-1].module.to_text()
    assert cli(file, "--passes=dce") == (0, expected, "")
    assert cli("--platform=GPU", "--passes", "dce", file).out == expected
    assert "11, 12" in expected and "{...}" in cli("--xla_dump_large_constants=false", file).out


def test_standard_input_and_output_files(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(DEAD.encode())))
    assert cli("-", "--o=out.hlo") == (0, "", "")
    assert (tmp_path / "out.hlo").read_text() == str(hloopt.parse(DEAD))


def test_a_failed_run_leaves_the_output_file_alone(cli, write):
    kept = write("out.hlo", "precious")
    assert cli(write("bad.hlo", "ENTRY"), "-o", kept).status == 1
    assert kept.read_text() == "precious"


def test_split_input_keeps_true_line_numbers(cli, write):
    both = write("two.hlo", f"{DEAD}// -----\n{DEAD}")
    assert cli(both, "--split-input-file").out.count("HloModule") == 2
    write("two.hlo", f"{DEAD}// -----\n{DEAD.replace('sine(x)', 'sine(y)')}")
    assert "two.hlo:12:" in cli(both, "--split-input-file").err


def test_bad_input_gets_a_place_a_caret_and_a_cause(cli, write):
    bad = write("m.hlo", DEAD.replace("sum = f32[12]", "sum = f32[7]"))
    status, out, err = cli(bad, "--passes=dce")
    place, line, caret = err.splitlines()
    assert (status, out) == (1, "")
    assert "m.hlo:6:" in place and "f32[12]" in place and "f32[7]" in line and caret.endswith("^")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["missing.hlo"], 1, "missing.hlo"),
        (["example:sofmax"], 1, "did you mean 'softmax'"),
        (["example:softmax", "--platform=gpuu"], 1, "unknown platform"),
        (["example:softmax", "--platform=cpu", "--stage=ptx"], 1, "cpu has no stage 'ptx'"),
        (["example:softmax", "--emit-proto", "--stage=html"], 2, "is no module"),
        (["example:softmax", "--emit-proto", "-o", "m.hlo"], 1, "end the name in .pbtxt"),
        (["example:softmax", "--exact=maybe"], 2, "--exact takes true or false"),
        (["example:softmax", "--passes=dec"], 1, "Pass dec not found. Did you mean 'dce'?"),
        (["example:softmax", "--passes=test-only-foo2bar"], 1, "only to test hlo-opt itself"),
        (["example:softmax", "-o", "no/such/folder"], 1, "there is no folder no/such"),
        (["example:softmax@nothing"], 1, "no stage is named 'nothing'"),
        (
            ["example:softmax", "--xla_dump_to=d", "--xla_dump_hlo_pass_re=("],
            1,
            "regular expression",
        ),
        (["example:softmax", "--xla_dump_large_constants=maybe"], 2, "true or false"),
        (["example:softmax", "--pases=dce"], 2, "--pases"),
        (["grap", "example:softmax"], 2, "did you mean 'graph'"),
        ([], 2, "give a FILE"),
    ],
)
def test_mistakes_get_a_message(cli, words, status, message):
    finished = cli(*words)
    assert (finished.status, finished.out) == (status, "")
    assert message in finished.err


def test_lists(cli):
    passes = cli("--list-passes").out.strip().split(",")
    assert {"algsimp", "dce", "kernel-fusion"} <= set(passes) and passes == sorted(passes)
    assert cli("--list-stages").out.split() == ["hlo", "html"]
    assert {"llvm", "ptx"} <= set(cli("--list-stages", "--platform=cuda").out.split())


def test_xla_flags_come_from_the_environment_too(cli, file, monkeypatch, tmp_path):
    flags = r"--xla_dump_to='my dump' --xla_dump_hlo_pass_re=d\w+ --xla_cpu_foo=1"
    monkeypatch.setenv("XLA_FLAGS", f"{flags} --xla_disable_hlo_passes=dce")
    status, out, err = cli(
        file, "--passes=cse,dce", "--xla_cpu_foo=2", "--xla_disable_hlo_passes=cse"
    )
    assert (status, err) == (0, "hloopt: warning: --xla_cpu_foo has no effect here\n")
    assert "unused" not in out
    assert list((tmp_path / "my dump").glob("*.after_dce.before_pipeline-end.txt"))


def test_only_the_enabled_passes_run(cli, file):
    assert "unused" in cli(file, "--passes=cse,dce", "--xla_enable_hlo_passes_only=cse").out


def test_a_plugin_runs_explains_itself_and_fails_without_a_traceback(cli, file, write):
    plugin = ["--plugin", write("mine.py", PLUGIN)]
    status, out, err = cli(file, *plugin, "--passes=mine", "-v")
    assert (status, err) == (0, "mine: flip x1\n") and "subtract(%x, %w)" in out
    assert "flip: x + y -> x - y" in cli(*plugin, "--explain=mine").out
    status, _, err = cli(file, *plugin, "--passes=mine{really=false}")
    assert status == 1 and "ZeroDivisionError" in err and "Traceback" not in err
    assert "in rule flip, on %sum" in err and "mine.py:10" in err
    verbose = cli(file, *plugin, "--passes=mine{really=false}", "-v").err
    assert verbose.startswith("mine{really=false}: failed\nTraceback")


@pytest.mark.parametrize(
    ("decorator", "message"),
    [("module_pass", 'write @module_pass("name")'), ("module_pass('dce')", "hloopt already has")],
)
def test_a_pass_that_cannot_be_registered_says_why(cli, file, write, decorator, message):
    plugin = write("p.py", f"from hloopt import module_pass\n@{decorator}\ndef mine(module): ...")
    status, _, err = cli(file, "--plugin", plugin)
    assert status == 1 and message in err and "p.py:2" in err


def test_a_users_passes_reach_the_code_generator(cli, file, write):
    words = [file, "--plugin", write("mine.py", PLUGIN), "--passes=mine"]
    assert "fsub" in cli(*words, "--stage=llvm").out


def test_a_simple_command_imports_nothing_heavy():
    code = "import sys; from hloopt.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "--passes=dce", "example:softmax"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "hloopt_passes.core.dce" in loaded
    assert not loaded & {"textual", "llvmlite", "jax", "networkx", "numpy", "rich", "graphviz"}


def test_check_fails_on_a_wrong_pass_for_one_file_or_many(cli, file, write):
    wrong = ["--plugin", write("mine.py", PLUGIN), "--passes=dce,mine", "--check"]
    status, out, err = cli(file, *wrong)
    assert status == 1 and "subtract" in out and "WRONG" in err
    assert cli(file, "--passes=dce", "--check").status == 0
    assert cli("dump", file, *wrong).status == 1
    other = write("other.hlo", DEAD.replace("add(", "multiply("))
    assert [each["ok"] for each in json.loads(cli(file, other, *wrong, "--json").out)] == [
        False,
        True,
    ]


def test_the_verdicts_come_after_the_module(cli, file, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.stdout)
    printed = cli(file, "--passes=dce", "--check").out
    assert "ENTRY" in printed and printed.endswith("on these inputs (verdicts: 1 same)\n")
