import numpy as np
import pytest

import hloopt
from hloopt.evaluate import LimitError, Limits
from hloopt.rewrite import load_plugin
from hloopt.tools.check import CheckOptions, Reference, check_trace
from hloopt.trace import Contents, Stage, Trace
from tests.tools.debugging import CANCELLING, CHAIN, LOOP, PLUGIN


def check(text, passes, **options):
    load_plugin(PLUGIN)
    return check_trace(hloopt.run_passes(hloopt.parse(text), passes), CheckOptions(**options))


def check_texts(*texts, **options):
    stages = (Stage("pass", Contents.of(hloopt.parse(text)), changed=True) for text in texts)
    return check_trace(Trace(tuple(stages)), CheckOptions(**options))


def verdicts(report):
    return [str(stage.verdict) for stage in report.stages]


def arguments(text, **options):
    return CheckOptions(**options).arguments(hloopt.parse(text))[0]


def test_drift_is_apart_from_a_wrong_result():
    report = check(CHAIN, "scale{by=1},dce,scale{by=1.0000001},scale{by=2},scale{by=1}")
    assert verdicts(report) == ["same", "drift", "wrong", "wrong"]
    assert 1e-8 < report.stages[1].drift < 1e-6
    assert [stage.is_culprit for stage in report.stages] == [False, False, True, False]
    assert report.first_wrong.position == 4 and not report.passed


def test_a_wrong_stage_fails_the_check_even_if_a_later_one_mends_it():
    report = check(CHAIN, "scale{by=2},scale{by=0.5}")
    assert verdicts(report) == ["wrong", "same"] and not report.passed


def test_drift_that_adds_up_past_a_tolerance_blames_no_pass():
    report = check(CHAIN, ",".join(["scale{by=1.0001}"] * 4), rtol=1.2e-4)
    assert verdicts(report)[0] == "drift" and verdicts(report)[-1] == "large drift"
    assert not report.passed and report.first_wrong is None


def test_small_steps_cannot_creep_past_the_judge():
    report = check(CHAIN, ",".join(["scale{by=1.0000001}"] * 12))
    assert verdicts(report)[0] == "drift" and verdicts(report)[-1] == "wrong"


def test_cancellation_is_rounding_unless_a_tolerance_is_given():
    assert verdicts(check(CANCELLING, "reassociate")) == ["drift"]
    assert verdicts(check(CANCELLING.replace("100003.3", "1e7"), "reassociate")) == ["large drift"]
    assert verdicts(check(CANCELLING, "reassociate", rtol=1e-4)) == ["wrong"]
    assert verdicts(check(CANCELLING, "scale{by=1.5}")) == ["wrong"]


def test_the_tolerance_follows_the_type():
    assert verdicts(check(CHAIN.replace("f32", "f16"), "scale{by=1.0001}")) == ["same"]
    assert verdicts(check(CHAIN.replace("f32", "f16"), "scale{by=1.02}")) == ["wrong"]
    assert verdicts(check(CHAIN, "scale{by=1.0001}")) == ["wrong"]
    assert verdicts(check(CHAIN.replace("f32", "f64"), "scale{by=1.000001}")) == ["wrong"]


def test_a_zero_that_changes_its_sign_is_not_the_same():
    form = "ENTRY main {{ ROOT c = f32[] constant({}) }}"
    (stage,) = check_texts(form.format("0"), form.format("-0.0")).stages
    assert (stage.verdict, stage.detail) == ("drift", "a zero changed its sign")


def test_a_stage_that_cannot_be_evaluated_says_so():
    report = check(CHAIN, "hide")
    assert verdicts(report) == ["unchecked"] and "secret" in report.stages[0].detail
    assert not report.passed and "incomplete" in report.summary
    assert check(CHAIN, "hide,reveal").passed


def test_stages_after_new_parameters_are_compared_with_that_stage():
    report = check(CHAIN, "add-parameter,scale{by=1}")
    assert verdicts(report) == ["unchecked", "same"] and not report.passed
    assert check(CHAIN, "add-parameter,scale{by=3}").first_wrong.position == 2


def test_a_failed_pass_is_reported():
    assert verdicts(check(CHAIN, "chokes")) == ["failed"]


@pytest.mark.parametrize(
    ("limits", "words"), [(Limits(loop_iterations=1), "has not ended"), (Limits(bytes=8), "bytes")]
)
def test_limits_stop_the_input(limits, words):
    with pytest.raises(LimitError, match=words):
        check(LOOP, "dce", limits=limits)


def test_elided_constants():
    text = "ENTRY main { c = f32[20] constant({...})  ROOT n = f32[20] negate(c) }"
    folded = "ENTRY main { ROOT n = f32[20] constant({...}) }"
    with pytest.raises(hloopt.HloError, match="fake-constants"):
        check_texts(text, text)
    assert verdicts(check_texts(text, text, folded, fake_constants=True)) == ["same", "unchecked"]


