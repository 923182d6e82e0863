"""`why` and `diff` on folders named as XLA names them."""

import json

import pytest

import hloopt
from hloopt.tools.sharding_routes import routes_of
from hloopt.trace import Contents, Stage, Trace

FORM = """\
HloModule m
ENTRY main {{
  x = f32[4] parameter(0)
  wave = f32[4] sine(x), metadata={{source_file="m.py" source_line=3}}
  {}
  ROOT out = f32[4] negate({}), metadata={{source_file="m.py" source_line=4}}
}}"""
PLAIN = FORM.format("", "wave")
ONE, OTHER = (FORM.format(f"{name} = f32[4] copy(wave)", name) for name in ("copy.1", "copy.2"))


@pytest.fixture
def dump(write):
    def write_stages(folder, stages):
        write(f"{folder}/module_0000.m.before_optimizations.txt", PLAIN)
        for step, (name, text) in enumerate(stages.items()):
            write(f"{folder}/module_0000.m.{step:04}.{name}.txt", text)
        write(f"{folder}/module_0000.m.cpu_after_optimizations.txt", text)
        return folder

    return write_stages


def test_a_copy_without_a_source_has_its_step_and_its_neighbours(cli, dump):
    out = cli("why", dump("d", {"copy-insertion.after_adding_copies": ONE}), "copy.1").out
    assert out.splitlines()[1:4] == [
        "  created by  copy-insertion (adding copies)",
        "  reads       %wave, from m.py:3",
        "  feeds       %out, from m.py:4",
    ]


def test_a_renaming_that_may_be_a_replacement_is_called_a_guess(cli, dump):
    dump("d", {"main.after_first.before_second": ONE, "main.after_second.before_end": OTHER})
    renamed, kept = json.loads(cli("why", "d", "copy.2", "wave", "--json").out)
    assert (renamed["created_by"], renamed["is_guess"], kept["is_guess"]) == ("first", True, False)
    assert "not certain" in cli("why", "d", "copy.2").out


def test_diff_takes_all_the_steps_of_a_pass(cli, dump):
    two = FORM.format("copy.1 = f32[4] copy(wave)  copy.2 = f32[4] copy(copy.1)", "copy.2")
    dump("d", {"copy-insertion.after_adding": two, "copy-insertion.after_removing": ONE})
    report = json.loads(cli("diff", "d@copy-insertion", "--json").out)
    assert report["opcodes"] == {"copy": [0, 1]}
    assert [side["stage"] for side in report["stages"]] == [0, 2]


def test_diff_tells_where_two_compilations_part(cli, dump):
    first = {"main.after_first.before_second": ONE}
    dump("a", first | {"main.after_second.before_end": OTHER})
    dump("b", first | {"main.after_third.before_end": PLAIN})
    out = cli("diff", "a", "b").out
    assert "they first differ at A's stage 2, second, and B's stage 2, third" in out
    assert "// m.py:4" in out


def test_an_unsharded_instruction_has_no_routes_without_its_stage_being_loaded():
    module = hloopt.parse("ENTRY main { x = f32[2] parameter(0)  y = negate(x)  z = abs(y) }")
    unloadable = Stage("dce", Contents(lambda: pytest.fail("it was loaded"), lambda: 3))
    assert routes_of(Trace((unloadable,)), 0, module.find("y"), []) == []
