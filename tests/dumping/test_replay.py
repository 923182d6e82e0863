"""Rules and reasons for XLA's stages, on dumps written by hand."""

import json

import pytest

import hloopt
from hloopt.driver import Source
from hloopt.dumping.fusion_log import unfused_producers
from hloopt.tools import replaying
from hloopt.trace.summary import changing_passes

START = "a = f32[4] negate(x)\n  b = f32[4] negate(a)\n  ROOT y = f32[4] subtract(b, c)"
SIMPLIFIED = "n.7 = f32[4] negate(c)\n  ROOT sum.9 = f32[4] add(x, n.7)"
UNFUSED = "e = f32[4] exponential(x)\n  ROOT y = f32[4] add(e, c)"
LOG = """fusion_steps {
  producer_ineligible {
    producer_name: "e"
    reason: "the consumer is not \\"fusible\\""
  }
}
"""


def write_dump(folder, pipeline, name, before, after):
    files = {
        "before_optimizations": before,
        f"0000.{pipeline}.after_{name}.before_pipeline-end": after,
        "sm_9.0a_gpu_after_optimizations": after,
    }
    for suffix, body in files.items():
        inputs = "x = f32[4] parameter(0)\n  c = f32[4] constant({1, 5, 2, 7})"
        text = f"HloModule m\n\nENTRY main {{\n  {inputs}\n  {body}\n}}\n"
        (folder / f"module_0001.m.{suffix}.txt").write_text(text)
    return str(folder)


def test_a_replay_that_gives_xlas_graph_names_the_rules(cli, tmp_path):
    folder = write_dump(tmp_path, "simplification", "algsimp", START, SIMPLIFIED)
    (entry,) = json.loads(cli("dump", folder, "--json").out)["passes"]
    assert entry["replay"] == "same"
    assert entry["rules"] == {"double_negation": 1, "subtract_constant": 1}
    assert "algsimp/subtract_constant (replayed)" in cli("why", folder, "sum.9").out


@pytest.mark.parametrize(
    ("pipeline", "name", "verdict"),
    [
        ("simplification", "algsimp", "differs"),
        ("simplification", "no-such-pass", "unavailable"),
        ("no-such-pipeline", "algsimp", "unavailable"),
    ],
)
def test_any_other_replay_tells_nothing(cli, tmp_path, pipeline, name, verdict):
    folder = write_dump(tmp_path, pipeline, name, START, SIMPLIFIED.replace("add(", "multiply("))
    (entry,) = json.loads(cli("dump", folder, "--json").out)["passes"]
    assert (entry["replay"], entry["rules"]) == (verdict, {})
    told = cli("why", folder, "sum.9").out
    assert f"only the diff is known of {name}" in told and "replayed" not in told


def test_a_pass_that_only_removes_dead_code_must_remove_the_same(tmp_path):
    one, two = "d = f32[4] negate(x)\n  ", "f = f32[4] abs(x)\n  "
    folder = write_dump(tmp_path, "simplification", "dce", one + two + UNFUSED, one + UNFUSED)
    assert hloopt.open_dump(folder)[1].replay.verdict == "differs"


def test_a_decline_is_shown_on_the_dumps_instruction(tmp_path):
    start = "k = f32[4] sqrt(x), control-predecessors={x}\n  a = f32[4] negate(k)\n  "
    kept = start + "b = f32[4] negate(a), control-predecessors={x}\n  "
    before, after = kept + "ROOT y = f32[4] subtract(b, c)", kept + SIMPLIFIED.replace("(x", "(b")
    replay = hloopt.open_dump(write_dump(tmp_path, "simplification", "algsimp", before, after))[
        1
    ].replay
    assert [note.instruction_name for note in replay.notes] == ["b"]


def test_xlas_own_log_tells_why_two_are_not_fused(cli, tmp_path):
    folder = write_dump(
        tmp_path, "fusion", "priority-fusion", "d = f32[4] abs(x)\n  " + UNFUSED, UNFUSED
    )
    (tmp_path / "module_0001.m.priority_fusion_dump.txt").write_text(LOG)
    assert (
        "%e is not fused into %y\n"
        '  priority-fusion (XLA\'s log): not fused into its users: the consumer is not "fusible"\n'
    ) in cli("why", folder, "e", "y").out


