"""`collectives`: bytes, axes, lines, causes and overlap."""

import json

import pytest

import hloopt
from hloopt.tools.collectives.shardings import GivenShardings


def at(line, primitive):
    return f'metadata={{op_name="jit(f)/{primitive}" source_file="m.py" source_line={line}}}'


MESH = 'frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["data"=4, "model"=2]>}}'
DOT = f"lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}, {at(1, 'dot_general')}"
DATA = "replica_groups={{0,2,4,6},{1,3,5,7}}, use_global_device_ids=true"
MODEL = "replica_groups=[4,2]<=[8], use_global_device_ids=true"
ADD = "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = f32[] add(a, b) }"
W = 'sharding={devices=[2,4]<=[4,2]T(1,0)}, metadata={op_name="w"}'
INPUT = f"""\
HloModule m, num_partitions=8, {MESH}
ENTRY main {{
  x = f32[256,128] parameter(0), sharding={{devices=[4,2]<=[8]}}
  w = f32[128,64] parameter(1), {W}
  ROOT y = f32[256,64] dot(x, w), {DOT}
}}"""


def partitioned(body, others=""):
    return f"""\
HloModule m, num_partitions=8, is_scheduled=true
{ADD}
{others}
ENTRY main_spmd {{
  x = f32[64,64] parameter(0)
  w = f32[64,16] parameter(1), {W}
  zero = f32[] constant(0)
  {body}
}}"""


FSDP = partitioned(f"""
  start = (f32[64,16], f32[64,64]) all-gather-start(w), dimensions={{1}}, channel_id=1, {DATA},
    {at(1, "dot_general")}
  meanwhile = f32[64,64] sine(x), {at(2, "sin")}
  whole = f32[64,64] all-gather-done(start)
  partial = f32[64,64] dot(meanwhile, whole), {DOT}
  ROOT summed = f32[64,64] all-reduce(partial), to_apply=add, channel_id=2, {MODEL},
    {at(1, "dot_general")}""")


@pytest.fixture
def rows(cli, write):
    def run(last, propagated=None):
        write("d/module_0000.m.before_optimizations.txt", INPUT)
        if propagated:
            write(
                "d/module_0000.m.0001.spmd.after_shardy-xla.before_spmd-partitioning.txt",
                propagated,
            )
        write("d/module_0000.m.sm_9.0_gpu_after_optimizations.txt", last)
        report = json.loads(cli("collectives", "d", "--json").out)
        return {row["instruction"]: row for row in report["rows"]}

    return run


def pick(row, *fields):
    return [row[field] for field in fields]


def test_each_has_its_bytes_axes_line_cause_and_overlap(rows, cli):
    found = rows(FSDP, propagated=INPUT + "\n")
    fields = "opcode", "bytes", "sent_bytes", "times", "axes", "source", "overlaps"
    assert pick(found["start"], *fields) == [
        "all-gather",
        16384,
        12288,
        1,
        ["data"],
        "m.py:1",
        True,
    ]
    assert pick(found["summed"], *fields) == [
        "all-reduce",
        16384,
        16384,
        1,
        ["model"],
        "m.py:1",
        False,
    ]
    out = cli("collectives", "d").out
    assert "an argument is gathered for dot_general" in out
    assert "w is P('model', 'data')" in out
    assert "dot_general contracts a sharded dimension" in out
    assert "f32[256,128] P('data', 'model') and f32[128,64] P('model', 'data')" in out


def test_without_the_propagated_stage_it_says_how_to_get_it(rows, cli):
    assert rows(FSDP)["summed"]["cause"] == "dot_general contracts a sharded dimension"
    assert "xla_dump_hlo_pass_re" in cli("collectives", "d").out
    assert "not yet partitioned" in cli("collectives", "d@input").out


def test_a_combined_collective_is_shared_among_its_arrays(rows, cli):
    found = rows(
        partitioned(f"""
      partial = f32[64,16] dot(x, w), {DOT}
      flat = f32[1024] bitcast(partial)
      totals = f32[64] reduce(x, zero), dimensions={{0}}, to_apply=add, {at(2, "reduce_sum")}
      joined = f32[1088] concatenate(totals, flat), dimensions={{0}}
      ROOT both = f32[1088] all-reduce(joined), to_apply=add, channel_id=1, {DATA}""")
    )
    assert [pick(each, "source", "cause") for each in found["both"]["arrays"]] == [
        ["m.py:1", "dot_general contracts a sharded dimension"],
        ["m.py:2", "reduce_sum reduces a sharded dimension"],
    ]
    top = json.loads(cli("top", "d", "--json").out)
    assert all("both" in row["instructions"] for row in top["rows"])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ("", "unknown"),
        (f", {at(3, 'mul')}", "unknown"),
        (f", {at(3, 'shard_map/psum_invariant')}", "psum in the program"),
        (f", {at(3, 'transpose(jvp())/shard_map/psum')}", "psum in the gradient of the program"),
        (', frontend_attributes={hloopt_cause="one; two"}', "one; two"),
    ],
)
def test_a_cause_is_stated_or_shown_but_not_guessed(rows, attributes, cause):
    line = f"ROOT c = f32[64,64] all-reduce(x), to_apply=add, channel_id=1, {DATA}{attributes}"
    assert rows(partitioned(line))["c"]["cause"] == cause


