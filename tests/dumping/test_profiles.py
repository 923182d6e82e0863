import json
from itertools import chain

import pytest

import hloopt
from hloopt.driver import Source, producer_for
from hloopt.dumping.profiles.files import read_profile
from hloopt.dumping.profiles.measurement import HLO_PROTO, measure
from tests.dumping.profile_files import write_trace, write_xplane

TEXT = """HloModule jit_f, is_scheduled=true, replica_count=2
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
f1 { p1 = f32[8] parameter(0)  ROOT n1 = f32[8] negate(p1) }
f2 { p2 = f32[8] parameter(0)  ROOT n2 = f32[8] negate(p2) }
f3 { p3 = f32[8] parameter(0)  ROOT n3 = f32[8] sine(p3) }
body { s = f32[8] parameter(0)  ROOT inner = f32[8] cosine(s) }
test { t = f32[8] parameter(0)  ROOT go = pred[] constant(false) }
ENTRY main {
  x = f32[8] parameter(0)
  first.1 = f32[8] fusion(x), kind=kLoop, calls=f3
  start = f32[8] all-reduce-start(x), replica_groups={}, to_apply=sum
  twin.1 = f32[8] fusion(first.1), kind=kLoop, calls=f1, metadata={deduplicated_name="twin.1"}
  twin.2 = f32[8] fusion(twin.1), kind=kLoop, calls=f2, metadata={deduplicated_name="twin.1"}
  done = f32[8] all-reduce-done(start)
  loop = f32[8] while(twin.2), condition=test, body=body
  ROOT last = f32[8] add(loop, done)
}"""
MODULE = hloopt.parse(TEXT)


@pytest.fixture(params=["xplane", "json"])
def saved(request, tmp_path):
    if request.param == "json":
        return lambda planes: write_trace(tmp_path / "perfetto_trace.json.gz", planes)
    return lambda planes: write_xplane(tmp_path / "host.xplane.pb", planes)


def microseconds(measurement):
    return {op.name: round(seconds * 1e6, 3) for op, seconds in measurement.seconds.items()}


def thunk(op, start, end, run=1, device=0, module="jit_f", id=7, **more):
    program = {"hlo_module": module, "program_id": id}
    return (
        op,
        start,
        end,
        {"hlo_op": op, **program, "run_id": run, "device_ordinal": device, **more},
    )


def kernel(name, start, end, op=None):
    return name, start, end, {"hlo_op": op or name, "hlo_module": "jit_f", "program_id": 7}


def on_cpu(*threads):
    return {"/host:CPU": {f"thread {n}": events for n, events in enumerate(threads)}}


def test_each_moment_of_a_cpu_counts_once(saved):
    handed_out = [thunk("first.1", 0, 1, _p=1), thunk("loop", 40, 100), thunk("inner", 45, 65)]
    beside = [("end: first.1", 30, 30, {"_c": 1}), thunk("inner", 70, 95)]
    found = measure(
        read_profile(saved(on_cpu(handed_out, beside, [thunk("last", 20, 36)]))), MODULE
    )
    assert microseconds(found) == {"first.1": 25, "last": 11, "loop": 15, "inner": 45}


def test_times_are_a_mean_over_devices_and_whole_steps(saved):
    def device(number, length):
        steps = [
            thunk(op, 100 * run + 40 * at, 100 * run + 40 * at + length * run, run, number)
            for run in (1, 2, 3)
            for at, op in enumerate(["first.1", "last"])
        ]
        return [thunk("last", 0, 90, 0, number), *steps]

    found = measure(read_profile(saved(on_cpu(device(0, 2), device(1, 4)))), MODULE)
    assert (microseconds(found), found.steps, found.devices) == ({"first.1": 6, "last": 6}, 3, 2)
    assert "a mean of 3 steps on 2 CPU devices" in found.notes[0]


