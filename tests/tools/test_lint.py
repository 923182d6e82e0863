import json

import pytest

import hloopt
from hloopt.tools.lint import lint_report
from hloopt.trace import INPUT, Contents, Stage, Trace

BIG = "f32[512,512]"
MIB = 1 << 20


def at(line, name="jit(f)/op"):
    return f'metadata={{op_name="{name}" source_file="f.py" source_line={line}}}'


def report(body, header="", before=""):
    module = hloopt.parse(f"HloModule m{header}\n{before}\nENTRY main {{\n{body}\n}}")
    return lint_report(Trace((Stage(INPUT, Contents.of(module)),)))


def found(*arguments, **options):
    return [(x.rule, x.source.line, x.bytes) for x in report(*arguments, **options).findings]


STEP = f"""
  w = {BIG} parameter(0), metadata={{op_name="params['w']"}}
  x = {BIG} parameter(1), metadata={{op_name="x"}}
  g = {BIG} dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}, {at(1)}
  ROOT new = {BIG} subtract(w, g), {at(2)}"""


def test_only_the_argument_that_comes_back_updated_is_undonated():
    [finding] = report(STEP).findings
    assert (finding.rule, finding.source.line, finding.bytes) == (
        "undonated-argument",
        "f.py:2",
        MIB,
    )
    assert 'donate_argnames="params"' in finding.advice


@pytest.mark.parametrize(
    "header",
    [
        ", input_output_alias={ {}: (0, {}, may-alias) }",
        ", buffer_donor={ (0, {}) }",
        ", input_output_alias={ {}: (1, {}, may-alias) }",
    ],
    ids=["aliased", "donor", "result taken by another"],
)
def test_no_donation_is_asked_for_without_a_free_result(header):
    assert found(STEP, header) == []


def test_an_argument_is_one_finding_though_only_one_leaf_comes_back_resharded():
    def stage(name, argument_rows, result_rows):
        text = f"""HloModule m, num_partitions=2
        ENTRY main {{
          a = {BIG} parameter(0), metadata={{op_name="params['a']"}}
          b = f32[{argument_rows},256] parameter(1), metadata={{op_name="params['b']"}}
          new_a = {BIG} add(a, a), {at(1)}
          new_b = f32[{argument_rows},256] add(b, b), {at(1)}
          part = f32[{result_rows},256] slice(new_b), slice={{[0:{result_rows}], [0:256]}}
          ROOT both = tuple(new_a, {"new_b" if argument_rows == result_rows else "part"})
        }}"""
        return Stage(name, Contents.of(hloopt.parse(text)))

    report = lint_report(Trace((stage(INPUT, 512, 512), stage("spmd-partitioning", 512, 256))))
    [finding] = [each for each in report.findings if each.rule == "undonated-argument"]
    assert finding.bytes == 1.5 * MIB
    assert finding.advice.endswith("not sharded like the argument: params['b'].")


def test_a_gradient_is_no_new_version_of_its_weight():
    assert found(STEP.replace(at(2), at(2, "jit(f)/transpose(jvp())/add_any"))) == []


def test_a_donor_that_the_compiler_left_over_is_unused():
    header = ", is_scheduled=true, buffer_donor={ (0, {}) }"
    assert found(STEP, header) == [("unused-donation", "f.py:2", MIB)]


def dot(is_users=True, attributes="", name="jit(f)/dot_general"):
    return f"""
      x = bf16[512,512] parameter(0)
      w = {BIG} parameter(1)
      wide = {BIG} convert(x){f", {at(1)}" * is_users}
      ROOT y = {BIG} dot(wide, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}},
        {at(2, name)}{attributes}"""


def test_an_upcast_dot():
    assert found(dot()) == [("upcast-dot", "f.py:2", 2 * MIB)]


@pytest.mark.parametrize(
    "body",
    [
        dot(is_users=False),
        dot(attributes=", operand_precision={highest,highest}"),
        dot(name="jit(f)/transpose(jvp())/dot_general"),
    ],
    ids=["XLA's own", "chosen", "backward"],
)
def test_upcasts_that_are_no_fault(body):
    assert found(body) == []


def transposed(layout):
    return f"""
      x = f32[64,32,128] parameter(0), metadata={{op_name="x"}}
      t = f32[32,64,128]{layout} transpose(x), dimensions={{1,0,2}}
      ROOT y = f32[32,64,128]{layout} exponential(t), {at(3)}"""


def test_a_transpose_counts_once_compiled_and_only_if_it_moves_data():
    [finding] = report(transposed("{2,1,0}"), ", is_scheduled=true").findings
    assert (finding.rule, finding.source.line) == ("layout-copy", "f.py:3")
    assert "Store x with its axes in the order (1, 0, 2)" in finding.advice
    assert found(transposed("{2,0,1}"), ", is_scheduled=true") == []
    raw = report(transposed("{2,1,0}"))
    assert (raw.findings, set(raw.gaps)) == ([], {"layout-copy", "loop-copy"})


def test_invalid_instructions_are_passed_over():
    assert found(transposed("{2,1,0}").replace("{1,0,2}", "{1,0,7}"), ", is_scheduled=true") == []
    call = 'custom-call(x, x), custom_call_target="__cudnn$convForward", dim_labels=b0f_0io->b0f'
    assert found(f"x = f32[4,4,4] parameter(0)\nROOT y = f32[4,4,4] {call}") == []


def loop(body_line):
    state = f"(s32[], {BIG})"
    before = f"""
      body {{
        s = {state} parameter(0)
        i = s32[] get-tuple-element(s), index=0
        a = {BIG} get-tuple-element(s), index=1
        kept = {BIG} copy(a)
        b = {BIG} tanh(kept), {at(body_line)}
        ROOT next = {state} tuple(i, b)
      }}
      condition {{
        s = {state} parameter(0)
        ROOT go = pred[] constant(true)
      }}"""
    body = f"""
      s = {state} parameter(0)
      loop = {state} while(s), condition=condition, body=body, {at(7)},
        backend_config={{"known_trip_count":{{"n":"10"}}}}
      ROOT i = s32[] get-tuple-element(loop), index=0"""
    return {"body": body, "before": before}


def test_a_copy_in_a_loop_counts_by_its_trips():
    assert found(**loop(5), header=", is_scheduled=true") == [("loop-copy", "f.py:5", 10 * MIB)]
    assert found(**loop(5)) == []


def test_a_loop_inside_one_library_call_is_not_the_users():
    assert found(**loop(7), header=", is_scheduled=true") == []


def test_the_command(cli, write):
    constant = "f32[256,256] constant({...})"
    file = write("m.hlo", f"ENTRY e {{\n c = {constant}\n ROOT y = f32[256,256] abs(c)\n}}")
    quiet = cli("lint", file, "--check")
    assert quiet.status == 0 and "no findings, and 1 too small" in quiet.out
    assert "no source lines" in quiet.out and "loop-copy: not applied" in quiet.out
    loud = cli("lint", file, "--check", "--all", "--json")
    [row] = json.loads(loud.out)["rows"]
    assert (loud.status, row["rule"], row["source"]) == (1, "large-constant", None)
    assert row["bytes"] == MIB // 4 and "as an argument" in row["advice"]
