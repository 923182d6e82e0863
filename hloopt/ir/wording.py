"""Pieces that messages and reports share."""

import re
import shlex
import sys
from collections.abc import Iterable


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A suffix for an error message that names the closest choice, or nothing."""
    import difflib  # only an error needs it

    close = difflib.get_close_matches(word, choices, n=1, cutoff=cutoff)
    return f"; did you mean '{close[0]}'?" if close else ""


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 operand` or `1,024 operands`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def installing(extra: str) -> str:
    """How to add one of hloopt's extras. The command names its packages and this Python, so it
    works in any folder, however hloopt itself was installed."""
    from importlib.metadata import requires  # slow to import

    stated = (each.partition(";") for each in requires("hloopt") or ())
    packages = [name.strip() for name, _, marker in stated if extra in re.split("['\"]", marker)]
    command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return f"install hloopt's `{extra}` extra with: {command}"
