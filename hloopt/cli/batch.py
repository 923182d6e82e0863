"""Running a command on many sources, each in its own process so that none can stop the rest."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from hloopt.cli import guarded
from hloopt.cli.output import print_json
from hloopt.cli.source_flags import SOURCE_HELP
from hloopt.ir import HloError

if TYPE_CHECKING:
    from hloopt.runtime.child import Child

Command = Callable[[argparse.Namespace, str], int]
_MODULE_ENDINGS = (".hlo", ".txt", ".pb", ".pbtxt", ".mlir", ".mlirbc", ".stablehlo")


def add_sources(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    help = f"{SOURCE_HELP}. A folder of modules stands for each of them."
    parser.add_argument("sources", nargs=nargs, metavar="FILE", help=help)
    parser.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="how many modules to work on at once"
    )


def run_each(command: Command, arguments: argparse.Namespace) -> int:
    """One source runs here. Several give their reports in order, or one JSON list."""
    if arguments.jobs < 1:
        arguments.parser.error("--jobs must be at least 1")
    sources = [each for source in arguments.sources for each in _expand(source)]
    if sources == arguments.sources[:1]:
        return command(arguments, sources[0])
    if "-" in sources:
        arguments.parser.error("standard input cannot be one of several sources")
    reports, failed = [], []
    for source, child in zip(sources, _in_children(command, arguments, sources), strict=True):
        out, err, is_ok = child.out, child.err, child.value == 0
        if child.status < 0:
            err += f"hloopt: error: the process for {source} ended by signal {-child.status}\n"
        failed += [source] * (not is_ok)
        if arguments.json:
            report = json.loads(out) if out else {"error": err.strip()}
            reports.append({"source": source, "ok": is_ok, **report})
        else:
            print(f"== {source}\n{out}", flush=True)
        print(err, end="", file=sys.stderr)
    if arguments.json:
        print_json(reports)
    else:
        print(f"{len(sources) - len(failed)} of {len(sources)} modules passed")
        print("".join(f"failed: {source}\n" for source in failed), end="")
    return int(bool(failed))


def _expand(source: str) -> list[str]:
    """A folder that is no dump stands for the modules in it."""
    if not Path(source).is_dir():
        return [source]
    from hloopt.dumping import list_modules

    if list_modules(Path(source)):
        return [source]
    files = sorted(path for path in Path(source).iterdir() if not path.name.startswith("."))
    found = [str(f) for f in files if f.name.lower().removesuffix(".gz").endswith(_MODULE_ENDINGS)]
    return found or [source]  # opening it then says what it lacks


def _in_children(
    command: Command, arguments: argparse.Namespace, sources: Sequence[str]
) -> Iterator["Child"]:
    from concurrent.futures import ThreadPoolExecutor

    from rich.console import Console
    from rich.progress import track

    from hloopt.runtime.child import run_in_child

    settings = argparse.Namespace(**vars(arguments) | {"parser": _ChildParser()})
    console = Console(stderr=True)
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        results = pool.map(partial(run_in_child, _run_guarded, command, settings), sources)
        bar: dict[str, Any] = {
            "console": console,
            "transient": True,
            "disable": not sys.stderr.isatty(),
        }
        yield from track(results, "modules", len(sources), **bar)
    finally:
        pool.shutdown(cancel_futures=True)


class _ChildParser:
    def error(self, message: str) -> NoReturn:
        raise HloError(message)


def _run_guarded(command: Command, arguments: argparse.Namespace, source: str) -> int:
    return guarded(lambda: command(arguments, source))
