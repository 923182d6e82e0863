"""Every key, once: the bindings, the help screen and the command palette all come from here."""

from collections.abc import Callable
from typing import NamedTuple

from textual.binding import Binding, BindingType

from hloopt.tui.widgets.dialogs import Help
from hloopt.tui.workbench import Workbench


class Key(NamedTuple):
    """A key's binding and help.

    `keys` are those that do it, if more than `label`. Without a command, a widget does it.
    """

    label: str
    help: str
    command: Callable[[Workbench], object] | None = None
    keys: str = ""
    has_row: bool = True
    """Whether the help screen, which must fit in 24 lines, gives it a row."""


def _show_help(workbench: Workbench) -> None:
    groups = {
        name: {key.label: key.help for key in keys if key.has_row} for name, keys in GROUPS.items()
    }
    workbench.app.push_screen(Help(groups))


GROUPS: dict[str, tuple[Key, ...]] = {
    "Stages": (
        Key("]", "next stage", lambda w: w.stages.step(1), "],."),
        Key("[", "previous stage", lambda w: w.stages.step(-1), "[,comma"),
        Key("}", "next stage touching this op", lambda w: w.stages.to_touch(1), "},>"),
        Key("{", "previous stage touching it", lambda w: w.stages.to_touch(-1), "{,<"),
        Key(":", "go to a stage", lambda w: w.stages.choose()),
        Key("A", "passes that changed nothing", lambda w: w.toggle("idle_passes")),
    ),
    "Moving": (
        Key("↑↓←→", "move, scroll (also h j k l)"),
        Key("c", "next change", lambda w: w.changes.step(1)),
        Key("C", "previous change", lambda w: w.changes.step(-1)),
        Key("/", "search", lambda w: w.searcher.open()),
        Key("n", "next match", lambda w: w.searcher.step(1)),
        Key("N", "previous match", lambda w: w.searcher.step(-1)),
        Key("d", "definition of an operand", lambda w: w.jumps.to_definition()),
        Key("u", "users", lambda w: w.jumps.to_user()),
        Key("enter", "into the callee, or out", lambda w: w.jumps.enter()),
        Key("b", "back from a jump", lambda w: w.jumps.back(), "b,backspace"),
        Key("K", "choose a kernel or report", lambda w: w.kernels.choose()),
        Key("o", "another module of the dump", lambda w: w.opener.choose_module()),
    ),
    "Showing": (
        Key("t", "Overview tab (others: 1-0)", lambda w: w.open_overview()),
        Key("S", "side-by-side diff", lambda w: w.toggle("side_by_side")),
        Key("M", "metadata", lambda w: w.toggle("metadata")),
        Key("L", "layouts", lambda w: w.toggle("layouts")),
        Key("F", "fusion bodies", lambda w: w.toggle("fusion_bodies")),
        Key("z", "only the tab", lambda w: w.layout.zoom_tab()),
        Key("i", "only the inspector", lambda w: w.layout.zoom_inspector()),
        Key("tab", "focus the next pane"),
    ),
    "Playground": (
        Key("a", "apply a pass", lambda w: w.playground.apply()),
        Key("f", "step through firings, or LLVM", lambda w: w.firings.toggle()),
        Key("x", "disable a pass or rule", lambda w: w.playground.disable()),
        Key("e", "edit in $EDITOR", lambda w: w.editor.edit()),
        Key("p", "compile for another platform", lambda w: w.playground.choose_platform()),
        Key("m", "try a mesh and shardings", lambda w: w.playground.choose_shardings()),
        Key("v", "check all values, and V prove", lambda w: w.checker.check()),
        Key("V", "prove this stage", lambda w: w.prover.prove(), has_row=False),
        Key("U", "undo, and R redo", lambda w: w.runner.undo(), "U,ctrl+z"),
        Key("R", "redo", lambda w: w.runner.redo(), "R,ctrl+y", has_row=False),
        Key("s", "save the stage or the code", lambda w: w.files.save()),
        Key("g", "export the graph", lambda w: w.files.export_graph()),
        Key("y", "copy the command line", lambda w: w.files.copy_command()),
    ),
    "General": (
        Key("esc", "stop, close or clear", lambda w: w.escape(), "escape"),
        Key("?", "help", _show_help, has_row=False),
        Key("q", "quit (also ctrl+c)", lambda w: w.app.exit()),
    ),
}
KEYS = {key.label: key for group in GROUPS.values() for key in group}


def bindings() -> list[BindingType]:
    tabs = [Binding(str((number + 1) % 10), f"tab({number})") for number in range(10)]
    commands = (key for key in KEYS.values() if key.command)
    return [*tabs, *(Binding(key.keys or key.label, f"press({key.label!r})") for key in commands)]
