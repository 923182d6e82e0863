"""Loading a unit's functions into this process, while more of them are still being written."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping

from hloopt.codegen.llvm import Library, ObjectFile
from hloopt.codegen.targets import Target
from hloopt.codegen.writer import Unit
from hloopt.machine.cpu import usable_cores

# In lines of IR. Each batch costs as much as 25 lines more, and the last one is waited for.
_SMALLEST_BATCH, _LARGEST_BATCH = 50, 500
_BATCH_SHARE = 0.25


class Loader:
    """It cuts the functions into batches, and LLVM compiles each batch on a thread of its own.

    Batches start small, so that other cores start soon, and grow with what was written so far.
    """

    def __init__(self, target: Target, unit: Unit) -> None:
        self._target, self._unit, self._cores = target, unit, usable_cores()
        self._added: set[str] = set()
        self._batch: list[str] = []
        self._batch_lines = self._total_lines = 0
        self._files: list[ObjectFile] = []
        self._threads: deque[threading.Thread] = deque()

    def add(self, symbol: str) -> None:
        """Compile that function. One that is never added is copied into its callers' batches."""
        if symbol in self._added:
            return
        # A batch is closed only when more follows, since the last is compiled soonest right here.
        wanted = min(max(self._total_lines * _BATCH_SHARE, _SMALLEST_BATCH), _LARGEST_BATCH)
        if self._batch_lines >= wanted and self._cores > 1:
            self._compile_aside(self._close_batch())
        lines = self._unit.definitions[symbol].count("\n")
        self._added.add(symbol)
        self._batch.append(symbol)
        self._batch_lines += lines
        self._total_lines += lines

    def finish(self, symbols: Iterable[str], imports: Mapping[str, int] = {}) -> Library:
        """The library with these functions, whether they were added or not."""
        symbols = list(symbols)
        for symbol in symbols:
            self.add(symbol)
        if self._batch:
            self._close_batch().compile()
        library = Library()
        for thread in self._threads:
            thread.join()
        library.link([file.take_bytes() for file in self._files], symbols, imports)
        return library

    def _close_batch(self) -> ObjectFile:
        self._files.append(ObjectFile(self._target, self._unit.excerpt(self._batch, self._added)))
        self._batch, self._batch_lines = [], 0
        return self._files[-1]

    def _compile_aside(self, file: ObjectFile) -> None:
        if len(self._threads) == self._cores:
            self._threads.popleft().join()
        # Not a pool: its worker would wait milliseconds for the interpreter's lock to take a job.
        thread = threading.Thread(target=file.compile, name="hloopt-llvm")
        try:
            thread.start()
        except RuntimeError:  # Python is shutting down
            file.compile()
        else:
            self._threads.append(thread)
