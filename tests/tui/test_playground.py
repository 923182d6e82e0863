import os
import re
import shlex
import sys
import threading
from pathlib import Path

import pytest

import hloopt
from hloopt.cli import main
from hloopt.driver import Settings, Source, producer_for
from hloopt.rewrite import find_pass, load_plugin
from hloopt.tui.app import HloApp
from hloopt.tui.model import firings
from hloopt.tui.model.reproduce import command_line
from tests.tui import samples
from tests.tui.user import User


async def test_apply_undo_and_redo(start):
    async with start() as user:
        await user.press("a", *"sm", "enter")
        assert user.stages == ["input", "sums"] and user.place == ("sums", "out")
        await user.press("U")
        assert user.stages == ["input", "signs", "idle", "sums"] and user.place[0] == "input"
        await user.press("R")
        assert user.stages == ["input", "sums"]


async def test_a_bad_pipeline_or_a_failing_pass_loses_nothing(start):
    async with start(producer_for("dump@1")) as user:
        await user.press("a", *"x(", "enter")
        assert "'x(' is never closed" in user.screen
        await user.press("escape", "a", *"cr", "enter")
        assert 'raise ValueError("no [red]luck")' in user.screen
        await user.press("U")
        assert user.stages == ["input", "fusion"] and "ValueError" not in user.screen


async def test_firings_go_on_across_windows(start, producer, monkeypatch):
    monkeypatch.setattr(firings, "WINDOW", 1)
    async with start(producer.with_source(Source.parse("demo.hlo@sums"))) as user:
        await user.press("up", "f")
        assert "firing 2/2" in user.lines[0]
        await user.press("[")
        assert "firing 1/2" in user.lines[0] and user.place[1] == "add"
        await user.press("]", "]")
        assert "That was the last firing" in user.screen
        await user.press("escape")
        assert user.stages == ["input", "signs", "idle", "sums"] and not user.session.can_undo


async def test_a_rule_goes_off_and_on(start):
    async with start() as user:
        await user.press("]", "x", "down", "enter")
        assert not user.session.trace[1].changed and "1 disabled" in user.screen
        await user.press("x", *"/d", "enter")
        assert user.session.trace[1].changed


def edit_with(monkeypatch, old, new):
    script = (
        "import sys, pathlib; file = pathlib.Path(sys.argv[1]); "
        f"file.write_text(file.read_text().replace({old!r}, {new!r}))"
    )
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-Sc", script]))


async def test_an_edit_that_does_not_parse_is_kept(start, monkeypatch):
    async with start() as user:
        edit_with(monkeypatch, "multiply(", "divide((")
        await user.press("e")
        assert "Your edit is kept" in user.screen and len(user.stages) == 4
        edit_with(monkeypatch, "((", "(")
        await user.press("escape", "e")
        assert user.stages == ["input", "edit"] and "divide(%rest, %y)" in user.screen
        monkeypatch.setenv("EDITOR", "./no-such-editor")
        await user.press("e")
        assert "set $EDITOR" in user.app.screen.text


async def test_a_saved_plugin_runs_again(start, producer):
    async def save(text, moment):
        Path("plugin.py").write_text(text)
        os.utime("plugin.py", (moment, moment))
        user.bench.plugins.check()
        await user.settle()

    async with start(producer.with_settings(passes="signs,crash")) as user:
        await save("def (", 1)
        assert "SyntaxError" in user.screen and user.stages == ["input", "signs", "crash"]
        await save(samples.PLUGIN.replace("raise ValueError", "str"), 2)
        assert not user.session.trace.error and "Error" not in user.screen


async def test_saving_asks_before_it_replaces(start):
    async with start() as user:
        saved = Path("demo.0.input.hlo")
        saved.write_text("mine")
        await user.press("s", "enter")
        assert saved.read_text() == "mine"
        await user.press("enter")
        assert str(hloopt.load(saved)) == str(hloopt.parse(samples.MODULE))
        await user.press("g", "enter", *"g.dot", "enter")
        assert "digraph" in Path("g.dot").read_text()
        await user.press("y")
        assert user.app.clipboard.startswith("hloopt tui demo.hlo@0 ")