def gpu_step(at):
    compute = [
        kernel("first_1", at, at + 10, "first.1"),
        *(kernel("cos", at + n, at + n + 5, "loop::inner") for n in (40, 50, 60)),
        *(kernel(name, at + n, at + n + 4, "last") for name, n in (("part", 70), ("sum", 75))),
    ]
    return compute, [kernel("ncclAllReduce", at + 4, at + 30, "start")]


@pytest.mark.parametrize("cut", [0, 2])
def test_a_gpus_steps_are_found_and_a_collective_gets_what_no_kernel_hides(saved, cut):
    compute, links = zip(*map(gpu_step, (0, 100, 200, 300)), strict=True)
    planes = {
        "/host:CPU": {"python": [kernel("cuLaunchKernel", 0, 900, "first.1")]},
        "/device:GPU:0": {
            "Stream #7(Compute)": [*chain(*compute)][cut:],
            "Stream #9(Compute)": [*chain(*links)],
            "XLA Ops": [kernel("first.1", 0, 400)],
        },
    }
    found = measure(read_profile(saved(planes)), MODULE)
    assert microseconds(found) == {"first.1": 10, "start": 20, "inner": 15, "last": 8}
    assert found.steps == (3 if cut else 4)


def test_the_kernels_of_a_cuda_graph_are_known_by_their_names(saved):
    spans = ("first_1", 0, 10), ("twin_1", 10, 14), ("twin_1", 14, 22), ("nvjet_gemm", 22, 50)
    stream = [kernel(*span, "command_buffer") for span in spans]
    found = measure(read_profile(saved({"/device:GPU:0": {"Stream #7": stream}})), MODULE)
    assert microseconds(found) == {"first.1": 10, "twin.1": 6, "twin.2": 6}
    assert found.unmatched_seconds == pytest.approx(28e-6)
    assert "56.0% of the measured time names no op, and is left out: nvjet_gemm" in found.notes


def test_a_tpus_ops_belong_to_the_module_around_them(saved):
    ops = [("%loop = f32[8] while(%twin.2)", 0, 30), ("%inner = f32[8] cosine(%s)", 5, 25)]
    lines = {
        "XLA Modules": [
            ("jit_f(81)", 0, 40, {}),
            ("jit_g(5)", 50, 90, {}),
            ("jit_f(81)", 100, 140, {}),
        ],
        "XLA Ops": [(op, a + at, b + at, {}) for at in (0, 50, 100) for op, a, b in ops],
    }
    found = measure(read_profile(saved({"/device:TPU:0": lines})), MODULE)
    assert (microseconds(found), found.steps) == ({"loop": 10, "inner": 20}, 2)
    assert found.notes[-1].startswith("33% of the profile's op time is left out")
    assert found.notes[-1].endswith("jit_g(5)")


def test_a_profile_of_another_program_is_refused(saved):
    with pytest.raises(hloopt.HloError, match=r"is a profile of jit_g.*, and not of jit_f"):
        measure(read_profile(saved(on_cpu([thunk("last", 0, 5, module="jit_g")]))), MODULE)
    with pytest.raises(hloopt.HloError, match=r"another jit_f: the module has no %dot\.3"):
        measure(read_profile(saved(on_cpu([thunk("last", 0, 5), thunk("dot.3", 5, 9)]))), MODULE)


def sized(size):
    proto = HLO_PROTO["HloProto"]()
    proto.hlo_module.computations.add().instructions.add(name="last").shape.dimensions.append(size)
    return proto.SerializeToString()


def test_two_compilations_of_a_function_are_not_mixed(tmp_path):
    planes = on_cpu([thunk("last", 0, 50, id=3), thunk("last", 60, 65, run=-(10**9))])
    alone = write_trace(tmp_path / "host.trace.json.gz", planes)
    with pytest.raises(hloopt.HloError, match="several compilations of jit_f"):
        measure(read_profile(alone), MODULE)
    write_xplane(
        tmp_path / "host.xplane.pb", planes, [("jit_f(3)", sized(9)), ("jit_f(7)", sized(8))]
    )
    assert microseconds(measure(read_profile(alone), MODULE)) == {"last": 5}
    with pytest.raises(hloopt.HloError, match=r"%last has the dimensions \[9\], not \[4\]"):
        measure(read_profile(alone), hloopt.parse(TEXT.replace("f32[8]", "f32[4]")))


