"""`top`: costs by line, scope, phase, opcode and kernel, and the critical path."""

import json
import math

import pytest

import hloopt
from hloopt.dumping.profiles.measurement import Measurement
from hloopt.tools.tables import line_shortener, percent
from hloopt.tools.top import GROUPINGS, costs_of, top_report


def at(line, op_name="jit(f)/op"):
    return f'metadata={{op_name="{op_name}" source_file="/home/me/m.py" source_line={line}}}'


DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
ONE_DOT = 2 * 512**3
COMPILED = f"""\
HloModule m, is_scheduled=true
fused {{
  a = f32[512,512] parameter(0)
  product = f32[512,512] dot(a, a), {DOT}, {at(1, "jit(f)/jvp(net)/while/body/up/dot_general")}
  ROOT bent = f32[512,512] negate(product), {at(2, "jit(f)/jvp(net)/while/body/act/neg")}
}}
body {{
  state = (s32[], f32[512,512]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  x = f32[512,512] get-tuple-element(state), index=1
  layer = f32[512,512] fusion(x), kind=kCustom, calls=fused
  moved = f32[512,512] copy(layer)
  one = s32[] constant(1)
  next = s32[] add(i, one), {at(3, "jit(f)/jvp(net)/while/body/add")}
  ROOT out = (s32[], f32[512,512]) tuple(next, moved)
}}
condition {{
  state = (s32[], f32[512,512]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  end = s32[] constant(5)
  ROOT more = pred[] compare(i, end), direction=LT
}}
ENTRY main {{
  x = f32[512,512] parameter(0)
  zero = s32[] constant(0)
  start = (s32[], f32[512,512]) tuple(zero, x)
  loop = (s32[], f32[512,512]) while(start), condition=condition, body=body, {at(3)}
  y = f32[512,512] get-tuple-element(loop), index=1
  aside = f32[512,512] sine(x), {at(4, "jit(f)/transpose(jvp(net))/sin")}
  last = f32[512,512] custom-call(y), custom_call_target="mine", {at(5)}
  ROOT both = (f32[512,512], f32[512,512]) tuple(last, aside)
}}"""


@pytest.fixture
def top(cli, write):
    def run(text, *flags):
        return json.loads(cli("top", write("m.hlo", text), "--json", *flags).out)

    return run


def by_key(report, field):
    return {row["key"]: row[field] for row in report["rows"]}


def test_a_fusion_in_a_loop_is_shared_among_its_lines(top):
    report = top(COMPILED)
    assert report["rows"][0]["key"] == "/home/me/m.py:1"
    assert report["rows"][0]["dot_flops"] == report["total"]["dot_flops"] == 5 * ONE_DOT
    assert by_key(report, "flops")["/home/me/m.py:2"] == 5 * 512 * 512
    assert report["total"]["measured_seconds"] is None
    assert None not in by_key(report, "flops")  # the copy and the condition borrow a line
    assert any("counts for the line of a neighbour" in note for note in report["notes"])
    assert any("mine" in note for note in report["uncounted"])


@pytest.mark.parametrize("by", GROUPINGS)
def test_rows_add_up_to_the_estimate(top, by):
    report, whole = top(COMPILED, "--by", by), hloopt.estimate(hloopt.parse(COMPILED))
    wanted = {"flops": whole.flops, "bytes": whole.bytes, "estimated_seconds": whole.seconds}
    for field, total in wanted.items():
        assert report["total"][field] == pytest.approx(total)
        assert sum(by_key(report, field).values()) == pytest.approx(total)
    seconds = [*by_key(report, "estimated_seconds").values()]
    assert seconds == sorted(seconds, reverse=True)


def test_the_other_groupings(top):
    def keys(*flags):
        return {*by_key(top(COMPILED, "--by", *flags), "flops")}

    assert keys("scope") == {"net/up", "net/act", "net", None}
    assert keys("scope", "--depth=1") == {"net", None}
    assert keys("phase") == {"forward", "backward", None}
    assert keys("opcode") >= {"dot", "negate", "copy", "custom-call mine"}
    assert keys("kernel") == {"layer", "moved", "next", "more", "aside", "last"}


def test_the_critical_path_goes_through_each_trip_and_passes_what_is_aside(top):
    report = top(COMPILED, "--by", "kernel")
    path = {each["instruction"]: each["estimated_seconds"] for each in report["critical_path"]}
    assert [*path] == ["more", "layer", "moved", "last"]
    assert path["layer"] == pytest.approx(by_key(report, "estimated_seconds")["layer"])


def test_measured_time_is_shared_in_the_same_way_and_orders_the_rows():
    module = hloopt.parse(COMPILED)
    measured = {module.find(name): 1.0 + at for at, name in enumerate(["layer", "aside", "loop"])}
    report = top_report(costs_of(module, "h100", Measurement(measured, 0, 1, 1, ())), "line")
    assert [row.key[-1] for row in report.rows[:4]] == ["3", "4", "1", "2"]
    assert report.total.measured_seconds == pytest.approx(6)


def nested_calls(depth):
    """Each level calls the one below twice, from lines of its own."""
    text = f"""HloModule m
    f0 {{ x = f32[512,512] parameter(0)  ROOT d = f32[512,512] dot(x, x), {DOT} }}"""
    for n in range(1, depth + 1):
        text += f"""
        {"ENTRY " * (n == depth)}f{n} {{
          x{n} = f32[512,512] parameter(0)
          a{n} = f32[512,512] call(x{n}), to_apply=f{n - 1}, {at(2 * n, f"a{n}/jit(g)")}
          ROOT b{n} = f32[512,512] call(a{n}), to_apply=f{n - 1}, {at(2 * n + 1, f"b{n}/jit(g)")}
        }}"""
    return text


