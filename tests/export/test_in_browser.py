"""The report and a graph's page, in one real browser.

They share a file because Playwright's event loop must end before an asynchronous test begins.
"""

import os
import re
import warnings
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import hloopt
from hloopt.cli import main
from hloopt.export import draw
from hloopt.export.report import Totals, report_page
from hloopt.ir.journal import Firing
from hloopt.trace import Trace
from tests.export.browser import ABSENT, CHROMIUM, browser_tab, visit
from tests.export.samples import FUSED

MARKUP = "</script><b>$x"
PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)

HEADER = f"""HloModule step, num_partitions=2, is_scheduled=true

FileNames
1 "/work/{MARKUP}/model.py"

FunctionNames
1 "step"

FileLocations
1 {{file_name_id=1 function_name_id=1 line=7 end_line=7 column=0 end_column=1}}

StackFrames
1 {{file_location_id=1 parent_frame_id=1}}

plus {{
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT sum = f32[] add(a, b)
}}
"""
AT_LINE = f'metadata={{op_name="{MARKUP}" stack_frame_id=1}}'
WIDE = f'frontend_attributes={{long="{"x" * 5000}the_end"}}'
PADDING = "\n".join(f"  p{n} = f32[] constant({n})" for n in range(400))
ENTRY = f"""ENTRY main {{
{PADDING}
  x = f32[512,512] parameter(0), {WIDE}
  WAVE
  COLLECTIVE
  ROOT out = f32[512,512] negate(all)
}}"""
WAVE = f"wave = f32[512,512] sine(x), {AT_LINE}"
FUSION = f"wave_fusion = f32[512,512] fusion(x), kind=kLoop, calls=body, {AT_LINE}"
BODY = f"body {{\n  x = f32[512,512] parameter(0)\n  ROOT {WAVE}\n}}\n"
GROUPS = f"channel_id=1, replica_groups={{{{0,1}}}}, use_global_device_ids=true, {AT_LINE}"
ALL_REDUCE = f"f32[512,512] all-reduce(INPUT), to_apply=plus, {GROUPS}"
START = ALL_REDUCE.replace("all-reduce", "all-reduce-start")
ASYNCHRONOUS = f"start = {START}\n  all = f32[512,512] all-reduce-done(start)"


def stage_text(wave, collective):
    entry = ENTRY.replace("WAVE", wave).replace("COLLECTIVE", collective)
    return HEADER + BODY * (wave == FUSION) + entry.replace("INPUT", wave.split()[0])


def ptx(*kernels):
    return "".join(f".visible .entry {name}(\n)\n{{\n  // in {name} <b>\n}}\n" for name in kernels)


RESULT = stage_text(FUSION, ASYNCHRONOUS)
XLA_DUMP = {
    "before_optimizations.txt": stage_text(WAVE, "all = f32[512,512] copy(INPUT)"),
    "0000.main.after_pipeline-start.before_partitioner.txt": stage_text(
        WAVE, "all = f32[512,512] copy(INPUT)"
    ),
    "0001.main.after_partitioner.before_fusion.txt": stage_text(WAVE, f"all = {ALL_REDUCE}"),
    "0002.main.after_fusion.before_async.txt": stage_text(FUSION, f"all = {ALL_REDUCE}"),
    "0003.main.after_async.before_pipeline-end.txt": RESULT,
    "sm_9.0a_gpu_after_optimizations.txt": RESULT,
    "1.ptx": ptx("wave_fusion", "out"),
    "thunk_sequence.txt": "001: kKernel wave_fusion\n002: kKernel out\n",
}


def make(*words):
    with warnings.catch_warnings(action="ignore"):
        assert main([str(word) for word in words]) == 0


def write_dump(folder, files):
    folder.mkdir(exist_ok=True)
    for ending, text in files.items():
        (folder / f"module_0001.step.{ending}").write_text(text, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def shared_tab():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("HLOOPT_REQUIRE_BROWSER") else pytest.skip)(ABSENT)
    with browser_tab() as tab:
        tab.set_default_timeout(PATIENCE_MS)
        yield tab


