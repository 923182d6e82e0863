import json
from pathlib import Path

import pytest

import hloopt
from hloopt.backends import backend_for
from hloopt.dumping import DumpOptions, write_dump
from hloopt.text.writing import write_whole
from hloopt.tools.why import why
from hloopt.trace import Output
from hloopt.trace.lineage import Lineage

TEXT = """HloModule m
ENTRY main {
  x = f32[2,3,4] parameter(0)
  unused = f32[2,3,4] sine(x)
  once = f32[4,2,3] transpose(x), dimensions={2,0,1}
  ROOT twice = f32[3,2,4] transpose(once), dimensions={2,1,0}
}"""


@pytest.fixture
def trace():
    return hloopt.run_passes(hloopt.parse(TEXT), "dce,tidy(fix(algsimp,cse))")


def suffixes(files):
    return [
        file.name.removeprefix("module_0000.m.").replace("transforms_pipeline", "T")
        for file in files
    ]


def test_files_have_xlas_names(trace, tmp_path):
    assert suffixes(write_dump(trace, tmp_path, DumpOptions(platform="cpu"))) == [
        "before_optimizations.txt",
        "0000.T.after_pipeline-start.before_dce.txt",
        "0001.T.after_dce.before_tidy.txt",
        "0002.tidy.after_pipeline-start.before_algsimp.txt",
        "0003.tidy.after_algsimp.before_cse.txt",
        "0004.tidy.after_pipeline-start.before_algsimp.txt",
        "0005.T.after_tidy.before_pipeline-end.txt",
        "cpu_after_optimizations.txt",
        "debug_options",
        "hloopt.json",
    ]


@pytest.mark.parametrize(("pattern", "count"), [(".+", 9), ("^dce$", 2), (None, 0)])
def test_the_pattern_chooses_the_stages(trace, tmp_path, pattern, count):
    write_dump(trace, tmp_path, DumpOptions(pattern))
    assert len(list(tmp_path.glob("*.after_*.before_*"))) == count


def test_a_dump_reopens_with_its_journal(trace, tmp_path):
    output = Output("ptx", "text", "ptx", {"transpose": "kernel"})
    write_dump(trace.with_outputs([output]), tmp_path, DumpOptions())
    again = hloopt.open_dump(tmp_path)
    facts = [
        [(s.name, s.path, s.seconds, s.rule_counts, str(s.module)) for s in t]
        for t in (trace, again)
    ]
    assert facts[0] == facts[1]
    assert why(Lineage(again), "transpose").as_json() == why(Lineage(trace), "transpose").as_json()
    assert [(o.stage, o.text, o.kernels) for o in again.outputs] == [
        ("ptx", "text", output.kernels)
    ]


@pytest.mark.parametrize(
    "record", ['{"version": 99}', '{"version": 1', "[]", pytest.param("[" * 60_000, id="deep")]
)
def test_an_unusable_record_falls_back_on_the_file_names(trace, tmp_path, record):
    write_dump(trace, tmp_path, DumpOptions())[-1].write_text(record)
    with pytest.warns(hloopt.HloWarning, match="by its file names"):
        assert [stage.name for stage in hloopt.open_dump(tmp_path)] == ["input", "dce", "algsimp"]


def test_a_record_cannot_name_a_file_elsewhere(trace, tmp_path):
    record = write_dump(trace, tmp_path / "dump", DumpOptions())[-1]
    content = json.loads(record.read_text())
    content["outputs"] = [{"stage": "ptx", "file": "../private", "kernels": {}}]
    record.write_text(json.dumps(content))
    (tmp_path / "private").write_text("private")
    with pytest.warns(hloopt.HloWarning, match="damaged"):
        assert hloopt.open_dump(record.parent).outputs == ()


def test_a_second_run_takes_the_next_number(trace, tmp_path):
    first = write_dump(trace, tmp_path, DumpOptions())
    second = write_dump(trace, tmp_path, DumpOptions())
    assert {file.name[:11] for file in second} == {"module_0001"}
    assert sorted(tmp_path.iterdir()) == sorted(first + second)


def test_names_cannot_steer_a_file_out_of_the_folder(tmp_path):
    module = hloopt.Module.restore(
        hloopt.parse(TEXT).snapshot()._replace(name="../../" + "x" * 400)
    )
    files = write_dump(hloopt.run_passes(module, "../up(dce)"), tmp_path / "dump", DumpOptions())
    assert {file.parent for file in tmp_path.rglob("module_*")} == {tmp_path / "dump"}
    assert all(file.is_file() for file in files)


def test_the_example_in_format_1_opens_whole():
    folder = Path(__file__).parents[2] / "dumps" / "example"
    assert json.loads(next(folder.glob("*.json")).read_text())["version"] == 1
    trace = hloopt.open_dump(folder)
    assert [(stage.name, stage.instruction_count) for stage in trace] == [
        ("input", 22),
        ("algsimp", 16),
        ("dce", 16),
    ]
    assert why(Lineage(trace), "broadcast").as_json()["created_by"] == "algsimp"
    assert trace[1].firings and trace[1].caveats == {}


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: record.pop("ids"),
        lambda record: record["ids"].update(main=[1]),
        lambda record: record["stages"].clear(),
        lambda record: record["stages"][1].update(seconds="long"),
        lambda record: record.update(output_error=1),
    ],
)
def test_a_record_with_a_wrong_value_is_refused_at_once(trace, tmp_path, damage):
    file = write_dump(trace, tmp_path, DumpOptions())[-1]
    record = json.loads(file.read_text())
    damage(record)
    file.write_text(json.dumps(record))
    with pytest.warns(hloopt.HloWarning, match="damaged"):
        assert len(hloopt.open_dump(tmp_path)) == 3


def test_a_replaced_file_keeps_its_permissions(write):
    file = write("private.hlo", "old")
    file.chmod(0o600)
    write_whole(file, "new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("flag", ["--xla_dump_hlo_pass_re=(", "--xla_dump_hlo_pipeline_re=("])
def test_a_refused_dump_leaves_no_folder(cli, tmp_path, flag):
    status, _, err = cli("dump", "example:softmax", "--platform=transforms", flag)
    assert status == 1 and "no regular expression" in err and not list(tmp_path.iterdir())


def test_an_output_that_cannot_be_made_ends_a_dump_that_still_reopens(cli, monkeypatch):
    def fail():
        raise hloopt.HloError("ptxas failed")

    def outputs(backend, module):
        return [Output("asm", "made", "s"), Output("resources", fail, "resources.txt")]

    monkeypatch.setattr(type(backend_for("cpu")), "outputs", outputs)
    status, _, err = cli("dump", "example:softmax", "-o", "out")
    assert status == 1 and err.endswith("ptxas failed\n")
    trace = hloopt.open_dump("out")
    assert [output.text for output in trace.outputs] == ["made"]
    assert trace.error.message == "ptxas failed"