def test_a_shared_function_counts_for_each_line_that_calls_it(top):
    assert [*by_key(top(nested_calls(1)), "dot_flops").values()] == [ONE_DOT, ONE_DOT]


def test_a_billion_paths_are_not_walked(top):
    assert [*by_key(top(nested_calls(30)), "dot_flops").values()] == [ONE_DOT << 29] * 2


def test_a_module_without_lines_says_so_and_goes_by_opcode(cli, write):
    write("m.hlo", "HloModule m ENTRY e { x = f32[4] parameter(0) ROOT y = f32[4] sine(x) }")
    out = cli("top", "m.hlo").out
    assert "no source lines" in out
    assert "sine" in out
    [row] = json.loads(cli("top", "m.hlo", "--by=line", "--json").out)["rows"]
    assert row["key"] is None


def test_a_line_of_many_layers_has_their_scope_with_a_star(top):
    layers = (f"h{n} = f32[4] sine(x), {at(1, f'jit(f)/net2/layer_{n}/sin')}" for n in range(3))
    text = (
        f"HloModule m, is_scheduled=true ENTRY e {{ x = f32[4] parameter(0) {' '.join(layers)} }}"
    )
    assert [*by_key(top(text), "scope").values()] == ["net2/layer_*"]
    assert "no frame outside libraries" in top(text.replace("/me/", "/site-packages/"))["notes"][0]


def test_a_module_that_runs_nothing(cli, write):
    write("m.hlo", "HloModule m ENTRY e { ROOT x = f32[4] parameter(0) }")
    assert cli("top", "m.hlo", "--critical-path").status == 0


@pytest.mark.parametrize("stage", ["", "@input", "@last"])
@pytest.mark.parametrize(("result", "machine"), [("cpu", "cpu"), ("sm_8.0_gpu", "sm_80")])
def test_a_dump_is_estimated_for_its_own_machine(cli, write, stage, result, machine):
    write("d/module_0000.m.before_optimizations.txt", COMPILED)
    write(f"d/module_0000.m.{result}_after_optimizations.txt", COMPILED + "\n")
    own, named = (
        json.loads(cli("top", f"d{stage}", "--json", *flags).out) for flags in ([], ["--gpu=b200"])
    )
    assert (own["machine"], named["machine"]) == (machine, "b200")
    assert own["total"]["bytes"] == named["total"]["bytes"]  # nothing was compiled again


def test_lines_keep_the_folders_that_tell_them_apart():
    lines = ["/a/x/layers.py:1", "/a/y/layers.py:2", "/a/x/train.py:3", "train.py:4", "/a/m.py:5"]
    shortened = ["x/layers.py:1", "y/layers.py:2", "x/train.py:3", "train.py:4", "m.py:5"]
    assert [*map(line_shortener(lines), lines)] == shortened


def test_dot_flops_are_those_of_the_jaxpr_before_and_after_xla(cli, tmp_path):
    jax = pytest.importorskip("jax")

    def loss(w, x):
        layer = jax.checkpoint(lambda x, w: (jax.numpy.tanh(x @ w), None))
        return jax.lax.scan(layer, x, w)[0].sum()

    def counted(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive.name == "dot_general":
                (contracting, _), _ = equation.params["dimension_numbers"]
                depth = math.prod(equation.invars[0].aval.shape[at] for at in contracting)
                yield 2 * depth * equation.outvars[0].aval.size
            if inner := equation.params.get("jaxpr"):
                yield equation.params.get("length", 1) * sum(
                    counted(getattr(inner, "jaxpr", inner))
                )

    shapes = [jax.ShapeDtypeStruct(dims, "float32") for dims in [(3, 32, 32), (8, 32)]]
    traced = jax.jit(jax.grad(loss)).trace(*shapes)
    traced.lower().compile({"xla_dump_to": str(tmp_path / "d")})
    for stage in "input", "last":
        rows = json.loads(cli("top", f"d@{stage}", "--json").out)["rows"]
        [row] = [row for row in rows if row["dot_flops"]]
        assert row["dot_flops"] == sum(counted(traced.jaxpr.jaxpr))
        assert row["key"] == f"{__file__}:{loss.__code__.co_firstlineno + 1}"
        assert {*row["phases"]} == {"forward", "backward", "recomputed"}


def test_a_scan_stacks_a_residual_for_the_line_that_made_it(top):
    state = "(s32[], f32[512], f32[4,512])"
    report = top(f"""HloModule m, is_scheduled=true
    body {{
      s = {state} parameter(0)
      i = s32[] get-tuple-element(s), index=0
      x = f32[512] get-tuple-element(s), index=1
      stack = f32[4,512] get-tuple-element(s), index=2
      y = f32[512] sine(x), {at(1)}
      row = f32[1,512] bitcast(y), {at(9)}
      stacked = f32[4,512] dynamic-update-slice(stack, row, i, i), {at(9)}
      ROOT next = {state} tuple(i, y, stacked)
    }}
    condition {{ t = {state} parameter(0)  ROOT no = pred[] constant(false) }}
    ENTRY main {{
      x0 = f32[512] parameter(0)
      i0 = s32[] constant(0)
      zero = f32[] constant(0)
      zeros = f32[4,512] broadcast(zero), dimensions={{}}, {at(9)}
      first = {state} tuple(i0, x0, zeros)
      ROOT scan = {state} while(first), condition=condition, body=body, {at(9)},
        backend_config={{"known_trip_count":{{"n":"4"}}}}
    }}""")
    assert {*by_key(report, "instructions")["/home/me/m.py:1"]} == {"y", "stacked", "zeros"}


def test_only_all_is_a_hundred_percent():
    assert [percent(x, 1000) for x in (0, 1, 999, 1000)] == ["0%", "<1%", ">99%", "100%"]
