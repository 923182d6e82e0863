import json

import pytest

STATE = "(s32[], f32[100], f32[4,100])"


def at(line, name):
    return f'metadata={{op_name="jit(f)/{name}" source_file="f.py" source_line={line}}}'


SCAN = at(9, "jvp()/while")
TRAINING = f"""HloModule m, is_scheduled=true

body {{
  s = {STATE} parameter(0)
  i = s32[] get-tuple-element(s), index=0
  x = f32[100] get-tuple-element(s), index=1
  stack = f32[4,100] get-tuple-element(s), index=2
  y = f32[100] exponential(x), {at(3, "jvp()/while/body/Attention/exp")}
  row = f32[1,100] reshape(y), {SCAN}
  longer = f32[4,100] dynamic-update-slice(stack, row, i, i), {SCAN}
  ROOT next = {STATE} tuple(i, x, longer)
}}

condition {{
  s = {STATE} parameter(0)
  ROOT go = pred[] constant(true)
}}

ENTRY main {{
  i = s32[] parameter(0), metadata={{op_name="step"}}
  w = f32[100] parameter(1), metadata={{op_name="state.params['w']"}}
  zero = f32[] constant(0)
  zeros = f32[4,100] broadcast(zero), dimensions={{}}, {SCAN}
  first = {STATE} tuple(i, w, zeros)
  loop = {STATE} while(first), condition=condition, body=body, {SCAN}
  stacked = f32[4,100] get-tuple-element(loop), index=2
  g = f32[5,4,100] broadcast(stacked), dimensions={{1,2}}, {at(4, "transpose(jvp(Head))/mul")}
  h = f32[5,4,100] negate(g), {at(4, "transpose(jvp(Head))/neg")}
  ROOT out = f32[5,4,100] custom-call(g, h, stacked), custom_call_target="f", {at(5, "call")}
}}
"""


@pytest.fixture
def rows(cli, write):
    def run(text, by="line"):
        report = json.loads(cli("memory", write("m.hlo", text), "--by", by, "--json").out)
        assert sum(row["bytes"] for row in report["rows"]) == report["peak_bytes"]
        return {row["key"]: row for row in report["rows"]}

    return run


def test_a_stacked_residual_goes_to_the_line_that_made_it(rows):
    found = rows(TRAINING)
    assert (found["f.py:3"]["residuals"], found["f.py:3"]["buffers"][0]["made_by"]) == (1600, "y")
    assert (found["f.py:4"]["temporaries"], found["f.py:5"]["outputs"]) == (16000, 8000)
    assert found["state.params"]["buffers"][0]["argument"] == "state.params['w']"
    assert found["state.params"]["arguments"] == 400


def test_by_scope(rows):
    found = rows(TRAINING, "scope")
    assert (found["Attention"]["bytes"], found["Head"]["temporaries"]) == (1600, 16000)


def test_without_a_backward_pass_nothing_is_a_residual(rows):
    found = rows(TRAINING.replace("transpose(jvp(Head))", "Head"))
    assert (found["f.py:3"]["residuals"], found["f.py:3"]["temporaries"]) == (0, 1600)


def test_many_unnamed_arguments_are_one_row_and_the_lack_of_lines_is_told(cli, write, rows):
    lines = [f"p{n} = f32[8] parameter({n})" for n in range(6)]
    text = "ENTRY e {\n" + "\n".join(lines) + "\nROOT y = f32[8] add(p0, p1)\n}"
    assert {key: row["bytes"] for key, row in rows(text).items()} == {"(arguments)": 192, None: 32}
    printed = cli("memory", "m.hlo", "--by", "line").out
    assert "no source lines" in printed and "nothing is fused" in printed
    assert "224 B alive at the peak: arguments 192 B, outputs 32 B" in printed
    assert "(arguments)" in printed and "(argument)" not in printed
