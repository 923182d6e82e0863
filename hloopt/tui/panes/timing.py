"""Where the time goes when the last stage runs, or on cuda-sim what its kernels move.

Nothing runs until the user asks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING

from hloopt.export.units import seconds_text
from hloopt.tools.tables import percent
from hloopt.tui import palette
from hloopt.tui.model.library import View
from hloopt.tui.model.session import Anchor
from hloopt.tui.model.version import Version
from hloopt.tui.panes.table import TablePane, TableRow, columns

if TYPE_CHECKING:
    from rich.text import Text

    from hloopt.backends import Backend
    from hloopt.tools.profiling import Entry, Profile

_BAR_WIDTH = 10
_COUNT_UNITS = "B", "sectors/request", "conflicts", "mma"
_FORMATS = (
    (">", palette.NUMBER),
    (">", palette.PLAIN),
    ("<", palette.NAME),
    ("<", palette.STRONG),
    ("<", palette.STRING),
    ("<", palette.MUTED),
)


class TimePane(TablePane):
    _measured: tuple[Version, str, list[TableRow]] | None = None
    _run: Callable[[], Callable[[], None]] | None = None

    def prepare(self, view: View) -> Callable[[], None]:
        version = view.version
        if self._measured and self._measured[0] is version:
            return partial(self.show, *self._measured[1:])
        if version.firings or version.trace[-1].error:
            return partial(self._offer, None, "Only a whole compilation can be run.")
        if not (backend := version.backend):
            message = "Only hloopt's own code can be run here.\nPress p to compile the input."
            return partial(self._offer, None, message)
        if not version.has_code:
            return self.wait_for_code
        message = f"Press enter to run the last stage on {backend.name},\nwith random inputs."
        return partial(self._offer, partial(self._measure, version, backend), message)

    def _offer(self, run: Callable[[], Callable[[], None]] | None, message: str) -> None:
        self.say(message)
        self._run = run

    def wait_for_code(self) -> None:
        self._run = None
        super().wait_for_code()

    def activate(self) -> bool:
        if self._run and not self.count:
            self.host.run_slowly("running the module", self._run)
        return super().activate()

    def _measure(self, version: Version, backend: Backend) -> Callable[[], None]:
        from hloopt.tools.profiling import profile  # it imports the runtime

        position, last = len(version.trace) - 1, version.trace[-1]
        result = profile(backend, last.module)
        caption, entries, lines = (_counts if backend.name == "cuda-sim" else _times)(result)
        anchors = (Anchor(position, last, each.op.id, each.op.name) for each in entries)
        rows = list(map(TableRow, lines, anchors))
        self._measured = version, caption, rows
        return partial(self.show, caption, rows)


def _names(entry: Entry) -> list[str]:
    return [f"%{entry.op.name}", PurePath(str(entry.source or "")).name, entry.op_name]


def _times(result: Profile) -> tuple[str, Sequence[Entry], Iterable[Text]]:
    cells = [
        [
            seconds_text(x.seconds),
            percent(x.share, 1),
            "█" * round(x.share * _BAR_WIDTH),
            *_names(x),
        ]
        for x in result.entries
    ]
    what = f"{result.devices} devices in turn" if result.devices > 1 else "the last stage"
    caption = f"{seconds_text(result.seconds)} a run of {what} (median of {result.runs})"
    return caption, result.entries, columns(cells, _FORMATS)


def _counts(result: Profile) -> tuple[str, Sequence[Entry], Iterable[Text]]:
    """For a simulated GPU, whose times say nothing of a real one's."""
    from hloopt.tools.counters import as_json, cells  # it imports the runtime

    entries = sorted(result.entries, key=lambda x: -x.counters.global_bytes if x.counters else 1)
    rows = []
    for entry in entries:
        counts = zip(cells(as_json(entry.counters)), _COUNT_UNITS, strict=True)
        rows.append(
            [*(f"{x} {unit}" if entry.counters else x for x, unit in counts), *_names(entry)]
        )
    total = result.counters.global_bytes if result.counters else 0
    caption = f"{total:,} global bytes in one simulated run; only kernels are counted"
    return caption, entries, columns(rows, [*[_FORMATS[0]] * len(_COUNT_UNITS), *_FORMATS[3:]])
