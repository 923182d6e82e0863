"""XLA's folders as people have them: reused, filtered, and with long or missing names."""

import pytest

import hloopt
from tests.dumping.test_reader import chain

START = "0000.main.after_pipeline-start.before_grow.txt"
ALL_PASSES = 'xla_dump_to: "d"\nxla_dump_hlo_pass_re: ".*"\n'
RUN = {
    "before_optimizations.txt": chain(1),
    START: chain(1),
    "0001.main.after_grow.before_dce.txt": chain(2),
    "cpu_after_optimizations.txt": chain(2),
    "debug_options": ALL_PASSES,
}


@pytest.fixture
def dump(write, tmp_path):
    def write_files(files, prefix="module_0000.m"):
        for suffix, text in files.items():
            write(f"d/{prefix}.{suffix}", text)
        return tmp_path / "d"

    return write_files


def sized(size):
    header = f"HloModule m, entry_computation_layout={{(f32[{size}]{{0}})->f32[{size}]{{0}}}}"
    return f"{header}\n\nENTRY main {{\n  ROOT x = f32[{size}]{{0}} parameter(0)\n}}\n"


def gaps(folder):
    return [stage.name for stage in hloopt.open_dump(folder) if stage.follows_gap]


@pytest.mark.parametrize(
    ("earlier", "cause"),
    [
        ({"0001.main.after_dce.before_cse.txt": chain(7)}, "step 1 is both"),
        ({"0002.main.after_dce.before_cse.txt": chain(7)}, "its result is that of step 1"),
        ({"sm_9.0a_gpu_after_optimizations.txt": chain(7)}, "it has the results"),
        ({"hloopt.json": "{}"}, "both hloopt and XLA"),
    ],
)
def test_a_folder_that_mixes_runs_is_refused(dump, earlier, cause):
    with pytest.raises(hloopt.HloError, match=f"several runs of module_0000.m: {cause}"):
        hloopt.open_dump(dump(earlier | RUN))


def test_a_run_that_crashed_does_not_end_with_the_result_of_the_one_before(dump):
    files = {"before_optimizations.txt": sized(4), "cpu_after_optimizations.txt": sized(8)}
    with pytest.raises(hloopt.HloError, match="of other shapes"):
        hloopt.open_dump(dump(files | {"debug_options": ALL_PASSES}))


def test_stages_are_left_out_when_the_last_run_dumped_none(dump):
    dump(RUN)
    later = {"before_optimizations.txt": chain(5), "cpu_after_optimizations.txt": chain(4)}
    with pytest.warns(hloopt.HloWarning, match="2 stage files of an earlier run"):
        trace = hloopt.open_dump(dump(later | {"debug_options": 'xla_dump_to: "d"\n'}))
    assert [stage.instruction_count for stage in trace] == [6, 5]


def test_runs_with_timestamps_are_modules_of_their_own(dump):
    dump({"before_optimizations.txt": chain(1)}, "100.module_0000.m")
    dump({"before_optimizations.txt": chain(2)}, "200.module_0000.m")
    folder = dump({"0.ptx": "the later run's"})
    first, second = (hloopt.open_dump(folder, f"{time}.module_0000.m") for time in (100, 200))
    assert (first.outputs, second.outputs[0].text) == ((), "the later run's")


@pytest.mark.parametrize("length", [1, 190, 200, 225, 300])
def test_files_that_were_too_long_for_the_modules_name_are_its_own(dump, length):
    name = "f" * length
    for suffix, text in (RUN | {"a_rather_long_kernel_module.ir-with-opt.ll": ""}).items():
        fits = len(f"module_0000.{name}.{suffix}") <= 255
        text = text.replace("HloModule m", f"HloModule {name}")
        folder = dump({suffix: text}, f"module_0000.{name}" if fits else "module_0000")
    trace = hloopt.open_dump(folder, name)
    assert [stage.name for stage in trace] == ["input", "grow"] and not gaps(folder)
    assert [output.stage for output in trace.outputs] == ["llvm"]


def test_a_module_answers_to_its_name_without_the_builds_number(dump):
    dump(RUN, "module_0001.jit_f.cl_123")
    folder = dump({"before_optimizations.txt": chain(9)}, "module_0002.jit_fg.cl_123")
    assert hloopt.open_dump(folder, "jit_f")[0].instruction_count == 2


def test_our_own_dump_answers_to_the_whole_of_a_long_name(cli, write):
    file = write("m.hlo", chain(1).replace("HloModule m", f"HloModule {'f' * 150}"))
    cli("dump", file, "--platform=transforms", "-o", "d")
    assert hloopt.open_dump("d", "f" * 150)[0].module.name == "f" * 150


def test_the_namesakes_that_were_not_taken_are_named(dump):
    dump(RUN, "module_0003.m")
    with pytest.warns(hloopt.HloWarning, match="module_0005.m, and not module_0003.m"):
        hloopt.open_dump(dump(RUN, "module_0005.m"), "m")


FILTERED = {
    "before_optimizations.txt": chain(1),
    "0000.main.after_cse.before_grow.txt": chain(2),
    "0001.main.after_grow.before_inner.txt": chain(3),
    "0002.inner.after_pipeline-start.before_grow.txt": chain(3),
    "0003.inner.after_grow.before_pipeline-end.txt": chain(4),
    "cpu_after_optimizations.txt": chain(5),
}


@pytest.mark.parametrize("options", [{}, {"debug_options": ALL_PASSES.replace(".*", "grow")}])
def test_gaps_are_found_with_or_without_xlas_options(dump, options):
    assert gaps(dump(FILTERED | options)) == ["cse", "after optimizations"]


def test_a_choice_of_pipelines_leaves_gaps_before_them(dump):
    options = ALL_PASSES + 'xla_dump_hlo_pipeline_re: "main"\n'
    assert gaps(dump(RUN | {START: chain(3), "debug_options": options})) == ["before main"]


def test_every_command_that_blames_a_pass_marks_the_gap(cli, dump):
    dump(FILTERED)
    blame = "cse (or an earlier pass that was not dumped)"
    for command in ("dump d", "diff d@cse", "why d v2", "graph d@cse --diff"):
        assert blame in "".join(cli(*command.split())[1:])
    assert "not dumped" not in cli("diff", "d@2").out


def test_why_says_how_to_dump_the_passes_that_are_missing(cli, dump):
    dump({"before_optimizations.txt": chain(1), "cpu_after_optimizations.txt": chain(2)})
    told = cli("why", "d", "v2").out
    assert "created by  a pass that was not dumped" in told and "--xla_dump_hlo_pass_re=.*" in told
    assert "after optimizations" not in told


def test_a_page_never_replaces_an_earlier_one(cli, dump, tmp_path):
    dump(RUN)
    cli("dump", "d", "-o", "pages", "--html")
    first = (tmp_path / "pages" / "m.trace.html").read_text()
    dump({"before_optimizations.txt": chain(6)}, "module_0001.m")
    assert "pages/m-2.trace.html" in cli("dump", "d", "-o", "pages", "--html").out
    assert (tmp_path / "pages" / "m.trace.html").read_text() == first
