import numpy as np
import pytest

import hloopt
from hloopt.evaluate import evaluate
from hloopt.tools.extract import extract
from tests.tools.debugging import CHAIN, LOOP


def extracted(text, name, depth=0):
    module = hloopt.parse(str(extract(hloopt.parse(text), name, depth)))
    hloopt.verify(module, strict=True)
    return module


def parameters(module):
    return [op.name for op in module.entry.parameters]


@pytest.mark.parametrize(
    ("depth", "names"),
    [(0, ["y", "size"]), (1, ["y", "b"]), (2, ["x", "y", "a"]), (None, ["x", "y"])],
)
def test_depth(depth, names):
    assert parameters(extracted(CHAIN, "%c", depth)) == names


def test_constants_come_along_unless_elided():
    assert evaluate(extracted(LOOP, "next"), [4]) == 5
    text = "ENTRY main { c = f32[20] constant({...})  ROOT n = f32[20] negate(c) }"
    assert parameters(extracted(text, "n", None)) == ["c"]
    assert parameters(extracted(text, "c")) == ["c"]


def test_a_loop_takes_its_computations_and_its_start():
    module = extracted(LOOP, "done")
    assert parameters(module) == ["x", "last"] and len(module.computations()) == 4
    assert evaluate(module, [np.zeros(4, np.float32), 2])[0] == 3


def test_a_computation():
    module = extracted(LOOP, "magnitude")
    assert evaluate(module, [np.float32([-1, 2, -3, 4])]).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["start", "end"])
def test_an_asynchronous_pair_stays_together(name):
    text = """ENTRY main { x = f32[2] parameter(0)  n = f32[2] negate(x)
      start = (f32[2], f32[2], u32[]) copy-start(n)  end = f32[2] copy-done(start)
      ROOT out = f32[2] abs(end) }"""
    module = extracted(text, name)
    assert parameters(module) == ["n"] and module.entry.root.name == "end"


def test_a_fusion_of_a_compiled_module_runs_and_keeps_its_source_line(cli):
    whole = hloopt.parse(cli("example:softmax@last").out)
    fusion = next(op for op in whole.entry.instructions if op.opcode == "fusion")
    assert cli("extract", "example:softmax@last", fusion.name, "-o", "part.hlo").status == 0
    assert "matches the interpreter" in cli("run", "part.hlo").out
    part = hloopt.load("part.hlo")
    was, now = (op.called[0].root for op in (fusion, part.entry.root))
    assert str(part.call_stack(now)[0]) == str(whole.call_stack(was)[0])


def test_bad_names_and_depths(cli, write):
    path = write("m.hlo", LOOP)
    assert "did you mean 'magnitude'" in cli("extract", path, "magnitud").err
    assert cli("extract", path, "done", "--depth=-1").status == 2


@pytest.mark.parametrize("command", [["extract"], ["graph", "--around"]])
def test_a_name_that_only_the_input_has_is_traced_there(cli, write, command):
    write("m.hlo", "ENTRY e { x = f32[] parameter(0)  n.1 = negate(x)  ROOT n.2 = abs(x) }")
    refused = cli(command[0], "m.hlo", *command[1:], "n.1", "--passes=dce")
    assert refused.status == 1 and "the input has it: m.hlo@0" in refused.err
    assert cli(command[0], "m.hlo@0", *command[1:], "n.1", "--passes=dce").status == 0
