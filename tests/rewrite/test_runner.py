import sys

import pytest

import hloopt
from hloopt import RuleSet, module_pass, run_passes
from hloopt.ops import Builder, Negate
from hloopt.rewrite import PassError, find_pass, load_plugin, parse_pipeline
from hloopt.rewrite.plugins import plugin_files

TWINS = """ENTRY main {
  x = f32[2] parameter(0)
  a = f32[2] negate(x)
  b = f32[2] negate(x)
  unused = f32[2] sine(x)
  ROOT sum = f32[2] add(a, b)
}"""


@pytest.fixture
def module():
    return hloopt.parse(TWINS)


def test_the_input_is_left_as_it_was_and_stages_are_immutable(module):
    before = str(module)
    trace = run_passes(module, "dce,dce")
    assert [(stage.name, stage.changed) for stage in trace] == [
        ("input", False),
        ("dce", True),
        ("dce", False),
    ]
    assert str(module) == str(trace[0].module) == before
    last = trace[-1].module
    with pytest.raises(ValueError, match=r"module\.copy\(\)"):
        last.entry.replace(last.find("a"), last.find("b"))
    assert last.find("sum").id == module.find("sum").id


def test_a_fixed_point_runs_one_round_past_the_last_change(module):
    trace = run_passes(module, "outer(fix(dce,cse))")
    assert [(stage.name, stage.path[-1].name, stage.path[-1].round) for stage in trace[1:]] == [
        ("dce", "outer", 1),
        ("cse", "outer", 1),
        ("dce", "outer", 2),
        ("cse", "outer", 2),
    ]


def test_a_fixed_point_that_never_comes_names_the_culprits(module):
    @module_pass("grow")
    def grow(module):
        entry = module.entry
        entry.set_root(Builder(entry).negate(entry.root), why="negate_root")

    assert str(run_passes(module, "fix(grow,dce)").error).endswith("module: grow/negate_root")


def test_a_pass_that_raises_ends_the_trace_and_keeps_the_earlier_stages(module):
    @module_pass("broken")
    def broken(module):
        raise KeyError("oops")

    trace = run_passes(module, "dce,broken,cse")
    assert [stage.name for stage in trace] == ["input", "dce", "broken"]
    assert trace[1].module.instruction_count == 4
    with pytest.raises(PassError, match="broken failed: KeyError: 'oops'"):
        _ = trace[-1].module


@pytest.mark.parametrize("fault", ["shape", "cycle"])
def test_a_pass_that_breaks_the_module_is_named(module, fault):
    @module_pass("careless")
    def careless(module):
        a = module.find("a")
        if fault == "cycle":
            module.entry.set_operand(a, 0, module.entry.root)
        else:
            module.entry.update(a, shape=a.shape.with_dims([3]))

    assert "careless left an invalid module" in str(run_passes(module, "careless").error)


def test_a_pass_that_makes_a_computation_call_itself_is_named(module):
    @module_pass("recursive")
    def recursive(module):
        Builder(module.entry).call(module.entry, module.entry.parameters)

    assert "calls itself" in str(run_passes(module, "recursive").error)


@pytest.mark.parametrize(
    "text", ["dce", "cse{layout_sensitive=true},fix(dce,inner(cse))", "named(fix(dce)),cse"]
)
def test_pipeline_text_round_trips(text):
    assert str(parse_pipeline(text)) == text


def test_pipelines_filter_by_pass_or_pipeline_name():
    pipeline = parse_pipeline(" dce, tidy(cse, dce), cse, ")
    assert str(pipeline.without("cse")) == "dce,tidy(dce)"
    assert str(pipeline.without("tidy")) == "dce,cse"
    assert str(pipeline.only("tidy")) == "tidy(cse,dce)"
    assert str(pipeline.only("cse")) == "tidy(cse),cse"


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("dce,algsimpl", 5, "Did you mean 'algsimp'"),
        ("dce,fix(cse", 5, "never closed"),
        ("dce)", 4, "expected the name of a pass"),
        ("cse{layout_sensitiv=true}", 1, "did you mean 'layout_sensitive'"),
    ],
)
def test_bad_pipeline_text_is_located(text, column, message):
    with pytest.raises(hloopt.HloError, match=message) as raised:
        parse_pipeline(text)
    assert raised.value.column == column


