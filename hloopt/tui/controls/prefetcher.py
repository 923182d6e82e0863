"""Preparing stages ahead of the user, so that a step is instant."""

import gc
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from weakref import WeakSet

from hloopt.ir import HloError
from hloopt.trace import Stage, Trace
from hloopt.trace.lineage import Lineage
from hloopt.tui.lanes import Lanes, Ticket
from hloopt.tui.model.library import LARGE, Library, View
from hloopt.tui.model.session import Session
from hloopt.tui.model.version import OnStage

_QUIET_SECONDS = 0.2


class Prefetcher:
    def __init__(self, session: Session, library: Library, lanes: Lanes) -> None:
        self._session, self._library = session, library
        self._awaited = lanes.drawing, lanes.running
        self._fetching, self._warming = lanes.add(), lanes.add()
        self._last_input = 0.0
        self._hidden: WeakSet[Stage] = WeakSet()

    def note_input(self) -> None:
        self._last_input = time.monotonic()

    def following(self, ticket: Ticket) -> OnStage:
        """For a run of passes: it reports and prepares each stage as that is made."""

        def on_stage(stages: Sequence[Stage]) -> None:
            self._library.count(stages[-1])
            self._prepare(Lineage(Trace(tuple(stages))), len(stages) - 1)
            ticket.report(f"ran {len(stages) - 1} {stages[-1].name}")

        return on_stage

    def fetch_neighbours(self, view: View) -> None:
        """The next step is most likely to one of them."""
        version, display = self._session.version, view.display
        positions = [at for at in map(self._session.neighbour, (1, -1)) if at is not None]

        def fetch(ticket: Ticket) -> None:
            ticket.await_frame()
            for position in positions:
                ticket.check()
                with suppress(HloError):
                    listing = self._library.view(version, position, display).listing
                    listing.rows(display.metadata, display.fusion_bodies)
                    self._hide_from_collector(version.trace[position])

        if len(view.listing) > LARGE:
            self._fetching.submit("", fetch)

    def warm_up(self, on_counted: Callable[[], object], on_linked: Callable[[], None]) -> None:
        """Count the instructions of every stage, then link each stage to the one before."""
        trace = self._session.trace

        def warm(ticket: Ticket) -> None:
            self._give_way(ticket)
            for stage in trace:
                self._library.count(stage)
                ticket.check()
            ticket.send(on_counted)
            lineage = Lineage(trace)
            for position, stage in enumerate(trace):
                if not self._library.is_linked([stage]):
                    self._give_way(ticket)
                    self._prepare(lineage, position)
                    ticket.report(f"matching stages {position}/{len(trace) - 1}")
            ticket.send(on_linked)

        self._warming.submit("", warm)

    def _give_way(self, ticket: Ticket) -> None:
        """Threads share one core, and a user at the keys comes first."""
        while (
            any(lane.is_busy for lane in self._awaited)
            or time.monotonic() < self._last_input + _QUIET_SECONDS
        ):
            ticket.check()
            time.sleep(0.02)

    def _prepare(self, lineage: Lineage, position: int) -> None:
        self._library.prepare(lineage, position, self._session.display)
        self._hide_from_collector(lineage.trace[position])

    def _hide_from_collector(self, stage: Stage) -> None:
        """Python's collector takes seconds to walk many large stages. A dump's are not hidden:
        their modules come and go, and only the collector can free one. Nor is any hidden twice,
        which would hide for good whatever the user's step there has in use."""
        is_large = stage.changed and self._library.holds(stage) and stage.instruction_count > LARGE
        if is_large and stage not in self._hidden:
            self._hidden.add(stage)
            gc.collect()
            gc.freeze()
