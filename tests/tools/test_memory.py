import json
from xml.etree import ElementTree

import pytest

import hloopt
from hloopt.export.plot import character_plot

SCHEDULED = """HloModule m, is_scheduled=true

ENTRY main {
  x = f32[100] parameter(0)
  wide = f32[10,100] broadcast(x), dimensions={1}, metadata={source_file="a<b>.py" source_line=3}
  ROOT row = f32[1,100] slice(wide), slice={[0:1], [0:100]}
}
"""
ASSIGNMENT = """BufferAssignment:
allocation 0: size 400, parameter 0, shape |f32[100]| at ShapeIndex {}:
 value: <1 x @0> (size=400,offset=0): f32[100]{0}
allocation 1: size 4096, maybe-live-out:
 value: <2 wide @0> (size=4096,offset=0): f32[10,100]{1,0}
 value: <3 row @0> (size=400,offset=0): f32[1,100]{1,0}
"""
RANGES = """HloLiveRange (max 3):
  InstructionSequence:
    0:x
    1:wide
    2:row
  BufferLiveRange:
    x{}:0-3
    wide{}:1-2
    row{}:2-3
"""


def test_the_peak_and_what_is_alive_at_it(cli, write, tmp_path):
    report = json.loads(cli("memory", write("m.hlo", SCHEDULED), "--json", "-o", "m.svg").out)
    assert (report["peak_bytes"], report["live_bytes"]) == (4800, [400, 4400, 4800])
    largest = report["buffers"][0]
    assert (largest["name"], largest["source"]) == ("wide", "a<b>.py:3")
    plot = ElementTree.parse(tmp_path / "m.svg").getroot()
    assert "peak 4.7 KiB at %row" in "".join(plot.itertext())


def test_the_peak_stage_by_stage(cli, write):
    file = write("m.hlo", SCHEDULED.replace(", is_scheduled=true", ""))
    report = json.loads(cli("memory", file, "--json").out)
    assert (report["stages"][0]["peak_bytes"], report["stages"][-1]["peak_bytes"]) == (4800, 800)
    assert report["allocated_bytes"]["parameters"] == 400
    assert "peak by hloopt's analysis" in cli("memory", file).out


def test_xlas_folder_gives_xlas_figures_and_a_shared_slice_counts_once(cli, write):
    stem = "dump/module_0000.m.cpu_after_optimizations"
    for ending, text in {
        "": SCHEDULED,
        "-buffer-assignment": ASSIGNMENT,
        "-live-range": RANGES,
    }.items():
        write(f"{stem}{ending}.txt", text)
    report = json.loads(cli("memory", "dump", "--json").out)
    assert (report["measured_by"], report["live_bytes"]) == ("xla", [400, 4496, 4496])
    assert report["allocated_bytes"] == {"parameters": 400, "outputs": 4096}


def test_a_narrow_plot_keeps_the_peak():
    top, bottom = character_plot([1] * 500 + [1024] + [1] * 499, width=19, height=2)
    assert (top.count("█"), bottom) == (1, "      0 │▁▁▁▁▁█▁▁▁▁")


def test_modules_and_traces_display_in_a_notebook():
    module = hloopt.parse(
        'ENTRY e { a = f32[] custom-call(), custom_call_target="<b>"  b = f32[] constant(1) }'
    )
    assert "&lt;b&gt;" in module._repr_html_() and ">%a</span>" in module._repr_html_()
    assert "1 of 2 passes changed" in hloopt.run_passes(module, "dce,dce")._repr_html_()