def test_other_random_numbers_are_not_called_wrong():
    text = """ENTRY main { a = f32[] constant(0)  b = f32[] constant(1)
      ROOT r = f32[8] rng(a, b), distribution=rng_uniform }"""
    other = text.replace("rng(a, b), distribution=rng_uniform", "broadcast(a), dimensions={}")
    assert verdicts(check_texts(text, other)) == ["unchecked"]


def test_a_result_of_nans_gets_a_warning():
    text = """ENTRY main { x = f32[4] parameter(0)  z = f32[4] subtract(x, x)
      ROOT n = f32[4] divide(z, z) }"""
    report = check(text, "scale{by=2}")
    assert "all elements are NaN" in report.warning and "starts at %n" in report.warning
    assert not report.passed and "incomplete" in report.summary
    assert check(CHAIN, "dce").warning is None


@pytest.mark.parametrize("header", ["HloModule m, replica_count=2", "HloModule m"])
def test_replicas_get_different_inputs(header):
    body = """
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    ENTRY main { x = f32[4] parameter(0)  ROOT y = f32[4] %s }"""
    summed = header + body % "all-reduce(x), replica_groups={{0,1}}, to_apply=sum"
    report = check_texts(summed, summed, header + body % "add(x, x)")
    assert verdicts(report) == ["same", "wrong"] and "on device 0" in report.stages[1].detail


LOOKUP = """
rows {
  from = f32[500,3] parameter(0)
  at = s32[200,1] parameter(1)
  ROOT g = f32[200,3] gather(from, at), offset_dims={1}, collapsed_slice_dims={0},
    start_index_map={0}, index_vector_dim=1, slice_sizes={1,3}
}
ENTRY main {
  both = (f32[500,3], s64[200]) parameter(0)
  table = f32[500,3] get-tuple-element(both), index=0
  wide = s64[200] get-tuple-element(both), index=1
  ids = s32[200] convert(wide)
  column = s32[200,1] reshape(ids)
  ROOT found = f32[200,3] call(table, column), to_apply=rows
}
"""


def test_indices_cover_their_range_and_keep_to_it():
    ((_, ids),) = arguments(LOOKUP)
    assert 0 <= ids.min() < 50 and 450 < ids.max() < 500
    ((_, few),) = arguments(LOOKUP.replace("500", "2"))
    assert set(few) == {0, 1}
    assert np.array_equal(ids, arguments(LOOKUP)[0][1])
    assert not np.array_equal(ids, arguments(LOOKUP, seed=1)[0][1])


def test_special_values_reach_indices_but_no_loop_bound():
    ((table, ids),) = arguments(LOOKUP, special=True)
    assert np.isnan(table).any() and np.isinf(table).any() and ids.min() == -(2**63)
    assert np.isfinite(table[250:]).all()
    assert {int(arguments(LOOP, seed=seed, special=True)[1]) for seed in range(20)} == {2, 3, 4}


def test_promises_about_indices_are_kept():
    text = """
    last { a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }
    ENTRY main {
      x = f32[12] parameter(0)  at = s32[10,1] parameter(1)  new = f32[10,2] parameter(2)
      ROOT s = f32[12] scatter(x, at, new), update_window_dims={1}, inserted_window_dims={},
        scatter_dims_to_operand_dims={0}, index_vector_dim=1, indices_are_sorted=true,
        unique_indices=true, to_apply=last
    }"""
    at = arguments(text, special=True)[1].ravel()
    assert (np.diff(at) > 0).all() and at[0] >= 0 and at[-1] <= 10


def test_what_reaches_a_square_root_is_positive():
    text = """ENTRY main { v = f32[50] parameter(0)  g = f32[50] parameter(1)
      gg = f32[50] multiply(g, g)  s = f32[50] add(v, gg)  ROOT r = f32[50] sqrt(s) }"""
    v, g = arguments(text)
    assert v.min() >= 0 > g.min()


@pytest.mark.parametrize("kind", ["c64", "bf16", "f8e4m3fn", "f64"])
def test_rounding_is_measured_for_any_float(kind):
    form = "ENTRY main {{ x = {0}[16] parameter(0)  ROOT y = {0}[16] {1} }}"
    reference = Reference(hloopt.parse(form.format(kind, "multiply(x, x)")), CheckOptions())
    other = reference.evaluate(hloopt.parse(form.format(kind, "negate(x)")))
    assert reference.judge(other).verdict == "wrong"


def test_the_arguments_of_all_devices_count_towards_the_limit():
    replicated = """HloModule m, replica_count=4
    ENTRY main { x = f32[8] parameter(0)  ROOT y = f32[32] all-gather(x), dimensions={0} }"""
    with pytest.raises(LimitError, match="--max-gib"):
        CheckOptions(limits=Limits(bytes=100)).arguments(hloopt.parse(replicated))