@pytest.fixture
def tab(shared_tab):
    """No script may fail, no request may leave the page, and no text may become an element."""
    faults = []

    def failed(error):
        faults.append(error)

    def requested(request):
        if not request.url.startswith(("file:", "data:")):
            faults.append(request.url)

    shared_tab.on("pageerror", failed)
    shared_tab.on("request", requested)
    yield shared_tab
    shared_tab.remove_listener("pageerror", failed)
    shared_tab.remove_listener("request", requested)
    assert not faults and not shared_tab.locator("b").count()


@pytest.fixture(scope="module")
def report_file(shared_tab, tmp_path_factory):
    folder = write_dump(tmp_path_factory.mktemp("report"), XLA_DUMP)
    make("dump", folder, "--html", "-o", folder)
    return folder / "step.trace.html"


@pytest.fixture
def report(tab, report_file):
    """Goes to a route in the report, which is loaded only where it is not open yet."""

    def go(route=""):
        if tab.url.startswith(report_file.as_uri()):
            tab.goto(f"{report_file.as_uri()}#{route}")
        else:
            visit(tab, report_file, route)
        return tab.locator("#view")

    return go


def expect_title(tab, start):
    expect(tab.locator("h1")).to_have_text(re.compile(f"^{re.escape(start)}"))


def follow(tab, label, title):
    tab.locator("#view").get_by_role("link", name=label, exact=True).first.click()
    expect_title(tab, title)


def search(tab, field, text):
    tab.fill(field, text)
    tab.press(field, "Enter")


def test_the_report_opens_on_the_totals(tab, report):
    view = report()
    for text in "an estimated", "model.py:7", "all-reduce", "alive at the peak", "finding":
        expect(view).to_contain_text(text)
    assert view.locator("img").evaluate("async (plot) => (await plot.decode(), plot.width)") > 0


def test_a_row_leads_to_its_instructions_graph_pass_and_code(tab, report):
    view = report()
    view.locator("tr.leads", has_text="model.py:7").first.click()
    expect_title(tab, "Time, row 1")
    follow(tab, "Their graph", "Graph of Time, row 1")
    view.locator(".diagram .centre", has=tab.locator("text", has_text="wave_fusion")).click()
    expect_title(tab, "%wave_fusion")
    expect(view).to_contain_text(f"/work/{MARKUP}/model.py:7")
    follow(tab, "fusion", "fusion: ")
    expect(view.locator(".marked")).to_contain_text("%wave_fusion = ")
    tab.go_back()
    follow(tab, "ptx", "Kernel of %wave_fusion")
    for title in "%wave_fusion", "Graph of Time", "Time, row 1", "Totals":
        tab.go_back()
        expect_title(tab, title)


def test_every_view_has_its_own_link(tab, report):
    titles = {
        "view=table&table=Memory": "Memory",
        "view=row&table=Collectives&row=1": "Collectives, row 1",
        "view=graph&name=out&depth=2": "Graph around %out",
        "view=graph&name=wave_fusion&callee=0": "Graph of %body",
        "view=callee&name=wave_fusion&callee=0": "%body",
        "view=instruction&name=nothing": "Nothing to show",
        "view=search&for=sine": "Search for sine",
        "view=constructor": "Nothing to show",
        "view=output&name=thunks": "thunks",
    }
    for route, title in titles.items():
        report(route)
        expect_title(tab, title)


def test_a_sent_link_opens_at_its_line_with_its_filter(tab, report, report_file):
    view = report("view=instruction&name=out")
    follow(tab, "%main", "async: ")
    visit(tab, report_file, tab.url.partition("#")[2])
    expect(view.locator(".marked")).to_contain_text("%out = ")
    expect(view.locator(".marked")).to_be_in_viewport()
    tab.fill("#filter", "negate")
    tab.reload()
    expect(view.locator(".row")).to_have_count(1)
    tab.fill("#filter", "cosine")
    expect(view).to_contain_text("No line here has “cosine”")