async def test_the_stages_so_far_are_usable_while_a_pass_hangs(producer, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(find_pass("idle"), "run", lambda *_: release.wait())
    async with HloApp(producer).run_test() as pilot:
        user = User(pilot)
        await user.until(lambda: user.view and len(user.stages) == 2)
        await pilot.press("]")
        await user.until(lambda: user.place[0] == "signs")
        monkeypatch.setattr(find_pass("idle"), "run", lambda *_: None)
        await user.press("escape", "a", *"su", "enter")
        release.set()
        assert user.stages == ["input", "signs", "sums"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("ENTRY {", "bad.hlo:1"), (samples.MODULE.replace("[4,8]{1,0} tanh", "[2] tanh"), "f32[2]")],
    ids=["syntax", "shape"],
)
async def test_bad_input_ends_the_program_with_its_error(text, message):
    Path("bad.hlo").write_text(text)
    app = HloApp(producer_for("bad.hlo"))
    await app.run_async(headless=True)
    assert message in str(app.failure)


def test_it_needs_a_terminal(capsys):
    assert main(["tui"]) == 1
    assert "needs a terminal" in capsys.readouterr().err


async def test_a_check_goes_to_the_first_wrong_stage(start):
    Path("plugin.py").write_text(samples.PLUGIN.replace("b.negate(op.rhs)", "op.rhs"))
    load_plugin("plugin.py")
    async with start() as user:
        await user.press("v")
        assert "sums: wrong" in user.screen
        await user.press("escape")
        assert user.place[0] == "sums"
        assert re.search(r"signs +✓.*\n.*sums +wrong", user.screen)


async def test_a_check_among_firings_names_the_rule_and_how_far_it_looked(start, monkeypatch):
    monkeypatch.setattr(firings, "WINDOW", 1)
    Path("plugin.py").write_text(samples.PLUGIN.replace("b.negate(op.rhs)", "op.rhs"))
    load_plugin("plugin.py")
    async with start() as user:
        await user.press("v", "escape", "f", "v")
        assert "first wrong at firings 1-1" in user.screen
        assert "firings 2-2 of 2 were checked singly" in user.screen
        await user.press("escape", "escape", "f", "[", "v")
        assert re.search(r"first wrong at firing 1, \w+ %", user.screen)


async def test_proving_a_stage_and_one_of_its_firings(start):
    Path("plugin.py").write_text(samples.PLUGIN)
    load_plugin("plugin.py")
    async with start() as user:
        user.bench.viewer.visit(user.stages.index("signs"))
        await user.settle()
        await user.press("V")
        assert "proved bit-exact" in user.screen
        await user.press("escape", "f", "V")
        assert "1 rewrite: 1 proved bit-exact" in user.screen


async def test_saving_a_helper_of_a_plugin_runs_it_again(start):
    Path("sign_helper.py").write_text("def negated(b, x): return b.negate(x)")
    source = samples.PLUGIN.replace("b.negate(op.rhs)", "negated(b, op.rhs)")
    Path("plugin.py").write_text(f"from sign_helper import negated\n{source}")
    load_plugin("plugin.py")
    async with start() as user:
        Path("sign_helper.py").write_text("def negated(b, x): return b.copy(b.negate(x))")
        os.utime("sign_helper.py", (1, 1))
        user.bench.plugins.check()
        await user.settle()
        assert " copy(" in user.session.trace[user.stages.index("sums")].module.to_text()


async def test_last_names_the_last_stage(start):
    async with start(producer_for("demo.hlo", Settings(platform="cpu"))) as user:
        await user.press(":")
        await user.answer("last")
        assert user.session.position == len(user.session.trace) - 1


async def test_a_firing_that_can_change_a_value_is_marked(start):
    Path("zero.hlo").write_text(
        "ENTRY e { x = f32[] parameter(0) z = f32[] constant(0) s = add(x, z) y = abs(s) }"
    )
    async with start(producer_for("zero.hlo", Settings(passes="algsimp"))) as user:
        await user.press("]")
        assert "algsimp can change a value" in user.screen
        assert re.search(r"algsimp +!", user.screen)


async def test_another_mesh_is_tried_and_taken_back(start):
    async with start(producer_for("example:softmax", Settings())) as user:
        await user.press("m")
        await user.answer("rows=2, columns=2; 0=rows,columns")
        assert user.stages[1] == "set-shardings"
        assert " all-reduce(" in user.session.trace[-1].module.to_text()
        command = shlex.split(command_line(user.session.version, 1))
        assert {"--mesh=rows=2, columns=2", "--shard=0=rows,columns"} <= set(command)
        await user.press("m")
        await user.answer("off")
        assert user.stages == ["input"]