def test_reloading_a_plugin_replaces_its_passes(write):
    source = "from hloopt import RuleSet\nRuleSet({!r}, 'Help.')"
    load_plugin(write("mine.py", source.format("first")))
    (second,) = load_plugin(write("mine.py", source.format("second")))
    assert find_pass("second") is second
    with pytest.raises(hloopt.HloError, match="not found"):
        find_pass("first")


def test_reloading_a_plugin_drops_the_guard_that_it_gave_another_pass(write, module):
    RuleSet("open").rule(Negate)(lambda op, b: op.operands[0])
    source = "from hloopt.rewrite import find_pass\nfind_pass('open').guard(lambda op, new: {})"
    for verdict in (False, True):
        load_plugin(write("mine.py", source.format(verdict)))
        assert run_passes(module, "open")[1].changed is verdict


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n1 / 0", r"mine.py:2:1: .*ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("import hloopt\nhloopt.RuleSet('dce')", "already has a pass named 'dce'"),
    ],
)
def test_a_broken_plugin_is_reported_in_a_line(write, source, message):
    with pytest.raises(hloopt.HloError, match=message):
        load_plugin(write("mine.py", source))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda find: find("f").parent.add(find("f").clone()), "already the body of"),
        (lambda find: Builder(find("q").parent).negate(find("q")), "only a root"),
    ],
)
def test_what_a_caller_demands_of_its_callee_is_verified(edit, message):
    module = hloopt.parse("""
    body { p = f32[2] parameter(0)  ROOT r = f32[2] negate(p) }
    later { q = f32[2] parameter(0)  ROOT wrapped = f32[2] abs(q) }
    ENTRY main {
      x = f32[2] parameter(0)
      f = f32[2] fusion(x), kind=kLoop, calls=body
      start = ((f32[2]), f32[2]) async-start(f), calls=later
      ROOT done = f32[2] async-done(start)
    }""")

    @module_pass("careless")
    def careless(module):
        edit(module.find)

    assert message in run_passes(module, "careless").error.message


@pytest.mark.parametrize(
    ("body", "message"),
    [(lambda module: module.copy(), "changes its module in place"), (sys.exit, "SystemExit")],
)
def test_a_pass_cannot_seem_to_succeed_by_returning_a_module_or_exiting(module, body, message):
    module_pass("mistaken")(lambda module: body(module))
    assert message in run_passes(module, "mistaken").error.message


def test_a_plugin_imports_the_files_beside_it(write, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("names_of_mine.py", "NAME = 'beside'")
    source = "import hloopt, names_of_mine\nhloopt.RuleSet(names_of_mine.NAME)"
    assert [each.name for each in load_plugin(write("mine.py", source))] == ["beside"]


def test_loading_a_plugin_again_reads_its_helpers_again(write):
    plugin = write(
        "uses_helper.py",
        """
        from hloopt import module_pass
        from naming_helper import NAME

        module_pass(NAME)(lambda module: None)
        """,
    )
    for name in ("named-one", "named-two"):  # of one length, and saved within a second
        helper = write("naming_helper.py", f"NAME = '{name}'")
        assert [each.name for each in load_plugin(plugin)] == [name]
    assert plugin_files(plugin) == [plugin, helper]


def test_passes_in_place_change_the_module_and_keep_only_the_last_stage(module):
    expected = str(run_passes(module, "cse,dce")[-1].module)
    trace = run_passes(module, "cse,dce", in_place=True)
    assert trace[-1].module is module
    assert str(module) == expected
    assert [stage.instruction_count for stage in trace] == [5, 4, 3]
    with pytest.raises(hloopt.HloError, match="only their last stage"):
        trace[1].module  # noqa: B018


def test_passes_in_place_leave_a_stages_module_alone(module):
    frozen = run_passes(module, "cse")[-1].module
    assert run_passes(frozen, "dce", in_place=True)[-1].instruction_count == 3
    assert frozen.instruction_count == 4
