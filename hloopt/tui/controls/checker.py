"""Checking that each stage still computes what the input does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hloopt.tui import palette
from hloopt.tui.controls.prompter import Prompter
from hloopt.tui.controls.runner import Runner
from hloopt.tui.controls.viewer import Viewer
from hloopt.tui.lanes import Ticket
from hloopt.tui.model.session import Session
from hloopt.tui.model.version import Version
from hloopt.tui.widgets.stage_tree import StageTree

if TYPE_CHECKING:
    from hloopt.tools.check import CheckOptions, Report, StageCheck

MakeOptions = Callable[[], "CheckOptions | None"]
"""Called only for a check: making the options imports the interpreter."""


@dataclass
class Checker:
    session: Session
    viewer: Viewer
    runner: Runner
    stage_tree: StageTree
    user: Prompter
    options: MakeOptions

    def check(self) -> None:
        version, trace = self.session.version, self.session.trace

        def check_all(ticket: Ticket) -> None:
            from hloopt.tools.check import check_trace  # it imports the interpreter

            def on_check(result: StageCheck) -> None:
                ticket.send(self.stage_tree.judge, trace[result.position], result.verdict)
                ticket.report(f"checked {result.position} {result.name}")

            ticket.send(self._show, check_trace(trace, self.options(), on_check), version)

        self.runner.submit("evaluating the input", check_all)

    def _show(self, report: Report, version: Version) -> None:
        wrong, summary, scope = report.first_wrong, report.summary, None
        if wrong:
            self.viewer.visit(wrong.position)
        if firings := version.firings:
            if wrong and wrong.position >= firings.position:
                summary = f"first {wrong.verdict} at {_place(wrong, version)}"
            window, count = firings.window, len(firings.stage.firings)
            if len(window) < count:
                scope = f"firings {window.start + 1}-{window.stop} of {count} were checked singly"
        lines = [_line(each, version) for each in report.stages if each.verdict != "same"]
        text = "\n\n".join(filter(None, (summary, scope, report.warning, "\n".join(lines))))
        self.user.tell("Each stage against the input", text, is_error=not report.passed)


def _place(result: StageCheck, version: Version) -> str:
    """Among firings, a position is no stage's number, so the firing and its rule are named."""
    if not (firings := version.firings) or result.position < firings.position:
        return f"{result.position:>4} {result.title}"
    label = version.trace[result.position].call or result.name
    if result.position < firings.start:  # the firings before the window, as one stage
        return label
    return f"firing {firings.number_at(result.position) + 1}, {label}"


def _line(result: StageCheck, version: Version) -> str:
    drift = f" {result.drift:.1e}" if result.drift else ""
    detail = "as before" if result.is_inherited else palette.clipped(result.detail, 200)
    return f"{_place(result, version)}: {result.verdict}{drift}  {detail}".rstrip()