def test_a_profile_describes_its_gpu(tmp_path):
    stats = {"compute_cap_major": 8, "compute_cap_minor": 9, "core_count": 58}
    stats |= {"clock_rate": 2040000, "memory_bandwidth": 3 * 10**11, "gpu_device_name": "L4"}
    planes = {"/device:GPU:0": {"Stream #7": [kernel("last", 0, 5)]}}
    gpu = read_profile(write_xplane(tmp_path / "a.xplane.pb", planes, plane_stats=stats)).machine
    assert (gpu.name, gpu.architecture, gpu.cores, gpu.clock_ghz) == ("L4", "sm_89", 58, 2.04)


def test_the_latest_profile_of_a_folder_is_taken(tmp_path):
    for day, length in ("2026_01_02", 5), ("2026_01_01", 9):
        path = tmp_path / "plugins" / "profile" / day / "host.xplane.pb"
        write_xplane(path, on_cpu([thunk("last", 0, length)]))
    with pytest.warns(hloopt.HloWarning, match="has 2 profiles; taking the latest"):
        assert microseconds(measure(read_profile(tmp_path), MODULE)) == {"last": 5}


def test_a_profile_chooses_the_module_of_the_dump_beside_it(tmp_path, write):
    write("dump/module_0007.jit_f.cpu_after_optimizations.txt", TEXT)
    write(
        "dump/module_0009.jit_g.cpu_after_optimizations.txt",
        TEXT.replace("jit_f", "jit_g") + "\n" * 9,
    )
    profile = write_xplane(tmp_path / "a.xplane.pb", on_cpu([thunk("last", 0, 5)]))
    producer = producer_for(Source(str(tmp_path / "dump")).beside(str(profile)))
    assert microseconds(producer.measurement(producer.trace()[-1].module)) == {"last": 5}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xplane.pb", b"\x0a\x7f\x01", "is cut short, or is no XSpace proto"),
        ("a.xplane.pb", b"", "has no event of an XLA op"),
        ("trace.json", b'{"traceEvents": [{"ph"', "is cut short, or is no trace in JSON"),
        ("trace.json", b'{"stages": 3}', "is JSON, but no trace"),
        ("trace.json", b'[{"ph": "X", "pid": 1, "tid": 1, "ts": 0, "name": 3}]', "no trace"),
        ("trace.json.gz", b"\x1f\x8b\x08\x00", "cannot read"),
        ("missing.xplane.pb", None, "cannot read"),
    ],
)
def test_a_bad_profile_gets_a_clear_error(cli, tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    status, _, err = cli("memory", name)
    assert status == 1 and message in err


def test_a_trace_alone_holds_no_module(cli, tmp_path):
    status, _, err = cli("memory", write_trace(tmp_path / "t.json.gz", on_cpu([thunk("a", 0, 1)])))
    assert status == 1 and "has the times of jit_f, but not its module" in err


def test_ls_lists_the_programs_of_a_profile(cli, tmp_path):
    planes = on_cpu([thunk("last", 0, 5, id=3), thunk("last", 60, 110)])
    file = write_xplane(
        tmp_path / "host.xplane.pb", planes, [("jit_f(7)", hloopt.to_proto(MODULE))]
    )
    rows = json.loads(cli("ls", str(tmp_path), "--json").out)["rows"]
    assert [(row["id"], bool(row["signature"])) for row in rows] == [(7, True), (3, False)]
    assert "2 programs ran; compiled more than once: jit_f (2 times)" in cli("ls", str(file)).out