def test_a_sum_over_two_axes_in_two_steps_has_one_cause(rows):
    found = rows(
        partitioned(f"""
      partial = f32[64,16] dot(x, w), {DOT}
      first = f32[64,16] all-reduce(partial), to_apply=add, channel_id=1, {DATA}
      ROOT second = f32[64,16] all-reduce(first), to_apply=add, channel_id=2, {MODEL}""")
    )
    assert {row["cause"] for row in found.values()} == {"dot_general contracts a sharded dimension"}


def test_without_metadata_the_op_beside_it_tells(rows):
    found = rows(
        FSDP.replace("jit(f)/dot_general", "").replace(' source_file="m.py" source_line=1', "")
    )
    assert found["start"]["cause"] == "an argument is gathered for dot"
    assert found["summed"]["cause"] == "dot contracts a sharded dimension"


@pytest.mark.parametrize(
    ("collective", "axes", "devices"),
    [
        ("collective-permute(x), source_target_pairs={{0,2},{2,4},{1,3}}", ["data"], 2),
        ("all-to-all(x), dimensions={0}, replica_groups={{7,6},{1,0},{2,3},{4,5}}", ["model"], 2),
        ("all-to-all(x), dimensions={0}, replica_groups={{0,2},{4,6},{1,3},{5,7}}", ["data"], 2),
        ("all-reduce(x), to_apply=add, replica_groups={{0}}", ["data", "model"], 8),
    ],
)
def test_axes_are_those_along_which_the_devices_differ(rows, collective, axes, devices):
    found = rows(partitioned(f"ROOT c = f32[64,64] {collective}, channel_id=1"))
    assert pick(found["c"], "axes", "devices") == [axes, devices]


def test_a_wrapped_collective_in_a_loop_counts_by_the_trips(rows):
    others = f"""
    wrapped {{
      p = f32[64,64] parameter(0)
      ROOT inner = f32[64,64] all-to-all(p), dimensions={{0}}, channel_id=1,
        replica_groups=[4,2]<=[8]
    }}
    body {{
      s = f32[64,64] parameter(0)
      start = ((f32[64,64]), f32[64,64]) async-start(s), calls=wrapped, {at(4, "mul")},
        backend_config={{"collective_backend_config":{{"is_sync":true}}}}
      ROOT done = f32[64,64] async-done(start)
    }}
    condition {{ t = f32[64,64] parameter(0)  ROOT yes = pred[] constant(true) }}"""
    loop = """ROOT loop = f32[64,64] while(x), condition=condition, body=body,
      backend_config={"known_trip_count":{"n":"12"}}"""
    [row] = rows(partitioned(loop, others)).values()
    assert pick(row, "instruction", "opcode", "times", "overlaps") == [
        "start",
        "all-to-all",
        12,
        False,
    ]
    assert pick(row, "source", "cause") == ["m.py:4", "an array is resharded for mul"]


def test_thousands_of_one_kind_are_one_row(rows, cli):
    line = "c{} = f32[64,64] all-reduce(x), to_apply=add, channel_id={}, "
    rows(
        partitioned(
            "\n".join(line.format(n, n + 1) + f"{DATA}, {at(3, 'psum')}" for n in range(1000))
        )
    )
    out = cli("collectives", "d").out
    assert "1,000 collectives on the mesh data=4, model=2" in out
    assert len(out.splitlines()) < 14


def test_a_module_without_any_says_so(cli):
    assert "has no collectives" in cli("collectives", "example:softmax").out


def test_a_sharded_file_is_partitioned_unless_its_input_is_asked_for(cli, write):
    file = write(
        "m.hlo",
        """ENTRY e {
          x = f32[4096] parameter(0), sharding={mesh['data'=4], [{'data'}]}
          ROOT y = f32[] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
        }""",
    )
    (row,) = json.loads(cli("collectives", file, "--json").out)["rows"]
    assert row["cause"] == "the dot's contracting dimension is sharded over 'data'"
    tops = (json.loads(cli("top", each, "--json").out) for each in (file, f"{file}@input"))
    assert [report["total"]["dot_flops"] for report in tops] == [2048, 8192]
    by_line = json.loads(cli("memory", file, "--by=line", "--json").out)
    assert 4096 <= by_line["peak_bytes"] < 8192


def test_an_argument_is_called_by_its_path_or_its_number(cli, write):
    dims = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    file = write(
        "m.hlo",
        f"""ENTRY main {{
          Arg_0.1 = f32[64,128] parameter(0)
          Arg_1.2 = f32[128,256] parameter(1)
          Arg_2.3 = f32[256,32] parameter(2), metadata={{op_name="params['w']"}}
          d = dot(Arg_0.1, Arg_1.2), {dims}
          ROOT e = dot(d, Arg_2.3), {dims}
        }}""",
    )
    flags = "--mesh=data=4", "--shard=0=data;1=data;2=_,data"
    out = cli("collectives", file, *flags).out
    assert "operand (argument 1) is" in out and "operand params['w'] is" in out
    told = cli("why", file, "all-gather", "all-gather.1", *flags).out
    assert "it is argument 1" in told and "it is the argument params['w']" in told
    assert "single-device-lowering" not in told


def test_the_element_of_a_tuple_has_its_part_of_the_tuples_sharding():
    module = hloopt.parse("""ENTRY main {
      t = (f32[8], f32[8]) parameter(0), sharding={{replicated}, {devices=[2]<=[2]}}
      ROOT y = f32[8] negate(t#1)
    }""")
    given = GivenShardings(hloopt.run_passes(module, ""), 0, None)
    assert given._stated_sharding(module.entry.root.operand).tiles == (2,)