def test_back_and_a_changed_link_change_the_stage(tab, report):
    report("view=stage&stage=0")
    expect_title(tab, "input: ")
    tab.keyboard.press("]")
    expect_title(tab, "partitioner: ")
    tab.locator("nav a", has_text="async").click()
    expect_title(tab, "async: ")
    tab.go_back()
    expect_title(tab, "partitioner: ")
    expect(tab.locator("nav [aria-current]")).to_contain_text("partitioner")
    report("view=stage&stage=0")
    expect_title(tab, "input: ")


def test_the_filter_reaches_a_kernel_in_a_pane_of_its_own(tab, report):
    view = report()
    search(tab, "#sieve", "ptx wave")
    expect(tab.locator("nav a")).to_have_count(1)
    expect(view).to_contain_text("in wave_fusion <b>")
    expect(view).not_to_contain_text("in out")
    tab.fill("#sieve", "sass")
    expect(tab.locator("nav")).to_contain_text("No stage or kernel matches")
    tab.fill("#sieve", "")


def test_a_stage_has_whole_lines_and_their_source(tab, report):
    view = report("view=stage&stage=0&filter=f32[512")
    wide = view.locator(".row", has_text="the_end")
    assert wide.evaluate("(row) => row.scrollWidth <= row.clientWidth && row.clientHeight > 100")
    expect(view.locator(".row", has_text="sine")).to_contain_text("// model.py:7")
    tab.click("#metadata")
    expect(view).to_contain_text(f"model.py:7; {MARKUP}")
    expect(view).not_to_contain_text("stack_frame_id")


def test_a_search_finds_a_fused_instruction_or_says_that_there_is_none(tab, report):
    view = report()
    search(tab, "#query", "%wave")
    follow(tab, "%wave", "%wave")
    expect(view).to_contain_text("The kernel of %wave_fusion")
    search(tab, "#query", "<b>")
    expect(view).to_contain_text("Found")
    search(tab, "#query", "<b>nothing")
    expect(view).to_contain_text("No instruction of the last stage has “<b>nothing”")


def test_a_collective_goes_back_to_the_pass_that_made_its_forerunner(report):
    expect(report("view=instruction&name=start")).to_contain_text(
        "async, going back to partitioner"
    )


def test_gaps_caveats_and_why_the_outputs_end_are_shown(tab, tmp_path):
    first, dce = hloopt.run_passes(hloopt.parse(FUSED), "dce")
    firing = Firing("drop", 0, "", 0, len(dce.changes), "a NaN is lost")
    stages = first, replace(dce, follows_gap=True, firings=(firing,))
    trace = Trace(stages, output_error=hloopt.HloError("no kernel"))
    (tmp_path / "page.html").write_text(report_page(trace, Totals([], {}, {})), encoding="utf-8")
    visit(tab, tmp_path / "page.html", "view=stage&stage=1")
    expect_title(tab, "dce (or an earlier pass that was not dumped): 11 instructions")
    expect(tab.locator("#view")).to_contain_text("Rules fired: drop x1")
    expect(tab.locator(".caveat")).to_have_text("drop can change a value: a NaN is lost")
    expect(tab.locator(".row.removed")).to_contain_text("a NaN is lost")
    tab.keyboard.press("]")
    expect(tab.locator(".error")).to_have_text("no kernel")


def test_a_fusion_in_a_graph_is_found_and_clicked(tab, tmp_path):
    (tmp_path / "graph.html").write_bytes(draw(hloopt.parse(FUSED), "html"))
    visit(tab, tmp_path / "graph.html")
    details, width = tab.locator("#details"), tab.locator(".cluster").bounding_box()["width"]
    tab.click("#out")
    assert tab.locator(".cluster").bounding_box()["width"] < width
    tab.locator(".cluster text").click()
    expect(details).to_contain_text("%fusion = f32[4]{0} fusion(%sum)")
    search(tab, "#search", "sum")
    expect(details).to_contain_text("</script><b>")
    tab.go_back()
    expect(details).to_contain_text("%fusion = ")
    tab.go_back()
    expect(details).to_be_hidden()
    search(tab, "#search", "%fusion")
    expect(tab.locator(".cluster.chosen")).to_be_in_viewport()
    search(tab, "#search", "<b>nothing")
    expect(tab.locator("#found")).to_have_text("Nothing in this graph matches “<b>nothing”.")


