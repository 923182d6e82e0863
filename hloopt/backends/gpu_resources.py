"""What ptxas says that each kernel needs, and how many of its warps a multiprocessor then holds."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from hloopt.backends.compilation import Compilation
from hloopt.codegen.gpu.toolkit import find_ptxas
from hloopt.ir import HloError, UnsupportedError
from hloopt.ir.wording import installing
from hloopt.machine import Gpu
from hloopt.runtime.gpu import LaunchThunk
from hloopt.runtime.thunks import walk
from hloopt.trace.outputs import ResourceOutput, Resources

_UNITS = "registers", "bytes spill stores", "bytes stack", "bytes smem"
"""The words after each figure in the log of ptxas, which leaves out some zeros."""


def resource_output(compilation: Compilation, gpu: Gpu, data_dir: str | None) -> ResourceOutput:
    """If ptxas fails, that spoils this output alone."""
    measure = cache(partial(resources_of, compilation, gpu, data_dir))

    def text() -> str:
        try:
            return report(gpu, measure())
        except HloError as error:
            return f"{error}\n"

    def resources() -> dict[str, Resources]:
        with suppress(HloError):
            return measure()
        return {}

    return ResourceOutput(text, "resources.txt", dict(compilation.symbols), resources)


def resources_of(compilation: Compilation, gpu: Gpu, data_dir: str | None) -> dict[str, Resources]:
    if not (ptxas := find_ptxas(data_dir)):
        raise UnsupportedError(f"the stage resources needs ptxas; {installing('cuda')}")
    needs = read_log(_log_of(compilation.code.assembly, gpu.architecture, ptxas))
    found = {}
    for thunk in walk(compilation.program.thunks):
        if isinstance(thunk, LaunchThunk):
            if thunk.symbol not in needs:
                raise HloError(f"{ptxas} says nothing of {thunk.symbol}")
            blocks, threads, _ = thunk.launch
            registers, spills, stack, shared = needs[thunk.symbol]
            figures = blocks, threads, registers, spills, stack, shared
            found[thunk.symbol] = Resources(*figures, gpu.occupancy(threads, registers, shared))
    return found


def _log_of(ptx: str, architecture: str, ptxas: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text(ptx, encoding="utf-8")
        command = [str(Path(ptxas).absolute()), "-v", f"-arch={architecture}", "kernels.ptx"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        except OSError as error:
            raise HloError(f"cannot run {ptxas}: {error.strerror}") from None
    if done.returncode:
        raise HloError(f"ptxas failed: {done.stderr.strip()[-300:]}")
    return done.stderr


def read_log(log: str) -> dict[str, list[int]]:
    """Each kernel's registers, spills, stack and shared memory."""
    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {
        symbol: [_figure(part, unit) for unit in _UNITS]
        for symbol, part in zip(parts[::2], parts[1::2], strict=True)
    }


def _figure(log: str, unit: str) -> int:
    found = re.search(rf"\b(\d{{1,18}}) {unit}", log)
    return int(found[1]) if found else 0


def report(gpu: Gpu, resources: Mapping[str, Resources]) -> str:
    rows: list[tuple[str, ...]] = [("kernel", *Resources._fields)]
    for symbol, needs in resources.items():
        rows.append((symbol, *map(str, needs[:-1]), f"{needs.occupancy:.0%}"))
    width = max(len(row[0]) for row in rows)
    table = (name.ljust(width) + "".join(x.rjust(11) for x in figures) for name, *figures in rows)
    title = f"{gpu.name} ({gpu.architecture}); spills, stack and shared memory are in bytes"
    return "".join(f"{line}\n" for line in (title, *table))
