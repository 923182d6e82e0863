"""Loading a unit's functions into this process, while more of them are still being written."""

import threading
from collections.abc import Iterable, Mapping

from hloopt.codegen.llvm import Library, ObjectFile
from hloopt.codegen.targets import Target
from hloopt.codegen.writer import Unit
from hloopt.machine.cpu import usable_cores

# In lines of IR. Each batch costs as much as 40 lines more, and the last one is waited for.
_SMALLEST_BATCH, _LARGEST_BATCH = 30, 700
_SECONDS_TO_END = 1e-4
"""A thread whose work is done needs the interpreter's lock for a moment, to end."""


class Loader:
    """It cuts the functions into batches, and LLVM compiles each batch on a thread of its own."""

    def __init__(self, target: Target, unit: Unit) -> None:
        self._target, self._unit, self._other_cores = target, unit, usable_cores() - 1
        self._added: set[str] = set()
        self._waiting: dict[str, int] = {}
        """The functions that are in no batch yet, with their lines."""
        self._files: list[ObjectFile] = []
        self._threads: list[threading.Thread] = []

    def add(self, symbol: str) -> None:
        """Compile that function. One that is never added is copied into its callers' batches."""
        if symbol not in self._added:
            self._added.add(symbol)
            self._waiting[symbol] = self._unit.definitions[symbol].count("\n")

    def hand_over(self) -> None:
        """Let another core start on what was added, if that pays. Call it before writing more."""
        lines = sum(self._waiting.values())
        if lines < _SMALLEST_BATCH or not self._other_cores:
            return
        if len(self._threads) >= self._other_cores:
            is_ahead = len(self._threads) > self._other_cores and lines >= _LARGEST_BATCH
            self._threads[0].join(None if is_ahead else _SECONDS_TO_END)
            self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < self._other_cores or lines >= _LARGEST_BATCH:
            self._compile_aside(self._batch_of(list(self._waiting)))

    def hand_over_all(self) -> None:
        """Let another core take all that was added, since this one has other work."""
        if self._waiting and self._other_cores:
            self._compile_aside(self._batch_of(list(self._waiting)))

    def finish(self, symbols: Iterable[str], imports: Mapping[str, int] = {}) -> Library:
        """The library with these functions, whether they were added or not."""
        symbols = list(symbols)
        for symbol in symbols:
            self.add(symbol)
        *others, own = self._shares()
        for share in others:
            self._compile_aside(self._batch_of(share))
        if own:
            self._batch_of(own).compile()
        for thread in self._threads:
            thread.join()
        files = [file.take_bytes() for file in self._files]
        return Library(files, symbols, imports)

    def _shares(self) -> list[list[str]]:
        """The waiting functions as even batches, at most one for each core."""
        lines = self._waiting
        count = sum(lines.values()) // (_SMALLEST_BATCH * (1 + len(self._threads)))
        sizes = [0] * (min(count, len(lines), self._other_cores + 1) or 1)
        shares: list[list[str]] = [[] for _ in sizes]
        for symbol in sorted(lines, key=lines.__getitem__, reverse=True):
            smallest = sizes.index(min(sizes))
            shares[smallest].append(symbol)
            sizes[smallest] += lines[symbol]
        return shares

    def _batch_of(self, symbols: list[str]) -> ObjectFile:
        for symbol in symbols:
            del self._waiting[symbol]
        self._files.append(ObjectFile(self._target, self._unit.excerpt(symbols, self._added)))
        return self._files[-1]

    def _compile_aside(self, file: ObjectFile) -> None:
        # Not a pool: its worker would wait milliseconds for the interpreter's lock to take a job.
        thread = threading.Thread(target=file.compile, name="hloopt-llvm")
        try:
            thread.start()
        except RuntimeError:  # Python is shutting down
            file.compile()
        else:
            self._threads.append(thread)