def test_a_diff_has_a_legend_and_its_removed_boxes_are_found_and_clicked(tab, tmp_path, write):
    make("graph", write("m.hlo", FUSED), "--passes=dce", "--diff", "-o", tmp_path / "diff.html")
    visit(tab, tmp_path / "diff.html")
    expect(tab.locator("#legend span")).to_have_text(["created", "changed", "removed", "unchanged"])
    expect(tab.locator("svg")).to_contain_text("unchanged")
    tab.locator(".node", has_text="cosine").click()
    expect(tab.locator("#details")).to_contain_text("%unused = ")
    tab.go_back()
    search(tab, "#search", "unused")
    expect(tab.locator("#details .removed")).to_be_visible()
    expect(tab.locator("svg")).to_contain_text("what dce did")
    tab.keyboard.press("Escape")
    expect(tab.locator("#details")).to_be_hidden()


def test_a_diff_marks_a_new_reducer_and_no_renamed_computation(tab, tmp_path):
    before = """HloModule step
    plus { a = f32[] parameter(0) b = f32[] parameter(1) ROOT sum = f32[] add(a, b) }
    most { c = f32[] parameter(0) d = f32[] parameter(1) ROOT max = f32[] maximum(c, d) }
    ENTRY main {
      x = f32[4] parameter(0)
      zero = f32[] parameter(1)
      one = f32[] reduce(x, zero), dimensions={0}, to_apply=plus
      two = f32[] reduce(x, one), dimensions={0}, to_apply=most
      ROOT three = f32[] reduce(x, two), dimensions={0}, to_apply=plus
    }""".replace("\n    ", "\n")
    after = "most".join(before.rsplit("plus", 1)).replace("main", "top").replace("plus", "total")
    files = {
        "0000.main.after_pipeline-start.before_edit.txt": before,
        "0001.main.after_edit.before_pipeline-end.txt": after,
    }
    folder = write_dump(tmp_path / "dump", files)
    make("graph", f"{folder}@edit", "--diff", "-o", tmp_path / "diff.html")
    visit(tab, tmp_path / "diff.html")
    changed = tab.locator(".node", has=tab.locator("[fill='#ffe9a8']"))
    expect(changed).to_have_count(1)
    changed.click()
    expect(tab.locator("#details .changed")).to_have_text("changed: calls %plus -> %most")


def test_the_totals_speak_to_a_reader_without_hloopt(tab, report, tmp_path):
    view = report()
    expect(view).to_contain_text("the module that XLA compiled")
    view.get_by_text("What the columns mean").first.click()
    expect(view.get_by_text("Nothing was run for it")).to_be_visible()
    make("dump", "example:mlp_train", "--passes=dce", "--html", "-o", tmp_path)
    visit(tab, next(tmp_path.glob("*.html")))
    for text in "hloopt's own passes", "too small to matter", "Small findings":
        expect(view).to_contain_text(text)
    expect(view).not_to_contain_text("--all")


def test_a_stage_says_when_its_rules_are_not_known(report):
    expect(report("view=stage&stage=1")).to_contain_text("Only the changes are known")


def test_a_slash_starts_a_search(tab, report):
    report("view=output&name=thunks")
    expect_title(tab, "thunks")
    tab.keyboard.type("/sine\n")
    expect_title(tab, "Search for sine")


def test_a_narrow_window_has_the_stages_behind_a_button(tab, report):
    size = tab.viewport_size
    tab.set_viewport_size({"width": 400, "height": 800})
    try:
        view = report()
        expect_title(tab, "Totals")
        assert view.evaluate(
            "(view) => view.scrollWidth <= view.clientWidth && view.clientWidth > 380"
        )
        tab.click("#menu")
        tab.locator("nav a", has_text="async").click()
        expect_title(tab, "async: ")
        expect(tab.locator("nav")).to_be_hidden()
    finally:
        tab.set_viewport_size(size)