def test_nan_is_traced_past_a_masked_one_to_its_overflow():
    text = """
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    ratio { e = f32[3] parameter(0)
      ROOT share = f32[3] divide(e, e), metadata={source_file="m.py" source_line=4} }
    ENTRY main { x = f32[3] parameter(0)  zero = f32[] constant(0)
      zeros = f32[3] broadcast(zero), dimensions={}
      log = f32[3] log(x)  fine = pred[3] compare(x, zeros), direction=GT
      big = f32[3] exponential(x)  p = f32[3] call(big), to_apply=ratio
      mixed = f32[3] select(fine, p, zeros)  safe = f32[3] select(fine, log, zeros)
      both = f32[3] add(safe, mixed)
      total = f32[] reduce(both, zero), dimensions={0}, to_apply=sum
      ROOT out = (f32[3], f32[]) tuple(x, total) }"""
    assert check(text, "dce", inputs=("f32[3] {-1, 1, 100}",)).warning == (
        "result 1: all elements are NaN, and NaN against NaN shows nothing; "
        "NaN starts at %share (divide, m.py:4), "
        "from an infinity that starts at %big (exponential)"
    )
    assert check(text, "dce", inputs=("f32[3] {-1, 1, 2}",)).warning is None
    given = check(CHAIN, "dce", inputs=("f32[6] {1,1,1,1,1,1}", "f32[6] {nan,1,1,1,1,1}"))
    assert given.as_json()["nan_source"] == "y"


SHARDED = """HloModule m, num_partitions=4
sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }}
ENTRY main {{
  x = f32[{0}] parameter(0), sharding={{devices=[2,2]<=[2,2]T(1,0)}}
  zero = f32[] constant(0)
  part = f32[{1}] reduce(x, zero), dimensions={{1}}, to_apply=sum
  ROOT rows = f32[{1}] {2}, sharding={{devices=[2,2]0,2,1,3 last_tile_dim_replicate}}
}}"""
ALL_REDUCE = "all-reduce(part), channel_id=1, use_global_device_ids=true, to_apply=sum"


@pytest.mark.parametrize(
    ("groups", "is_right"),
    [("{0,2},{1,3}", True), ("{0,1},{2,3}", False), ("{0,2},{1},{3}", False)],
)
def test_the_partitioner_is_checked_on_shards_of_the_same_input(groups, is_right):
    whole = SHARDED.format("5,6", 5, "copy(part)")
    part = SHARDED.format("3,3", 3, f"{ALL_REDUCE}, replica_groups={{{groups}}}")
    report = check_texts(whole, part, part)
    assert report.passed is is_right and (is_right or report.stages[1].is_inherited)
    assert is_right or report.first_wrong.position == 1
    hidden = SHARDED.format("3,3", 3, 'custom-call(part), custom_call_target="secret"')
    assert check_texts(whole, part, hidden).blind_spot.position == 2


def test_a_constant_that_a_pass_folded_and_the_dump_elided_cannot_be_faked():
    folded = "ENTRY main { ROOT n = s32[20] constant({...}) }"
    (stage,) = check_texts(
        "ENTRY main { ROOT n = s32[20] iota(), iota_dimension=0 }", folded
    ).stages
    assert "--xla_dump_large_constants" in stage.detail and "fake" not in stage.detail


def test_an_array_is_not_given_to_another_parameter_than_its_key_names(tmp_path):
    np.savez(tmp_path / "in.npz", y=np.ones(6, np.float32), ex=np.zeros(6, np.float32))
    with pytest.raises(hloopt.HloError, match="'y' would fill the parameter %x"):
        arguments(CHAIN, inputs=(str(tmp_path / "in.npz"),))


@pytest.mark.parametrize(
    "keys",
    [
        ("wq", "wk", "x"),
        ("params['wq']", "params['wk']", "x.1"),
        ("params/wq", "params.wk", "x"),
        ("params__wq__.1", "params__wk__", "x"),
    ],
)
def test_keys_may_be_jaxs_names_in_any_order_and_any_file(tmp_path, keys):
    text = r"""ENTRY main {
      params__wk__.1 = f32[] parameter(0), metadata={op_name="params[\'wk\']"}
      params__wq__.1 = f32[] parameter(1), metadata={op_name="params[\'wq\']"}
      x.1 = f32[] parameter(2), metadata={op_name="x"}
    }"""
    wq, wk, x = keys
    np.savez(tmp_path / "batch.npz", **{x: np.float32(3)})
    np.savez(tmp_path / "params.npz", **{wq: np.float32(2), wk: np.float32(1)})
    files = str(tmp_path / "batch.npz"), str(tmp_path / "params.npz")
    assert list(arguments(text, inputs=files)) == [1, 2, 3]