def report_of(cli, write, text, *flags):
    return json.loads(cli("memory", write("m.hlo", text), "--json", *flags).out)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ("f32[8,4]{1,0:T(8,128)}", 4096),
        ("f32[4,130]{0,1:T(8,128)}", 136 * 128 * 4),
        ("f32[]{:T(256)}", 1024),
        ("bf16[3,9,128]{2,1,0:T(8,128)(2,1)}", 3 * 16 * 128 * 2),
        ("s8[3,4]{1,0:T(3,4)(2,1)}", 16),
        ("f32[3,3,5]{2,1,0:T(*,2,4)}", 10 * 8 * 4),
        ("s4[7]{0:E(4)}", 4),
        ("s4[7]{0}", 7),
        ("s4[9,5]{1,0:T(8,128)(8,1)E(4)}", 1024),
        ("f32[5]{0:T(2)L(8)}", 32),
        ("f32[0,4]{1,0:T(8,128)}", 0),
    ],
)
def test_a_buffer_counts_with_its_padding(cli, write, shape, size):
    text = f"ENTRY e {{ x = {shape} parameter(0) ROOT y = {shape} negate(x) }}"
    assert report_of(cli, write, text)["peak_bytes"] == 2 * size


def test_the_host_counts_apart_from_the_device(cli, write):
    text = """HloModule m, is_scheduled=true,
      entry_computation_layout={(f32[100]{0:S(5)})->f32[10]{0}}
    ENTRY e {
      x = f32[100] parameter(0)
      near = f32[20]{0:S(1)} slice(x), slice={[0:20]}
      ROOT y = f32[10] slice(near), slice={[0:10]}
    }"""
    report = report_of(cli, write, text)
    assert (report["peak_bytes"], report["host_peak_bytes"]) == (120, 400)
    assert report["notes"] == ["the device's figure includes its other memory spaces: S(1)"]
    assert "peak 400 B at %x on the host" in cli("memory", "m.hlo").out


def test_xlas_host_allocations_are_not_the_devices(cli, write):
    assignment = ASSIGNMENT.replace("size 400, parameter", "size 400, color 5, parameter")
    files = {"": SCHEDULED, "-buffer-assignment": assignment, "-live-range": RANGES}
    for ending, text in files.items():
        write(f"dump/module_0000.m.cpu_after_optimizations{ending}.txt", text)
    report = json.loads(cli("memory", "dump", "--json").out)
    assert (report["peak_bytes"], report["host_peak_bytes"]) == (4096, 400)
    assert report["allocated_bytes"] == {"outputs": 4096}


@pytest.mark.parametrize(
    ("header", "root", "peak", "note"),
    [
        (
            "replica_count=2",
            "f32[8] all-gather(x), replica_groups={{0,1}}, dimensions={0}",
            48,
            "for each of 2 devices",
        ),
        ("replica_count=1", 'f32[2] custom-call(x), custom_call_target="mine"', 24, "out: mine"),
        ("replica_count=1", "(f32[6], token[]) infeed(token)", 40, "no buffer assignment"),
        ("replica_count=1", "f32[<=4] set-dimension-size(x, n), dimensions={0}", 40, "bounds"),
        ("replica_count=1", 'f32[?] custom-call(x), custom_call_target="mine"', 20, "unbounded"),
        ("replica_count=1", "f32[5] negate(x)", 40, "not valid"),
        ("replica_count=1", "(f32[5]) get-tuple-element(x), index=3", 40, "not valid"),
    ],
)
def test_a_module_that_cannot_be_compiled_has_a_peak(cli, write, header, root, peak, note):
    text = f"""HloModule m, {header}
    ENTRY e {{
      x = f32[4] parameter(0)  token = token[] after-all()  n = s32[] constant(2)
      ROOT y = {root}
    }}"""
    report = report_of(cli, write, text)
    assert report["peak_bytes"] == peak and note in "\n".join(report["notes"])


def test_a_sharded_module_has_the_peak_of_one_device(cli, write):
    text = """ENTRY e {
      x = f32[1024] parameter(0), sharding={devices=[4]<=[4]}
      ROOT y = f32[1024] negate(x)
    }"""
    report = report_of(cli, write, text)
    assert report["peak_bytes"] == 2048
    assert "the figures are for each of 4 devices" in report["notes"]
    whole = report_of(cli, write, text, "--platform=interpreter")
    assert whole["peak_bytes"] == 8192 and "not yet partitioned" in str(whole["notes"])
