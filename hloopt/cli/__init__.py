"""The command line. Each command is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import hloopt
from hloopt.cli.xla_flags import separate_xla_flags
from hloopt.ir import HloError, HloWarning, did_you_mean
from hloopt.ir.garbage import collection_paused

COMMANDS = {
    "tui": "step through a compilation in the terminal",
    "dump": "write every stage and back-end output to a folder",
    "graph": "draw a module",
    "run": "run a module and compare it with the interpreter",
    "diff": "compare two modules, blind to names and order",
    "why": "tell which pass made an instruction, and from which source line",
    "top": "show where the time, the flops and the bytes go, by line or by scope",
    "collectives": "list what devices exchange, over which mesh axes, and why",
    "memory": "show live bytes over the schedule, and what is alive at the peak",
    "lint": "find missed donations, upcast dots, needless copies and the like",
    "ls": "list a dump folder's modules, and why one was compiled again",
    "test": "run .hlo tests of passes, and write their CHECK lines",
    "bisect": "find the pass, rule firing or kernel that changed the result",
    "prove": "prove a rewrite right, or find the input that breaks it",
    "reduce": "shrink a module while it still fails",
    "extract": "cut out an instruction or a computation as a module of its own",
    "devices": "list the devices, or check a pluggable one",
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """0 for success, 1 for bad input or a failed check; bad usage exits with 2."""
    return guarded(lambda: _dispatch(list(sys.argv[1:] if argv is None else argv)))


def guarded(command: Callable[[], int]) -> int:
    """Run a command so that what a user can cause ends in a message, not a traceback."""
    try:
        with shown_warnings():
            status = command()
            with suppress(BrokenPipeError):
                sys.stdout.flush()
            return status
    except BrokenPipeError:
        pass  # the reader has seen enough
    except (HloError, OSError, MemoryError) as error:
        report(error)
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        _drop_unwritable_results()
    return 1


def _drop_unwritable_results() -> None:
    """Python flushes once more on its way out, and would complain a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def report(error: Exception) -> None:
    if isinstance(error, OSError):
        message = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    else:
        message = str(error) or "out of memory"
    is_located = isinstance(error, HloError) and error.location
    print(message if is_located else f"hloopt: error: {message}", file=sys.stderr)


@contextmanager
def shown_warnings() -> Iterator[None]:
    """Prints each warning once, as a line on standard error."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", HloWarning)
        warnings.showwarning = _show_warning
        yield


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"hloopt: warning: {message}", file=sys.stderr)


def _dispatch(words: list[str]) -> int:
    name = words.pop(0) if words and words[0] in COMMANDS else ""
    with collection_paused():
        command = importlib.import_module(f"hloopt.cli.{name or 'opt'}")
    description, heading, examples = (command.__doc__ or "").partition("\nexamples:\n")
    parser = argparse.ArgumentParser(
        prog=f"hloopt {name}".strip(),
        description=description,
        epilog=f"{'' if name else _command_list()}{heading}{examples}".lstrip(),
        formatter_class=_ShortUsage,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"hloopt {hloopt.__version__}")
    command.configure(parser)
    if not name and words and words[0].isalpha() and not os.path.exists(words[0]):
        hint = did_you_mean(words[0], COMMANDS)
        if hint:
            parser.error(f"'{words[0]}' is neither a command nor a file{hint}")
    rest, xla = separate_xla_flags(words, parser)
    known = argparse.Namespace(xla=xla, parser=parser, words=words)
    arguments = parser.parse_intermixed_args(rest, known)
    status: int = command.run(arguments)
    return status


def _command_list() -> str:
    lines = (f"  {name:13}{summary}" for name, summary in COMMANDS.items())
    return "\n".join(["commands (each has its own --help):", *lines, ""])


class _ShortUsage(argparse.RawDescriptionHelpFormatter):
    """A usage line of only what is required, since the shared flags would bury it."""

    def add_usage(
        self, usage: str | None, actions: Iterable[argparse.Action], *_: Any, **__: Any
    ) -> None:
        required = [each for each in actions if each.required or not each.option_strings]
        super().add_usage(usage, [*required, argparse.Action([], "options", nargs="?")], [])