def test_layout_assignment_is_replayed_with_a_reshape_that_is_newer_than_its_user(tmp_path):
    square = "s = f32[2,2] reshape(x)\n  "
    before = square + "r = f32[2,2,1] reshape(s)\n  ROOT n = f32[2,2,1] negate(r)"
    after = square + "r = f32[2,2,1]{1,0,2} reshape(s)\n  copy = f32[2,2,1] copy(r)\n  "
    after += "ROOT n = f32[2,2,1] negate(copy)"
    pipeline = "HLO_passes_through_layout_assignment"
    write_dump(tmp_path, pipeline, "layout-assignment", before, after)
    (result,) = tmp_path.glob("*gpu_after_optimizations.txt")
    result.rename(tmp_path / "module_0001.m.cpu_after_optimizations.txt")
    replay = hloopt.open_dump(tmp_path)[1].replay
    assert replay.verdict == "same"
    assert any(note.instruction_name == "copy" for note in replay.notes)


def test_a_logged_increment_is_not_shown_as_a_total(tmp_path):
    def step(name, fused, unfused):
        fields = f'producer_name: "{name}"', 'consumer_names: "y"', f"us_fused: {fused}"
        lines = "".join(f"    {each}\n" for each in (*fields, f"us_unfused: {unfused}"))
        return f"fusion_steps {{\n  update_priority {{\n{lines}  }}\n}}\n"

    (log := tmp_path / "log.txt").write_text(step("a", 3, 2) + step("b", 1, 2) + step("b", 7, 5))
    assert unfused_producers(log) == {
        "a": "not fused into %y: the estimate is 3 us fused, and 2 us apart",
        "b": "not fused into %y: by the estimate, that would be slower",
    }


def test_children_give_the_summary_that_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr(replaying, "_INSTRUCTIONS_FOR_A_CHILD", 1)
    source = Source(write_dump(tmp_path, "simplification", "algsimp", START, SIMPLIFIED))
    shared = replaying.replay_in_children(source, trace := source.open_dump(), 1)()
    assert trace[1].replayer.cache_info().currsize == 0
    assert shared == changing_passes(trace, replays=True) and shared[0]["rules"]


def test_a_newer_xla_that_keeps_the_grouping_of_floats_is_replayed(tmp_path):
    kept = "p = f32[4] multiply(x, c)\n  ROOT y = f32[4] multiply(p, c)"
    before = "n = f32[4] negate(x)\n  m = f32[4] negate(n)\n  " + kept.replace("(x", "(m")
    marked = kept + ', frontend_attributes={is_spmd_generated="true"}'
    stage = hloopt.open_dump(write_dump(tmp_path, "simplification", "algsimp", before, marked))[1]
    assert stage.explained.rule_counts == {"double_negation": 1}


def test_xlas_passing_scatter_with_unsorted_windows_is_explained():
    text = """add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    ENTRY main {
      x = f32[8,4] parameter(0)  i = s32[3,1] parameter(1)  u = f32[3,4,1] parameter(2)
      ROOT s = f32[8,4] scatter(x, i, u), update_window_dims={2,1}, inserted_window_dims={},
        scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add
    }"""
    with pytest.raises(hloopt.HloError, match="only until scatter_simplifier"):
        hloopt.verify(hloopt.parse(text))


def test_of_two_instructions_only_their_own_reason_is_repeated(cli):
    names = "subtract_exponential_fusion", "broadcast_divide_fusion"
    told = cli("why", "example:softmax", "--passes=algsimp,fusion", *names).out
    assert "  holds       broadcast, divide\n" in told
    _, *reasons = told.split("\n\n")[-1].splitlines()
    assert len(reasons) == 1 and "not fused into %broadcast_divide_fusion" in reasons[0]


def test_a_wrapped_copy_keeps_its_cause(cli, tmp_path):
    text = "ENTRY m { x = f32[2,3] parameter(0)  t = f32[3,2] transpose(x), dimensions={1,0} }"
    (path := tmp_path / "m.hlo").write_text(text)
    told = cli("why", path, "wrapped_copy", "--passes=layout-assignment,fusion-wrapper").out
    assert "\n  because " in told and "left alone" not in told
